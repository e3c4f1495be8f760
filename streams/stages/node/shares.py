"""Finds how many GPUs a pod had over its run, by the rules by which `cost` charges them."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from msgspec.structs import replace

from schemas.events.gpu import GpuHeld, GpuMemory
from schemas.facts import Fact
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import Placement
from streams.engine.memory import NEVER
from streams.stages.node.holders import Device
from streams.stages.node.state import NodeState

# A run's share is worked out from this many of its latest facts, so that a long one cannot fill the state.
MOST_FACTS = 1000


class _Interval(NamedTuple):
    since: datetime
    until: datetime
    fact: GpuHeld | GpuMemory | Placement


def note_shares(node: NodeState) -> None:
    """Sets each termination's `gpus_over_time`, and keeps the facts that a running pod's will need."""
    incidents = {each.id: each for each in node.incidents}
    for termination in list(node.terminations.values()):
        placement = node.placement(termination)
        if not placement or (termination.mode is FailureMode.COMPLETED and not termination.incident):
            continue
        share = _PodShare(node, placement, termination.run_started or placement.time, termination.time)
        if steps := share.steps():
            node.terminations[termination.id] = replace(termination, gpus_over_time=steps)
            node.fact_groups.append([termination, *share.basis()])
            if termination.incident in incidents:
                incidents[termination.incident].basis += share.basis()
    for placement in node.holders.placements.values():
        if placement.is_active and (placement.shares or placement.devices):
            node.pinned += _PodShare(node, placement, placement.time, NEVER).basis()


class _PodShare:
    """One pod's devices for a period, and who else had them. A pod that no source names has no devices."""

    def __init__(self, node: NodeState, placement: Placement, since: datetime, until: datetime) -> None:
        self._node, self._holders, self._placement = node, node.holders, placement
        self._since, self._until = since, until
        self._devices = self._holders.devices_of(placement)
        self._is_shared = placement.shares or self._holders.shares_a_claim(placement)
        self._intervals = self._latest_intervals() if self._is_shared else []

    def _latest_intervals(self) -> list[_Interval]:
        since, until = self._since, self._until
        overlapping = [
            _Interval(max(each.since, since), min(each.until, until), each.fact)
            for each in self._all_intervals()
            if each.since < until and since < each.until
        ]
        return sorted(overlapping, key=lambda each: (each.until, each.fact.id))[-MOST_FACTS:]

    def basis(self) -> list[Fact]:
        facts: list[Fact] = self._holders.basis(self._placement)
        for *_, fact in self._intervals:
            facts += self._holders.basis(fact) if isinstance(fact, Placement) else [fact]
        return facts

    def steps(self) -> tuple[tuple[datetime, float], ...]:
        """Returns the pod's GPUs from each time on, or nothing if it had just the whole ones it asked for."""
        if not self._intervals:
            gpus = round(self._unshared(), 6)
            return () if gpus == self._placement.pod.gpus or not gpus else ((self._since, gpus),)
        known_from = self._intervals[0].until if len(self._intervals) == MOST_FACTS else self._since
        steps: list[tuple[datetime, float]] = []
        for time, present in _sweep(self._intervals, known_from, self._until):
            gpus = round(self._by_devices(present) if self._devices else self._by_requests(present), 6)
            if not steps or steps[-1][1] != gpus:
                steps.append((time, gpus))
        if steps and self._since < known_from:
            parts = ((end - time) * gpus for (time, gpus), (end, _) in pairwise([*steps, (self._until, 0)]))
            steps.insert(0, (self._since, round(sum(parts, timedelta()) / (self._until - known_from), 6)))
        return tuple(steps)

    def _all_intervals(self) -> Iterator[_Interval]:
        """Yields the facts about the pod's devices, or about all of them if its own are not known."""
        step = timedelta()  # a reading stands until the next one
        for hold in self._holders.holds:
            if not self._devices or (hold.gpu, hold.instance) in self._devices:
                step = max(step, its_step := timedelta(seconds=hold.step_s))
                yield _Interval(hold.time, hold.until + its_step, hold)
        for memory in self._node.of(GpuMemory):
            if memory.split and (memory.gpu, memory.instance) in self._devices:
                yield _Interval(memory.time, memory.until + step, memory)
        for each in self._holders.placements.values():
            devices = self._holders.devices_of(each)
            if devices.keys() & self._devices.keys() or not (devices or self._devices):
                yield _Interval(each.time, each.ended or NEVER, each)

    def _unshared(self) -> float:
        placement, rooms = self._placement, self._devices.values()
        if not rooms or (placement.pod.gpus >= 1 and min(rooms) == 1):
            return self._asked(placement)
        return sum(room * (self._limit(placement, room) or 1) for room in rooms)

    def _by_requests(self, present: Sequence[Fact]) -> float:
        """Splits the cards for which the readings name nobody among the pods that they do not name."""
        cards = self._holders.node.gpus if self._holders.node else 0
        held = {(each.gpu, each.instance): each.share for each in present if isinstance(each, GpuHeld)}
        vacant = max(cards - sum(held.values()), 0)
        asked = sum(self._asked(each) for each in present if isinstance(each, Placement))
        return self._asked(self._placement) * (vacant / asked if cards and vacant < asked else 1)

    def _by_devices(self, present: Sequence[Fact]) -> float:
        return sum(room * self._part_of(device, room, present) for device, room in self._devices.items())

    def _part_of(self, device: Device, room: float, present: Sequence[Fact]) -> float:
        """Splits a device among the pods that the readings name, or else among those that were running."""
        limits = {
            f"{each.pod.namespace}/{each.pod.name}": self._limit(each, room)
            for each in present
            if isinstance(each, Placement) and device in self._holders.devices_of(each)
        }
        own = f"{self._placement.pod.namespace}/{self._placement.pod.name}"
        read = [
            each
            for each in present
            if isinstance(each, GpuHeld | GpuMemory) and (each.gpu, each.instance) == device
        ]
        named = [f"{each.namespace}/{each.pod}" for each in read if isinstance(each, GpuHeld)]
        splits = [each.split for each in read if isinstance(each, GpuMemory)]
        return _part(own, splits[-1] if splits else dict.fromkeys(named or [own, *limits], 1), limits)

    def _asked(self, placement: Placement) -> float:
        return placement.pod.gpus * (self._limit(placement, 1) or 1)

    def _limit(self, placement: Placement, room: float) -> float:
        """Returns the fraction of a device to which HAMi holds the pod, or 0."""
        size = self._holders.card_mib * room
        return min(1, max(placement.limit_fraction, placement.limit_mib / size if size else 0))


def _part(own: str, weights: Mapping[str, float], limits: Mapping[str, float]) -> float:
    """Pods with a limit get that, scaled down if the limits are too much. The others share the rest."""
    if own not in weights:
        return 0
    limited = sum(limits.get(pod, 0) for pod in weights)
    if limit := limits.get(own):
        return limit / max(limited, 1)
    others = sum(weight for pod, weight in weights.items() if not limits.get(pod))
    return max(1 - limited, 0) * weights[own] / others if others else 0


def _sweep(
    intervals: Sequence[_Interval], since: datetime, until: datetime
) -> Iterator[tuple[datetime, list[Fact]]]:
    """Yields each time at which an interval begins or ends, with the facts that hold then, oldest first."""
    waiting = sorted(intervals, key=lambda each: (each.fact.time, each.fact.id), reverse=True)
    present: list[_Interval] = []
    for time in sorted({since, *(edge for each in intervals for edge in (each.since, each.until))}):
        while waiting and waiting[-1].since <= time:
            present.append(waiting.pop())
        present = [each for each in present if time < each.until]
        if since <= time < until:
            yield time, [each.fact for each in present]
