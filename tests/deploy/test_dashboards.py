"""The dashboards' queries on the demo's store, and on a real Prometheus that scrapes two replicas of the web."""

import shutil
from datetime import UTC, datetime

import pytest

from benchmarks.rig import until
from gpusleuth.queries.incidents import find_incidents
from tests.deploy.grafana import DASHBOARDS, View, empty
from tests.deploy.prometheus import running_prometheus
from tests.services.roles import GPUSLEUTH, said
from tests.sinks.clickhouse.saved_views import save_views

OF_THE_FLEET = sorted(DASHBOARDS.keys() - {"pipeline"})


@pytest.fixture(scope="module")
def store_folder(tmp_path_factory, demo_store):
    return shutil.copytree(demo_store, tmp_path_factory.mktemp("copy") / "store", symlinks=True)


@pytest.fixture(scope="module")
def demo(shared_store):
    save_views(shared_store)
    return shared_store


def at(hour, day=3):
    return datetime(2026, 11, day, hour, tzinfo=UTC).timestamp()


@pytest.mark.parametrize("name", DASHBOARDS)
def test_panels_do_not_overlap_and_each_asks_a_source_that_can_be_chosen(name):
    dashboard = DASHBOARDS[name]
    variables = dashboard["templating"]["list"]
    sources = [{"type": each["query"], "uid": f"${{{each['name']}}}"} for each in variables]
    places = [panel["gridPos"] for panel in dashboard["panels"]]
    cells = [(at["x"] + x, at["y"] + y) for at in places for x in range(at["w"]) for y in range(at["h"])]
    assert len(cells) == len(set(cells))
    assert max(x for x, _ in cells) == 23
    for field in ("id", "title"):
        assert len({panel[field] for panel in dashboard["panels"]}) == len(places)
    for panel in dashboard["panels"]:
        assert panel["datasource"] in sources
        language = "expr" if panel["datasource"]["type"] == "prometheus" else "rawSql"
        assert all(language in target for target in panel["targets"])


@pytest.mark.parametrize("name", OF_THE_FLEET)
def test_every_sql_panel_shows_the_demo_though_its_day_is_long_past(demo, name):
    tables = View(name, demo).tables()
    assert len(tables) > 2
    assert empty(tables) == []


def test_the_incidents_are_those_that_the_command_lists(demo):
    tables = View("incidents", demo, period=(at(12) - 30 * 86_400, at(12))).tables()
    listed = find_incidents(demo)
    assert {row["id"] for row in tables["Open"] + tables["Resolved"]} == {each.id for each in listed}
    assert tables["Incidents that began"][0]["Incidents"] == len(listed)
    assert tables["Open"][0]["severity"] == "critical"


def test_the_bars_of_an_hour_add_up_to_the_fleet(demo):
    hour = View("capacity", demo).tables()["GPU-hours"][0]
    [(gpus,)] = demo.query("SELECT sum(gpu_hours) FROM usage WHERE hour = '2026-11-03 08:00:00'").rows
    assert gpus == pytest.approx(212)  # the whole fleet
    assert sum(value for name, value in hour.items() if name != "time") == pytest.approx(gpus, abs=0.2)


@pytest.mark.parametrize(
    ("period", "shown"),
    [
        ((at(9, day=20), at(12, day=20)), "2026-11-03 08:00 to 2026-11-03 11:00 UTC"),
        ((at(9), at(15)), "2026-11-03 09:00 to 2026-11-03 15:00 UTC"),
        ((at(9, day=1), at(12, day=1)), "2026-11-01 09:00 to 2026-11-01 12:00 UTC"),
    ],
)
def test_only_a_range_that_begins_after_the_newest_data_is_moved(demo, period, shown):
    assert View("cost", demo, period=period).tables()["The store's panels show"] == [{"period": shown}]


@pytest.mark.prometheus
def test_every_promql_panel_shows_the_demo_and_counts_replicas_once(demo, served, start, tmp_path):
    replicas = [start(*GPUSLEUTH, "serve") for _ in range(2)]
    targets = [said(each, r"Serving the pages on http://(\S+)\n")[1] for each in replicas]
    jobs = [{"job_name": "gpusleuth-web", "static_configs": [{"targets": targets}]}]
    with running_prometheus(tmp_path, jobs) as prometheus:
        until(lambda: len(prometheus.query("gpusleuth_usage_timestamp_seconds")) == 2)
        series = {name: View(name, demo).series(prometheus) for name in OF_THE_FLEET}
        until(lambda: "GpusleuthReadingsStale" in prometheus.alerts())

    assert [key for each in series.values() for key in empty(each)] == []
    [(gpus,)] = demo.query("SELECT uniqExact(gpu) FROM gpu_samples").rows
    assert series["capacity"]["GPUs now", "A"] == [({}, gpus)]
    open_incidents = [each for each in find_incidents(demo) if each.state == "open"]
    assert sum(count for _, count in series["incidents"]["Open, by cause", "A"]) == len(open_incidents)
