"""Reports the node's failed starts, its repairs and a sample of its good runs, for comparison with others."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from operator import itemgetter

from msgspec.structs import replace

from schemas.events.nodes import NodeDeleted
from streams.catalog.failure_modes import HARMLESS, FailureMode
from streams.engine.conclusions import Repair, Run, Termination
from streams.engine.memory import EPOCH, NEVER
from streams.stages.common.evidence import cite
from streams.stages.common.start_failures import FLEET, STARTUP
from streams.stages.node.recovery import reboots
from streams.stages.node.state import NodeState

_PERIOD_S = 600

# When it began, its pod's UID, and when it ended.
_GoodRun = tuple[datetime, str, datetime]


def report_starts(node: NodeState) -> None:
    placed = node.holders.placements
    ends = [
        each for each in node.terminations.values() if each.pod.uid in placed and not each.pod.is_only_a_log
    ]
    failed = [each for each in ends if not (each.incident or each.mode in HARMLESS or _started_well(each))]
    cluster = node.facts.cluster
    node.reports += [replace(each, to=FLEET) for each in failed]
    node.reports += [
        Run(
            id=f"run:{uid}:{began.timestamp():.0f}",
            cluster=cluster,
            to=FLEET,
            node=node.name,
            time=began,
            until=None if until == NEVER else until,
        )
        for began, uid, until in _sample(sorted(_good_runs(ends, node), key=itemgetter(0, 1)), failed)
    ]
    node.reports += [
        Repair(id=each.id, cluster=cluster, to=FLEET, node=node.name, time=each.time, evidence=cite(each))
        for each in (*reboots(node), *node.of(NodeDeleted))
    ]


def _started_well(end: Termination) -> bool:
    began = end.run_started
    return began is not None and (end.mode is FailureMode.COMPLETED or end.time - began > STARTUP)


def _good_runs(ends: list[Termination], node: NodeState) -> Iterator[_GoodRun]:
    """Finds the runs of GPU pods that outlasted their start, or that still may."""
    placements = node.holders.placements
    for end in ends:
        if end.run_started and _started_well(end) and placements[end.pod.uid].has_gpus:
            yield end.run_started, end.pod.uid, end.time
    last_ends = {each.pod.uid: each.time for each in ends}
    for uid, each in placements.items():
        if each.started and not each.ended and each.has_gpus:
            until = each.last_seen or NEVER
            if last_ends.get(uid, EPOCH) < each.started and each.started + STARTUP < until:
                yield each.started, uid, until


def _sample(runs: list[_GoodRun], failed: list[Termination]) -> Iterable[_GoodRun]:
    """Picks the first and the longest run of each period, and those just before and after each failure.

    All nodes report to one subject, whose size must not depend on how many pods they start.
    """
    picked: list[_GoodRun] = []
    for _, group in groupby(runs, key=lambda each: each[0].timestamp() // _PERIOD_S):
        together = list(group)
        picked += together[0], max(together, key=itemgetter(2))
    for failure in failed:
        after = bisect_right(runs, failure.run_started or failure.time, key=itemgetter(0))
        picked += runs[max(after - 1, 0) : after + 1]
    return dict.fromkeys(picked)
