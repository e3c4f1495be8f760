"""Gathers records into batches: small ones that hardly wait, or in a backlog, large ones."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

from faust.types import TP

from streams.runners.kafka.faust_internals import Bundle

# Each turn costs a transaction for each partition that has outputs, and an incident takes four turns.
_TURN_S_PER_PARTITION = 0.01
_SHORTEST_TURN_S, _LONGEST_TURN_S = 0.05, 0.12
# A key runs once for each batch that has new facts for it, so a larger batch costs less for each event.
_BACKLOG_LINGER_S = 5
_BACKLOG_RECORDS = 50
_MOST_BYTES = 32 * 2**20


class Batcher:
    """Collects bundles until the worker takes them. `end_of` gives a partition's last known offset."""

    def __init__(self, end_of: Callable[[TP], int | None]) -> None:
        self._end_of = end_of
        self._bundles: list[Bundle] = []
        self._positions: dict[TP, int] = {}
        self._bytes = 0
        self._taken_at_s = 0.0
        self._has_some, self._has_room = asyncio.Event(), asyncio.Event()
        self._has_room.set()

    async def put(self, bundle: Bundle) -> None:
        self._bundles.append(bundle)
        self._positions[bundle.tp] = bundle.offset
        self._bytes += sum(record.serialized_value_size for record in bundle.records)
        self._has_some.set()
        if self._bytes > _MOST_BYTES:
            self._has_room.clear()
            await self._has_room.wait()

    async def gather(self, timeout_s: float, partitions: int) -> None:
        """Returns when a batch is ready, or when nothing has come for that long."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_s):
                await self._has_some.wait()
        turn_s = min(max(partitions * _TURN_S_PER_PARTITION, _SHORTEST_TURN_S), _LONGEST_TURN_S)
        await asyncio.sleep(max(self._taken_at_s + turn_s - time.monotonic(), 0))
        deadline_s = time.monotonic() + _BACKLOG_LINGER_S
        while self._has_room.is_set() and self._is_behind() and time.monotonic() < deadline_s:
            await asyncio.sleep(0.01)

    def take(self) -> list[Bundle]:
        bundles, self._bundles, self._bytes = self._bundles, [], 0
        self._taken_at_s = time.monotonic()
        self._has_some.clear()
        self._has_room.set()
        return bundles

    def clear(self) -> None:
        self.take()
        self._positions = {}

    def _is_behind(self) -> bool:
        return any((self._end_of(tp) or 0) - at > _BACKLOG_RECORDS for tp, at in self._positions.items())
