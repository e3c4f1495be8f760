"""Finds the pods that held a GPU when it failed. The same node and minute is not enough."""

from datetime import datetime
from typing import Literal

from schemas.incidents import Confidence
from streams.catalog.failure_modes import BLAMES_GPU, HUNG, REJECTED, SUDDEN, FailureMode
from streams.engine.conclusions import Placement, Termination
from streams.stages.common.windows import ROUNDING, FaultWindow
from streams.stages.node.faults import Fault
from streams.stages.node.state import NodeIncident, NodeState

Link = Literal["held", "inferred", "guessed"]

CONFIDENCE: dict[Link, Confidence | None] = {"held": None, "inferred": "medium", "guessed": "low"}


def explain_affected_pods(incident: NodeIncident, node: NodeState) -> None:
    within_reach = node.within_reach(incident.faults)
    candidates = (each for each in within_reach if incident.is_open(_running_since(each, node)))
    links = [
        (termination, found)
        for termination in candidates
        if (found := _best_link(incident, termination, node))
    ]
    # A pod that merely died then counts only if it is the one pod that could have been hit.
    suspects = {termination.pod.workload_subject for termination, _ in links}
    for termination, found in links:
        if found != "guessed" or len(suspects) == 1 or termination.mode in BLAMES_GPU:
            node.explain(termination, incident, CONFIDENCE[found])
    _attach_repeat_failures(incident, node)
    for termination in node.unexplained():
        if termination.mode in REJECTED and _rejects(incident, termination, node):
            node.explain(termination, incident)
    for fault in incident.faults:
        if fault.gpu in incident.gpus and (fault.meaning.kills != "nothing" or fault is incident.faults[0]):
            node.expose_holders(incident, [fault.gpu], window_of(fault), fault.meaning.kills != "nothing")
    if incident.gpus and not node.holders.know_any:
        incident.not_checked.append("Who held the GPU: there are no readings with pod labels, and no claims.")


def holder_blames_gpu(fault: Fault, node: NodeState) -> bool:
    blaming = (termination for termination in node.unexplained() if termination.mode in BLAMES_GPU)
    return any(
        link(fault, termination, node) == "held"
        for termination in blaming
        if _at_once(fault, termination, node)
    )


def window_of(fault: Fault) -> FaultWindow:
    return FaultWindow(fault.since, fault.until, fatal=fault.meaning.kills == "gpu")


def link(fault: Fault, termination: Termination, node: NodeState) -> Link | None:
    """Says how well the fault is tied to the termination, if at all."""
    placement, holders = node.placement(termination), node.holders
    if placement is None or fault.meaning.kills == "nothing":
        return None
    if fault.gpu and holders.has(placement, fault.gpu):
        return _reaches(fault, termination, placement, node) if _in_time(fault, termination, node) else None
    # A switch connects all of the node's GPUs.
    may_hold = holders.may_hold(placement, fault.gpu, fault.since) if fault.gpu else placement.has_gpus
    if not (may_hold and _in_time(fault, termination, node)):
        return None
    if termination.mode in BLAMES_GPU:
        return "inferred"
    sudden = termination.mode in SUDDEN and _at_once(fault, termination, node)
    if not (sudden or termination.mode in HUNG) or placement.time > fault.until:
        return None
    return "guessed" if fault.gpu else "inferred"


def _running_since(termination: Termination, node: NodeState) -> datetime:
    """A log does not say when its run began, and may end a little after a GPU was reset under it."""
    return (
        termination.run_started
        or termination.time - node.settings.cause_after * termination.pod.is_only_a_log
    )


def _best_link(incident: NodeIncident, termination: Termination, node: NodeState) -> Link | None:
    placement = node.placement(termination)
    # A program's fault that was no symptom of the incident is the nearer cause.
    own = (
        each for each in node.faults if each.meaning.kind == "program" and _at_once(each, termination, node)
    )
    if placement is None or any(link(fault, termination, node) in ("held", "inferred") for fault in own):
        return None
    at_fault = [fault for fault in incident.faults if fault.gpu in incident.gpus or not incident.gpus]
    links = {link(fault, termination, node) for fault in at_fault}
    if found := next((each for each in CONFIDENCE if each in links), None):
        return found
    if termination.mode not in BLAMES_GPU:
        return None
    # The GPUs that echoed the fault were hit through it, if their own pods say so.
    echoes = (each for each in incident.faults if each.meaning.needs != "restart" and each not in at_fault)
    hit = [each for each in echoes if _in_time(each, termination, node)]
    if any(each.gpu in (*placement.gpus, None) for each in hit):
        return "held"
    if any(each.is_amdgpus and link(each, termination, node) for each in hit):
        return "inferred"
    return "guessed" if _may_have_come_first(at_fault, termination, placement, node) else None


def _may_have_come_first(
    faults: list[Fault], termination: Termination, placement: Placement, node: NodeState
) -> bool:
    """Whether the fault may have come first. For an undated fault or log, only the latest time is known."""
    holders, undated_log = node.holders, termination.pod.is_only_a_log and termination.evidence[0].approximate
    undated = all(fault.undated for fault in faults)
    return termination.mode is not FailureMode.GPU_CODE and any(
        fault.gpu
        and fault.meaning.kills != "nothing"
        and (undated if termination.time <= fault.time else undated_log)
        and (holders.has(placement, fault.gpu) or holders.may_hold(placement, fault.gpu, termination.time))
        for fault in faults
    )


def _reaches(fault: Fault, termination: Termination, placement: Placement, node: NodeState) -> Link | None:
    """Whether the fault was this holder's, and not a neighbour's or a successor's."""
    others = [each for each in node.holders.at(fault.gpu or "", fault.since) if each is not placement]
    if any(each.time >= termination.time for each in others) and fault.since > termination.time + ROUNDING:
        return "inferred" if termination.mode is FailureMode.GPU_BROKEN else None
    instances = {hold.instance for hold in node.holders.holds_of(placement) if hold.gpu == fault.gpu} - {None}
    if fault.meaning.kills == "gpu" or not (others or (fault.instance and instances)):
        return "held"
    if fault.instance and instances:
        return "held" if fault.instance in instances else None
    # It killed one process of several pods'.
    if termination.mode is FailureMode.GPU_BROKEN or (
        termination.mode in BLAMES_GPU and _at_once(fault, termination, node)
    ):
        return "held"
    return (
        "inferred"
        if termination.mode in SUDDEN and abs(termination.time - fault.time) <= 3 * ROUNDING
        else None
    )


def _attach_repeat_failures(incident: NodeIncident, node: NodeState) -> None:
    """Attaches the later failures of a pod that was hit and is restarted on the dead GPU."""
    if not any(fault.meaning.kills == "gpu" for fault in incident.faults):
        return
    affected: dict[str, Termination] = {}
    for termination in list(node.terminations.values()):
        last = affected.get(termination.pod.uid)
        again = (
            last
            and termination.time - last.time <= node.settings.quiet
            and incident.is_open(termination.time)
        )
        if termination.incident is None and again and termination.mode in BLAMES_GPU | SUDDEN | HUNG:
            node.explain(termination, incident)
        if node.terminations[termination.id].incident == incident.id:
            affected[termination.pod.uid] = termination


def _rejects(incident: NodeIncident, termination: Termination, node: NodeState) -> bool:
    """Whether the fault made the kubelet refuse the pod. The device plugin never clears one by itself."""
    about_devices = termination.mode is FailureMode.NO_HEALTHY_GPU or "Allocate failed" in termination.quote
    about_devices |= any(domain in termination.quote for domain in ("nvidia.com", "amd.com"))
    lasting = not incident.auto_resolves or termination.time <= incident.until + node.settings.cause_before
    began = incident.time - node.settings.cause_after <= termination.time
    return about_devices and began and lasting and incident.is_open(termination.time)


def _in_time(fault: Fault, termination: Termination, node: NodeState) -> bool:
    return window_of(fault).explains(
        termination.mode, termination.time, termination.run_started, node.settings
    )


def _at_once(fault: Fault, termination: Termination, node: NodeState) -> bool:
    slack = node.settings.cause_after
    return fault.since - slack <= termination.time <= fault.until + slack
