"""Keeps one partition's state in a compacted topic, with a record for each piece of a key's memory.

Faust's own tables cannot say when a write is safe, and cost ten times as much for each. This writes in Kafka
transactions, which are whole or absent, and which only the partition's latest owner can commit.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Protocol

import msgspec
from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from schemas.brokers import client_config, retry_for
from schemas.errors import UserError
from schemas.settings import Settings
from schemas.topics import CORRELATED, WORKERS, Layout, Topic
from schemas.wire import VERSION
from streams.engine.memory import KeyMemory
from streams.engine.packing import PackedMemories, Pieces, in_pieces
from streams.engine.state import Key, Slot, StoredRevision, by_key

# Written before any state, and never deleted. Without it, a partition has been emptied or trimmed.
BEGINNING = b"beginning"

_BEGUN = {BEGINNING: b'{"v":%d}' % VERSION}
_RECORDS_AT_ONCE = 1000
_UNSENT = b"unsent/"
# Ends the key of a record that has one entry as JSON. Those are read, and written again as pieces.
_OF_ONE_SLOT = b'"]'

_decode_address = msgspec.json.Decoder(tuple[str, str, int]).decode
_decode_slots = msgspec.json.Decoder(list[Slot]).decode
_decode_slot = msgspec.json.Decoder(Slot).decode
_decode_entry = msgspec.json.Decoder(StoredRevision).decode


class StateWriter(Protocol):
    def write(self, records: Mapping[bytes, bytes | None]) -> None:
        """Writes all of the records or none. Raises `UserError`, as it must once it has been fenced."""


# Fences the previous writer of a partition, within a timeout in seconds. See `sinks.kafka.fencing`.
OpenWriter = Callable[[Layout, int, float], StateWriter]


@dataclass
class Saved:
    """A partition's state: each key's `pieces`, and the outputs that were `unsent` when it was written."""

    pieces: dict[Key, list[bytes]] = field(default_factory=dict)
    unsent: list[Slot] = field(default_factory=list)


class Changelog:
    """Reads and writes one partition's state. Making one fences the partition's previous owner.

    Every call blocks, and may raise `UserError`.
    """

    def __init__(self, settings: Settings, partition: int, open_writer: OpenWriter) -> None:
        self._reader = _Reader(settings, partition)
        self._writer = open_writer(Layout(settings), partition, self._reader.patience_s)
        self._unsent_records: list[bytes] = []

    def read(self) -> Saved:
        """Returns the state. Raises if part of it is gone, since going on would give wrong verdicts."""
        if self._reader.is_lost():
            raise UserError(
                f"The workers' state is missing from {self._reader}. "
                "Stop all workers, run `gpusleuth correlate --rebuild`, and start them again."
            )
        records = self._reader.latest()
        if not records.pop(BEGINNING, None):
            self._writer.write(_BEGUN)
        self._pack_single_slots(records)
        self._unsent_records = [key for key in records if key.startswith(_UNSENT)]
        return decoded(records)

    def write(self, pieces: Pieces, unsent: Sequence[Slot] = ()) -> None:
        """Writes the pieces that changed. `unsent` replaces the list of outputs that have yet to leave."""
        lists = encoded_unsent(unsent)
        self._writer.write({**encoded(pieces), **dict.fromkeys(self._unsent_records), **lists})
        self._unsent_records = list(lists)

    def begin_with(self, entries: Mapping[Slot, StoredRevision]) -> None:
        """Replaces all that the partition holds."""
        gone = {key: None for key in self._reader.latest() if key != BEGINNING}
        self._writer.write({**_BEGUN, **gone, **encoded(packed(entries.items()))})

    def _pack_single_slots(self, records: dict[bytes, bytes]) -> None:
        """Replaces such records here and in the topic, with whole keys in each transaction."""
        names = by_key((_decode_slot(name), name) for name in records if name.endswith(_OF_ONE_SLOT))
        waiting: list[bytes] = []
        while names:
            waiting += names.popitem()[1].values()
            if len(waiting) >= 20 * _RECORDS_AT_ONCE or not names:
                pieces = encoded(
                    packed((_decode_slot(each), _decode_entry(records.pop(each))) for each in waiting)
                )
                self._writer.write({**dict.fromkeys(waiting), **pieces})
                records.update((name, value) for name, value in pieces.items() if value)
                waiting = []


def is_lost(settings: Settings, partition: int) -> bool:
    """Whether the partition's state is gone. Asking fences no worker."""
    return _Reader(settings, partition).is_lost()


class _Reader:
    def __init__(self, settings: Settings, partition: int) -> None:
        self._layout = Layout(settings)
        self.topic, self.partition = self._layout.name(Topic.STATE), partition
        self.patience_s = settings.worker.session_timeout.total_seconds()

    def __str__(self) -> str:
        return f"partition {self.partition} of {self.topic}"

    def is_lost(self) -> bool:
        """Whether it lacks `BEGINNING`, though it has other records or workers have committed its input."""
        was_used = self._has_commits()  # First, since a worker that is starting writes the beginning first.
        for key, _ in self.records():
            if key == BEGINNING:
                return False
            was_used = True
        return was_used

    def latest(self) -> dict[bytes, bytes]:
        """Forgets a deleted key at once, since Kafka keeps a day of those and every pod leaves some."""
        latest: dict[bytes, bytes] = {}
        for key, value in self.records():
            if value:
                latest[key] = value
            else:
                latest.pop(key, None)
        return latest

    def records(self) -> Iterator[tuple[bytes, bytes | None]]:
        with self._consumer() as consumer:
            consumer.assign([TopicPartition(self.topic, self.partition, OFFSET_BEGINNING)])
            while first := consumer.consume(1, self.patience_s):
                for message in (*first, *consumer.consume(_RECORDS_AT_ONCE, 0)):
                    if not (error := message.error()):
                        yield message.key() or b"", message.value()
                    elif error.code() == KafkaError._PARTITION_EOF:
                        return
                    else:
                        raise KafkaException(error)
            raise KafkaException(KafkaError(KafkaError._TIMED_OUT))

    def _has_commits(self) -> bool:
        inputs = [TopicPartition(self._layout.name(each), self.partition) for each in CORRELATED]
        with self._consumer() as consumer:
            committed = retry_for(lambda: consumer.committed(inputs, self.patience_s), self.patience_s)
        return any(each.offset > 0 for each in committed)

    @contextmanager
    def _consumer(self) -> Iterator[Consumer]:
        # It names the workers' group to see their offsets, but neither joins it nor commits.
        group = {"group.id": self._layout.name(WORKERS), "enable.auto.commit": False}
        reading = {"enable.partition.eof": True, "fetch.wait.max.ms": 10, "fetch.queue.backoff.ms": 10}
        try:
            with closing(Consumer(client_config(self._layout) | group | reading)) as consumer:
                yield consumer
        except KafkaException as failure:
            raise UserError(f"Cannot read {self}: {failure.args[0].str()}") from None


def packed(entries: Iterable[tuple[Slot, StoredRevision]]) -> Pieces:
    """Packs whole keys. No rules are named for them, so a worker runs each once."""
    memories = PackedMemories(timedelta(0), "", {})
    for key, its_own in by_key(entries).items():
        memory = KeyMemory(key)
        memory.load(its_own.items())
        memories.keep(memory)
    return memories.unsaved


def encoded(pieces: Pieces) -> dict[bytes, bytes | None]:
    return {msgspec.json.encode((*key, number)): piece for (key, number), piece in pieces.items()}


def encoded_unsent(slots: Sequence[Slot]) -> dict[bytes, bytes]:
    pieces = in_pieces(msgspec.json.encode(slots)) if slots else []
    return {b"%b%06d" % (_UNSENT, number): piece for number, piece in enumerate(pieces)}


def decoded(records: Mapping[bytes, bytes]) -> Saved:
    unsent = b"".join(records[name] for name in sorted(each for each in records if each.startswith(_UNSENT)))
    saved = Saved(unsent=_decode_slots(unsent or b"[]"))
    numbered: defaultdict[tuple[str, str], dict[int, bytes]] = defaultdict(dict)
    for name, value in records.items():
        if not name.startswith(_UNSENT):
            cluster, subject, number = _decode_address(name)
            numbered[cluster, subject][number] = value
    for (cluster, subject), pieces in numbered.items():
        saved.pieces[Key(sys.intern(cluster), subject)] = [pieces[each] for each in range(len(pieces))]
    return saved
