"""Makes an incident of a job whose ranks all stopped working, and ties it to its cause and effects."""

from collections.abc import Mapping
from dataclasses import replace as changed
from datetime import timedelta
from statistics import median

from msgspec.structs import replace

from schemas.events.gpu import QUIET_FOR
from schemas.incidents import Cause
from schemas.vendors import is_uuid
from streams.catalog.failure_modes import HUNG, SUDDEN, Assessment, FailureMode
from streams.engine.conclusions import (
    Exposure,
    Placement,
    Verdict,
)
from streams.engine.stage import SubjectFacts
from streams.stages.workload.idle_ranks import SPINNING, blame_idle_ranks
from streams.stages.workload.losses import Loss
from streams.stages.workload.quiet_times import CAUSE_BEFORE, Hang, quiet_times

_UNDER_THE_JOB = {Cause.STORAGE, Cause.NETWORK, Cause.HOST_HARDWARE, Cause.NODE_LOST}
_BY_KUBERNETES = {Cause.PREEMPTED, Cause.EVICTED}
_SAYS_LITTLE = {*HUNG, *SUDDEN, FailureMode.DELETED}
# If the work goes on within this, the job was saving a checkpoint, compiling or loading.
_ONLY_A_PAUSE = timedelta(minutes=15)


def find_hangs(facts: SubjectFacts, losses: list[Loss]) -> list[Hang]:
    """Finds the job's hangs, adds their losses to `losses`, and ties them to their causes and effects."""
    placements = {each.pod.uid: each for each in facts.of(Placement)}
    _note_stuck_logs(losses, placements)
    ended = list(losses)
    hangs = []
    for hang in quiet_times(facts, placements):
        last = hang.until + facts.settings.cause_after + CAUSE_BEFORE * (not hang.resumed_at)
        meanwhile = [each for each in ended if hang.since - CAUSE_BEFORE <= each.until and each.time <= last]
        has_failed = any(each.harm and not each.is_routine for each in meanwhile)
        was_harmless = bool(hang.resumed_at or hang.finished) and not has_failed
        is_short = hang.until - hang.since < _ONLY_A_PAUSE
        if was_harmless and is_short:
            continue
        cause = _cause(hang, meanwhile, facts)
        may_be_a_pause = hang.looks_like_a_pause or not hang.after_work
        may_be_harmless = may_be_a_pause and not cause and (is_short or was_harmless)
        hang.losses = _losses(hang, placements, urgent=not may_be_harmless)
        losses += hang.losses
        if cause:
            _put_down_to(cause, hang)
        effects = _add_effects(hang, meanwhile, cause)
        if hang.origins and not cause:
            blame_idle_ranks(hang.origins, [*hang.losses, *effects], placements, facts.settings)
        elif hang.spinning and not any(each.ranks for each in meanwhile):
            hang.losses[0].ranks = (SPINNING,)
        hangs.append(hang)
    return hangs


def _losses(hang: Hang, placements: Mapping[str, Placement], urgent: bool) -> list[Loss]:
    """Makes a loss for each pod, with the origins' first."""
    assessment = _assessment(hang)
    losses = []
    for pod in sorted(hang.quiet, key=lambda each: each.pod not in hang.origins):
        loss = Loss.from_risk(pod, urgent=urgent)
        loss.assessment, loss.lasts_until = assessment, min(pod.until, hang.until)
        loss.still_hangs = hang.goes_on
        loss.basis.update(each.id for each in [placements.get(pod.pod.uid)] if each)
        losses.append(loss)
    first = losses[0]
    gone = (
        changed(first, id=f"{first.id}:{pod.uid}", pod=pod, basis={placements[pod.uid].id})
        for pod in hang.left_early
    )
    return [*gone, *losses]


def _assessment(hang: Hang) -> Assessment:
    if not hang.spinning:
        return Assessment(FailureMode.PEER_TIMEOUT, hang.quiet[0].finding)
    now = [each.power_w for each in hang.spinning if each.power_w]
    before = [each.working_power_w for each in hang.spinning if each.working_power_w]
    power = f" at {median(now):.0f} W, down from {median(before):.0f} W" if now and before else ""
    count = len(hang.spinning)
    if hang.origins:
        others = f"{count:,} other GPUs of the job wait" if count > 1 else "the job's other GPU waits"
        did = "exited early" if hang.left_early else "stopped using the GPU"
        remedy = "rank_left" if hang.left_early else "idle_rank"
        finding = f"{did}, and {others} in a collective, 100% busy{power}"
        return Assessment(FailureMode.PEER_TIMEOUT, finding, remedy=remedy)
    gpus = f"{count:,} GPUs spin" if count > 1 else "a GPU spins"
    finding = f"stopped working while still running: {gpus} as in a collective, 100% busy{power}"
    return Assessment(FailureMode.PEER_TIMEOUT, finding, remedy="spinning_ranks")


def _cause(hang: Hang, meanwhile: list[Loss], facts: SubjectFacts) -> Loss | None:
    """Finds the failure, or the node's fault, that the ranks are waiting on."""
    known_by = hang.since + QUIET_FOR
    causes = [
        each
        for each in dict.fromkeys(loss.first_cause for loss in meanwhile if loss.harm)
        if not each.is_routine
        and (each.incident or each.mode not in HUNG or each.blames_the_transport)
        and (
            each.began <= known_by
            or not (
                (each.mode in _SAYS_LITTLE and not each.incident) or each.assessment.cause in _BY_KUBERNETES
            )
        )
    ]
    spans_nodes = len({each.pod.node for each in hang.quiet}) > 1
    faults = (
        each
        for each in facts.of(Exposure)
        if each.incident
        and not each.if_awaited
        and (each.kills or each.cause in _UNDER_THE_JOB)
        and (each.cause is not Cause.NETWORK or spans_nodes)
        and each.time <= known_by
        and hang.since - (facts.settings.cause_before if each.fatal else CAUSE_BEFORE) <= each.until
    )
    if causes:
        return min(causes, key=lambda each: (each.began, each.id))
    fault = next(faults, None)
    if fault is None:
        return None
    cause = Loss.from_exposure(fault)
    if fault.kills:
        cause.role = "origin"
    return cause


def _put_down_to(cause: Loss, hang: Hang) -> None:
    for loss in hang.losses:
        loss.follow(cause, cause.role if loss.pod == cause.pod else "exposed")
        loss.basis |= cause.basis
        loss.confidence = None


def _add_effects(hang: Hang, meanwhile: list[Loss], cause: Loss | None) -> list[Loss]:
    """Gives the hang the timeouts, kills and deletions that ended it, and returns them."""
    effects = [
        each
        for each in meanwhile
        if each.mode in _SAYS_LITTLE
        and each.time >= hang.since
        and each.first_cause.incident is None
        and each.first_cause.mode in _SAYS_LITTLE
        and each.first_cause is not cause
        and not (each.is_routine and (hang.finished or hang.resumed_at))
    ]
    first = hang.losses[0]
    for loss in effects:
        if loss.follows is None and (cause or loss.assessment.cause is not Cause.STALLED):
            loss.follow(cause or first, "victim" if cause else "origin")
    return effects


def with_hangs(verdict: Verdict, losses: list[Loss], hangs: list[Hang]) -> Verdict:
    """Says where the origin is, and resolves the verdict if the work went on and its `losses` did no harm."""
    its_own = [hang for hang in hangs if hang.losses[0].incident_id == verdict.id]
    if its_own and not any(loss.harm for loss in losses):
        verdict = replace(verdict, resolved_at=verdict.resolved_at or its_own[-1].resumed_at)
    return _at_the_origin(verdict, its_own[0]) if its_own and its_own[0].losses[0].is_blamed else verdict


def _at_the_origin(verdict: Verdict, hang: Hang) -> Verdict:
    nodes = {pod.node for pod in hang.origins}
    gpus = [gpu for its_own in hang.origins.values() for gpu in its_own] if len(nodes) == 1 else []
    assessment = hang.losses[0].assessment
    return replace(
        verdict,
        node=nodes.pop() if len(nodes) == 1 else None,
        gpus=tuple(sorted(each.gpu for each in gpus if is_uuid(each.gpu))),
        device=gpus[0].device if len(gpus) == 1 else f"{len(gpus)} GPUs" * bool(gpus),
        finding=assessment.finding,
        remedy=assessment.remedy,
    )


def _note_stuck_logs(losses: list[Loss], placements: Mapping[str, Placement]) -> None:
    """A pod whose log ends in a stall, and that has not exited, hangs for as long as it runs."""
    for loss in losses:
        log = loss.termination
        is_stuck = log and log.has_log and log.exit_code is None and loss.assessment.cause is Cause.STALLED
        if log and is_stuck and (placement := placements.get(log.pod.uid)) and not placement.ended:
            loss.still_hangs = True
            loss.basis.add(placement.id)
