"""The incident stage: puts a verdict and its impacts together, and resolves what has gone quiet."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from datetime import UTC
from itertools import chain, islice

from msgspec.structs import replace

from schemas.incidents import (
    CONFIDENCES,
    PODS_PER_PART,
    ROLES,
    AffectedApp,
    AffectedPod,
    AffectedWorkload,
    Incident,
    Severity,
)
from schemas.ranks import RankGroup, merged
from schemas.tracing import trace_id_of
from streams.catalog import Remedy
from streams.catalog.amd_wording import action_on_amd, in_amd_terms, speaks_of_rocm
from streams.engine.conclusions import Impact, IncidentAcknowledged, IncidentResolved, Retraction, Verdict
from streams.engine.stage import Findings, SubjectFacts
from streams.stages.common.evidence import in_order
from streams.stages.common.lost_work import summed_by_pod
from streams.stages.incident.wording import BROKEN_MACHINE, with_text

_MOST_EVIDENCE = 40
_MOST_NUMBERS = 10_000
_MOST_LABEL_CHARS = 50_000


def incident_stage(facts: SubjectFacts) -> Findings:
    findings = Findings()
    everything = facts.all
    findings.keep_together(everything)
    retractions = (fact for fact in everything if isinstance(fact, Retraction))
    findings.successors = {each.id: each.successor for each in retractions if each.successor}
    for verdict in facts.of(Verdict):
        if any(each.still_hangs for each in facts.of(Impact)):
            verdict = replace(verdict, auto_resolves=False, resolved_at=None)
        if verdict.needs_harm and not any(each.harm or each.evidence for each in facts.of(Impact)):
            findings.pin(everything if verdict.is_active else ())
            continue
        incident = _assemble(verdict, facts.of(Impact), facts.catalog.advice(verdict.remedy))
        if verdict.vendor == "amd" or speaks_of_rocm(verdict.quote):
            incident = _worded_for_amd(incident)
        for resolved in facts.of(IncidentResolved):
            resolved_at = min(resolved.time, incident.resolved_at or resolved.time)
            incident = replace(
                incident, resolved_at=resolved_at, evidence=(*incident.evidence, resolved.evidence)
            )
        for acknowledged in facts.of(IncidentAcknowledged)[:1]:
            incident = replace(incident, acknowledged_at=acknowledged.time, acknowledged_by=acknowledged.by)
        quiet_at = incident.last_seen_at + facts.settings.quiet if verdict.auto_resolves else None
        if incident.resolved_at is None and quiet_at and quiet_at <= facts.tick.time:
            incident = replace(incident, resolved_at=quiet_at)
        if incident.resolved_at is None:
            findings.pin(everything)
            findings.wake_at = quiet_at
        findings.outputs.append(
            with_text(replace(incident, state="resolved" if incident.resolved_at else "open"))
        )
    return findings


def _assemble(verdict: Verdict, impacts: Sequence[Impact], advice: Remedy) -> Incident:
    confidences = [verdict.confidence, *filter(None, (impact.confidence for impact in impacts))]
    origins_first = sorted(impacts, key=lambda impact: not any(pod.role == "origin" for pod in impact.pods))
    harmed = [impact.time for impact in impacts if impact.evidence]
    pods = _pods(pod for impact in impacts for pod in impact.pods)
    apps = _apps(impact.app for impact in impacts if impact.app)
    workloads = [impact.workload for impact in origins_first if impact.workload]
    workloads += [each for impact in impacts for each in impact.neighbours]
    ranks = merged(group for impact in impacts for group in impact.ranks)
    return Incident(
        id=verdict.id,
        cluster=verdict.cluster,
        cause=verdict.cause,
        severity=_severity(verdict, any(impact.harm or impact.urgent for impact in impacts)),
        confidence=max(confidences, key=CONFIDENCES.index),
        state="open",
        started_at=min([verdict.time, *harmed]).astimezone(UTC),
        last_seen_at=max([verdict.until, *harmed]).astimezone(UTC),
        confirmed_at=verdict.confirmed_at,
        resolved_at=verdict.resolved_at,
        approximate=verdict.approximate,
        node=verdict.node,
        gpus=verdict.gpus,
        pods=pods,
        workloads=_workloads(workloads, pods, apps),
        spark=apps,
        evidence=in_order(
            chain(verdict.evidence, *(each.evidence for each in origins_first)), _MOST_EVIDENCE
        ),
        ruled_out=verdict.ruled_out,
        not_checked=verdict.not_checked,
        gpu_hours_lost=round(sum(impact.gpu_hours_lost for impact in impacts), 3),
        loss_is_upper_bound=any(pod.loss_is_upper_bound for pod in pods),
        trace_id=trace_id_of(verdict.cluster, verdict.id),
        recurrence_of=verdict.recurrence_of,
        device=verdict.device,
        finding=verdict.finding,
        quote=verdict.quote,
        remedy=str(verdict.remedy),
        advice=f"{advice.action} {verdict.setting_to_try}".rstrip(),
        diagnosis=verdict.diagnosis,
        owner=advice.owner,
        retry=advice.retry,
        origin_ranks=verdict.origin_ranks or _origins_among(ranks),
        ranks=ranks,
        subject=verdict.about,
        root=verdict.root,
    )


def _origins_among(groups: Sequence[RankGroup]) -> tuple[int, ...]:
    """Returns the origin's ranks if they are of one workload, since each numbers its own.

    Several ranks that failed with none waiting for them failed alike, and none of them was first.
    """
    origins = [group for group in groups if group.role == "origin"]
    is_everywhere = len(origins) == len(groups) and sum(group.count for group in origins) > 1
    if is_everywhere or len({(group.namespace, group.workload) for group in origins}) != 1:
        return ()
    return tuple(sorted({rank for group in origins for rank in group.numbers}))[:_MOST_NUMBERS]


def _worded_for_amd(incident: Incident) -> Incident:
    """Other findings than those of CUDA's entries may quote the job, and stay as they are."""
    is_cudas = (incident.diagnosis or "").startswith("cuda.")
    return replace(
        incident,
        finding=in_amd_terms(incident.finding) if is_cudas else incident.finding,
        advice=action_on_amd(incident.remedy, incident.advice),
        not_checked=tuple(map(in_amd_terms, incident.not_checked)),
    )


def _severity(verdict: Verdict, harmed: bool) -> Severity:
    if verdict.fixed_severity or not harmed:
        return verdict.severity
    is_broken_machine = verdict.cause in BROKEN_MACHINE and verdict.confidence != "low"
    return "critical" if is_broken_machine or verdict.severity == "critical" else "warning"


def _pods(mentions: Iterable[AffectedPod]) -> tuple[AffectedPod, ...]:
    """Lists each pod once: the origins first, and then in the order of failure."""
    pods = [
        replace(
            pod,
            gpu_hours_lost=round(pod.gpu_hours_lost, 3),
            device_hours_lost=round(pod.device_hours_lost, 3),
        )
        for pod in summed_by_pod(mentions)
    ]
    return tuple(
        sorted(
            pods, key=lambda pod: (ROLES.index(pod.role), pod.failed_at.timestamp() if pod.failed_at else 0)
        )
    )


def _workloads(
    mentions: Sequence[AffectedWorkload], pods: Sequence[AffectedPod], apps: Sequence[AffectedApp]
) -> tuple[AffectedWorkload, ...]:
    """Lists the workloads in the order of their pods, and then the applications with no known pod."""
    roles: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for pod in pods:
        roles[pod.namespace, pod.workload or pod.name][pod.role] += 1
    with_pods = {pod.namespace for pod in pods}
    for app in apps:
        if app.namespace not in with_pods:
            roles[app.namespace or "", app.name or app.app_id] = Counter()
    described = {(each.namespace, each.name): each for each in reversed(mentions)}
    workloads, room = [], _MOST_LABEL_CHARS
    for (namespace, name), count in islice(roles.items(), PODS_PER_PART):
        workload = described.get((namespace, name)) or AffectedWorkload(namespace=namespace, name=name)
        room -= sum(map(len, chain(*workload.labels.items())))
        counts = {"origins": count["origin"], "victims": count["victim"], "exposed": count["exposed"]}
        workloads.append(replace(workload, labels=workload.labels if room >= 0 else {}, **counts))
    return tuple(workloads)


def _apps(mentions: Iterable[AffectedApp]) -> tuple[AffectedApp, ...]:
    by_id: defaultdict[str, list[AffectedApp]] = defaultdict(list)
    for app in mentions:
        by_id[app.app_id].append(app)
    return tuple(
        AffectedApp(
            app_id=app_id,
            name=max(app.name for app in same),
            namespace=max(app.namespace or "" for app in same) or None,
            executors=tuple(sorted({e for app in same for e in app.executors}, key=lambda e: (len(e), e)))[
                :_MOST_NUMBERS
            ],
            executors_lost=sum(app.executors_lost for app in same),
            stages=tuple(sorted({stage for app in same for stage in app.stages}))[:_MOST_NUMBERS],
            failed_tasks=sum(app.failed_tasks for app in same),
            failed_jobs=tuple(sorted({job for app in same for job in app.failed_jobs}))[:_MOST_NUMBERS],
            traceparent=max(app.traceparent or "" for app in same) or None,
        )
        for app_id, same in sorted(by_id.items())
    )
