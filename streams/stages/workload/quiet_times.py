"""Finds the times in which every rank of a job had stopped working.

rank 0   ▇▇▇▇▇▇▇▇▁▁▁▁▁▁▁▁▁▁▁▁▁▁▁  0% busy: the origin
rank 1   ▇▇▇▇▇▇▇▇▂▂▂▂▂▂▂▂▂▂▂▂▂▂▂  100% busy at near-idle power: it waits
hang             ├─────────────►
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cached_property
from heapq import heappop, heappush

from schemas.events.gpu import QUIET_FOR
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import (
    Placement,
    PodAtRisk,
    PodIdentity,
    QuietGpu,
    Termination,
)
from streams.engine.stage import SubjectFacts
from streams.stages.workload.losses import Loss

# Their ranks work in step, so it is a hang even if all of them are idle.
_TRAINING = {"Kubeflow", "JobSet", "Volcano", "PodGroup", "PyTorchJob", "MPIJob", "TFJob"}
# Their pods may be independent, so some must spin. Servers are not here: an idle one may spin by design.
_BATCH = {"Job", "CronJob", "Pod", "Workflow"}
# They may train or serve. An idle server's ranks may wait for its first, which looks like a pause.
_TRAINING_OR_SERVING = {"StatefulSet", "Ray"}
# The ranks stop within a step of training of what stops them, and readings can be minutes apart.
CAUSE_BEFORE = timedelta(minutes=5)


@dataclass
class Hang:
    """From `since` on, the GPUs of all the running pods of a job were `quiet`.

    `losses` are those of its pods, with the origins' first. `finished` says that the job went on to complete.
    """

    since: datetime
    quiet: list[PodAtRisk]
    finished: bool = False
    left_early: list[PodIdentity] = field(default_factory=list)
    goes_on: bool = False
    losses: list[Loss] = field(default_factory=list)

    @cached_property
    def resumed_at(self) -> datetime | None:
        return min((each.until for each in self.quiet if each.resumed), default=None)

    @cached_property
    def until(self) -> datetime:
        return self.resumed_at or max(each.until for each in self.quiet)

    @cached_property
    def spinning(self) -> list[QuietGpu]:
        return [gpu for each in self.quiet for gpu in each.gpus if gpu.spinning]

    @cached_property
    def origins(self) -> dict[PodIdentity, list[QuietGpu]]:
        """The pods that left early, or else the GPUs at 0% unless they outnumber those that spin."""
        if self.left_early:
            return {pod: [] for pod in self.left_early}
        idle = {each.pod: [gpu for gpu in each.gpus if not gpu.spinning] for each in self.quiet}
        are_few = sum(map(len, idle.values())) <= len(self.spinning)
        return {pod: gpus for pod, gpus in idle.items() if gpus and are_few}

    @cached_property
    def after_work(self) -> bool:
        """Whether any rank was seen at work before."""
        return any(not each.gpus or any(gpu.after_work for gpu in each.gpus) for each in self.quiet)

    @property
    def looks_like_a_pause(self) -> bool:
        """Whether a checkpoint or a compilation would read the same.

        In those, every rank works on its CPU, or the others wait for the first. The first rank is taken to
        have the first GPU of the first pod, by name.
        """
        first_pod = min(self.quiet, key=lambda each: each.pod.name)
        first_gpu = min(first_pod.gpus, key=lambda each: each.device, default=None)
        are_most_idle = sum(len(each.gpus) for each in self.quiet) > 2 * len(self.spinning)
        return not self.left_early and (are_most_idle or not (first_gpu and first_gpu.spinning))


def quiet_times(facts: SubjectFacts, placements: Mapping[str, Placement]) -> Iterator[Hang]:
    """Yields the times in which all the job's ranks were quiet, however each came to an end."""
    quiet = [each for each in facts.of(PodAtRisk) if each.mode is FailureMode.PEER_TIMEOUT]
    if not quiet:
        return
    stopped = {each.pod.uid for each in facts.of(Termination)}
    completed = [each for uid, each in placements.items() if uid not in stopped]
    for hang in _every_rank_at_once(quiet, [each for each in placements.values() if each.has_gpus]):
        _note_completions(hang, completed)
        still_quiet = (placements.get(each.pod.uid) for each in hang.quiet if not each.ended)
        hang.goes_on = not (hang.resumed_at or hang.finished) and any(
            each and not each.ended for each in still_quiet
        )
        if _is_of_ranks(hang):
            yield hang


def _every_rank_at_once(quiet: Sequence[PodAtRisk], placements: Sequence[Placement]) -> Iterator[Hang]:
    starts = [each.time for each in placements]
    ends = sorted(each.ended for each in placements if each.ended)
    together: dict[str, PodAtRisk] = {}
    endings: list[tuple[datetime, str]] = []
    since: datetime | None = None
    for pod in quiet:
        if since and endings and endings[0][0] <= pod.time:
            yield Hang(since, list(together.values()))
            since = None
        while endings and endings[0][0] <= pod.time:
            until, uid = heappop(endings)
            if uid in together and together[uid].until == until:
                del together[uid]
        together[pod.pod.uid] = pod
        if pod.ended:
            heappush(endings, (pod.until, pod.pod.uid))
        # A rank that died at the start has no quiet GPUs, and is gone by the time that the others' count.
        moment = pod.time + CAUSE_BEFORE
        running = bisect_right(starts, moment) - bisect_left(ends, moment)
        could_be_all = since is None and 0 < running <= len(together)
        if could_be_all and all(each.pod.uid in together for each in placements if each.was_running(moment)):
            since = pod.time
    if since:
        yield Hang(since, list(together.values()))


def _note_completions(hang: Hang, placements: Sequence[Placement]) -> None:
    """A pod that completes as the others begin to spin left too soon. Otherwise the job is finishing."""
    for each in placements:
        if each.ended and hang.since - CAUSE_BEFORE <= each.ended <= hang.until + CAUSE_BEFORE:
            if not hang.spinning or each.ended > hang.since + QUIET_FOR:
                hang.finished = True
            elif each.has_gpus:
                hang.left_early.append(each.pod)


def _is_of_ranks(hang: Hang) -> bool:
    """Whether the pods are ranks, and not a server, a sweep or a job whose GPU work is done."""
    pod, gpus = hang.quiet[0].pod, [gpu for each in hang.quiet for gpu in each.gpus]
    if not hang.after_work:  # A job may take any time to start, and a server to get its first request.
        is_training = pod.workload.kind in _TRAINING and len(gpus) > 1
        return is_training and not (hang.looks_like_a_pause or hang.resumed_at or hang.finished)
    if pod.workload.kind in _TRAINING:
        return not (gpus and all(each.released for each in gpus))
    made_by = pod.labels.get("ray.io/originated-from-crd")
    is_batch = pod.workload.kind in _BATCH or made_by == "RayJob"
    may_train = pod.workload.kind in _TRAINING_OR_SERVING and made_by != "RayService"
    can_hang = is_batch or (may_train and not hang.looks_like_a_pause)
    return can_hang and not pod.spark and bool(hang.spinning) and len(gpus) > 1
