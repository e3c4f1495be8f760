"""Anybody can send a link, so nothing in one is shown as the product's own words."""

import re

import pytest

from tests.gpusleuth.web.rig import client, incident_of

LURE = "call 555-0100 now"


@pytest.mark.parametrize(
    "path",
    [
        *("/%s", "/static/%s", "/incidents/%s", "/incidents/%s/verdict", "/incidents/%s/postmortem.md"),
        *(
            "/pod/%s",
            "/pod/vision/%s",
            "/workload/vision/%s",
            "/app/%s",
            "/gpu/%s",
            "/node/%s",
            "/node/gpu-1.%s",
        ),
        *(
            f"/incidents?{name}=%s"
            for name in ("since", "cause", "state", "after", "limit", "node", "cluster")
        ),
        *(f"/cost?{query}%s" for query in ("by=", "by=label:", "namespace=", "namespace=vision&workload=")),
        *(
            "/incidents?%s=1",
            "/search?q=%s",
            "/silences?severity=%s",
            "/capacity?by=%s",
            "/idle?namespace=%s",
        ),
        *(
            "/fleet?node=%s",
            "/fleet?cluster=%s",
            "/fleet?node=x&cluster=%s",
            "/sharing?node=%s",
            "/health/dossier?gpu=%s",
            "/node/gpu-1?cluster=%s",
        ),
    ],
)
def test_a_page_shows_it_only_in_a_forms_fields(operator, path):
    answer = operator.get(path % LURE)
    assert answer.status_code < 500
    assert "555-0100" not in re.sub(r"<[^>]*>", "", answer.text)


def test_a_wrong_parameter_is_still_named(operator):
    assert "Write a time such as" in operator.get(f"/incidents?since={LURE}").text
    assert LURE in operator.get(f"/api/v1/incidents?since={LURE}").json()["detail"]


def test_only_who_has_just_acted_is_told_that_it_is_done(site, viewer):
    with client(site, "operator") as browser:
        path = f"/incidents/{incident_of(browser, 'node_lost')['id']}"
        answer = browser.post(f"{path}/acknowledge", data={"note": ""}, follow_redirects=True)
        assert re.findall(r'role="status">([^<]*)', answer.text) == ["Acknowledged."]
        assert ['role="status"' in each.get(answer.url).text for each in (browser, viewer)] == [False, False]
