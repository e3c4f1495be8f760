"""Gathers the pods of a job that stopped together, and describes their ranks."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from schemas.events.pods import Workload
from schemas.ranks import RankGroup
from schemas.text import shortened
from streams.catalog.failure_modes import PENDING, WAITED
from streams.engine.conclusions import Placement, PodIdentity
from streams.engine.rank_logs import RankLog, RankState
from streams.engine.stage import SubjectFacts
from streams.stages.common.workloads import REPLICAS
from streams.stages.workload.layout import RankLayout, is_a_launcher, placed
from streams.stages.workload.losses import MISMATCH, Loss

_EXCEPTION = re.compile(r"(?:\w{1,80}\.){0,10}(\w{0,80}(?:Error|Exception))\b")
_LONGEST_STATE = 120
_UNLIKE_RANK_0 = "of the same param in process 0"
_WITHOUT_AN_ERROR = {
    "idle": "had no collective under way",
    "ended": "ended with no error in the log",
    "stopped": "was stopped by its launcher",
}


@dataclass
class JobAttempt:
    """The losses that have one `first` cause. `placements` are those of the whole workload, by pod UID."""

    first: Loss
    losses: list[Loss]
    placements: Mapping[str, Placement]

    @cached_property
    def logs(self) -> dict[PodIdentity, RankLog]:
        """Each pod's log of its first run that ended. A later run only failed to find the others."""
        ended = (loss.termination for loss in reversed(self.losses) if loss.termination)
        return {each.pod: each.rank_log for each in ended if each.rank_log}

    @cached_property
    def waiting(self) -> list[Loss]:
        return [loss for loss in self.losses if loss.mode in WAITED]

    @cached_property
    def peers(self) -> list[Placement]:
        """The pods that ran beside those that waited, and asked for as many GPUs."""
        model = self.waiting[0].pod if self.waiting else None
        if model is None or model.workload.kind in REPLICAS or is_a_launcher(model):
            return []
        starts = [loss.run_started for loss in self.waiting if loss.run_started]
        until = min(loss.time for loss in self.waiting)
        return [
            each
            for each in self.placements.values()
            if (each.pod.workload, each.pod.gpus) == (model.workload, model.gpus)
            and not is_a_launcher(each.pod)
            and each.time <= until
            and not (starts and each.ended and each.ended < min(starts))
        ]

    @cached_property
    def layout(self) -> RankLayout:
        pods = [*(loss.pod for loss in self.losses if loss.pod), *(each.pod for each in self.peers)]
        return RankLayout(list(dict.fromkeys(pods)), self.logs)

    @cached_property
    def states(self) -> dict[int, RankState]:
        """What each rank did, if the pods' numbers are those of one job."""
        logs = self.logs.values() if self.layout.is_one_world else ()
        return {rank: state for log in logs for rank, state in log.by_rank.items()}

    def describe_ranks(self) -> None:
        """Sets each loss's `ranks`, and names a failed pod's rank where only the layout shows it."""
        for loss in self.losses:
            log = loss.termination.rank_log if loss.termination else None
            diagnosis = loss.assessment.diagnosis
            if diagnosis and diagnosis.id == MISMATCH and not self._differs_from_the_rest(loss):
                loss.assessment = loss.assessment._replace(ranks=())
            if log and log.is_local and self._has_other_pods(loss):
                loss.assessment, log = loss.assessment._replace(ranks=()), None
            if loss.pod and (log or self.layout.is_one_world):
                loss.places = self.layout.places(loss.pod, self.placements)
            loss.ranks = tuple(placed(self._groups(loss, log or RankLog()), loss.places))
        has_waiters = any(state.waited for log in self.logs.values() for state in log.states)
        self.first.was_awaited = has_waiters or any(loss.role == "victim" for loss in self.losses)
        for loss in self.waiting if self.first.only_noticed else ():
            loss.role = "origin"

    def _differs_from_the_rest(self, loss: Loss) -> bool:
        """DDP has each rank compare its model with rank 0's. Of the other mismatches, any rank may tell."""
        waited = sum(state.waited for state in self.states.values())
        return _UNLIKE_RANK_0 in loss.assessment.quote and waited > len(self.layout.pods) / 2

    def _groups(self, loss: Loss, log: RankLog) -> Iterator[RankGroup]:
        states = log.by_rank
        failed: Sequence[int] = ()
        own = self.layout.ranks.get(loss.pod, ()) if loss.pod and self.layout.is_one_world else ()
        if loss.role == "origin" and (loss.incident or loss.mode not in WAITED) and loss.pod:
            is_whole_pod = self.waiting and not loss.only_noticed and (len(own) == 1 or loss.mode in PENDING)
            failed = loss.assessment.ranks or (own if is_whole_pod else ())
        if failed:
            code = states[failed[0]].code if failed[0] in states else ""
            yield RankGroup(role="origin", ranks="", state=_failure_state(loss), code=code).with_ranks(failed)
        for state in log.states:
            if loss.only_noticed and state.did in ("failed", "ended"):
                yield RankGroup(role="victim", ranks="", state="noticed a mismatch").with_ranks(state.ranks)
                continue
            # Among ranks that all fail alike, torchrun stops those that are slower to say so.
            if state.waited or self.waiting:
                yield from victims(state, set(state.ranks) - set(failed))
        if not states and not failed and loss.mode in WAITED and own:
            yield RankGroup(role="victim", ranks="", state="waited for other ranks").with_ranks(own)

    def _has_other_pods(self, loss: Loss) -> bool:
        return any(each.pod != loss.pod and each.was_running(loss.time) for each in self.placements.values())


def attempts_among(losses: Sequence[Loss], facts: SubjectFacts) -> list[JobAttempt]:
    placements: defaultdict[Workload, dict[str, Placement]] = defaultdict(dict)
    for each in facts.of(Placement):
        placements[each.pod.workload][each.pod.uid] = each
    by_cause: defaultdict[Loss, list[Loss]] = defaultdict(list)
    for loss in sorted(losses, key=lambda loss: (loss.time, loss.id)):
        if not loss.first_cause.is_routine:
            by_cause[loss.first_cause].append(loss)
    return [
        JobAttempt(first, same, placements[first.pod.workload])
        for first, same in by_cause.items()
        if first.pod
    ]


def victims(state: RankState, ranks: set[int]) -> Iterator[RankGroup]:
    if ranks:
        yield RankGroup(role="victim", ranks="", state=phrase(state), code=state.code).with_ranks(ranks)


def phrase(state: RankState) -> str:
    if not state.waited:
        return _WITHOUT_AN_ERROR.get(state.did, "raised an error")
    where = collective(state)
    if state.did == "lost_peer":
        return f"lost a peer in {where}" if where else "lost a peer"
    return f"waited in {where}" if where else "waited for other ranks"


def collective(state: RankState) -> str:
    """Names it as `allreduce #12`, with as much as is known."""
    return state.call if state.number is None else f"{state.call or 'collective'} #{state.number}"


def _failure_state(loss: Loss) -> str:
    assessment = loss.assessment
    if (loss.incident and loss.mode in WAITED) or not loss.termination:
        return "was hit by its node's fault"
    raised = _EXCEPTION.match(assessment.quote)
    return f"raised {raised[1]}" if raised else shortened(assessment.finding, _LONGEST_STATE)
