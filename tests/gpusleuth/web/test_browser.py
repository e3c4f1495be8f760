"""Real Chromium."""

import json
import shutil
from urllib.parse import quote

import pytest

from benchmarks.rig import ROOT, free_ports, until
from gpusleuth.actions import resolve_incident
from schemas.settings import load_settings
from tests.gpusleuth.roles.standalone import log_xid_79
from tests.gpusleuth.web.rig import TOKENS, incident_of, token
from tests.gpusleuth.web.scenario import MARKUP
from tests.services.programs import find
from tests.services.roles import GPUSLEUTH
from tests.sinks.alerts import servers

pytestmark = pytest.mark.browser

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-sync")
TOO_WIDE = """[...document.querySelectorAll("html, nav, .table")]
    .filter((each) => each.scrollWidth > each.clientWidth).map((each) => each.ariaLabel)"""


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=find("chromium"), args=QUIET)


@pytest.fixture
def expect(browser):
    from playwright.sync_api import expect

    return expect


@pytest.fixture
def open_page(browser):
    """A page that must end with no script error, dialog or breach of the content security policy."""
    pages, troubles = [], []

    def open_page(**options):
        pages.append(page := browser.new_page(**options))
        page.set_default_timeout(60_000)
        page.on("pageerror", troubles.append)
        page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda said: "401" in said.text or troubles.append(said.text))
        return page

    yield open_page
    for page in pages:
        page.close()
    assert troubles == []


def as_operator(site):
    return {"base_url": site.url, "extra_http_headers": {"Authorization": f"Bearer {token('operator')}"}}


def test_from_an_alerts_link_to_the_evidence_a_deleted_pod_and_the_cost(
    open_page, expect, start, web_store, tmp_path, monkeypatch
):
    [port] = free_ports(1)
    shutil.copytree(web_store, tmp_path / "store", symlinks=True)
    (kmsg := tmp_path / "kmsg").touch()
    log_xid_79(kmsg, 1, "0000:3b:00")
    monkeypatch.setenv("GPUSLEUTH_WEB__TOKENS", json.dumps(TOKENS))
    monkeypatch.setenv(
        "GPUSLEUTH_ALERTS",
        json.dumps({"settle": "100ms", "link": f"http://localhost:{port}/incidents/{{id}}"}),
    )
    with servers.Server(servers.webhook) as hook:
        monkeypatch.setenv("GPUSLEUTH_RECEIVERS", json.dumps([servers.receiver("webhook", hook)]))
        start(*GPUSLEUTH, "up", "--port", str(port), "--node", "gpu-9")
        alert = until(lambda: next((each for each in hook.accepted if each["node"] == "gpu-9"), None))

        page = open_page()
        page.goto(alert["link"])
        page.keyboard.type(f"{token('operator')}\n")
        expect(page.get_by_role("heading", level=1)).to_contain_text("fell off the bus (Xid 79)")
        expect(page.locator("#evidence pre")).to_contain_text("NVRM: Xid (PCI:0000:3b:00): 79")

        page.get_by_text("Acknowledge…").press("Enter")
        page.keyboard.press("Tab")
        page.keyboard.type("Riser 2/3")
        page.context.clear_cookies()  # The login expires.
        page.keyboard.press("Tab")
        page.keyboard.press("Enter")
        page.get_by_label("Token").fill(token("operator"))
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Acknowledge").press("Enter")
        expect(page.locator("#history")).to_contain_text("Acknowledged by operator: Riser 2/3")
        expect(page.get_by_label("Verdict")).to_contain_text("Acknowledged by operator")
        expect(page.get_by_text("Told webhook (opened)").last).to_be_visible()

    page.keyboard.press("/")
    page.keyboard.type("train-master-0\n")
    expect(page.get_by_role("heading", level=1)).to_have_text("Pod vision/train-master-0")
    expect(page.locator("#evidence")).to_contain_text("Deletion requested")
    expect(page.locator(".lanes canvas")).to_have_count(4)
    expect(page.locator("#loss")).to_contain_text("USD")

    page.get_by_role("link", name="Cost", exact=True).click()
    page.get_by_role("link", name="vision").click()
    page.get_by_role("link", name="train").click()
    with page.expect_download() as download:
        page.get_by_role("link", name="Download CSV").click()
    heading, *rows = download.value.path().read_text().splitlines()
    assert heading.startswith("cluster,namespace,pod,workload,gpu_hours,cost")
    assert sorted(row.split(",")[2] for row in rows) == ["train-master-0", "train-worker-0"]


def test_hostile_names_labels_and_logs_show_as_text_and_fit_a_phone(open_page, site, operator):
    page = open_page(**as_operator(site), viewport={"width": 360, "height": 740}, color_scheme="dark")
    hostile = quote(MARKUP, safe="")
    paths = (
        *(
            "/incidents",
            f"/incidents/{incident_of(operator, 'application')['id']}?all=true",
            f"/pod/vision/{hostile}",
        ),
        *(
            "/node/gpu-5?since=2026-01-01",
            "/search?q=img",
            "/cost?by=pod",
            "/cost?by=label:team",
        ),
    )
    for path in paths:
        page.goto(path)
        assert MARKUP in page.locator("main").inner_text(), path
        assert page.locator("main img, main script").count() == 0
        assert page.evaluate(TOO_WIDE) == [], path
    page.goto(f"/search?q={hostile}x")
    assert page.locator("[type=search]").input_value() == f"{MARKUP}x"


def test_the_reports_fit_a_phone_with_a_heading_for_each_value(open_page, site):
    page = open_page(**as_operator(site), viewport={"width": 390, "height": 740})
    for path in ("/goodput", "/idle", "/fleet", "/sharing", "/health/nodes?all=true", "/capacity"):
        page.goto(path)
        assert page.evaluate(TOO_WIDE) == [], path
    assert page.locator(".stacked [data-label='Advertised devices']").first.inner_text().isdigit()


def test_a_note_that_a_proxy_dropped_is_there_after_its_login(open_page, expect, site):
    page = open_page(**as_operator(site))
    page.route("**/silences?once=*", lambda route: route.fulfill(body="The proxy's login"))
    page.goto("/silences")
    page.get_by_text("New silence").click()
    page.get_by_label("Why").fill("Firmware")
    page.get_by_role("button", name="Silence").click()
    expect(page.get_by_text("The proxy's login")).to_be_visible()
    page.goto("/silences")
    expect(page.get_by_label("Why")).to_be_focused()
    expect(page.get_by_label("Why")).to_have_value("Firmware")


def test_a_dropped_log_gets_its_verdict(open_page, expect, site):
    page = open_page(**as_operator(site))
    page.goto("/why")
    dragged = page.evaluate_handle(
        "(log) => { const made = new DataTransfer(); made.items.add(new File([log], 'a.log')); return made; }",
        (ROOT / "docs/examples/train.log").read_text(),
    )
    page.get_by_label("Paste the job's log").dispatch_event("drop", {"dataTransfer": dragged})
    expect(page.get_by_label("Verdict")).to_contain_text("shm.too-small")


def test_the_list_keeps_its_filters_in_the_url_and_itself_current(open_page, expect, site, served, operator):
    page = open_page(**as_operator(site))
    page.clock.install()
    page.goto("/incidents")
    page.get_by_text("Filters").click()
    page.get_by_label("Cause").select_option("node_lost")
    page.get_by_role("button", name="Apply").click()
    expect(page.locator(".incidents li")).to_contain_text(["· open"])
    page.wait_for_load_state()
    assert "cause=node_lost" in page.url

    resolve_incident(load_settings(), incident_of(operator, "node_lost")["id"], None, "on-call", "")
    page.clock.run_for(10_000)
    expect(page.locator(".incidents li")).to_contain_text(["· resolved"])


def test_dragging_across_a_reading_zooms_every_lane(open_page, expect, site, operator):
    page = open_page(**as_operator(site), viewport={"width": 1280, "height": 1400})
    page.goto(f"/incidents/{incident_of(operator, 'gpu_hardware')['id']}")
    chart, lane = (page.locator(each).first.bounding_box() for each in (".u-over", ".lane > svg"))
    assert (chart["x"], chart["width"]) == pytest.approx((lane["x"], lane["width"]), abs=1)

    page.mouse.move(chart["x"] + 300, chart["y"] + 20)
    page.mouse.down()
    page.mouse.move(chart["x"] + 600, chart["y"] + 20, steps=3)
    page.mouse.up()
    expect(page.get_by_role("link", name="Zoom out")).to_be_visible()
