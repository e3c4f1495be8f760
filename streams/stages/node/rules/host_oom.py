"""Ties the kernel's OOM kills to pods. A kill's record names the pod, whatever the pod's status says."""

from schemas.events import Event
from schemas.events.gpu import MemoryAtRisk
from schemas.events.kernel import OomKill
from schemas.incidents import Cause
from schemas.samples import Holder
from streams.catalog.failure_modes import HUNG, SUDDEN, FailureMode
from streams.engine.conclusions import Termination
from streams.stages.common.exits import oom_killed_at
from streams.stages.common.windows import ROUNDING, FaultWindow
from streams.stages.node.processes import has_pods, named, users
from streams.stages.node.state import NodeIncident, NodeState

# When only a child is killed, its parent fails in whatever way it has.
_CAN_FOLLOW = {FailureMode.OOM_KILLED, FailureMode.HOST_MEMORY, FailureMode.EXCEPTION, *SUDDEN, *HUNG}


def apply(node: NodeState) -> None:
    spare = node.of(OomKill)
    candidates = [each for each in node.unexplained() if each.mode in _CAN_FOLLOW] if spare else []
    for termination in candidates:
        if kills := [kill for kill in node.of(OomKill) if _killed(kill, termination, node)]:
            _blame(kills, termination, node)
            spare = [kill for kill in spare if kill not in kills]
    risks = [each for each in node.of(MemoryAtRisk) if each.host and not any(who.pod for who in each.holders)]
    for event in node.of(OomKill, MemoryAtRisk):
        if isinstance(event, OomKill) and event in spare:
            _survived(event, node)
        elif isinstance(event, MemoryAtRisk) and event in risks:
            _process_at_risk(event, node)


def _killed(kill: OomKill, termination: Termination, node: NodeState) -> bool:
    if not kill.pod_uid and not kill.container_id:
        return _is_only_candidate(kill, termination, node)
    if kill.pod_uid != termination.pod.uid and kill.container_id != (termination.container_id or ""):
        return False
    if kill.approximate:
        return termination.mode in (FailureMode.OOM_KILLED, FailureMode.KILLED)
    in_this_run = termination.run_started is None or termination.run_started - ROUNDING <= kill.time
    lag = node.settings.cause_before if termination.mode in HUNG else node.settings.cause_after
    return in_this_run and -node.settings.cause_after <= termination.time - kill.time <= lag


def _is_only_candidate(kill: OomKill, termination: Termination, node: NodeState) -> bool:
    # Without a cgroup in the log, the kill goes to the one pod that died of SIGKILL in those seconds.
    dying = [
        each
        for each in node.terminations.values()
        if each.exit_code == 137 and abs(each.time - kill.time) <= ROUNDING
    ]
    return [each.id for each in dying] == [termination.id]


def _blame(kills: list[OomKill], termination: Termination, node: NodeState) -> None:
    last = kills[-1]
    assessment = oom_killed_at(termination.pod.memory_limit, node.catalog)
    if last.node_wide:
        assessment = assessment._replace(
            finding="was OOM-killed when its node ran out of memory", remedy="node_memory"
        )
    is_certain = last.pod_uid or last.container_id or termination.mode is FailureMode.OOM_KILLED
    confidence = "high" if is_certain else "medium"
    node.correct(termination, kills, assessment, confidence=confidence)


def _survived(kill: OomKill, node: NodeState) -> None:
    """Reports a kill that ended no pod. Unknown pods count only if the kernel log is all that there is."""
    placement = node.holders.placements.get(kill.pod_uid or "")
    if placement is None and has_pods(node):
        return
    incident = _incident_for(kill, node)
    if incident.severity == "info":
        incident.device = "The kernel"
        who = "a process" if kill.pod_uid else named([Holder(pid=kill.pid, process=kill.process)])
        incident.finding = f"killed {who} for lack of host memory"
        if kill.node_wide:
            incident.remedy = "node_memory" if kill.pod_uid else FailureMode.HOST_MEMORY
        else:
            incident.remedy = FailureMode.OOM_KILLED
    if placement:
        node.expose(placement, incident, FaultWindow(kill.time, kill.until, fatal=False), kills=True)
    elif any(each.pid == kill.pid for each in users(incident, node, kill.time, kill.time)):
        incident.severity = "warning"


def _process_at_risk(risk: MemoryAtRisk, node: NodeState) -> None:
    incident = _incident_for(risk, node)
    if not incident.finding:
        incident.finding = f"is running out of host memory under {named(risk.holders)}"
        incident.remedy = FailureMode.HOST_MEMORY


def _incident_for(event: OomKill | MemoryAtRisk, node: NodeState) -> NodeIncident:
    """Finds or opens the incident. A warning and the kills in the same pod, or in none, share one."""
    for incident in node.incidents:
        is_alike = incident.cause is Cause.HOST_OOM and _pod_of(incident.events[-1]) == _pod_of(event)
        if is_alike and incident.goes_on_at(event.time, node.settings.quiet):
            incident.add(event)
            return incident
    return node.open(Cause.HOST_OOM, event, severity="info", auto_resolves=True)


def _pod_of(event: Event) -> str | None:
    if isinstance(event, MemoryAtRisk):
        return next((holder.pod_uid for holder in event.holders if holder.pod_uid), None)
    return event.pod_uid if isinstance(event, OomKill) else None
