"""Sends a worker's outputs to Kafka. Each call returns once the broker has acknowledged them."""

import asyncio
import logging
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from schemas.events import Event
from schemas.events.alerts import Canary
from schemas.incidents import Incident, split
from schemas.topics import WORKERS, Layout, Topic
from schemas.tracing import traceparent
from schemas.wire import MAX_RECORD_BYTES, DeadLetter, Headers, pack, trace_headers
from streams.engine.conclusions import Conclusion
from streams.engine.state import Revision
from streams.runners.kafka import metrics
from streams.runners.kafka.app import App

log = logging.getLogger(__name__)

HEARTBEAT_KEY = b"pulse"


class Outgoing(NamedTuple):
    topic: Topic
    partition: int
    key: bytes | None
    value: bytes
    headers: Headers | None = None


class Outbox:
    """`mark` is the key of the records of conclusions, by which a worker knows its own."""

    def __init__(self, app: App, layout: Layout) -> None:
        self._app = app
        self._layout = layout
        self.change_mark()

    def change_mark(self) -> None:
        self.mark = secrets.token_hex(8).encode()

    async def publish(self, revisions: Iterable[Revision]) -> None:
        """Sends incidents and canaries to the sinks, and every other fact to the partition of its subject."""
        await self._publish(revisions, self.mark)

    async def _publish(self, revisions: Iterable[Revision], mark: bytes | None) -> None:
        waiting: dict[tuple[Topic, int, bytes | None], list[Struct]] = defaultdict(list)
        records: list[Outgoing] = []
        for revision in revisions:
            fact = revision.fact
            if isinstance(fact, Incident):
                records += self._records_of(replace(fact, version=revision.version))
            elif isinstance(fact, Canary) and fact.stage == Canary.HOME:
                waiting[Topic.CANARIES, self._layout.partition(*revision.key), None].append(fact)
            else:
                partition = self._layout.partition(fact.cluster, fact.subject)
                waiting[Topic.CONCLUSIONS, partition, mark if isinstance(fact, Conclusion) else None].append(
                    revision
                )
        records += (Outgoing(*place, value) for place, items in waiting.items() for value in pack(items))
        await self._send(records)

    def _records_of(self, incident: Incident) -> Iterator[Outgoing]:
        # An incident shares no record with another, so that the header can name its trace.
        partition = self._layout.incident_partition(incident.cluster)
        for value in pack(split(incident)):
            yield Outgoing(Topic.INCIDENTS, partition, None, value, trace_headers(traceparent(incident)))

    async def forward(self, misrouted: Sequence[Revision], dead_letters: Sequence[DeadLetter]) -> None:
        await self._publish(misrouted, None)
        await self._send_dead_letters(dead_letters)

    async def reject(self, rejected: Sequence[tuple[Revision, str]]) -> None:
        """Sends facts to the dead letters.

        An event is packed as by its collector, so it can be sent again.
        """
        await self._send_dead_letters(
            [
                DeadLetter(value, "/".join(revision.key), [reason])
                for revision, reason in rejected
                for value in pack([revision.fact if isinstance(revision.fact, Event) else revision])
            ]
        )

    async def send_heartbeats(self, partitions: Iterable[int]) -> None:
        """Gives a worker something to read, so that it can tell a quiet fleet from a dead connection."""
        await self._send([Outgoing(Topic.CONCLUSIONS, each, HEARTBEAT_KEY, b"") for each in partitions])

    async def _send_dead_letters(self, letters: Sequence[DeadLetter]) -> None:
        metrics.DEAD_LETTERS.inc(len(letters))
        for letter in letters:
            log.warning("%s", letter)
        await self._send(
            [Outgoing(Topic.DEAD_LETTERS, 0, None, each.kept, each.headers(WORKERS)) for each in letters]
        )

    async def _send(self, records: Iterable[Outgoing]) -> None:
        """Sends the records, and raises if the broker does not take one."""
        receipts = []
        for record in records:
            topic = self._layout.name(record.topic)
            if len(record.value) > MAX_RECORD_BYTES:
                # To fail here would stop the partition for good, since the replay would fail too.
                await self._send_dead_letters(
                    [DeadLetter(record.value, topic, ["an output is too large for a record"])]
                )
                continue
            receipts.append(
                await self._app.producer.send(
                    topic, record.key, record.value, record.partition, None, record.headers
                )
            )
        await asyncio.gather(*receipts)
