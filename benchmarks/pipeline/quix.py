"""Runs the stages on Quix Streams, with each key's state in its RocksDB store and changelog.

In its favour, it gets packed records, runs a key once for each, and finds the state from before the backlog
in memory. The fleet stage's state is too large for one record, and is never written.
"""

import sys
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple

from msgspec.structs import replace
from quixstreams import Application
from quixstreams.models.serializers import Deserializer, Serializer

from benchmarks.pipeline import snapshot
from schemas.correlation import Correlation
from schemas.events import Event
from schemas.incidents import Incident, split
from schemas.wire import Unpacker, pack, unpack_events
from streams.engine.correlator import Correlator
from streams.engine.state import Revision
from streams.stages.pipeline import STAGES

_RULES = Correlation()
_unpack_revisions: Unpacker[Revision] = Unpacker(Revision)


class _Output(NamedTuple):
    topic: str
    key: bytes
    value: bytes


class _OneKey(Deserializer):  # type: ignore[misc]
    """Quix keeps state under a record's key, and a packed record is about many."""

    def __call__(self, *_: object, **__: object) -> bytes:
        return b"all"


class _Value(Serializer):  # type: ignore[misc]
    def __call__(self, output: _Output, **_: object) -> bytes:
        return output.value


def main(snapshot_path: str, _: str) -> None:
    earlier = snapshot.load_snapshot(snapshot_path)
    fleet = Correlator(_RULES, STAGES)
    for entries in map(snapshot.decode_state, earlier.values()):
        fleet.restore(each for each in entries if each[0].subject.startswith("fleet/"))

    def correlate(value: bytes, _: bytes, __: int, headers: Any, state: Any) -> list[_Output]:
        received = _read(value, is_from_a_collector=bool(headers))
        outputs = fleet.add(
            (each for each in received if each.key.stage == "fleet"), datetime.now(UTC)
        ).outputs
        revisions = [each for each in received if each.key.stage != "fleet"]
        correlator, keys = (
            Correlator(_RULES, STAGES),
            {each.key: snapshot.name_of(each.key) for each in revisions},
        )
        known = (state.get_bytes(name) or earlier.get(name) for name in keys.values())
        correlator.restore(each for entries in known if entries for each in snapshot.decode_state(entries))
        outputs += correlator.add(revisions, datetime.now(UTC)).outputs
        for key, name in keys.items():
            state.set_bytes(name, snapshot.encode_state(correlator.entries(key)))
        return [record for output in outputs for record in _records(output)]

    app = Application(
        snapshot.BROKERS, consumer_group=f"{snapshot.PREFIX}.correlate", auto_offset_reset="earliest"
    )
    raw = {"value_deserializer": "bytes", "value_serializer": _Value(), "key_deserializer": _OneKey()}
    topics = {
        each: app.topic(f"{snapshot.PREFIX}.{each}", **raw) for each in (snapshot.FACTS, snapshot.INCIDENTS)
    }
    outputs = app.dataframe(topics[snapshot.FACTS]).apply(
        correlate, stateful=True, metadata=True, expand=True
    )
    for name, topic in topics.items():
        its = outputs.filter(lambda each, name=name: each.topic == name)
        its.set_headers(lambda *_: []).to_topic(topic, key=lambda each: each.key)
    print("Correlating", flush=True)
    app.run()


def _read(value: bytes, is_from_a_collector: bool) -> list[Revision]:
    if not is_from_a_collector:
        return _unpack_revisions(value).items
    events: list[Event] = unpack_events(value).items
    return [Revision.of(each) for each in events if each.is_evidence]


def _records(output: Revision) -> Iterator[_Output]:
    if isinstance(output.fact, Incident):
        parts = split(replace(output.fact, version=output.version))
        yield from (_Output(snapshot.INCIDENTS, b"default", each) for each in pack(parts))
    else:
        key = snapshot.name_of(output.key).encode()
        yield from (_Output(snapshot.FACTS, key, each) for each in pack([output]))


if __name__ == "__main__":
    main(*sys.argv[1:])
