"""Describes the ranks of each loss from its log, and blames those that the logs show a job waited for."""

from collections import Counter
from collections.abc import Iterator

from msgspec.structs import replace

from schemas.ranks import RankGroup, named
from schemas.text import counted
from streams.catalog import Catalog
from streams.catalog.failure_modes import WAITED
from streams.engine.stage import SubjectFacts
from streams.stages.common.exits import read_exit
from streams.stages.workload.attempts import JobAttempt, attempts_among, collective, victims
from streams.stages.workload.layout import placed
from streams.stages.workload.losses import Loss
from streams.stages.workload.stalls import Stall, blame
from streams.stages.workload.suspects import LoggedWait, Suspects
from streams.stages.workload.transfers import cut_off_pod


def name_ranks(facts: SubjectFacts, losses: list[Loss]) -> None:
    last = {loss.pod: loss for loss in sorted(losses, key=lambda loss: (loss.until, loss.id))}
    for attempt in attempts_among(losses, facts):
        attempt.describe_ranks()
        # Who is blamed depends on every pod that was there, so none of them may expire before the rest.
        attempt.first.basis.update(each.id for each in attempt.peers if not each.is_active)
        first = attempt.first
        if first.mode in WAITED and (not first.incident or first.only_timed_out_beside_a_link_fault):
            wait = LoggedWait(attempt, [last[each.pod] for each in attempt.peers if each.pod in last], facts)
            suspects = wait.suspects()
            if suspects is None or suspects.only_kept_silent:
                suspects = cut_off_pod(attempt) or suspects
            if suspects and (suspects.is_own_doing or not first.incident):
                blame(_stall(attempt, suspects, facts.catalog), losses, facts.settings, among=attempt.losses)


def _stall(attempt: JobAttempt, suspects: Suspects, catalog: Catalog) -> Stall:
    first, layout, ranks = attempt.first, attempt.layout, sorted(suspects.ranks)
    pods = suspects.pods or tuple(dict.fromkeys(filter(None, map(layout.pods.get, ranks))))
    if suspects.is_any:
        ranks, pods = [], pods if len(pods) == 1 else ()
    places = {rank: at for pod in pods for rank, at in layout.places(pod, attempt.placements).items()}
    code = attempt.states[ranks[0]].code if ranks and ranks[0] in attempt.states else ""
    origin = RankGroup(role="origin", ranks="", state=suspects.state, code=code).with_ranks(ranks)
    assessment = (
        catalog.assessment(suspects.entry, suspects.quote or first.assessment.quote)
        if suspects.entry
        else read_exit(suspects.exit_code, catalog)
    )
    if (suspects.is_a_guess or suspects.is_any) and assessment.diagnosis:
        assessment = assessment._replace(diagnosis=replace(assessment.diagnosis, confidence="low"))
    finding = f"{assessment.finding if pods else 'stalled'}: {_what_they_did(attempt, suspects)}"
    return Stall(
        id=f"waited-for:{first.id}",
        since=first.time,
        until=first.time,
        assessment=assessment._replace(finding=finding, ranks=tuple(ranks)),
        groups=(*placed([origin] if ranks else [], places), *_victims(attempt, suspects)),
        pods=pods,
        evidence=tuple(first.evidence),
        basis=frozenset(first.basis),
        is_own_doing=suspects.is_own_doing,
    )


def _victims(attempt: JobAttempt, suspects: Suspects) -> Iterator[RankGroup]:
    for loss in attempt.losses:
        log = attempt.logs.get(loss.pod) if loss.pod else None
        if log and log.states:
            for state in log.states:
                yield from victims(state, set(state.ranks) - suspects.ranks)
        elif loss.pod not in suspects.pods:
            yield from (each for each in loss.ranks if suspects.ranks.isdisjoint(each.numbers))


def _what_they_did(attempt: JobAttempt, suspects: Suspects) -> str:
    who = named(suspects.ranks) if suspects.ranks else "it"
    waited = [each for rank, each in attempt.states.items() if each.waited and rank not in suspects.ranks]
    others = counted(len(waited), "other rank") if waited else "the others"
    places = Counter(filter(None, map(collective, waited))).most_common(1)
    place = f" in {places[0][0]}" if places and places[0][0] not in suspects.state else ""
    doubt = ". Some of the silent ranks may only have been stopped before they could log" * suspects.is_any
    return f"{who} {suspects.state}, while {others} waited{place}{doubt}"
