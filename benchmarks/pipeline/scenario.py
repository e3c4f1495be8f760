"""Generates the load in three phases, and the incidents that the stages make of it in one process."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from benchmarks.checkout import Stages
from benchmarks.fleet import Fleet, Load
from benchmarks.pipeline import snapshot
from schemas.events import Event
from schemas.facts import digest
from schemas.incidents import Incident
from schemas.topics import Layout, Topic
from schemas.wire import Headers, event_headers, pack
from streams.engine.state import Revision

# A digest of each visible incident, by its id.
Verdicts = dict[str, str]


class Size(NamedTuple):
    """The fleet, and the seconds of each phase. A `plain` load has nothing of distributed jobs' sources."""

    nodes: int
    history: float
    backlog: float
    live: float
    plain: bool


class Record(NamedTuple):
    second: float
    topic: str
    partition: int
    value: bytes
    headers: Headers
    event_ids: Sequence[str] = ()


@dataclass
class Phase:
    """One stretch of the load. `before` and `after` are the visible incidents."""

    seconds: float
    loads: list[Load]
    before: Verdicts
    after: Verdicts

    @property
    def events(self) -> list[Event]:
        return [event for load in self.loads for event in load.events]

    def packed(self, layout: Layout) -> Iterator[Record]:
        """Yields the records as `Publisher` would pack each call."""
        for second, events, samples in self.loads:
            waiting: defaultdict[tuple[str, int], list[Event]] = defaultdict(list)
            for event in events:
                waiting[event.topic, layout.partition(event.cluster, event.subject)].append(event)
            for place, items in waiting.items():
                for value in pack(items):
                    yield Record(second, *place, value, event_headers(items), [each.id for each in items])
            for value in pack(samples):
                yield Record(
                    second, Topic.GPU_SAMPLES, layout.partition("default", samples[0].subject), value, []
                )

    def one_by_one(self) -> Iterator[tuple[bytes, bytes]]:
        for revision in map(Revision.of, self.events):
            yield snapshot.name_of(revision.key).encode(), msgspec.json.encode(revision)

    def describe(self, layout: Layout) -> str:
        events = Counter(event.topic for event in self.events)
        records = Counter(record.topic for record in self.packed(layout))
        mix = (
            f"{name} {count / self.seconds:,.0f} ({count / records[name]:.1f})"
            for name, count in events.items()
        )
        return f"{events.total() / self.seconds:,.0f} events a second (and in each record): {', '.join(mix)}"


class Scenario:
    """A history, a backlog and a live phase, in that order, with the kinds of event that the stages know.

    The state after the history is saved to Kafka, and to `snapshot`.
    """

    def __init__(self, stages: Stages, size: Size, snapshot: Path | None) -> None:
        self._stages, self._now = stages, datetime.now(UTC)
        start = self._now - timedelta(seconds=size.history + size.backlog)
        self._fleet = Fleet(0, start, distributed=not size.plain)
        self._second, self._verdicts = size.history, Verdicts()
        groups = self._fleet.grow(size.nodes, size.history)
        with ThreadPoolExecutor(1) as pool:
            events = next(groups)
            while events:  # The next group is simulated while the stages work.
                found = pool.submit(stages.add, events, self._now)
                events = next(groups, [])
                self._verdicts = revised(self._verdicts, found.result())
        stages.save(snapshot)
        self.backlog = self._play(size.backlog)
        self._fleet.begin_sampling(self._second)
        self.live = self._play(size.live)
        self.faults_per_s = len(self._fleet.faults) / self._second
        del self._stages, self._fleet

    def _play(self, seconds: float) -> Phase:
        self._second += seconds
        loads = self._fleet.run_until(self._second)
        known = [each._replace(events=self._stages.known(each.events)) for each in loads]
        phase = Phase(seconds, known, self._verdicts, {})
        phase.after = self._verdicts = revised(self._verdicts, self._stages.add(phase.events, self._now))
        return phase


def revised(verdicts: Verdicts, revisions: Iterable[Incident]) -> Verdicts:
    latest = {each.id: each for each in sorted(revisions, key=lambda each: each.version)}
    kept = {id: each for id, each in verdicts.items() if id not in latest}
    return kept | {
        id: digest(msgspec.json.encode(timeless(each))) for id, each in latest.items() if each.visible
    }


def timeless(incident: Incident) -> Incident:
    """Whether an incident has gone quiet depends on when one asks, so that is left out."""
    return replace(incident, version=0, state="open", resolved_at=None, summary="", action="")
