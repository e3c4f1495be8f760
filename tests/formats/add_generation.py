"""Keeps data in today's formats for every later release to open: `python -m tests.formats.add_generation`.

Run it before a release that adds a migration, a kind or a field. Never change a generation that is there.
"""

import json
import tarfile
import tempfile
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import msgspec
from msgspec.structs import replace

from collectors.node.boot import Cursor, CursorFile
from gpusleuth.queries.store_feed import open_store_feed
from gpusleuth.queries.traces import traces_of
from gpusleuth.replay.ingest import ingest
from gpusleuth.simulator import Fleet
from schemas.events import AnyEvent, Event
from schemas.incidents import Incident, split
from schemas.samples import Sample
from schemas.settings import Retention, Settings, Spooling
from schemas.topics import Topic
from schemas.wire import pack
from sinks.alerts.memory import Page, PagerMemory, TrackedIncident
from sinks.clickhouse import open_store
from sinks.feed import FeedBatch
from sinks.file_ledger import open_file_ledger
from sinks.spool import Spool
from sinks.traces import Schedule
from streams.engine.conclusions import AnyConclusion
from streams.engine.state import Revision, Slot, StoredRevision
from streams.runners.kafka import changelog
from tests.formats.examples import NOON, examples, meaning
from tests.formats.readers import GENERATIONS, NODE, PAGER, READERS, SPOOL, TRACER, Entries, read
from tests.scenarios import correlate
from tests.scenarios import read as read_sources

EVENTS, SAMPLES, INCIDENTS = examples(AnyEvent), examples(Sample), examples(Incident)
REVISIONS = [Revision(each, 7) for each in examples(AnyConclusion)]


def simulate(folder):
    """What is read of a simulated Spark application that loses a GPU."""
    fleet = Fleet()
    gpu = fleet.node(NODE, gpus=1).gpus[0]
    app = fleet.spark("etl", "nightly", driver_on=gpu.node)
    executor = app.executor(on=gpu)
    app.stage(at="1m")
    gpu.falls_off_bus(at="2m")
    executor.exits(20, at="3m")
    fleet.write(folder, until="5m", step="1m")
    return read_sources(folder)[0]


def ledgers(items):
    memory, traces = PagerMemory({}, NOON - timedelta(hours=1)), Entries()
    for entry in examples(TrackedIncident):
        memory.track(entry)
    for number, page in enumerate(examples(Page)):
        memory.keep_page(replace(page, key=f"page-{number}"))
    events = [each for each in items if isinstance(each, Event)]
    Schedule(traces, timedelta(minutes=5), list, traces_of).step(FeedBatch(correlate(events), events), NOON)
    return {PAGER: memory.take_changes(), TRACER: traces}


def write_records(generation, ledgers):
    packed = [
        *((each.topic, [each]) for each in EVENTS),
        (Topic.GPU_SAMPLES, SAMPLES),
        *((Topic.INCIDENTS, split(each)) for each in INCIDENTS),
        *((Topic.CONCLUSIONS, [each]) for each in REVISIONS),
    ]
    facts = [Revision.of(EVENTS[0]), *REVISIONS[::2], *(Revision(each, 7) for each in INCIDENTS)]
    state = {Slot(*each.key, each.fact.id): StoredRevision(each, NOON) for each in facts}
    doubted, unsent = (Slot("default", "pod/ml/a", id, sent_to="node/gpu-7") for id in ("doubted", "unsent"))
    state |= {
        doubted: StoredRevision(REVISIONS[0], NOON, unsure=True),
        unsent: StoredRevision(REVISIONS[0], NOON),
    }
    pieces = changelog.encoded(changelog.packed(state.items())) | changelog.encoded_unsent([unsent])
    records = [(topic, b"", value) for topic, items in packed for value in pack(items)]
    records += [(Topic.STATE, *each) for each in (changelog._BEGUN | pieces).items()]
    for reader, entries in ledgers.items():
        records += [(Topic.LEDGERS, f"{reader}/{name}".encode(), value) for name, value in entries.items()]
    lines = [{"topic": topic, "key": key.decode(), **as_text(value)} for topic, key, value in records]
    (generation / "records.jsonl").write_bytes(msgspec.json.Encoder().encode_lines(lines))


def as_text(value):
    try:
        return {"value": value.decode()}
    except UnicodeDecodeError:
        return {"base64": value}


def write_files(state, ledgers):
    (state / "spool").mkdir(parents=True)
    with closing(Spool(state / f"spool/{SPOOL}.1.sqlite", Spooling())) as spool:
        spool.put([*EVENTS[:4], *SAMPLES])
    CursorFile(state, NODE).save(Cursor("a-boot", 1234, 56.789))
    for reader, entries in ledgers.items():
        with open_file_ledger(state / f"{reader}.db") as ledger:
            ledger.write(entries)
    with open_store_feed(None, state, PAGER) as feed:
        feed.commit()


def write_store(generation, items, folder):
    for_ever = Retention(**dict.fromkeys(Retention.model_fields, 36500))
    settings = Settings.model_construct(store=str(folder), retention=for_ever)
    ingest(items, settings)
    with open_store(settings) as store:
        store.add_events(EVENTS[::2])
        store.add_samples(SAMPLES)
        store.add_incidents(INCIDENTS)
        store.roll_up()

    def anonymous(member):
        member.uid = member.gid = member.mtime = 0
        member.uname = member.gname = ""
        return member

    with tarfile.open(generation / "store.tar.xz", "w:xz") as archive:
        archive.add(folder / "clickhouse", "clickhouse", filter=anonymous)


def main():
    number = int(GENERATIONS[-1].name) + 1 if GENERATIONS else 1
    generation = Path(__file__).parent / f"generations/{number:04}"
    generation.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        items = simulate(scratch / "sources")
        write_records(generation, remembered := ledgers(items))
        write_files(generation / "state", remembered)
        write_store(generation, items, scratch / "written")
        for each in READERS:
            said = json.dumps(meaning(read(generation, each, scratch)), ensure_ascii=False)
            (generation / f"{each}.meaning.json").write_text(said + "\n", encoding="utf-8")
    print(f"Added {generation}")


if __name__ == "__main__":
    main()
