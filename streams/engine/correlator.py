"""Keeps each key's facts, runs its stage, and reports what changed. Both runners use it."""

import heapq
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from datetime import datetime, timedelta

from schemas.correlation import Correlation
from schemas.events import Event
from streams.catalog import catalog_for
from streams.engine.conclusions import Stub, Tick
from streams.engine.memory import EPOCH, NEVER, KeyMemory, expiry
from streams.engine.stage import Findings, Stage, SubjectFacts
from streams.engine.state import Key, Revision, Slot, Step, StoredRevision

log = logging.getLogger(__name__)

# About ten times what a run costs for each fact.
COOLDOWN_PER_FACT = timedelta(microseconds=300)

_REVIEWS_PER_HORIZON = 6
_SOON = EPOCH + timedelta(seconds=1)
_SHORTEST_COOLDOWN = timedelta(milliseconds=200)


class Correlator:
    """Runs the stages over the state of any number of keys. It does no I/O, and is given the time.

    A run costs in proportion to the key's facts. Between two runs a large key waits `cooldown` for each fact,
    so that a job of 10,000 pods takes no larger share of the time than one of 1,000.
    """

    def __init__(
        self, settings: Correlation, stages: Mapping[str, Stage], cooldown: timedelta = timedelta(0)
    ) -> None:
        catalog_for(settings)  # refuses a wrong entry now, and not at the first failure
        self._settings = settings
        self._stages = stages
        self._cooldown = cooldown
        self._memories: dict[Key, KeyMemory] = {}
        self._queue: list[tuple[datetime, Key]] = []

    def __len__(self) -> int:
        """Counts the facts and sent outputs of all keys."""
        return sum(len(memory.facts) + len(memory.sent) for memory in self._memories.values())

    def __iter__(self) -> Iterator[Key]:
        return iter(self._memories)

    @property
    def next_tick(self) -> datetime:
        """The earliest time at which a tick has anything to do."""
        return self._queue[0][0] if self._queue else NEVER

    def entries(self, key: Key) -> Iterator[tuple[Slot, StoredRevision]]:
        return self._memories[key].entries()

    def restore(self, entries: Iterable[tuple[Slot, StoredRevision]]) -> None:
        """Loads saved state.

        Ticks then run each key once, first those with outputs that may not have left.
        """
        for slot, entry in entries:
            memory = self._memory(Key(slot.cluster, slot.subject))
            if slot.sent_to:
                memory.sent[slot.id, slot.sent_to] = entry
            else:
                memory.facts[slot.id] = entry
            memory.wake_at = min(memory.wake_at, EPOCH if entry.unsure else _SOON)
            memory.review_at = min(memory.review_at, expiry(entry, self._settings.horizon))
        for memory in self._memories.values():
            self._schedule(memory)

    def add(self, revisions: Iterable[Revision], now: datetime) -> Step:
        """Adds a batch, and runs the stage once for each key whose facts changed."""
        step = Step()
        changed: dict[Key, KeyMemory] = {}
        for revision in revisions:
            fact = revision.fact
            if isinstance(fact, Event) and not fact.is_evidence:
                continue
            key = revision.key
            if _stage_name(key) not in self._stages:
                continue
            memory = self._memory(key)
            if memory.add(revision, now, step) and not memory.can_wait(fact):
                changed[key] = memory
        review_at = now + self._settings.horizon
        for memory in changed.values():
            memory.review_at = min(memory.review_at, review_at)
            cooldown = self._cooldown * len(memory.facts)
            if cooldown >= _SHORTEST_COOLDOWN and now < memory.evaluated_at + cooldown:
                memory.wake_at = min(memory.wake_at, memory.evaluated_at + cooldown)
            else:
                self._evaluate(memory, now, step)
            self._schedule(memory)
        return step

    def tick(self, now: datetime, most_facts: float = float("inf")) -> Step:
        """Runs the keys whose cooldown or quiet time is over, and expires facts that are past the horizon.

        Once it has handled `most_facts`, it leaves the other keys to the next tick.
        """
        step = Step()
        handled: list[KeyMemory] = []
        while self.next_tick <= now and most_facts > 0:
            time, key = heapq.heappop(self._queue)
            memory = self._memories.get(key)
            if memory and memory.scheduled_at == time:
                memory.scheduled_at = NEVER
                most_facts -= len(memory.facts)
                self._handle_due(memory, now, step)
                handled.append(memory)
        for memory in handled:
            if memory.facts or memory.sent:
                self._schedule(memory)
            else:
                del self._memories[memory.key]
        return step

    def _memory(self, key: Key) -> KeyMemory:
        if (memory := self._memories.get(key)) is None:
            memory = self._memories[key] = KeyMemory(key)
        return memory

    def _schedule(self, memory: KeyMemory) -> None:
        # A key whose time is put off keeps its place in the queue, and then finds nothing to do.
        if (due := min(memory.wake_at, memory.review_at)) < memory.scheduled_at:
            memory.scheduled_at = due
            heapq.heappush(self._queue, (due, memory.key))

    def _handle_due(self, memory: KeyMemory, now: datetime, step: Step) -> None:
        sent = len(step.sent)
        if memory.wake_at <= now or (memory.unevaluated and memory.review_at <= now):
            self._evaluate(memory, now, step)
        # Until its outputs have left, a successor would need the same facts to send them again.
        if memory.review_at <= now and len(step.sent) == sent:
            self._expire(memory, now, step)

    def _run(self, memory: KeyMemory, now: datetime, expired: Set[str] = frozenset()) -> Findings:
        return self._stages[_stage_name(memory.key)](
            SubjectFacts(*memory.key, memory.sorted_facts(), self._settings, Tick(now), expired)
        )

    def _evaluate(self, memory: KeyMemory, now: datetime, step: Step) -> None:
        try:
            findings: Findings | None = self._run(memory, now)
        except Exception:
            _report(memory.key, step)
            findings = self._reject_bad_facts(memory, now, step)
        memory.unevaluated, memory.evaluated_at, memory.wake_at = {}, now, NEVER
        memory.irrelevant = findings.irrelevant if findings else ()
        if findings:
            memory.wake_at = findings.wake_at or NEVER
            step.successors.update(findings.successors)
            memory.send(findings, now, step)

    def _reject_bad_facts(self, memory: KeyMemory, now: datetime, step: Step) -> Findings | None:
        """Rejects the new facts that make the stage raise, which it finds by halving.

        If the stage raises without them too, the key keeps them for a fix, and its last outputs stand.
        """
        added = {id: memory.facts[id] for id in memory.unevaluated}
        findings: Findings | None = None

        def put(ids: Iterable[str], entries: Mapping[str, StoredRevision | None]) -> None:
            for id in ids:
                memory.put(id, entries[id], step)

        def admit(ids: Sequence[str]) -> None:
            nonlocal findings
            put(ids, added)
            try:
                findings = self._run(memory, now)
            except Exception as error:
                put(ids, memory.unevaluated)
                if len(ids) == 1:
                    step.rejected.append((added[ids[0]].revision, f"a rule raised {error!r}"))
                elif ids:
                    admit(ids[: len(ids) // 2])
                    admit(ids[len(ids) // 2 :])

        put(added, memory.unevaluated)
        admit([])
        if findings is None:
            put(added, added)
        else:
            admit(list(added))
        return findings

    def _expire(self, memory: KeyMemory, now: datetime, step: Step) -> None:
        """Drops old facts. The outputs that the rest give count as sent, so expiry changes no incident."""
        horizon = self._settings.horizon
        expired = {id for id, entry in memory.facts.items() if now >= expiry(entry, horizon)}
        findings = self._run_or_nothing(memory, now, step, expired)
        young = memory.facts.keys() - expired - findings.obsolete
        # A pinned fact may be renewed for months, and must not keep alive the old groups that it is in.
        recent = {id for id in young if id not in findings.pinned or _began_after(memory, id, now - horizon)}
        kept = young.union(findings.pinned, *(group for group in findings.fact_groups if group & recent))
        if gone := memory.facts.keys() - kept:
            for id in gone:
                memory.put(id, None, step)
            # A stage passes over the stub of an incident that it still knows.
            for stub in findings.stubs:
                memory.put(stub.id, StoredRevision(Revision(stub, 0), now), step)
            findings = self._run_or_nothing(memory, now, step)
        memory.irrelevant = findings.irrelevant
        memory.accept(findings, now, horizon, step)
        memory.review_at = now + horizon / _REVIEWS_PER_HORIZON
        if not memory.sent and all(isinstance(each, Stub) for each in memory.sorted_facts()):
            memory.review_at = min((expiry(each, horizon) for each in memory.facts.values()), default=NEVER)

    def _run_or_nothing(
        self, memory: KeyMemory, now: datetime, step: Step, expired: Set[str] = frozenset()
    ) -> Findings:
        try:
            return self._run(memory, now, expired)
        except Exception:
            _report(memory.key, step)
            return Findings()


def _began_after(memory: KeyMemory, id: str, time: datetime) -> bool:
    fact = memory.facts[id].revision.fact
    return isinstance(fact, Event) and fact.time > time


def _report(key: Key, step: Step) -> None:
    log.exception("A rule failed on %s in cluster %s, which is a bug", key.subject, key.cluster)
    step.failed.append(key)


def _stage_name(key: Key) -> str:
    return key.subject.partition("/")[0]
