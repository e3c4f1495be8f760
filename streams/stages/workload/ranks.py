"""Finds the rank that failed first. Ranks wait on each other and so fail in turn, but replicas do not."""

from bisect import bisect_left, insort
from collections import defaultdict
from datetime import datetime, timedelta

from schemas.correlation import Correlation
from streams.catalog.failure_modes import SUDDEN, WAITED, Assessment, FailureMode
from streams.engine.conclusions import LOGS, Exposure
from streams.engine.stage import SubjectFacts
from streams.stages.common.timeouts import AFTER_A_TIMEOUT
from streams.stages.common.windows import ROUNDING
from streams.stages.common.workloads import REPLICAS
from streams.stages.workload.losses import Loss

# Their controllers stop or restart all the pods when one fails.
GANGS = {
    "Kubeflow",
    "JobSet",
    "LeaderWorkerSet",
    "Volcano",
    "PodGroup",
    "PyTorchJob",
    "MPIJob",
    "TFJob",
    LOGS,
}
# torchrun gives its other ranks 30 seconds to stop. Every zone is a multiple of 15 minutes from UTC.
_LONGEST_SHUTDOWN_S, _ZONE_STEP_S = 120, 900
_TORN_DOWN = Assessment(FailureMode.DELETED, "lost its peers as they were deleted")
_DELETED_ALONE = Assessment(FailureMode.VANISHED, "was deleted while its peers ran")


def follow_ranks(facts: SubjectFacts, losses: list[Loss]) -> None:
    for loss in losses:
        loss.cause_time = loss.cause_time or _when_its_rank_failed(loss)
    ended = {(loss.pod.uid, loss.incident) for loss in losses if loss.pod}
    hung = (each for each in facts.of(Exposure) if each.kills and (each.pod.uid, each.incident) not in ended)
    groups: defaultdict[object, list[Loss]] = defaultdict(list)
    for loss in sorted([*losses, *map(Loss.from_exposure, hung)], key=lambda loss: (loss.began, loss.id)):
        if loss.pod and loss.pod.workload.kind not in REPLICAS:
            groups[loss.pod.workload].append(loss)
    for group in groups.values():
        _Ranks(group, facts.settings).find_who_was_first()
        for first in dict.fromkeys(loss.follows for loss in group):
            if first and not first.harm:  # its pod still runs, but it is the one that the others waited for
                first.harm, first.role = True, "origin"
                losses.append(first)


class _Ranks:
    """The losses of pods that work together. Each list is in order of `began`."""

    def __init__(self, losses: list[Loss], settings: Correlation) -> None:
        self._settings = settings
        unplaced = [loss for loss in losses if loss.mode is FailureMode.UNSCHEDULABLE]
        losses = [loss for loss in losses if loss.mode is not FailureMode.UNSCHEDULABLE]
        in_step = any(map(_is_in_step, losses))
        self._unsure = sorted(
            (loss for loss in losses if _may_follow(loss, in_step)), key=self._when_it_counts
        )
        self._pods = len({loss.pod for loss in losses})
        self._deleted = [loss for loss in losses if loss.is_routine]
        self._still_running = [loss for loss in losses if not loss.harm]
        self._on_dead_gpu = [loss for loss in self._still_running if loss.mode is FailureMode.GPU_BROKEN]
        self._failed = [
            loss for loss in losses if loss.harm and not loss.is_routine and not _may_follow(loss, in_step)
        ]
        self._absent = [loss for loss in self._failed if loss.mode is FailureMode.NOT_STARTED]
        # An elastic job runs without its pending pods, so they explain only a job that could not begin.
        if any(map(_failed_to_begin, losses)):
            self._absent = sorted([*self._absent, *unplaced], key=_began)
        self._affected = [loss for loss in self._failed if loss.incident]

    def find_who_was_first(self) -> None:
        for loss in self._unsure:
            if first := self._explanation(loss) or self._deleted_peer(loss):
                together = _is_alike(first, loss) and abs(loss.began - first.began) <= ROUNDING
                all_timed_out = first.mode is loss.mode is FailureMode.PEER_TIMEOUT
                is_equal = first.incident is None and (together or all_timed_out)
                loss.follow(first, "origin" if is_equal else "victim")
            elif self._was_torn_down(loss):
                loss.assessment = _TORN_DOWN
            else:
                insort(self._failed, loss, key=_began)
        for loss in self._deleted:
            if loss.is_routine and (first := self._why_deleted(loss)):
                loss.follow(first, "victim")

    def _when_it_counts(self, loss: Loss) -> datetime:
        # A rank loses a peer the moment that the peer times out, and may be the first to exit.
        return loss.began + (
            self._settings.cause_after if loss.mode is FailureMode.PEER_LOST else timedelta(0)
        )

    def _explanation(self, loss: Loss) -> Loss | None:
        # A peer's CUDA error can follow broken hardware, but never another program's bug.
        failed = self._affected if loss.mode is FailureMode.GPU_ERROR else self._failed
        # A rank that blames its peers was not first, whatever the clocks say.
        until = loss.began + (self._settings.cause_after if loss.mode in WAITED else ROUNDING)
        since = loss.time - self._longest_wait(loss)
        # A pod that still runs is to blame only if the others say that they waited, or its GPU is dead.
        running = self._still_running if loss.mode in WAITED else self._on_dead_gpu
        absent = self._absent if loss.mode in WAITED or may_have_waited(loss) else []
        missed = next((each for each in absent if _was_absent(each, loss, since)), None)
        first = self._first(failed, loss, since, until)
        # A pod that replaces a failed one is not why the others waited.
        if missed and not (first and first.mode not in WAITED and first.began < missed.began):
            return missed
        return first or self._first(running, loss, since, until)

    def _longest_wait(self, loss: Loss) -> timedelta:
        settings = self._settings
        if loss.mode in WAITED:
            return max(settings.cause_before, loss.stated_wait + settings.cause_after)
        return (
            settings.cause_before
            if may_have_waited(loss) or loss.mode is FailureMode.PROBE
            else settings.cause_after
        )

    def _was_torn_down(self, loss: Loss) -> bool:
        # When a whole job is deleted, a rank can lose its peers just before its own turn.
        if loss.mode is not FailureMode.PEER_LOST:
            return False
        first, last = (
            bisect_left(self._deleted, loss.time + side * ROUNDING, key=_began) for side in (-1, 1)
        )
        return 2 * (last - first) >= self._pods

    def _deleted_peer(self, loss: Loss) -> Loss | None:
        """Finds a deleted pod that the other ranks then failed without. Any other delete is routine."""
        since = loss.time - self._settings.cause_before
        first = self._first(self._deleted, loss, since, loss.time - ROUNDING) if loss.mode in WAITED else None
        if first:
            first.assessment = _DELETED_ALONE
            insort(self._failed, first, key=_began)
        return first

    def _why_deleted(self, loss: Loss) -> Loss | None:
        """Finds the failure after which the pod's controller deleted it.

        A Job's pods may be independent. It deletes them only at once, when one has failed too often.
        """
        kind = loss.pod.workload.kind if loss.pod else ""
        if kind not in GANGS and kind != "Job":
            return None
        since, until = loss.time - self._settings.cause_after, loss.time + self._settings.cause_after
        if kind in GANGS:  # a gang may wait for long, but not on a rank that was restarted and runs
            since = loss.time - self._settings.cause_before
        first = self._first(self._failed, loss, since, until)
        if first and first.termination and first.termination.restarts:
            return self._first(self._failed, loss, loss.time - self._settings.cause_after, until)
        return first

    def _first(self, candidates: list[Loss], loss: Loss, since: datetime, until: datetime) -> Loss | None:
        """Finds the earliest loss of another rank in that time, and during this one's run."""
        since = max(since, (loss.run_started or since) - ROUNDING)
        for at in range(
            bisect_left(candidates, since - self._settings.cause_before, key=_began), len(candidates)
        ):
            first = candidates[at]
            if first.began > until:
                break
            if first.pod != loss.pod and first.time >= since:
                return first
        return None


def may_have_waited(loss: Loss) -> bool:
    # With its log missing, only the exit code can suggest that it waited.
    return bool(
        loss.termination and not loss.termination.has_log and loss.termination.exit_code in AFTER_A_TIMEOUT
    )


def _was_absent(waiting: Loss, loss: Loss, since: datetime) -> bool:
    """Whether the pod had still not started at some time while the other waited."""
    goes_on = waiting.termination is not None and waiting.termination.still_waiting
    return waiting.time <= loss.time and (goes_on or waiting.until >= max(since, loss.run_started or since))


def _when_its_rank_failed(loss: Loss) -> datetime | None:
    """Dates a crash by torchrun's clock, since the pod that failed first may take longest to exit."""
    log = loss.termination.rank_log if loss.termination else None
    if log is None or log.failed_second is None or loss.mode in WAITED or loss.is_routine:
        return None
    lag = (int(loss.time.timestamp()) - log.failed_second) % _ZONE_STEP_S
    return loss.time - timedelta(seconds=lag) if lag <= _LONGEST_SHUTDOWN_S else None


def _is_in_step(loss: Loss) -> bool:
    """Whether its workload's pods work in step: by its kind, or since its ranks are not the first."""
    log = loss.termination.rank_log if loss.termination else None
    return (loss.pod is not None and loss.pod.workload.kind in GANGS) or bool(log and log.first_rank)


def _failed_to_begin(loss: Loss) -> bool:
    return loss.assessment.diagnosis is not None and loss.assessment.diagnosis.id.startswith("rendezvous.")


def _is_alike(one: Loss, other: Loss) -> bool:
    return (one.mode, one.assessment.finding) == (other.mode, other.assessment.finding)


def _may_follow(loss: Loss, in_step: bool) -> bool:
    says_little = loss.mode in WAITED or (
        in_step and loss.mode in (*SUDDEN, FailureMode.PROBE, FailureMode.GPU_ERROR)
    )
    return says_little and loss.harm and loss.incident is None


def _began(loss: Loss) -> datetime:
    return loss.began
