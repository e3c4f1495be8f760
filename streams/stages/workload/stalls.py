"""Makes the ranks that a stalled job waited for its origin, and the pods that waited their victims."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime

from schemas.correlation import Correlation
from schemas.incidents import Cause, Evidence
from schemas.ranks import RankGroup
from streams.catalog.failure_modes import HUNG, Assessment
from streams.engine.conclusions import PodIdentity
from streams.stages.workload.layout import placed
from streams.stages.workload.losses import Loss


@dataclass(frozen=True, kw_only=True)
class Stall:
    """What one source says of whom a job waited for, from `since` to `until`.

    `assessment.ranks` are the origin's global ranks, and `pods` where they ran. Either may be unknown.
    The finding completes "The pod …" for those pods, or else for the pods that waited. `basis` has the ids of
    the facts that it rests on. It `is_own_doing` if the origin is known not to have waited for the others.
    """

    id: str
    since: datetime
    until: datetime
    assessment: Assessment
    groups: tuple[RankGroup, ...] = ()
    pods: tuple[PodIdentity, ...] = ()
    evidence: tuple[Evidence, ...]
    basis: frozenset[str]
    is_own_doing: bool = False


def blame(stall: Stall, losses: list[Loss], settings: Correlation, among: Sequence[Loss] = ()) -> None:
    """Applies the stall to the losses of its time, and replaces any that was applied before.

    If a crash or a node's fault already explains the wait, the stall only adds its ranks and evidence. If
    no pod is known to have stopped, it becomes a loss of its own. `among` are the losses that it is about,
    if those are known.
    """
    since, until = stall.since - settings.cause_after, stall.until + settings.cause_before
    meanwhile = among or [loss for loss in losses if since <= loss.until and loss.time <= until]
    stall = _with_places(stall, meanwhile)
    _clear_other_nodes_links(stall, meanwhile)
    causes = dict.fromkeys(loss.first_cause for loss in meanwhile if _says_no_more(loss))
    explained = next((each for each in causes if each.incident or not _says_no_more(each)), None)
    if explained:
        is_named = any(group.role == "origin" for group in explained.ranks)
        _add(replace(stall, groups=()) if is_named else stall, explained)
        return
    stopped = [loss for loss in meanwhile if loss.first_cause in causes]
    if failed := _failed_transfer(stall, stopped):
        _add(replace(stall, groups=()), failed)
        return
    blamed = set(stall.pods)
    origins = [loss for loss in stopped if (loss.pod in blamed if blamed else not loss.follows)]
    seen = {loss.pod for loss in origins}
    unseen: list[PodIdentity | None] = [pod for pod in stall.pods if pod not in seen]
    for pod in unseen or [None] * (not origins):
        origins.append(_loss_of(stall, pod, harm=not stopped or any(loss.harm for loss in stopped)))
        losses.append(origins[-1])
    for origin in origins:
        origin.follows, origin.role, origin.assessment = None, "origin", stall.assessment
        origin.is_blamed, origin.was_awaited = bool(stall.pods), True
    for loss in set(stopped) - set(origins) if stall.pods else ():
        loss.follow(origins[0], "victim" if loss.harm else loss.role)
    for loss in stopped:
        loss.ranks = ()
    _add(stall, origins[0])


def _clear_other_nodes_links(stall: Stall, losses: Sequence[Loss]) -> None:
    """A link on another node does not keep a rank from entering a collective, or put it in the wrong one."""
    nodes = {pod.node for pod in stall.pods}
    for loss in losses if stall.is_own_doing and nodes and None not in nodes else ():
        if loss.only_timed_out_beside_a_link_fault and loss.pod and loss.pod.node not in nodes:
            loss.incident = loss.cause_time = loss.confidence = None


def _failed_transfer(stall: Stall, stopped: Sequence[Loss]) -> Loss | None:
    """Finds the transport's error that came first, if the stall adds only that those pods fell silent."""
    failed = [loss for loss in stopped if loss.blames_the_transport]
    is_placed = bool(stall.pods) or not stall.assessment.ranks
    says_less = stall.assessment.cause in (Cause.STALLED, Cause.UNKNOWN) and not stall.is_own_doing
    if says_less and is_placed and {loss.pod for loss in failed}.issuperset(stall.pods):
        return next((loss for loss in failed if not loss.follows), None)
    return None


def _says_no_more(loss: Loss) -> bool:
    """Whether it says only that ranks waited or disagreed, and not because of whom."""
    is_cut_off = loss.is_blamed and loss.blames_the_transport
    return (loss.mode in HUNG and not is_cut_off) or loss.only_noticed


def _with_places(stall: Stall, losses: Sequence[Loss]) -> Stall:
    """Adds what the pods' logs show of where the origin's ranks ran."""
    places = {rank: place for loss in losses for rank, place in loss.places.items()}
    holders = {rank: loss.pod for loss in losses for rank in loss.places}
    pods = [holders.get(rank) for rank in stall.assessment.ranks]
    known = tuple(dict.fromkeys(filter(None, pods))) if all(pods) else ()
    return replace(stall, pods=stall.pods or known, groups=tuple(placed(stall.groups, places)))


def _add(stall: Stall, loss: Loss) -> None:
    loss.ranks = stall.groups or loss.ranks
    loss.evidence += [each for each in stall.evidence if each not in loss.evidence]
    loss.basis |= stall.basis


def _loss_of(stall: Stall, pod: PodIdentity | None, harm: bool) -> Loss:
    return Loss(
        id=f"{stall.id}:{pod.uid if pod else ''}",
        time=stall.since,
        lasts_until=stall.until,
        assessment=stall.assessment,
        evidence=list(stall.evidence),
        basis=set(stall.basis),
        harm=harm,
        urgent=True,
        pod=pod,
    )
