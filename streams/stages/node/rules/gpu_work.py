"""Tells each pod's workload when its GPUs went quiet, and at what clocks they worked."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from itertools import accumulate
from operator import attrgetter
from typing import Generic, TypeVar

from msgspec.structs import replace

from schemas.events.gpu import QUIET_FOR, GpuQuiet, GpuWorking, slow_for
from schemas.incidents import Cause
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import Exposure, GpuClock, Outage, Placement, PodAtRisk, QuietGpu
from streams.stages.common.evidence import cite
from streams.stages.common.incident_ids import incident_id
from streams.stages.node.state import NodeState

_UNDER_LOAD = 0.5
_MORE_POWER = 1.25
_TIME, _IN_ORDER = attrgetter("time"), attrgetter("time", "id")

_Interval = TypeVar("_Interval", GpuWorking, GpuQuiet)


class _ByGpu(Generic[_Interval]):
    """Looks up intervals by GPU and time, since a long history has thousands of them and of pods."""

    def __init__(self, intervals: Sequence[_Interval]) -> None:
        self._intervals: defaultdict[str, list[_Interval]] = defaultdict(list)
        for each in intervals:
            self._intervals[each.gpu].append(each)
        self._reach: dict[str, list[datetime]] = {
            gpu: list(accumulate((each.until for each in its_own), max))
            for gpu, its_own in self._intervals.items()
        }

    def of(self, placement: Placement, node: NodeState) -> list[_Interval]:
        """The intervals of the pod's GPUs that overlap its life, oldest first."""
        found: list[_Interval] = []
        for gpu in self._intervals if node.holders.has_all(placement) else placement.gpus:
            if its_own := self._intervals.get(gpu):
                ended = placement.ended
                end = bisect_left(its_own, ended, key=_TIME) if ended else None
                found += its_own[bisect_right(self._reach[gpu], placement.time) : end]
        return sorted([each for each in found if placement.time < each.until], key=_IN_ORDER)


def apply(node: NodeState) -> None:
    if not node.of(GpuWorking, GpuQuiet):
        return
    all_work, all_quiet = _ByGpu(node.of(GpuWorking)), _ByGpu(node.of(GpuQuiet))
    for placement in node.holders.placements.values():
        work = all_work.of(placement, node)
        if quiet := all_quiet.of(placement, node):
            _note_quiet_times(placement, quiet, work, node)
        if not placement.shares:
            node.clocks += _clocks(placement, work, node)


def _note_quiet_times(
    placement: Placement, intervals: list[GpuQuiet], work: list[GpuWorking], node: NodeState
) -> None:
    outages = [each for each in node.reports if isinstance(each, Outage) and each.is_down]
    quiet = [_brought_up_to_date(each, work) for each in intervals if _is_of(each, placement)]
    first_work = {each.gpu: each.time for each in reversed(work)}
    for together in _all_at_once([each for each in quiet if each.after_work], first_work):
        _note_quiet(placement, together, node)
        node.reports += _waits_for_a_file_server(node.pods_at_risk[-1], outages, node)
    if not work:
        for together in _all_at_once(quiet, {}):
            if len(together) >= placement.pod.gpus and not any(each.after_work for each in together):
                _note_quiet(placement, together, node)


def _is_of(quiet: GpuQuiet, placement: Placement) -> bool:
    """On a shared GPU, the power may have fallen because another pod stopped."""
    names = {(each.namespace, each.pod) for each in quiet.holders}
    is_its = not names or (placement.pod.namespace, placement.pod.name) in names
    return is_its and placement.time <= quiet.time and not (quiet.spinning and placement.shares)


def _brought_up_to_date(quiet: GpuQuiet, work: Sequence[GpuWorking]) -> GpuQuiet:
    """Ends an interval if later readings show work. A restarted agent, or another file, knows nothing of it.

    Such readings may take the spinning for work, so the power must have risen too.
    """
    least_w = _MORE_POWER * (quiet.power_w or 0) * quiet.spinning
    later = (each for each in work if each.gpu == quiet.gpu and each.until > quiet.until)
    if not quiet.ended and any((each.power_w or 0) >= least_w for each in later):
        return replace(quiet, ended=True, resumed=True)
    return quiet


def _all_at_once(quiet: Sequence[GpuQuiet], first_work: Mapping[str, datetime]) -> Iterator[list[GpuQuiet]]:
    """Yields each set of intervals in which all the GPUs that the pod has worked on were quiet."""
    together: dict[str, GpuQuiet] = {}
    for interval in quiet:
        together = {
            gpu: each for gpu, each in together.items() if not each.ended or interval.time < each.until
        }
        together[interval.gpu] = interval
        if together.keys() >= {gpu for gpu, time in first_work.items() if time <= interval.time}:
            yield list(together.values())


def _note_quiet(placement: Placement, together: list[GpuQuiet], node: NodeState) -> None:
    last = together[-1]
    ends = [each.until for each in together if each.resumed]
    idle_first = sorted(together, key=lambda each: each.spinning)
    node.pods_at_risk.append(
        PodAtRisk(
            id=f"threat:{last.id}:{placement.pod.uid}",
            cluster=placement.cluster,
            to=placement.pod.workload_subject,
            pod=placement.pod,
            mode=FailureMode.PEER_TIMEOUT,
            finding="went quiet while still running",
            time=last.time,
            until=min(ends, default=max(each.until for each in together)),
            ended=bool(ends) or all(each.ended for each in together),
            resumed=bool(ends),
            gpus=tuple(
                QuietGpu(
                    gpu=each.gpu,
                    device=node.holders.name((each.gpu,)),
                    spinning=each.spinning,
                    after_work=each.after_work,
                    released=each.released,
                    power_w=each.power_w,
                    working_power_w=each.working_power_w,
                )
                for each in together
            ),
            evidence=(cite(idle_first[0]),),
        )
    )
    basis = [*together, *node.holders.basis(placement)]
    node.fact_groups.append(basis)
    if not (node.pods_at_risk[-1].ended or placement.ended):
        node.pinned += basis


def _waits_for_a_file_server(quiet: PodAtRisk, outages: list[Outage], node: NodeState) -> Iterator[Exposure]:
    """Tells a file server's stage of a pod that went quiet while the server did not answer."""
    for outage in outages:
        was_back = outage.ended_at and outage.ended_at < quiet.time + node.settings.cause_after
        if outage.time <= quiet.time + QUIET_FOR and not was_back:
            yield Exposure(
                id=f"exposure:{outage.id}:{quiet.id}",
                cluster=quiet.cluster,
                to=outage.to,
                pod=quiet.pod,
                incident=incident_id(node.facts, outage.root, outage.to),
                cause=Cause.STORAGE,
                time=outage.time,
                until=max(outage.time, quiet.time),
            )


def _clocks(placement: Placement, work: Sequence[GpuWorking], node: NodeState) -> Iterator[GpuClock]:
    by_gpu: defaultdict[str, list[GpuWorking]] = defaultdict(list)
    for interval in work:
        by_gpu[interval.gpu].append(interval)
    for gpu, intervals in by_gpu.items():
        for interval in intervals:
            if not interval.clock_mhz or interval.utilization < _UNDER_LOAD:
                continue
            # An agent that is restarted leaves its interval open, and begins another.
            ended = interval.ended or interval is not intervals[-1] or placement.ended is not None
            until = min(interval.until, placement.ended or interval.until)
            yield GpuClock(
                id=f"clock:{interval.id}:{placement.pod.uid}",
                cluster=placement.cluster,
                to=placement.pod.workload_subject,
                pod=placement.pod,
                gpu=gpu,
                device=node.holders.name((gpu,)),
                model=interval.model,
                mhz=interval.clock_mhz,
                step_s=interval.step_s,
                power_w=interval.power_w,
                time=max(interval.time, placement.time),
                until=until if ended else min(until, interval.time + slow_for(interval.step_s)),
                ended=ended,
                incident=_slowdown(gpu, interval.time, until, node),
                evidence=cite(interval),
            )
            node.fact_groups.append([interval, placement])
            if not ended and placement.is_active:
                node.pinned.append(interval)


def _slowdown(gpu: str, since: datetime, until: datetime, node: NodeState) -> str | None:
    """Finds the incident for the heat or the power brake that slowed the GPU at that time."""
    slowdowns = (each for each in node.incidents if each.cause is Cause.GPU_THROTTLED and gpu in each.gpus)
    return next((each.id for each in slowdowns if each.time <= until and each.is_open(since)), None)
