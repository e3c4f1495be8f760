"""Applies what a run's dumps show to the losses of its time, so that the job has one incident."""

from collections.abc import Mapping, Sequence

from schemas.events.pods import Workload
from schemas.incidents import CONFIDENCES, Confidence
from streams.catalog.failure_modes import HUNG, SUDDEN, WAITED, Assessment, FailureMode
from streams.engine.conclusions import LOGS, Placement, PodIdentity, RecordedHang
from streams.engine.rank_logs import RankLog
from streams.engine.stage import SubjectFacts
from streams.stages.workload.layout import RankLayout, RankPlace, is_a_launcher, numbered_by_labels, placed
from streams.stages.workload.losses import Loss
from streams.stages.workload.stalls import Stall, blame


def apply_hang(
    hang: RecordedHang, basis: frozenset[str], losses: list[Loss], facts: SubjectFacts
) -> list[Loss]:
    """Changes the losses, and returns any new ones: those of pods that are not known to have stopped."""
    timed_out = [loss for loss in losses if _ended_with_the_timeout(loss, hang)]
    if not (hang.is_conclusive or timed_out or any(loss.mode in WAITED for loss in losses)):
        return []
    modes = {loss.mode for loss in losses}
    # Where connections closed and nobody timed out, the rank that the others lack did not hang.
    has_died = hang.remedy == "rank_missing" and modes & WAITED == {FailureMode.PEER_LOST}
    assessment = Assessment(
        FailureMode.PEER_LOST if has_died else FailureMode.PEER_TIMEOUT,
        hang.finding.replace("hung", "stopped", 1) if has_died else hang.finding,
        remedy=hang.remedy,
        ranks=hang.origin_ranks,
    )
    for loss in timed_out:
        loss.assessment = assessment
    stopped = [loss for loss in losses if loss.mode in HUNG]
    accused = {
        rank for loss in losses if loss.is_blamed or loss.was_awaited for rank in loss.assessment.ranks
    }
    if better := _says_more(hang, losses, stopped, accused):
        better.evidence += hang.evidence
        better.basis |= basis
        if accused and accused == {*hang.origin_ranks} and better.mode in HUNG:
            better.confidence = "high"
        return []

    placements = {each.pod.uid: each for each in facts.of(Placement) if _ran_in(each, hang)}
    pods, places = _origins_of(hang, placements, has_logs=any(loss.places for loss in losses))
    # With no pod to blame and none that stopped, the hang is that of the whole job.
    everyone = (
        () if pods or stopped else tuple(each.pod for each in placements.values()) or (_job_of(hang, facts),)
    )
    times = [hang.time, *(loss.time for loss in stopped)]
    stall = Stall(
        id=hang.id,
        since=min(times),
        until=max(times),
        assessment=assessment,
        groups=tuple(placed(hang.ranks, places)),
        pods=pods or everyone,
        evidence=hang.evidence,
        basis=basis,
        is_own_doing=bool(pods) and hang.remedy in ("rank_behind", "rank_mismatch"),
    )
    all_losses = [*losses]
    blame(stall, all_losses, facts.settings)
    for loss in all_losses:
        if loss.assessment is assessment:
            loss.is_blamed &= not everyone
            loss.confidence = _confidence(hang, bool(stopped), accused)
    return all_losses[len(losses) :]


def _ended_with_the_timeout(loss: Loss, hang: RecordedHang) -> bool:
    """Whether a pod that gives no reason ended late in the hang, as when the watchdog aborts its ranks."""
    is_bare = (
        loss.mode in (*SUDDEN, FailureMode.EXCEPTION) and not loss.assessment.quote and not loss.incident
    )
    return is_bare and loss.harm and hang.time + (hang.until - hang.time) / 2 <= loss.time


def _says_more(
    hang: RecordedHang, losses: Sequence[Loss], stopped: Sequence[Loss], accused: set[int]
) -> Loss | None:
    """Finds a loss that already says more than the dumps: a crash, or what the logs say of the origin."""
    if noticed := next((loss for loss in losses if loss.only_noticed), None):
        return None if hang.remedy == "rank_mismatch" else noticed
    if not stopped:
        harmful = (loss.first_cause for loss in losses if loss.harm)
        return next((loss for loss in harmful if not loss.is_routine), None)
    first, origins = stopped[0].first_cause, {*hang.origin_ranks}
    if not origins:
        return first if accused or first.is_blamed else None
    # That a rank left no dump says less than the barrier that it missed.
    logs = (loss.termination.rank_log for loss in losses if loss.termination)
    is_vaguer = accused < origins or (accused == origins and any(log and log.accused for log in logs))
    return first if accused and is_vaguer and hang.remedy == "rank_missing" else None


def _confidence(hang: RecordedHang, has_stopped: bool, accused: set[int]) -> Confidence:
    if accused and accused == {*hang.origin_ranks}:  # The logs are a second source.
        return "high"
    return min(
        hang.confidence, "medium" if has_stopped and not hang.origin_ranks else "low", key=CONFIDENCES.index
    )


def _ran_in(placement: Placement, hang: RecordedHang) -> bool:
    is_a_worker = not (placement.pod.is_only_a_log or is_a_launcher(placement.pod))
    return is_a_worker and placement.time <= hang.until and (placement.ended or hang.time) >= hang.time


def _origins_of(
    hang: RecordedHang, placements: Mapping[str, Placement], has_logs: bool
) -> tuple[tuple[PodIdentity, ...], dict[int, RankPlace]]:
    """The origin's pods and places, by the folders that the dumps are in or else by the pods' numbers."""
    pods = [each.pod for each in placements.values()]
    spans = {pod: hang.folders[pod.name] for pod in pods if pod.name in hang.folders}
    if not (spans or has_logs) and sum(pod.gpus for pod in pods) == hang.world_size:
        size = hang.world_size // len(pods)
        spans = {pod: (at * size, (at + 1) * size - 1) for pod, at in numbered_by_labels(pods).items()}
    layout = RankLayout(
        pods, {pod: RankLog(first_rank=low, size=high + 1 - low) for pod, (low, high) in spans.items()}
    )
    if not (spans and layout.is_one_world and all(rank in layout.pods for rank in hang.origin_ranks)):
        return (), {}
    origins = tuple(dict.fromkeys(layout.pods[rank] for rank in hang.origin_ranks))
    return origins, {rank: place for pod in origins for rank, place in layout.places(pod, placements).items()}


def _job_of(hang: RecordedHang, facts: SubjectFacts) -> PodIdentity:
    """Stands for a job of which no pod is known."""
    namespace, _, workload = facts.subject.removeprefix("workload/").partition("/")
    name = hang.job or min(hang.folders) or "dumps"
    return PodIdentity(namespace=namespace, name=name, uid=hang.id, workload=Workload(LOGS, workload))
