"""Keeps the simulation's clock, and batches what each collector publishes within its linger."""

import heapq
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import count
from random import Random
from typing import Any, NamedTuple
from uuid import UUID

from schemas.events import Event
from schemas.samples import Sample
from schemas.settings import Spooling

_LINGER_S = Spooling().linger.total_seconds()

Agenda = list[tuple[float, int, Callable[[], object]]]


class Load(NamedTuple):
    """What one collector hands to its publisher in one call, `second` seconds after the start."""

    second: float
    events: list[Event]
    samples: list[Sample]


class World:
    """The clock, the random numbers and the scheduled actions.

    Times are seconds after `start`. What lies before it is the past in which the fleet was set up. In a
    `distributed` world the collectors also report GPUs' work, ports, ranks and checkpoints.
    """

    def __init__(self, seed: int, start: datetime, distributed: bool = False) -> None:
        self.distributed = distributed
        self.random = Random(seed)
        self.second = -float("inf")
        self._start = start
        self._agenda: Agenda = []
        self._order = count()
        self._waiting: defaultdict[str, tuple[list[Event], list[Sample]]] = defaultdict(lambda: ([], []))
        self._ready: list[Load] = []

    @property
    def now(self) -> datetime:
        return self._start + timedelta(seconds=self.second)

    def new(self) -> dict[str, Any]:
        """The id and time of an event that happens now."""
        return {"id": self.hex(32), "time": self.now}

    def hex(self, digits: int) -> str:
        return f"{self.random.getrandbits(4 * digits):0{digits}x}"

    def uuid(self) -> str:
        return str(UUID(self.hex(32)))

    def at(self, second: float, action: Callable[[], object]) -> None:
        heapq.heappush(self._agenda, (second, next(self._order), action))

    def after(self, seconds: float, action: Callable[[], object]) -> None:
        self.at(self.second + seconds, action)

    def publish(self, collector: str, *items: Event | Sample) -> None:
        if collector not in self._waiting:
            self.after(_LINGER_S, lambda: self._flush(collector))
        events, samples = self._waiting[collector]
        events += (each for each in items if isinstance(each, Event))
        samples += (each for each in items if isinstance(each, Sample))

    def run_until(self, second: float) -> Iterator[Load]:
        while self._agenda and self._agenda[0][0] < second:
            self.second, _, action = heapq.heappop(self._agenda)
            action()
            if self._ready:
                yield self._ready.pop()

    def set_aside(self) -> tuple[list[Load], Agenda]:
        """Returns what still lingers and all that is scheduled, so that the same time can pass for others."""
        for collector in list(self._waiting):
            self._flush(collector)
        ready, agenda, self._ready, self._agenda = self._ready, self._agenda, [], []
        return ready, agenda

    def resume(self, agenda: Agenda) -> None:
        self._agenda += agenda
        heapq.heapify(self._agenda)

    def _flush(self, collector: str) -> None:
        if collector in self._waiting:
            self._ready.append(Load(self.second, *self._waiting.pop(collector)))
