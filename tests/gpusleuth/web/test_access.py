"""Who gets in, and what a tenant can learn."""

import re
from urllib.parse import quote

import pytest

from gpusleuth.web.access import COOKIE, PROXY_SECRET
from gpusleuth.web.app import API_ROUTERS, PAGE_ROUTERS
from tests.gpusleuth.web.rig import TOKENS, client, crawl, incident_of, serving, token
from tests.gpusleuth.web.scenario import STRIPES

OPEN_TO_ALL = ("/login", "/logout")
ROUTES = [
    *(
        (method, route.path)
        for router in (*API_ROUTERS, *PAGE_ROUTERS)
        for route in router.routes
        for method in route.methods
    ),
    *(("GET", path) for path in ("/metrics", "/api/v1/openapi.json", "/no/such/page")),
]
CHANGES = [
    (method, path) for method, path in ROUTES if method != "GET" and path not in (*OPEN_TO_ALL, "/why")
]


def ask(asker, method, path, id="0", **headers):
    bodies = {"silence": {"until": "1h"}, "silences": {"until": "1h", "node": "gpu-1"}}
    body = bodies.get(path.rpartition("/")[2], {})
    sent = {} if method == "GET" else {"json" if path.startswith("/api") else "data": body}
    return asker.request(method, re.sub(r"\{.*?\}", id, path), headers=headers, **sent)


def statuses(asker, routes, id="0", **headers):
    return {ask(asker, method, path, id, **headers).status_code for method, path in routes}


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Authorization": f"Bearer {token('nobody')}"},
        {"Cookie": f"{COOKIE}=9999999999.00"},
        {"X-Forwarded-User": "root"},
    ],
)
def test_no_route_answers_without_credentials(stranger, headers):
    assert statuses(stranger, [each for each in ROUTES if each[1] not in OPEN_TO_ALL], **headers) == {401}


def test_only_an_operator_on_our_own_site_changes_anything(operator, viewer, tenant):
    before = incident_of(operator, "gpu_hardware")
    assert len(CHANGES) == 10
    assert statuses(viewer, CHANGES, before["id"]) == statuses(tenant, CHANGES, before["id"]) == {403}
    for headers in ({"Sec-Fetch-Site": "same-site"}, {"Origin": "https://evil.example"}, {"Origin": "null"}):
        assert statuses(operator, CHANGES, before["id"], **headers) == {403}
    assert incident_of(operator, "gpu_hardware") == before
    assert operator.get("/api/v1/silences").json() == []


def test_a_tenants_operator_acts_only_on_what_concerns_nobody_else(owner, operator):
    def silenced(incident, **terms):
        return owner.post(
            f"/api/v1/incidents/{incident['id']}/silence", json={"until": "1s", **terms}
        ).status_code

    own = incident_of(operator, "application")
    assert (silenced(own), silenced(own, covers="node")) == (200, 403)
    assert (
        silenced(incident_of(operator, "node_lost")) == silenced(incident_of(operator, "gpu_hardware")) == 403
    )
    assert silenced(incident_of(operator, "host_oom", node="gpu-4")) == 404


def test_nothing_that_a_tenant_can_reach_names_the_other(tenant, operator):
    shared = [each["id"] for each in operator.get("/api/v1/incidents?namespace=vision").json()]
    of_each = ("/incidents/%s?all=true", "/api/v1/incidents/%s", "/api/v1/timeline?target=%s")
    starts = (
        *(path % id for id in shared for path in of_each),
        *(
            path
            for method, path in ROUTES
            if method == "GET" and "{" not in path and not re.search("timeline|dossier|such", path)
        ),
        *("/api/v1/search?q=e", "/api/v1/cost?by=pod,node,app,label:team"),
        *("/api/v1/goodput?by=pod,node,app,label:team", "/api/v1/cost?by=workload,cause,diagnosis"),
    )
    answers = crawl(tenant, *starts, of_a_kind=3)

    assert [path for path, each in answers.items() if STRIPES in each.text + str(each.headers)] == []
    assert {each.status_code for path, each in answers.items() if path not in starts} == {200}
    assert sum(STRIPES in operator.get(of_each[0] % id).text for id in shared) == 3
    assert (
        "another tenant"
        in incident_of(tenant, "gpu_contention", state="resolved", workload="vision-greedy")["summary"]
    )


def test_to_a_tenant_the_others_things_do_not_exist(tenant, operator):
    theirs = incident_of(operator, "host_oom", node="gpu-4")
    [pod], [app] = (each for each in theirs["pods"] if each["role"] == "origin"), theirs["spark"]
    targets = [
        f"pod/{STRIPES}/{pod['name']}",
        f"workload/{STRIPES}/{pod['workload']}",
        f"app/{app['app_id']}",
        "node/gpu-4",
    ]
    targets.append(f"gpu/{incident_of(operator, 'gpu_hardware')['gpus'][0]}")
    paths = [
        *(path.format(id=theirs["id"]) for method, path in ROUTES if method == "GET" and "{id}" in path),
        *(f"/{each}" for each in targets),
        *(f"/api/v1/timeline?target={quote(each)}" for each in (*targets, theirs["id"])),
    ]
    assert {operator.get(each).status_code for each in paths} == {200}
    assert {tenant.get(each).status_code for each in paths} == {404}
    for text in (STRIPES, theirs["id"], theirs["trace_id"], app["app_id"], pod["uid"], "gpu-4"):
        assert tenant.get("/api/v1/search", params={"q": text}).json() == []
    for listing in ("incidents", "events"):
        assert tenant.get(f"/api/v1/{listing}?namespace={STRIPES}").json() == []
    refused = (
        f"cost?namespace={STRIPES}",
        f"idle?namespace={STRIPES}",
        "health/dossier?gpu=gpu-1/0",
        "health/nodes",
        "capacity",
        "fleet",
    )
    assert {tenant.get(f"/api/v1/{each}").status_code for each in refused} == {403}


def test_a_tenant_is_told_its_own_part_of_the_cost(owner, operator):
    whole, part = (incident_of(each, "node_lost") for each in (operator, owner))
    assert part["gpu_hours_lost"] == pytest.approx(whole["gpu_hours_lost"] * 2 / 3, abs=0.01)
    everybody = operator.get("/api/v1/cost").json()
    own = sorted(
        (each for each in everybody if each["namespace"] in ("speech", "vision")),
        key=lambda each: each["namespace"],
    )
    assert owner.get("/api/v1/cost").json() == own


def test_a_login_returns_to_where_it_began_and_nowhere_else(site):
    with client(site) as browser:
        assert 'value="/incidents?state=open"' in browser.get("/incidents?state=open").text
        assert browser.post("/login", data={"token": "wrong"}).status_code == 401
        for then, expected in (
            ("/fleet?show=use", "/fleet?show=use"),
            ("//evil.example", "/"),
            ("/\\evil.example", "/"),
        ):
            answer = browser.post("/login", data={"token": f" {token('viewer')}\n", "then": then})
            assert answer.headers["Location"] == expected
        assert "HttpOnly" in answer.headers["Set-Cookie"]
        assert token("viewer") not in answer.headers["Set-Cookie"]
        assert browser.get("/silences").status_code == 200

        expires, signature = browser.cookies[COOKIE].split(".")
        browser.post("/logout")
        assert browser.get("/silences").status_code == 401
        assert (
            browser.get(
                "/silences", headers={"Cookie": f"{COOKIE}={int(expires) + 1}.{signature}"}
            ).status_code
            == 401
        )


def test_a_logout_ends_that_login_on_every_replica_and_no_other(site, store_folder):
    def opens(replica, cookie):
        with client(replica, Cookie=f"{COOKIE}={cookie}") as copy:
            return [copy.get(path).status_code for path in ("/silences", "/api/v1/silences")]

    with client(site) as browser, client(site) as colleague, serving(store_folder, tokens=TOKENS) as other:
        ended, kept = (
            each.post("/login", data={"token": token("viewer")}).cookies[COOKIE]
            for each in (browser, colleague)
        )
        assert opens(other, ended) == [200, 200]
        browser.post("/logout")
        assert opens(site, ended) == opens(other, ended) == [401, 401]
    with serving(store_folder, tokens=TOKENS) as restarted:
        assert (opens(restarted, ended), opens(restarted, kept)) == ([401, 401], [200, 200])


def test_without_the_store_a_cookie_opens_nothing_and_a_logout_says_that_it_failed(tmp_path):
    (tmp_path / "no-folder").touch()
    with serving(tmp_path / "no-folder", tokens=TOKENS) as site, client(site) as browser:
        browser.post("/login", data={"token": token("viewer")})
        assert browser.get("/api/v1/openapi.json").status_code == 503
        assert "still logged in" in browser.post("/logout").text


def test_a_proxy_is_believed_only_from_its_address_and_with_its_secret(site, store_folder):
    groups = [{"name": "sre", "role": "operator"}, {"name": "ml", "namespaces": "vision"}]
    said = {"X-Forwarded-User": "user-1", "X-Forwarded-Groups": "staff, ml", PROXY_SECRET: token("proxy")}
    proxy = {"addresses": "127.0.0.1/32", "secret": token("proxy")}
    with serving(store_folder, proxy=proxy, groups=groups) as near, client(near, **said) as asker:
        assert "user-1, who sees vision" in asker.get("/incidents").text
        assert asker.get("/silences").status_code == 403
        assert asker.get("/silences", headers={"X-Forwarded-Groups": "ml,sre"}).status_code == 200
        assert asker.get("/incidents", headers={"X-Forwarded-Groups": "staff"}).status_code == 403
        assert asker.get("/incidents", headers={PROXY_SECRET: "guess"}).status_code == 401
    with (
        serving(store_folder, proxy={"addresses": "192.0.2.0/24"}, groups=groups) as far,
        client(far, **said) as asker,
    ):
        assert asker.get("/incidents", headers={"X-Forwarded-For": "192.0.2.1"}).status_code == 401


def test_on_loopback_it_needs_no_token_but_checks_the_name(site, store_folder):
    expected = {
        "localhost:1": 200,
        "127.0.0.1": 200,
        "[::1]:8790": 200,
        "evil.example": 400,
        "localhost.evil.example": 400,
    }
    with serving(store_folder) as local, client(local) as asker:
        assert {
            host: asker.get("/silences", headers={"Host": host}).status_code for host in expected
        } == expected


def test_a_large_body_is_refused(operator):
    assert operator.post("/login", content=b"x" * 70_000).status_code == 413
    assert operator.post("/login", content=iter([b"x"])).status_code == 411
