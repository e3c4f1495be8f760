"""What this release makes of a generation. Each reader gets a copy of its folder, and uses the real code."""

import json
import shutil
import tarfile
from base64 import b64decode
from datetime import timedelta
from pathlib import Path
from threading import Event

import msgspec

from collectors.node.boot import CursorFile
from gpusleuth.queries.events import find_events
from gpusleuth.queries.incidents import find_incidents
from gpusleuth.queries.store_feed import open_store_feed
from gpusleuth.queries.traces import traces_of
from schemas.correlation import Correlation
from schemas.settings import Settings
from schemas.topics import Topic
from schemas.wire import Unpacker, unpack_events, unpack_incidents, unpack_samples
from sinks.alerts.memory import PagerMemory
from sinks.clickhouse import open_store
from sinks.file_ledger import open_file_ledger
from sinks.spool import open_spool
from sinks.traces import Schedule
from streams.engine.correlator import Correlator
from streams.engine.packing import PackedMemories
from streams.engine.state import Revision, Slot, StoredRevision
from streams.runners.kafka.changelog import BEGINNING, decoded
from tests.formats.examples import NOON

GENERATIONS = sorted((Path(__file__).parent / "generations").glob("[0-9]*"))
NODE, SPOOL, PAGER, TRACER = "gpu-7", "node", "alerts-hook", "sink-traces"

_UNPACKERS = {
    Topic.GPU_SAMPLES: unpack_samples,
    Topic.INCIDENTS: unpack_incidents,
    Topic.CONCLUSIONS: Unpacker(Revision),
}


class Entries(dict):
    """A ledger in memory."""

    entries = property(lambda self: self)
    write = dict.update


def records(generation):
    """Each one's topic, key and value. A value that is not text is in `base64`."""
    lines = map(json.loads, (generation / "records.jsonl").read_text(encoding="utf-8").splitlines())
    return [
        (
            Topic(each["topic"]),
            each["key"].encode(),
            b64decode(each["base64"]) if "base64" in each else each["value"].encode(),
        )
        for each in lines
    ]


def entries_of(saved):
    """The entries that a worker has once it has restored this state."""
    correlator = Correlator(Correlation(), {}, memories=PackedMemories(timedelta(0), "", saved.pieces))
    correlator.doubt(saved.unsent)
    return sorted(each for key in correlator for each in correlator.entries(key))


def recorded_meaning(generation, name):
    return json.loads((generation / f"{name}.meaning.json").read_text(encoding="utf-8"))


def remembered(pagers, tracers):
    memory, schedule = (
        PagerMemory(pagers.entries, NOON),
        Schedule(tracers, timedelta(minutes=5), list, traces_of),
    )
    traces = [each._ledger.entries for each in (schedule._incidents, schedule._applications)]
    return {"cases": memory.tracked, "pages": memory.pages, "forgotten": memory.forgotten, "traces": traces}


def read_records(folder):
    items, state, pieces, ledgers = {}, [], {}, {PAGER: Entries(), TRACER: Entries()}
    for topic, key, value in records(folder):
        if topic == Topic.LEDGERS:
            reader, _, name = key.decode().partition("/")
            ledgers[reader][name] = value
        elif topic != Topic.STATE:
            unpacked = _UNPACKERS.get(topic, unpack_events)(value)
            assert unpacked.problems == []
            items.setdefault(topic.value, []).extend(unpacked.items)
        elif key.endswith(b'"]'):  # A worker's own reading of these is in test_compacted_topics.py.
            state.append(
                (msgspec.json.decode(key, type=Slot), msgspec.json.decode(value, type=StoredRevision))
            )
        elif key != BEGINNING:
            pieces[key] = value
    state += entries_of(decoded(pieces))
    return items | {"state": sorted(state), "ledgers": remembered(ledgers[PAGER], ledgers[TRACER])}


def read_files(folder):
    state, at_once = folder / "state", Event()
    at_once.set()
    with open_spool(Settings(state=state), SPOOL) as spool:
        load = next(spool.loads(at_once))
    with (
        open_file_ledger(state / f"{PAGER}.db") as pagers,
        open_file_ledger(state / f"{TRACER}.db") as tracers,
        open_store_feed(None, state, PAGER) as feed,
    ):
        return {
            "spool": [*load.events, *load.samples],
            "kernel log's cursor": CursorFile(state, NODE).load(),
            "feed's cursor": feed._polled_at,
            "ledgers": remembered(pagers, tracers),
        }


def read_store(folder):
    with tarfile.open(folder / "store.tar.xz") as archive:
        archive.extractall(folder / "store", filter="data")
    with open_store(Settings(store=str(folder / "store"))) as store:
        columns = store.query(
            "SELECT table, groupArray(name) FROM system.columns WHERE NOT startsWith(table, '_')"
            " AND (database, table) IN (SELECT database, name FROM system.tables"
            " WHERE database = currentDatabase() AND engine = 'View') GROUP BY table"
        ).rows
        usage = (
            "SELECT node, gpu, namespace, pod, round(sum(gpu_hours), 6) FROM usage GROUP BY ALL ORDER BY ALL"
        )
        return {
            "events": find_events(store),
            "incidents": find_incidents(store, states=("open", "resolved", "merged", "withdrawn")),
            "samples": store.query("SELECT * FROM gpu_samples ORDER BY cluster, gpu, time").dicts(),
            "usage": store.query(usage).rows,
            "columns": {view: dict.fromkeys(names, True) for view, names in columns},
            "rows": {view: store.query(f"SELECT count() FROM {view}").rows[0][0] for view, _ in columns},
        }


READERS = {"records": read_records, "files": read_files, "store": read_store}


def read(generation, name, scratch):
    return READERS[name](shutil.copytree(generation, scratch / name))
