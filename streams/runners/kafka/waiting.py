"""Holds facts until their key should run, so that a busy worker runs each key less often."""

from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile

from faust.types import TP

from streams.engine.state import Key, Revision
from streams.stages.pipeline import is_routine

# Longer than a pod takes from its predecessor's end to its own start.
ROUTINE_WAIT_S = 5
# A worker is busy if it took this many facts within that time, and has a backlog if so many keys are due.
BUSY_FACTS = 250
BACKLOG_KEYS = 500

Batch = dict[Key, list[Revision]]


class WaitingFacts:
    """The facts that no shard has had yet, and the offsets that must wait for them.

    In a busy worker, a key with only routine facts waits a few seconds for more. In a backlog each stage
    waits for the outputs of those before it. Nothing here is saved: it is read again after a rebalance.
    """

    def __init__(self, stages: Sequence[str]) -> None:
        self._order = {stage: number for number, stage in enumerate(stages)}
        self._facts: Batch = {}
        self._since_s: dict[Key, float] = {}  # oldest first
        self._urgent: dict[Key, None] = {}
        self._offsets: deque[tuple[float, Mapping[TP, int]]] = deque()
        self._recent: deque[tuple[float, int]] = deque()

    @property
    def has_urgent(self) -> bool:
        return bool(self._urgent)

    def add(self, batch: Batch, now_s: float, offsets: Mapping[TP, int] | None = None) -> None:
        self._recent.append((now_s, sum(map(len, batch.values()))))
        while self._recent[0][0] < now_s - ROUTINE_WAIT_S:
            self._recent.popleft()
        is_busy = sum(count for _, count in self._recent) >= BUSY_FACTS
        for key, revisions in batch.items():
            self._facts.setdefault(key, []).extend(revisions)
            self._since_s.setdefault(key, now_s)
            if not (is_busy and all(is_routine(each.fact) for each in revisions)):
                self._urgent[key] = None
        if offsets:
            self._offsets.append((now_s, offsets))

    def rounds(self, now_s: float) -> Iterator[Batch]:
        """Yields what is due: in one round or, in a backlog, all of it in a round for each stage.

        What is added between two rounds joins the later ones.
        """
        if len(self._urgent) >= BACKLOG_KEYS:
            for number in range(len(self._order)):
                if keys := [key for key in self._facts if self._order.get(key.stage, 0) <= number]:
                    yield self._take(keys)
        else:
            overdue = takewhile(lambda key: self._since_s[key] <= now_s - ROUTINE_WAIT_S, self._since_s)
            yield self._take(list(self._urgent | dict.fromkeys(overdue)))

    def finished_offsets(self) -> dict[TP, int]:
        """Takes the offsets before which no fact waits."""
        oldest_s, offsets = next(iter(self._since_s.values()), float("inf")), dict[TP, int]()
        while self._offsets and self._offsets[0][0] < oldest_s:
            offsets |= self._offsets.popleft()[1]
        return offsets

    def _take(self, keys: Sequence[Key]) -> Batch:
        for key in keys:
            del self._since_s[key]
            self._urgent.pop(key, None)
        return {key: self._facts.pop(key) for key in keys}
