"""The fleet stage: finds a node on which unrelated workloads keep dying at their start, while others run."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from schemas.facts import Fact, incident_subject
from schemas.incidents import FAILING_NODE, Cause
from streams.catalog.failure_modes import BLAMES_GPU
from streams.engine.conclusions import Explanation, Repair, Run, Termination, Verdict
from streams.engine.memory import EPOCH
from streams.engine.stage import Findings, SubjectFacts
from streams.stages.common.evidence import in_order
from streams.stages.common.incident_ids import incident_id, publish, resolutions
from streams.stages.common.start_failures import STARTUP, Sign, sign_of
from streams.stages.fleet.comparison import OtherNodes
from streams.stages.fleet.streaks import ENOUGH, Failure, Streak, first_enough, streaks_of

_CAUSES = (Cause.GPU_HARDWARE, Cause.GPU_DRIVER, Cause.HOST_HARDWARE, Cause.NETWORK, Cause.STORAGE)
_COMPARED_OVER, _LONGEST_BATCH = timedelta(hours=1), timedelta(hours=12)
_MOST_EVIDENCE = 10
_NO_OTHERS = "Whether work starts on other nodes: none is known to have run meanwhile."


@dataclass(eq=False)
class _Suspicion:
    """A streak of enough workloads. It is an incident if the node `is_to_blame`."""

    id: str
    streak: Streak
    is_to_blame: bool
    is_sure: bool
    basis: list[Fact]
    closed_at: datetime | None

    @property
    def time(self) -> datetime:
        return self.streak.failures[0].time

    @property
    def is_open(self) -> bool:
        return self.is_to_blame and self.streak.ended_by is None and self.closed_at is None


def fleet_stage(facts: SubjectFacts) -> Findings:
    findings = Findings()
    if facts.expired:
        findings.pin(each for each in facts.of(Run) if each.until is None)
    failures = [Failure(each, sign_of(each, facts.catalog)) for each in facts.of(Termination)]
    by_node = _suspects(failures)
    suspicions: list[_Suspicion] = []
    if not by_node:
        findings.irrelevant = (Run, Repair)
    else:
        runs = _good_runs(facts, findings)
        others = OtherNodes((each for each in failures if each.sign is not Sign.JOB), runs)
        recoveries: defaultdict[str, list[Run | Repair]] = defaultdict(list)
        signs_of_health: list[Run | Repair] = [*runs, *facts.of(Repair)]
        for each in sorted(signs_of_health, key=lambda each: (each.time, each.id)):
            recoveries[each.node].append(each)
        for node, its_own in by_node.items():
            suspicions += _judge(_only_here(its_own, others, findings), recoveries[node], others, facts)
    incidents = [each for each in suspicions if each.is_to_blame]
    for incident in incidents:
        failed = incident.streak.failures
        findings.outputs += [Explanation.of(each.end, incident.id, each.time) for each in failed]
        findings.successors.update((incident_id(facts, _root(each)), incident.id) for each in failed)
    publish([_verdict(each, facts) for each in incidents], facts, findings)
    _remember(suspicions, findings)
    return findings


def _suspects(failures: Sequence[Failure]) -> dict[str, list[Failure]]:
    """Returns the failures of each node that has enough, without those of workloads that show a bug there.

    Only a container's last run has its log, so the earlier runs of a crash loop say nothing by themselves.
    """
    last_bugs = {(each.node, each.workload): each.time for each in failures if each.sign is Sign.JOB}
    by_node: defaultdict[str, list[Failure]] = defaultdict(list)
    for each in failures:
        is_a_bug = each.time <= last_bugs.get((each.node, each.workload), EPOCH)
        if each.sign is not Sign.JOB and (each.end.quote or not is_a_bug):
            by_node[each.node].append(each)
    return {node: its_own for node, its_own in by_node.items() if first_enough(its_own)}


def _good_runs(facts: SubjectFacts, findings: Findings) -> list[Run]:
    """Leaves out the runs that are so new that they may yet die at their start, and wakes when one is not."""
    proven_before = facts.tick.time - STARTUP
    young = [each for each in facts.of(Run) if each.until is None and each.time > proven_before]
    findings.wake_at = young[0].time + STARTUP if young else None
    return [each for each in facts.of(Run) if each.until or each.time <= proven_before]


def _only_here(failures: list[Failure], others: OtherNodes, findings: Findings) -> list[Failure]:
    """Leaves out the workloads that die in the same way on other nodes."""
    left = []
    for failure in failures:
        if same := others.same_elsewhere(failure):
            findings.keep_together([failure.end, same.end])
        else:
            left.append(failure)
    return left


def _judge(
    failures: list[Failure], recoveries: list[Run | Repair], others: OtherNodes, facts: SubjectFacts
) -> Iterator[_Suspicion]:
    """Judges one node's streaks. Once it has an incident, later failures join that after any pause."""
    waiting = list(streaks_of([each for each in failures if not each.is_an_old_loop], recoveries))[::-1]
    old_loops = [each for each in failures if each.is_an_old_loop]
    resolved = resolutions(facts)
    while waiting:
        streak = waiting.pop()
        if not (enough := first_enough(streak.failures)):
            continue
        id = incident_id(facts, _root(streak.failures[0]))
        is_to_blame, is_sure, basis = others.compare(streak.failures, enough.time)
        is_to_blame &= streak.interleaved is None
        while is_to_blame and waiting and waiting[-1].failures[0].began < streak.ends_at:
            streak.failures += waiting.pop().failures
        if is_to_blame:
            old_loops = streak.take_restarts(old_loops)
        closed = resolved.get(id)
        if closed and (later := [each for each in streak.failures[1:] if each.began > closed.time]):
            waiting.append(Streak(later, streak.ended_by))
            del streak.failures[-len(later) :]
        basis += [each.end for each in streak.failures]
        basis += filter(None, (streak.ended_by, streak.interleaved, closed))
        yield _Suspicion(id, streak, is_to_blame, is_sure, basis, closed.time if closed else None)


def _root(failure: Failure) -> str:
    return failure.end.evidence[0].event


def _verdict(incident: _Suspicion, facts: SubjectFacts) -> Verdict:
    failures, ended_by = incident.streak.failures, incident.streak.ended_by
    telling = _most_telling(failures)
    error = telling.end if telling else None
    cause = error.assessment.cause if error else Cause.UNKNOWN
    if cause not in _CAUSES:
        cause = Cause.GPU_DRIVER if error and error.mode in BLAMES_GPU else Cause.UNKNOWN
    # One tenant can make its own pods die as it likes, so only several are a reason to act.
    teams = len({each.end.pod.namespace for each in failures})
    repaired = [ended_by.evidence] if isinstance(ended_by, Repair) else []
    return Verdict(
        id=incident.id,
        cluster=facts.cluster,
        to=incident_subject(incident.id),
        about=facts.subject,
        root=_root(failures[0]),
        cause=cause,
        severity="warning",
        confidence="high" if incident.is_sure and teams >= ENOUGH else "medium",
        time=failures[0].time,
        until=max(each.until for each in failures),
        approximate=failures[0].end.evidence[0].approximate,
        resolved_at=max(ended_by.time, *(each.time for each in failures)) if ended_by else None,
        node=failures[0].node,
        finding="makes unrelated workloads die at their start"
        + (f": a pod {error.finding}" if error else ", and no error says why"),
        remedy=telling.end.remedy if telling and telling.sign is Sign.NODE else "failing_node",
        diagnosis=FAILING_NODE,
        quote=error.quote if error else "",
        evidence=in_order([*repaired, *(error.evidence if error else ())], _MOST_EVIDENCE),
        not_checked=() if incident.is_sure or (telling and telling.sign is Sign.SERVICE) else (_NO_OTHERS,),
    )


def _most_telling(failures: Sequence[Failure]) -> Failure | None:
    """Picks an error that points to the node, else one that most workloads got. GPU errors count as one."""
    kinds = [
        (each, "gpu" if each.end.mode in BLAMES_GPU else each.error) for each in failures if each.end.quote
    ]
    shared = Counter(kind for kind, _ in {(kind, each.workload) for each, kind in kinds})
    most = len({each.workload for each in failures}) / 2
    telling = [(each, kind) for each, kind in kinds if each.sign is Sign.NODE or shared[kind] > most]
    return min(telling, key=lambda each: (each[0].sign.value, -shared[each[1]]))[0] if telling else None


def _remember(suspicions: Sequence[_Suspicion], findings: Findings) -> None:
    """Keeps suspicions of one time together, or one might be judged again on the part that another kept."""
    batches: list[list[_Suspicion]] = []
    for each in sorted(suspicions, key=lambda each: each.time):
        batch = batches[-1] if batches else []
        if not batch or each.time > min(batch[-1].time + _COMPARED_OVER, batch[0].time + _LONGEST_BATCH):
            batches.append([])
        batches[-1].append(each)
    for batch in batches:
        keep = findings.pin if any(each.is_open for each in batch) else findings.keep_together
        keep(fact for each in batch for fact in each.basis)
