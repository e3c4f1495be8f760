"""The node stage: runs the node's rules, and outputs verdicts and the pods' corrected terminations."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace as changed

from msgspec.structs import replace

from schemas.events import Event
from schemas.events.event import NodeFact
from schemas.events.gpu import GpuSeen
from schemas.events.kernel import AmdgpuError, AmdgpuStarted, KernelError, KernelLogRead
from schemas.events.nodes import DeviceOffered, GpusAllocatable, NodeDeleted, NodeReadiness, NodeSeen
from schemas.facts import Fact, incident_subject
from schemas.incidents import SEVERITIES
from schemas.vendors import is_uuid
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import Placement, Termination, Verdict
from streams.engine.stage import Findings, SubjectFacts
from streams.stages.common.evidence import cite, in_order
from streams.stages.common.incident_ids import incident_id, publish
from streams.stages.common.links import FABRIC, is_about_a_link
from streams.stages.node.between_files import latest_files
from streams.stages.node.confirmation import confirmed_at
from streams.stages.node.replaced_cards import exclude_replacement_cards
from streams.stages.node.rules import load_rules
from streams.stages.node.ruling_out import rule_out
from streams.stages.node.shares import note_shares
from streams.stages.node.starts import report_starts
from streams.stages.node.state import NodeIncident, NodeState

# The last four complete what the rules have found.
_STEPS = (*load_rules(), rule_out, exclude_replacement_cards, note_shares, report_starts)

_MOST_EVIDENCE = 20
_INVENTORY = (NodeSeen, NodeReadiness, GpusAllocatable, DeviceOffered, GpuSeen, AmdgpuStarted, KernelLogRead)


def node_stage(facts: SubjectFacts) -> Findings:
    findings = Findings()
    for name, its_facts in _by_node(facts):
        node = NodeState(name, its_facts)
        for step in _STEPS:
            step(node)
        _forward(node, findings)
        publish([_verdict(incident, node) for incident in node.incidents], facts, findings)
        _note_successors(node, findings)
        if facts.expired:
            _remember(node, findings)
    return findings


def _by_node(facts: SubjectFacts) -> Iterator[tuple[str, SubjectFacts]]:
    """Splits the facts by node, since a subject lacks the domain. A short name joins the one long name."""
    names = {each.pod.node for each in facts.of(Placement)} | {
        each.pod.node for each in facts.of(Termination)
    }
    names |= {each.node for each in facts.of(NodeFact)}
    full = sorted(name for name in names if name and "." in name)
    if len(full) <= 1:
        known = full or sorted(filter(None, names), reverse=True)
        yield from ((name, facts) for name in known[:1])
        return
    for node in sorted(filter(None, names)):
        its_own = [fact for fact in facts.all if _node_of(fact) in (node, None)]
        yield node, changed(facts, unordered=its_own)


def _node_of(fact: Fact) -> str | None:
    if isinstance(fact, Placement | Termination):
        return fact.pod.node
    return fact.node if isinstance(fact, NodeFact) else None


def _forward(node: NodeState, findings: Findings) -> None:
    for placement in node.holders.placements.values():
        # The workload has no use for `started`, and would run again at each container's start.
        findings.outputs.append(replace(placement, to=placement.pod.workload_subject, started=None))
    for termination in node.terminations.values():
        if termination.mode is not FailureMode.COMPLETED or termination.incident:
            # A pod with no node yet sends its terminations on itself, and two senders must not share an id.
            findings.outputs.append(
                replace(termination, id=f"judged:{termination.id}", to=termination.pod.workload_subject)
            )
    findings.outputs += [*node.exposures.values(), *node.pods_at_risk, *node.clocks, *node.reports]


def _verdict(incident: NodeIncident, node: NodeState) -> Verdict:
    chosen = [node.settings.xid_severity.get(fault.xid or 0) for fault in incident.faults]
    fixed = next((each for each in SEVERITIES if each in chosen), None) if any(chosen[:1]) else None
    gap = node.gaps.get(incident.root)
    return Verdict(
        id=incident.id,
        cluster=node.facts.cluster,
        to=FABRIC if is_about_a_link(incident.diagnosis) else incident_subject(incident.id),
        about=node.facts.subject,
        root=gap.later.id if gap else incident.root,
        cause=incident.cause,
        severity=fixed or incident.severity,
        fixed_severity=fixed is not None,
        needs_harm=incident.needs_harm,
        confidence=incident.confidence,
        time=incident.time,
        until=incident.until,
        approximate=bool(incident.events and incident.events[0].approximate),
        auto_resolves=incident.auto_resolves,
        confirmed_at=confirmed_at(incident, node),
        resolved_at=incident.resolved_at,
        node=node.name,
        gpus=tuple(sorted(gpu for gpu in incident.gpus if is_uuid(gpu))),
        vendor=node.holders.vendor,
        device=incident.device or node.holders.name(tuple(incident.gpus)),
        finding=incident.finding,
        remedy=incident.remedy or incident.cause,
        diagnosis=incident.diagnosis,
        quote=incident.quote,
        evidence=in_order(map(cite, _first_and_last(incident.events)), _MOST_EVIDENCE),
        ruled_out=tuple(incident.ruled_out),
        not_checked=tuple(incident.not_checked),
    )


def _first_and_last(events: list[Event]) -> list[Event]:
    """Keeps the first and last of each kind of event, since a storm can last for days."""
    alike: defaultdict[object, list[Event]] = defaultdict(list)
    for event in events:
        about = (getattr(event, name, None) for name in ("kind", "xid", "pci", "counter", "flag"))
        alike[*about, event.text[:24] if isinstance(event, KernelError | AmdgpuError) else ""].append(event)
    return [*(each[0] for each in alike.values()), *(each[-1] for each in alike.values() if len(each) > 1)]


def _note_successors(node: NodeState, findings: Findings) -> None:
    findings.successors |= node.successors
    for incident in node.incidents:
        roots = [event.id for event in incident.events]
        roots += [fact.evidence[0].event for fact in incident.basis if isinstance(fact, Termination)]
        findings.successors.update((incident_id(node.facts, root), incident.id) for root in roots)


def _remember(node: NodeState, findings: Findings) -> None:
    for incident in node.incidents:
        group = [*_first_and_last(incident.events), *incident.basis]
        for gap in filter(None, (node.gaps.get(event.id) for event in incident.events)):
            group += [gap.earlier, gap.later]
        group += filter(None, [node.resolutions.get(incident.id)])
        (findings.keep_together if incident.auto_resolves or incident.resolved_at else findings.pin)(group)
    for group in node.fact_groups:
        findings.keep_together(group)
    findings.pin(node.pinned)
    for placement in node.holders.placements.values():
        (findings.pin if placement.is_active else findings.keep_together)(node.holders.basis(placement))
    if not node.of(NodeDeleted):
        latest = {
            (each.kind, getattr(each, "gpu", getattr(each, "pci", "")), getattr(each, "device", "")): each
            for each in node.of(*_INVENTORY)
        }
        findings.pin([*latest.values(), *latest_files(node.facts)])
