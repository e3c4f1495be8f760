"""What every kind of store does alike."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import timedelta, timezone

import msgspec
import pytest

from gpusleuth.queries.events import find_events
from gpusleuth.queries.incidents import find_incidents
from gpusleuth.queries.sql import run_sql
from schemas.events.pods import PodDeleted
from schemas.incidents import PODS_PER_PART, AffectedApp, Cause, Evidence, split
from schemas.samples import Holder, Sample
from schemas.settings import Settings
from sinks.clickhouse import StoreError, open_store
from sinks.clickhouse.operations import Command
from tests.examples import NOON, at, incident, pod, ranks, xid
from tests.sinks.clickhouse.surroundings import http_front, owner, real_server

pytestmark = pytest.mark.clickhouse


@pytest.fixture(scope="module", params=["embedded", "through its owner", "http", "real server"])
def shared(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("store")
    location = str(folder)
    with ExitStack() as stack:
        match request.param:
            case "through its owner":
                stack.enter_context(owner(folder))
            case "http":
                location = stack.enter_context(http_front(folder)) + "/fleet-a"
            case "real server":
                location = stack.enter_context(real_server())
        yield stack.enter_context(open_store(Settings(store=location)))


@pytest.fixture
def store(shared):
    for table in ("event_rows", "sample_rows", "incident_parts"):
        shared._connection.run(Command(f"TRUNCATE TABLE {table}"))
    return shared


def column(store, sql):
    return [value for (value,) in store.query(sql).rows]


def test_results_are_ready_for_json(shared):
    result = shared.query("SELECT toUInt64(18446744073709551615) AS big, nan AS odd, toDateTime(0) AS time")
    assert result.dicts() == [{"big": 2**64 - 1, "odd": None, "time": "1970-01-01T00:00:00Z"}]
    empty = shared.query("SELECT id, time FROM events WHERE false")
    assert (empty.columns, empty.rows) == (["id", "time"], [])


def test_parameters_come_back_unchanged(shared):
    text = "'; DROP VIEW events -- \\N \t\r\n {x:String} %s é\0"
    in_tokyo = NOON.astimezone(timezone(timedelta(hours=9)))
    result = shared.query(
        "SELECT {text:String}, {texts:Array(String)}, {time:DateTime64(6)}, {times:Array(DateTime64(6))},"
        " {nothing:Nullable(String)}, {cause:String}",
        text=text,
        texts=(text, ""),
        time=in_tokyo,
        times=[NOON],
        nothing=None,
        cause=Cause.GPU_OOM,
    )
    noon = "2025-11-03T12:00:00.120000Z"
    assert result.rows == [[text, [text, ""], noon, [noon], None, "gpu_oom"]]


@pytest.mark.parametrize("name", ["gpu-7", "'\"`\\", "é😀\t"])
def test_a_parameter_may_be_as_long_as_a_large_fleets_names(store, name):
    names = [f"{name * 5}{number}" for number in range(20_000)]
    store.add_events([xid("a", node=names[-1]), xid("b", node="another")])
    result = store.query(
        "SELECT id, {names:Array(String)}, {text:String} FROM events WHERE node IN {names:Array(String)}",
        names=names,
        text="".join(names),
    )
    assert result.rows == [["a", names, "".join(names)]]
    plan = store.query("EXPLAIN SELECT id FROM event_rows WHERE id IN {names:Array(String)}", names=names)
    assert "CreatingSet" in str(plan.rows)


def test_a_replay_adds_nothing(store):
    events = [xid("a", raw="NVRM: Xid \x1b[2J é"), xid("a", cluster="other", time=at(1))]
    samples = [Sample(time=NOON, node="gpu-7", gpu="GPU-a", instance=instance) for instance in ("", "1")]
    for _ in range(2):
        store.add_events(events * 2)
        store.add_samples(samples * 2)
        store.add_incidents([incident(pods=ranks(2))] * 2)
    assert find_events(store) == events
    assert column(store, "SELECT instance FROM gpu_samples ORDER BY instance") == ["", "1"]
    assert find_incidents(store) == [incident(pods=ranks(2))]


def test_the_highest_version_of_an_event_wins_and_then_the_latest(store):
    for event in (xid(count=5, text="first"), xid(count=5, text="second"), xid(count=1)):
        store.add_events([event])
    assert find_events(store) == [xid(count=5, text="second")]


def test_an_event_that_moved_in_time_is_no_longer_found_where_it_was(store):
    exact = xid(time=NOON.replace(year=2015))
    store.add_events([xid(approximate=True)])
    store.add_events([exact])
    assert find_events(store, since=at(-1), until=at(1)) == []
    assert find_events(store, until=at(-1)) == [exact]


def test_a_field_that_an_event_lacks_is_null(store):
    store.add_events([xid(pid=0), PodDeleted(id="p", time=at(1), namespace="ml", pod="train-0")])
    assert store.query(
        "SELECT xid, pid, node, pod, pod_uid, raw, message FROM events ORDER BY time"
    ).rows == [
        [79, 0, "gpu-7", None, None, None, "Xid 79 on 0000:3b:00"],
        [None, None, None, "train-0", None, None, "Deletion requested"],
    ]


def test_a_sample_keeps_every_field_and_its_nulls(store):
    holders = (Holder(namespace="ml", pod="a", pid=7, memory_mib=0.0), Holder(pod="b", utilization=0.3))
    readings = {field.name: 0.1 for field in msgspec.structs.fields(Sample) if field.type == float | None}
    names = {"cluster": "c", "instance": "1", "profile": "1g.10gb", "pci": "0000:3b:00", "model": "H100"}
    full = Sample(
        time=NOON,
        approximate=True,
        node="n",
        gpu="a",
        index=0,
        clock_reasons=64,
        holders=holders,
        **names,
        **readings,
    )
    bare = Sample(time=NOON, node="n", gpu="b")
    store.add_samples([full, bare])
    assert msgspec.convert(store.query("SELECT * FROM gpu_samples ORDER BY gpu").dicts(), list[Sample]) == [
        full,
        bare,
    ]
    assert store.query("SELECT pod, memory_mib, utilization FROM gpu_holders").rows == [
        ["a", 0, None],
        ["b", None, 0.3],
    ]


def test_an_incident_of_many_parts_comes_back_whole(store):
    large = incident(
        pods=(*ranks(2 * PODS_PER_PART), pod("last", namespace="etl", node="GPU-9.internal", failed_at=NOON)),
        spark=(AffectedApp(app_id="spark-1", name="nightly", stages=(4,)),),
        evidence=(Evidence(event="x", time=NOON, source="kernel", subject="node/gpu-7", message="Xid 79"),),
    )
    store.add_incident_parts(split(large)[::-1])
    assert find_incidents(store, pod="last", node="gpu-9") == [large]
    assert store.query("SELECT pod_count, namespaces, app_ids FROM incidents").rows == [
        [501, ["etl", "ml"], ["spark-1"]]
    ]
    assert column(store, "SELECT message FROM incident_evidence") == ["Xid 79"]


def test_the_parts_of_an_older_larger_version_never_show(store):
    older, newer = incident(pods=ranks(PODS_PER_PART + 1)), incident(version=2, pods=(pod("only"),))
    for version in (older, newer, older):
        store.add_incidents([version])
    assert store.incidents("SELECT body FROM incidents") == [newer]
    assert column(store, "SELECT pod FROM incident_pods") == ["only"]


def test_merged_and_withdrawn_incidents_are_hidden(store):
    incidents = [incident(id, pods=ranks(1)) for id in "abc"]
    store.add_incidents(incidents)
    store.add_incidents([incidents[1].retracted("a"), incidents[2].retracted(None)])
    assert column(store, "SELECT id FROM incidents") == ["a"]
    assert column(store, "SELECT incident FROM incident_pods") == ["a"]
    assert column(store, "SELECT state FROM all_incidents ORDER BY id") == ["open", "merged", "withdrawn"]


def test_a_readonly_query_cannot_write_and_leaves_the_store_writable(store):
    with pytest.raises(StoreError, match="readonly"):
        store.query_readonly("DROP VIEW events")
    store.add_events([xid()])
    assert run_sql(store, "select count() from events; -- how many?").rows == [[1]]


def test_an_error_is_one_short_sentence(shared):
    with pytest.raises(StoreError) as raised:
        shared.query("SELECT nod FROM events")
    assert str(raised.value).startswith("Unknown expression identifier")
    assert len(str(raised.value)) < 100


def test_threads_share_a_store(store):
    with ThreadPoolExecutor(4) as threads:
        list(threads.map(store.add_events, [[xid(id)] for id in "abcd"]))
    assert column(store, "SELECT id FROM events ORDER BY id") == list("abcd")
