import csv
import io
import json

import pyarrow.parquet as pq
import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.gpusleuth.web.rig import client, incident_of, serving
from tests.gpusleuth.web.scenario import FORMULA


@pytest.mark.parametrize(
    ("path", "command"),
    [
        ("incidents", "incidents"),
        (
            "incidents?cause=GPU_contention,node_lost&namespace=vision",
            "incidents --cause gpu_contention,node_lost -n vision",
        ),
        ("events?kind=xid&kind=oom_kill", "events --kind xid,oom_kill"),
        ("timeline?target=node/gpu-1", "timeline node/gpu-1"),
        ("cost?by=label:team", "cost --by label:team"),
        ("cost/bills", "cost --bills"),
        ("idle?all=true", "idle --all"),
        ("advice", "advise"),
        ("capacity?by=node", "capacity --by node"),
        ("sharing", "sharing"),
        ("health", "health"),
        ("health/nodes?all=true", "health --nodes --all"),
        ("health/rates", "health --fleet"),
    ],
)
def test_a_listing_is_what_the_command_prints(viewer, served, run, path, command):
    answer = viewer.get(f"/api/v1/{path}")
    assert answer.json() == run(*command.split(), "--format", "json").rows != []


def test_parquet_has_the_rows_of_json(viewer):
    answer = viewer.get("/api/v1/incidents?format=parquet")
    assert answer.headers["Content-Disposition"] == 'attachment; filename="gpusleuth-incidents.parquet"'
    rows = pq.read_table(io.BytesIO(answer.content), columns=["id", "gpus"]).to_pylist()
    assert rows == [
        {"id": each["id"], "gpus": each["gpus"]} for each in viewer.get("/api/v1/incidents").json()
    ]


def test_csv_is_the_commands_too_and_holds_no_formula(viewer, served, run):
    answer, printed = (
        viewer.get("/api/v1/cost?by=label:team&format=csv"),
        run("cost", "--by=label:team", "--format=csv"),
    )
    assert answer.text == printed.out
    assert f"'{FORMULA}" in [row[0] for row in csv.reader(io.StringIO(answer.text))]
    assert answer.headers["Content-Disposition"] == 'attachment; filename="gpusleuth-cost.csv"'
    assert [
        json.loads(each) for each in answer.headers.get_list("Gpusleuth-Note")
    ] == printed.err.splitlines()


@pytest.mark.parametrize(
    ("path", "limit"), [("incidents?state=open,resolved", 2), ("events?namespace=vision", 25)]
)
def test_the_links_lead_through_every_object_once(viewer, path, limit):
    pages = [viewer.get(f"/api/v1/{path}&limit={limit}")]
    while "next" in pages[-1].links:
        pages.append(viewer.get(pages[-1].links["next"]["url"]))
    assert len(pages) > 2
    in_order = pages if path.startswith("incidents") else reversed(pages)
    assert [each for page in in_order for each in page.json()] == viewer.get(f"/api/v1/{path}").json()


@pytest.mark.parametrize(
    ("path", "named"),
    [
        ("incidents?cause=gremlins", "cause: Input should be 'gpu_hardware'"),
        ("incidents?since=soon", "since: 'soon' is neither"),
        ("incidents?since=1h&until=2h", "until: It is before since"),
        ("incidents?limit=0", "limit: "),
        ("incidents?after=1", "after: this is not from a link"),
        ("cost?by=colour", "by: Rows cannot be grouped by 'colour'"),
        ("capacity?by=colour", "by: 'colour' is not one of"),
    ],
)
def test_a_bad_filter_is_named(viewer, path, named):
    for_a_program, for_a_person = viewer.get(f"/api/v1/{path}"), viewer.get(f"/{path}")
    assert (for_a_program.status_code, for_a_person.status_code) == (400, 400)
    assert for_a_program.json()["detail"].startswith(named)
    assert f"<b>{named.partition(':')[0]}</b> is left out" in for_a_person.text


def test_search_takes_whatever_somebody_has(viewer):
    incident = incident_of(viewer, "gpu_hardware")
    [app] = incident_of(viewer, "host_oom", node="gpu-4")["spark"]
    deleted = next(each for each in incident["pods"] if each["role"] == "origin")
    expected = {
        deleted["name"]: f"/pod/vision/{deleted['name']}",
        deleted["uid"]: f"/pod/vision/{deleted['name']}",
        "pytorchjob.kubeflow.org/train": "/workload/vision/train",
        " Train ": "/workload/vision/train",
        app["app_id"]: f"/app/{app['app_id']}",
        "gpu-3.example.com": "/node/gpu-3",
        incident["gpus"][0]: f"/gpu/{incident['gpus'][0]}",
        "gpu-1/0": f"/gpu/{incident['gpus'][0]}",
        f"00-{incident['trace_id']}-{'1' * 16}-01": f"/incidents/{incident['id']}",
    }
    found = {text: viewer.get("/search", params={"q": text}, follow_redirects=True) for text in expected}
    assert {text: (each.status_code, each.url.path) for text, each in found.items()} == {
        text: (200, path) for text, path in expected.items()
    }
    assert {each["kind"] for each in viewer.get("/api/v1/search?q=greed").json()} == {"pod", "workload"}
    assert "Nothing has that name" in viewer.get("/search?q=nonesuch").text


def test_the_cards_of_a_silent_node_are_not_called_well(viewer):
    steps = {(each["node"], each["index"]): each["step"] for each in viewer.get("/api/v1/fleet").json()}
    assert len(steps) == 13
    assert "Cluster default has had no reading since" in viewer.get("/fleet").text
    assert (steps["gpu-1", 0], steps["gpu-1", 1], steps["gpu-3", 0]) == ("drain", "none", "unknown")


def series(asker):
    families = text_string_to_metric_families(asker.get("/metrics").text)
    return {family.name.removeprefix("gpusleuth_"): family.samples for family in families}


def test_the_pods_shares_add_up_to_the_fleet_however_few_series_there_may_be(viewer, store_folder):
    with serving(store_folder, most_series=2) as small, client(small) as local:
        whole, bounded = series(viewer), series(local)

    open_ones = viewer.get("/api/v1/incidents?state=open").json()
    assert sum(each.value for each in whole["open_incidents"]) == len(open_ones)
    physical = sum(each.value for each in whole["capacity_gpus"] if each.labels["state"] == "physical")
    assert sum(each.value for each in whole["pod_gpus"]) == pytest.approx(physical) == 13
    assert (
        sum(each.value for each in whole["cost_per_hour"])
        > sum(each.value for each in whole["idle_cost_per_hour"])
        > 0
    )
    assert len(whole["pod_gpus"]) > len(bounded["pod_gpus"]) == 3
    for name in ("pod_gpus", "pod_idle_gpus", "cost_per_hour"):
        assert sum(each.value for each in bounded[name]) == pytest.approx(
            sum(each.value for each in whole[name])
        )


def test_an_operator_acknowledges_silences_and_resolves(operator):
    path = f"/api/v1/incidents/{incident_of(operator, 'node_lost')['id'][:8]}"
    assert operator.post(f"{path}/acknowledge").status_code == 200
    assert operator.get(path).json()["acknowledged_by"] == "operator"

    silence = operator.post(
        f"{path}/silence", json={"until": "2h", "covers": "node", "note": "repair"}
    ).json()
    assert silence["matcher"] == {"cluster": ["default"], "node": ["gpu-3"]}
    assert operator.get("/api/v1/silences").json() == [silence]
    assert operator.delete(f"/api/v1/silences/{silence['id']}").status_code == 200
    assert operator.get("/api/v1/silences").json() == []

    assert operator.post(f"{path}/resolve", json={"note": "replaced"}).status_code == 200
    assert operator.get(path).json()["state"] == "resolved"
    assert "is already resolved" in operator.post(f"{path}/resolve").json()["detail"]
