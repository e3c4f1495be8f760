"""Finds from when a pod's work was lost: its job's last checkpoint, or else the start of its run."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise
from typing import NamedTuple

from schemas.events.pods import Workload
from schemas.incidents import LostSince
from streams.catalog.failure_modes import WAITED
from streams.engine.conclusions import Checkpoints, Placement, PodIdentity
from streams.engine.stage import Findings, SubjectFacts
from streams.stages.common.windows import ROUNDING
from streams.stages.common.workloads import REPLICAS
from streams.stages.workload.losses import Loss
from streams.stages.workload.ranks import GANGS
from streams.stages.workload.runs import LostRun

# Pods of one job tell of the same checkpoint at about the same time, and the pods of a sweep do not.
_TOGETHER = timedelta(minutes=5)


class LossStart(NamedTuple):
    """The `time` from which work was lost, what that is, and the id of the fact that shows it."""

    time: datetime
    kind: LostSince
    fact: str | None = None


class _SaveTimes:
    """The times of some checkpoints, each with the id of its fact."""

    def __init__(self, facts: Iterable[Checkpoints]) -> None:
        self._saves = sorted((time, each.id) for each in facts for time in each.times)

    def last(self, since: datetime, until: datetime) -> LossStart | None:
        at = bisect_right(self._saves, until, key=lambda save: save[0])
        if at == 0 or self._saves[at - 1][0] < since:
            return None
        time, fact = self._saves[at - 1]
        return LossStart(time, "checkpoint", fact)


class LossStarts:
    """Knows the checkpoints of one subject's pods, and which of those pods share theirs."""

    def __init__(self, facts: SubjectFacts, losses: Sequence[Loss]) -> None:
        by_pod: defaultdict[str, list[Checkpoints]] = defaultdict(list)
        by_job: defaultdict[Workload, list[Checkpoints]] = defaultdict(list)
        for each in facts.of(Checkpoints):
            by_pod[each.pod_uid].append(each)
            by_job[each.workload].append(each)
        self._of_pod = {uid: _SaveTimes(same) for uid, same in by_pod.items()}
        self._of_job = {job: _SaveTimes(same) for job, same in by_job.items()}
        self._ranked = {loss.pod.workload for loss in losses if by_job and loss.pod and _has_peers(loss)}
        self._sharing = {job for job, same in by_job.items() if _may_share(job, same)}
        self._stopped: dict[Loss, datetime] = {}
        for loss in losses:
            first = loss.first_cause
            if loss.pod and loss.pod.checkpoint_interval_s:
                stopped = min(loss.began, loss.time - loss.stated_wait)
                self._stopped[first] = min(self._stopped.get(first, first.began), stopped)

    def of(self, loss: Loss, pod: PodIdentity, run: LostRun, is_a_server: bool) -> LossStart | None:
        """None if the pod is a server that shows no sign of training."""
        started = run.started
        is_ranked = pod.workload in self._ranked
        if is_a_server and not (is_ranked or pod.checkpoint_interval_s):
            return None
        own, of_job = (
            saves and saves.last(started, run.ended + ROUNDING)
            for saves in (self._of_pod.get(pod.uid), self._of_job.get(pod.workload))
        )
        if saved := of_job if is_ranked else own or (of_job if pod.workload in self._sharing else None):
            return saved
        if pod.checkpoint_interval_s:
            interval, stopped = timedelta(seconds=pod.checkpoint_interval_s), self._stopped[loss.first_cause]
            # A failure comes, on average, halfway between two checkpoints.
            return LossStart(stopped - interval / 2 if stopped - started > interval else started, "interval")
        return None if is_a_server else LossStart(started, "start")


def keep_checkpoints(facts: SubjectFacts, placements: Mapping[str, Placement], findings: Findings) -> None:
    """Keeps each pod's latest checkpoints for as long as the pod is known."""
    for uid, latest in {each.pod_uid: each for each in facts.of(Checkpoints)}.items():
        if placement := placements.get(uid):
            (findings.pin if placement.is_active else findings.keep_together)([placement, latest])


def _has_peers(loss: Loss) -> bool:
    """Whether the loss shows that its pod's ranks work with those of other pods."""
    pod, log = loss.pod, loss.termination.rank_log if loss.termination else None
    if pod is None or pod.workload.kind in REPLICAS:
        return False
    lowest = min(log.by_rank, default=0) if log else 0
    waited = loss.mode in WAITED and (loss.role == "victim" or pod.gpus == 1)
    return waited or bool(log and log.first_rank) or lowest >= pod.gpus > 0


def _may_share(job: Workload, saved: Sequence[Checkpoints]) -> bool:
    """Whether it is a kind whose pods work together, and those that log checkpoints agree on the last."""
    if job.kind not in GANGS and job.kind != "Ray":
        return False
    lasts = sorted({each.pod_uid: each for each in saved}.values(), key=lambda each: each.time)
    return all(_agree(one, later) for one, later in pairwise(lasts))


def _agree(one: Checkpoints, later: Checkpoints) -> bool:
    """Whether the later pod has the other's last checkpoint too, or is of a later attempt."""
    is_later_attempt = later.started is not None and later.started > one.time
    return is_later_attempt or any(abs(each - one.time) <= _TOGETHER for each in later.times)
