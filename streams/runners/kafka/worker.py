"""Runs one member of the consumer group, with a shard for each partition that it is assigned."""

import asyncio
import logging
import os
import signal
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from itertools import chain
from typing import Any

from faust.types import TP

from schemas.settings import Settings
from schemas.topics import CORRELATED, Layout
from streams.engine.conclusions import Conclusion
from streams.engine.stage import Stage
from streams.engine.state import Step
from streams.runners.kafka import metrics
from streams.runners.kafka.app import App
from streams.runners.kafka.batcher import Batcher
from streams.runners.kafka.changelog import Changelog, OpenWriter
from streams.runners.kafka.faust_internals import generation_in_recovery
from streams.runners.kafka.garbage import keep_collections_short
from streams.runners.kafka.inbox import read_batch
from streams.runners.kafka.outbox import Outbox
from streams.runners.kafka.shard import Shard
from streams.runners.kafka.waiting import Batch, WaitingFacts
from streams.runners.kafka.watchdog import Watchdog, die, fatal

log = logging.getLogger(__name__)

_QUEUE_BUNDLES = 10
_COMMIT_EVERY_S = 1.0
_TICK_EVERY_S = 0.25
_LEAVE_S = 5


class Worker:
    def __init__(
        self,
        settings: Settings,
        stages: Mapping[str, Stage],
        open_writer: OpenWriter,
        on_turn: Callable[[bool], None],
    ) -> None:
        self._layout = layout = Layout(settings)
        self._settings = settings
        self._stages = stages
        self._open_writer = open_writer
        self._on_turn = on_turn
        self._app = app = App(settings)
        self._watchdog = Watchdog(settings.worker)
        self._batcher = Batcher(lambda tp: app.consumer.highwater(tp))
        self._outbox = Outbox(app, layout)

        self._assigned: set[int] = set()
        self._shards: dict[int, Shard] = {}
        self._restoring: dict[int, asyncio.Future[Shard]] = {}
        self._generation = 0
        self._is_member = False  # From the end of one rebalance to the start of the next.
        self._working = asyncio.Lock()
        self._waiting = WaitingFacts(list(stages))
        self._commit_at_s = self._tick_at_s = 0.0

        # Faust acknowledges records that it skips and commits over gaps, so the worker commits for itself.
        inputs = app.topic(
            *map(layout.name, CORRELATED), acks=False, allow_empty=True, maxsize=_QUEUE_BUNDLES
        )
        app.agent(inputs, name="correlate")(self._agent)
        app.consumer.on_assigned = self._on_assigned
        app.on_partitions_revoked.connect(self._pause_and_commit)
        app.on_rebalance_complete.connect(self._resume)

    async def serve(self) -> None:
        """Works until SIGTERM or SIGINT, and then commits the current batch and leaves the group."""
        stop, loop = asyncio.Event(), asyncio.get_running_loop()
        loop.set_default_executor(ThreadPoolExecutor(2 * self._layout.partitions))
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        starting = asyncio.create_task(self._start())
        loops = self._watch(), self._send_heartbeats(), self._work(), keep_collections_short()
        tasks = [asyncio.create_task(each) for each in loops]
        await stop.wait()
        await self._pause_and_commit()
        for task in tasks:
            task.cancel()
        await self._leave()
        starting.cancel()

    async def _leave(self) -> None:
        # aiokafka first finishes joining the group, which can take a dead member's whole session.
        leaving = asyncio.create_task(self._app.stop())
        await asyncio.wait([leaving], timeout=_LEAVE_S)
        if not leaving.done():
            log.warning("Stopping without having left the group. All finished work is committed.")
        if not leaving.done() or self._restoring:
            os._exit(0)  # Their threads would keep the process alive.
        with fatal("stopping"):
            leaving.result()

    async def _start(self) -> None:
        with fatal("starting"):
            await self._app.start()

    async def _watch(self) -> None:
        while not self._app.crash_reason:
            is_busy = self._working.locked() or not all(each.done() for each in self._restoring.values())
            if is_busy or (self._is_member and not self._assigned):
                self._watchdog.note_progress()  # Busy, or a spare with nothing to read.
            self._watchdog.check_progress()
            self._on_turn(self._is_member and not self._restoring)
            metrics.PARTITIONS.set(len(self._shards))
            await asyncio.sleep(0.5)
        die("Faust crashed", self._app.crash_reason)

    async def _send_heartbeats(self) -> None:
        with fatal("sending heartbeats"):
            while True:
                await asyncio.sleep(self._settings.worker.tick.total_seconds())
                await self._outbox.send_heartbeats(self._assigned)

    async def _pause_and_commit(self, *_: Any, **__: Any) -> None:
        """Stops taking input, and commits the current batch. A rebalance waits for this."""
        async with self._working:
            self._is_member = False
            self._batcher.clear()
            with fatal("handing over"):
                await self._commit()
            # What waits is read again, and so are our own conclusions that no shard has had.
            self._waiting = WaitingFacts(list(self._stages))
            self._outbox.change_mark()

    async def _on_assigned(self, assigned: set[TP], generation: int) -> None:
        """Takes over the partitions. A shard stays in memory if nobody else can have had it meanwhile."""
        await self._pause_and_commit()
        self._assigned = {tp.partition for tp in assigned}
        kept = self._assigned if generation == self._generation + 1 else set()
        self._generation = generation
        self._shards = {each: shard for each, shard in self._shards.items() if each in kept}
        for each in self._restoring.keys() - kept:
            self._restoring.pop(each).cancel()  # Its next owner may make it fail, which is expected.
        new = self._assigned - self._shards.keys() - self._restoring.keys()
        # The group waits for this, so that it cannot come late and fence a later generation's owner.
        with fatal("taking over"):
            changelogs = await asyncio.gather(
                *(asyncio.to_thread(Changelog, self._settings, each, self._open_writer) for each in new)
            )
        for each, changelog in zip(new, changelogs, strict=True):
            restore = asyncio.to_thread(Shard, changelog, self._settings.correlation, self._stages)
            self._restoring[each] = asyncio.ensure_future(restore)
        if not self._restoring:
            self._log_partitions()
        self._watchdog.note_progress()

    async def _resume(self, *_: Any, **__: Any) -> None:
        """Ends a rebalance. It runs before Faust seeks to the committed offsets."""
        with fatal("joining its group"):
            generation = generation_in_recovery(self._app)
            await self._app.consumer.stop_fetching()
            if generation == self._app.consumer_generation_id == self._generation:
                self._is_member = not self._app.should_stop

    async def _agent(self, stream: Any) -> None:
        with fatal("reading"):
            async for event in stream.noack().events():
                # What was fetched before a rebalance is read again by whoever has it now.
                if self._is_member and event.message.generation_id == self._generation:
                    await self._batcher.put(event.message)

    async def _work(self) -> None:
        with fatal("correlating"):
            while True:
                if self._restoring:
                    await self._collect_restored()
                    continue
                idle_s = 0 if self._waiting.has_urgent else self._tick_at_s - time.monotonic()
                await self._batcher.gather(max(idle_s, 0.001), len(self._shards))
                async with self._working:
                    if self._is_member and not self._restoring:
                        await self._turn()
                    else:
                        self._tick_at_s = time.monotonic() + _TICK_EVERY_S

    async def _collect_restored(self) -> None:
        """Takes the restored shards.

        It waits out a rebalance, in which a restore may fail by being fenced.
        """
        await asyncio.sleep(0.05)
        for each in [each for each, future in self._restoring.items() if future.done() and self._is_member]:
            self._shards[each] = self._restoring.pop(each).result()
            if not self._restoring:
                self._log_partitions()

    def _log_partitions(self) -> None:
        subjects = sum(len(shard.memories) for shard in self._shards.values())
        log.info("Correlating partitions %s, with the state of %d subjects", sorted(self._shards), subjects)

    async def _turn(self) -> None:
        """Handles one batch. The tick comes first, so that it never expires the facts of an unsent output."""
        steps = self._tick() if time.monotonic() >= self._tick_at_s else []
        with metrics.BATCH_SECONDS.time():
            batch = read_batch(self._batcher.take(), self._layout, self._outbox.mark)
            await self._outbox.forward(batch.misrouted, batch.dead_letters)
            self._waiting.add(batch.revisions, time.monotonic(), batch.offsets)
            for due in self._waiting.rounds(time.monotonic()):
                steps += self._add(due)
                await self._outbox.reject([each for step in steps for each in step.rejected])
                steps = []
                # Changes with no outputs can wait for the commit.
                await self._save([shard for shard in self._shards.values() if shard.has_outputs])
            if time.monotonic() >= self._commit_at_s:
                await self._commit()
        if batch.offsets:
            self._watchdog.note_progress()

    def _add(self, due: Batch) -> list[Step]:
        metrics.FACTS.inc(sum(map(len, due.values())))
        by_partition: defaultdict[int, Batch] = defaultdict(dict)
        for key, revisions in due.items():
            by_partition[self._layout.partition(*key)][key] = revisions
        now = datetime.now(UTC)
        return [
            self._shards[each].add(by_partition[each], now)
            for each in by_partition.keys() & self._shards.keys()
        ]

    def _tick(self) -> list[Step]:
        """Ticks the shards, only a few at a time if they are busy, so that new input does not wait."""
        now, steps = datetime.now(UTC), []
        deadline_s = time.monotonic() + _TICK_EVERY_S / 5
        for shard in sorted(self._shards.values(), key=lambda each: each.correlator.next_tick):
            if time.monotonic() < deadline_s:
                steps.append(shard.tick(now))
        overdue = sum(shard.correlator.next_tick <= now for shard in self._shards.values())
        metrics.OVERDUE.set(overdue)
        self._tick_at_s = time.monotonic() + (0 if overdue else _TICK_EVERY_S)
        return steps

    async def _save(self, shards: list[Shard]) -> None:
        """Saves the shards and sends their outputs. Our own shards get those without waiting for Kafka."""
        saved = await asyncio.gather(*(asyncio.to_thread(shard.save) for shard in shards))
        outputs = list(chain.from_iterable(saved))
        await self._outbox.publish(outputs)
        conclusions: Batch = defaultdict(list)
        for each in outputs:
            if isinstance(each.fact, Conclusion):
                conclusions[each.key].append(each)
        ours = {
            key: each for key, each in conclusions.items() if self._layout.partition(*key) in self._shards
        }
        self._waiting.add(ours, time.monotonic())

    async def _commit(self) -> None:
        await self._save([shard for shard in self._shards.values() if shard.has_changes])
        if offsets := self._waiting.finished_offsets():
            await self._app.consumer.commit_offsets(offsets)
        self._commit_at_s = time.monotonic() + _COMMIT_EVERY_S
