"""The pod stage: finds which pods had this name, where each ran, and how each ended."""

from collections import defaultdict
from collections.abc import Sequence

from schemas.events.pods import (
    CheckpointsSaved,
    ContainerStarted,
    DeviceClaimed,
    GpuLimited,
    JobLog,
    PodCreated,
    PodFact,
    PodScheduled,
    PodUnschedulable,
)
from schemas.facts import node_subject
from schemas.vendors import vendor_of
from streams.engine.conclusions import Placement, PodIdentity
from streams.engine.stage import Findings, SubjectFacts
from streams.stages.pod.dumps import forward_dumps
from streams.stages.pod.history import PodHistory
from streams.stages.pod.job_logs import read_job_log
from streams.stages.pod.owners import owner_requests


def pod_stage(facts: SubjectFacts) -> Findings:
    findings = Findings()
    for log in facts.of(JobLog):
        findings.outputs += read_job_log(log, facts.settings)
    findings.outputs += forward_dumps(facts)
    creations = facts.of(PodCreated)
    if not creations:
        return findings
    by_uid: defaultdict[str | None, list[PodFact]] = defaultdict(list)
    for fact in facts.of(PodFact):
        by_uid[fact.pod_uid or _had_the_name(creations, fact).pod_uid].append(fact)
    for created in creations:
        _add_outputs(created, by_uid[created.pod_uid], facts, findings)
    return findings


def _had_the_name(creations: Sequence[PodCreated], fact: PodFact) -> PodCreated:
    """Finds the pod that had the name then. In the second that a name is reused, that is the old pod."""
    return next((each for each in reversed(creations) if each.time < fact.time), creations[0])


def _add_outputs(
    created: PodCreated, its_facts: list[PodFact], facts: SubjectFacts, findings: Findings
) -> None:
    scheduled = next((fact for fact in its_facts if isinstance(fact, PodScheduled)), None)
    claimed = [fact.device for fact in its_facts if isinstance(fact, DeviceClaimed)]
    pod = PodIdentity(
        namespace=created.namespace,
        name=created.pod,
        uid=created.pod_uid or created.id,
        workload=created.workload,
        spark=created.spark,
        gpus=created.gpus,
        vendor=vendor_of([*created.resources, *claimed]),
        memory_limit=created.memory_limit,
        node=scheduled.node if scheduled else None,
        labels=created.labels,
        traceparent=created.traceparent,
        checkpoint_interval_s=created.checkpoint_interval_s,
    )
    history = PodHistory(pod, its_facts, facts.settings)
    identity = history.of(PodCreated, PodScheduled, DeviceClaimed, GpuLimited)
    for termination in history.terminations():
        findings.outputs += [termination, *owner_requests(created, termination)]
        group = {each.event for each in termination.evidence}
        findings.fact_groups.append(group)
        if termination.still_waiting and not created.last_time:
            findings.pinned |= group
    findings.outputs += history.checkpoints()
    if scheduled:
        limit = next(iter(history.of(GpuLimited)), None)
        start = max(history.of(ContainerStarted), key=lambda each: each.time, default=None)
        findings.outputs.append(
            Placement(
                id=f"placement:{pod.uid}",
                cluster=facts.cluster,
                to=node_subject(scheduled.node),
                pod=pod,
                time=scheduled.time,
                started=start.time if start else None,
                address=start.address if start else "",
                ended=history.ended,
                last_seen=None if history.ended else created.last_time,
                devices=tuple(sorted({claim.device for claim in history.of(DeviceClaimed)})),
                limit_mib=limit.memory_mib if limit else 0,
                limit_fraction=limit.fraction if limit else 0,
            )
        )
    if history.ended or created.last_time:
        findings.keep_together(its_facts)
    else:
        waiting = [] if scheduled else history.of(PodUnschedulable)
        findings.pin(
            [*identity, *history.of(ContainerStarted)[-1:], *history.of(CheckpointsSaved)[-1:], *waiting]
        )
