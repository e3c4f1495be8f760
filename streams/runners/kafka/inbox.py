"""Decodes a batch of Kafka records, and groups the facts by key."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from aiokafka import ConsumerRecord
from faust.types import TP

from schemas.topics import Layout, Topic
from schemas.wire import MAX_RECORD_BYTES, DeadLetter, Unpacked, Unpacker, in_context, unpack_events
from streams.engine.state import Key, Revision
from streams.runners.kafka import metrics
from streams.runners.kafka.faust_internals import Bundle
from streams.runners.kafka.outbox import HEARTBEAT_KEY

_unpack_revisions: Unpacker[Revision] = Unpacker(Revision)


@dataclass
class InputBatch:
    """A decoded batch. `misrouted` facts came on the wrong partition. `offsets` are the next to read."""

    revisions: dict[Key, list[Revision]] = field(default_factory=dict)
    misrouted: list[Revision] = field(default_factory=list)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    offsets: dict[TP, int] = field(default_factory=dict)


def read_batch(bundles: Iterable[Bundle], layout: Layout, own_mark: bytes) -> InputBatch:
    """Passes over the records whose key is `own_mark`, since the worker has their conclusions already."""
    batch, conclusions = InputBatch(), layout.name(Topic.CONCLUSIONS)
    found: defaultdict[tuple[int, str, str], list[Revision]] = defaultdict(list)
    for bundle in bundles:
        batch.offsets[bundle.tp] = bundle.offset + 1
        for record in bundle.records:
            if record.key == own_mark:
                continue
            unpacked = _read(record, is_from_a_worker=bundle.topic == conclusions)
            for revision in unpacked.items:
                found[bundle.partition, revision.fact.cluster, revision.fact.subject].append(revision)
            if unpacked.problems:
                metrics.UNREADABLE.inc(len(unpacked.problems))
                where = f"{bundle.topic}[{bundle.partition}] at offset {record.offset}"
                batch.dead_letters.append(DeadLetter(record.value or b"", where, unpacked.problems))
    for (partition, cluster, subject), revisions in found.items():
        if layout.partition(cluster, subject) == partition:
            batch.revisions[Key(cluster, subject)] = revisions
        else:
            batch.misrouted += revisions
    return batch


def _read(record: ConsumerRecord, is_from_a_worker: bool) -> Unpacked[Revision]:
    value = record.value or b""
    if len(value) > MAX_RECORD_BYTES:
        return Unpacked(problems=[f"the record is over {MAX_RECORD_BYTES:,} bytes"])
    if is_from_a_worker:
        return Unpacked() if record.key == HEARTBEAT_KEY else _unpack_revisions(value)
    events = unpack_events(value)
    evidence = [event for event in events.items if event.is_evidence]
    return Unpacked([Revision.of(event) for event in in_context(evidence, record.headers)], events.problems)
