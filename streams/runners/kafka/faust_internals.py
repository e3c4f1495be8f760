"""The only code that uses private names of Faust and aiokafka, which is why their versions are pinned.

tests/streams/runners/test_faust_internals.py lists each name, and fails when an upgrade changes one.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

import faust
from aiokafka import ConsumerRecord as Record
from faust.transport.drivers import aiokafka
from faust.types import TP, ConsumerMessage

_FETCH_WAIT_MS = 80
_FETCH_BYTES = 2**18
_BUNDLE_RECORDS = 100


class Bundle(ConsumerMessage):
    """Records of one partition that pass through Faust as one message, since Faust is slow for each."""

    def __init__(self, tp: TP, records: list[Record], generation: int) -> None:
        offset = records[-1].offset
        super().__init__(*tp, offset, 0, 0, None, None, b"", None, tp=tp, generation_id=generation)
        self.records = records


class Consumer(aiokafka.Consumer):
    """A consumer that skips no record in a rebalance, and delivers records in bundles.

    Faust seeks and empties its queues while a fetch may be under way. What that fetch brings is thrown away,
    and is not fetched again. So fetching stops before each assignment, and again before the seek to the
    committed offsets. `on_assigned` is awaited with each assignment and its generation, before any is read.
    """

    on_assigned: Callable[[set[TP], int], Awaitable[None]]
    logger = logging.getLogger("faust.consumer")
    _fetching = False

    async def stop_fetching(self) -> None:
        """Returns once no fetch is under way. Faust starts the flow again after its seek."""
        self.stop_flow()
        while self._fetching and not self.should_stop:
            await asyncio.sleep(0.01)
            self.stop_flow()  # The recovery of an earlier assignment may have started it again.
        self.app.flow_control.clear()

    async def commit_offsets(self, offsets: Mapping[TP, int]) -> None:
        """Commits exactly these offsets. A rebalance may drop the commit, which only costs a replay."""
        await self._commit(offsets)

    async def on_started(self) -> None:
        await super().on_started()
        # A fetch leaves out partitions whose last records are unread, and Faust lets it wait for 1.5 s.
        fetcher = self._thread._ensure_consumer()._fetcher
        fetcher._fetch_max_wait_ms = _FETCH_WAIT_MS
        # Otherwise the broker answers at its first record, and a request costs more than its few records do.
        fetcher._fetch_min_bytes = _FETCH_BYTES

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        await self.stop_fetching()
        await self.on_assigned(assigned, generation_id)
        await super().on_partitions_assigned(assigned, generation_id)

    async def seek_to_committed(self) -> Mapping[TP, int]:
        """aiokafka leaves a partition that was never committed wherever a discarded fetch took it."""
        committed = await super().seek_to_committed()
        new = [tp for tp, offset in committed.items() if not offset]
        if new:
            await self.seek_wait(await self.earliest_offsets(*new))
        return committed

    async def _wait_next_records(self, timeout: float) -> Any:
        while not self.flow_active and not self.should_stop:
            self._fetching = False
            await self.wait(self.can_resume_flow)  # type: ignore[arg-type]
        self._fetching = True
        fetched, partitions = await super()._wait_next_records(timeout)
        return fetched and {tp: _in_bundles(records) for tp, records in fetched.items()}, partitions

    def _to_message(self, tp: TP, record: Any) -> Bundle:
        return Bundle(tp, record, self.app.consumer_generation_id)


def _in_bundles(records: list[Record]) -> list[list[Record]]:
    return [records[at : at + _BUNDLE_RECORDS] for at in range(0, len(records), _BUNDLE_RECORDS)]


def generation_in_recovery(app: faust.App) -> int:
    """The group generation whose rebalance Faust is completing. Its signal does not say which that is."""
    return app.tables.recovery._generation_id  # type: ignore[attr-defined, no-any-return]
