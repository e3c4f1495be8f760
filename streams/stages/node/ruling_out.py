"""Says which causes on the node were ruled out, and which could not be checked.

Only a source whose clock and node are known can rule anything out.
"""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from schemas.events import Event
from schemas.events.gpu import GpuMemory, GpuSeen
from schemas.events.kernel import KernelLogRead, OomKill
from schemas.incidents import Cause
from streams.catalog.failure_modes import HARMLESS, PENDING, FailureMode
from streams.engine.conclusions import Termination
from streams.stages.common.guesses import guesses, may_cover
from streams.stages.node.state import NodeIncident, NodeState

_NO_FAILURE = HARMLESS | PENDING
_BY_KUBERNETES = {Cause.PREEMPTED, Cause.EVICTED}
_SOURCES = {"kernel": "the kernel log", "gpu": "the reading"}


class _SourceCheck(Struct):
    ruled_out: bool
    text: str


def rule_out(node: NodeState) -> None:
    failed_gpus = [each for each in node.incidents if each.cause is Cause.GPU_HARDWARE]
    for termination in node.unexplained():
        if termination.mode not in _NO_FAILURE and termination.cause not in _BY_KUBERNETES:
            ruled_out, not_checked = [*termination.ruled_out], [*termination.not_checked]
            for check in _checks(termination, failed_gpus, node):
                (ruled_out if check.ruled_out else not_checked).append(check.text)
            node.terminations[termination.id] = replace(
                termination, ruled_out=tuple(ruled_out), not_checked=tuple(not_checked)
            )
    for incident in node.incidents:
        incident.not_checked += _unknown_of(incident, node)


def _unknown_of(incident: NodeIncident, node: NodeState) -> Iterator[str]:
    for root in incident.events[:1]:
        if root.source in _SOURCES and (guessed := guesses(root)):
            yield f"Its time or node: {_SOURCES[root.source]} has {' and '.join(guessed)}."
    is_from_log = any(event.source == "kernel" for event in incident.events)
    if incident.cause in (Cause.GPU_HARDWARE, Cause.NODE_LOST) and not is_from_log:
        lacks = _lacks(node.of(KernelLogRead), incident.time, node.settings.cause_before)
        if lacks != ():
            reason = f"it has {' and '.join(lacks)}" if lacks else "none covers this time"
            yield f"The kernel log of {node.name}: {reason}."


def _checks(
    termination: Termination, failed_gpus: list[NodeIncident], node: NodeState
) -> Iterator[_SourceCheck]:
    if not termination.pod.is_only_a_log:
        yield _SourceCheck(True, "Preemption and eviction: Kubernetes marked the pod for neither.")
    faults = [each for each in failed_gpus if _may_have_been_failing(each, termination, node)]
    if faults:
        yield from _check_faults(faults, termination, node)
    yield from _check_kernel_log(bool(faults), termination, node)
    yield from _check_readings(termination, node)
    if (
        termination.exit_code is not None
        and not termination.has_log
        and termination.mode is not FailureMode.OOM_KILLED
    ):
        yield _SourceCheck(False, "What the program said: its container's log is missing.")


def _check_faults(
    faults: list[NodeIncident], termination: Termination, node: NodeState
) -> Iterator[_SourceCheck]:
    placement = node.placement(termination)
    gpus = placement.gpus if placement and node.holders.is_sure_of(placement) else ()
    for fault in faults:
        name = f"The fault on {node.holders.name(tuple(fault.gpus)) or node.name}"
        if gpus and fault.gpus and not set(fault.gpus) & set(gpus):
            yield _SourceCheck(True, f"{name}: the pod did not hold it.")
        elif termination.guesses or not all(each.is_dated for each in fault.events[:1]):
            yield _SourceCheck(False, f"{name}: it may be the cause, but the times cannot be compared.")


def _check_kernel_log(has_faults: bool, termination: Termination, node: NodeState) -> Iterator[_SourceCheck]:
    # A healthy kernel can say nothing for long, so a log counts for a while after its last line.
    logs = node.of(KernelLogRead)
    lacks = _lacks(logs, termination.time, node.settings.cause_before)
    caveats = [f"the kernel log of {node.name} has {' and '.join(lacks)}"] if lacks else []
    caveats += (
        [f"the job's log has {' and '.join(termination.guesses)}"] if logs and termination.guesses else []
    )
    if caveats or lacks is None:
        reason = ", and ".join(caveats) or f"no kernel log from {node.name} covers this time"
        yield _SourceCheck(False, f"Xids and OOM kills: {reason}.")
        return
    if not has_faults:
        yield _SourceCheck(True, f"GPU hardware: the kernel log of {node.name} shows no fault.")
    if termination.cause is not Cause.HOST_OOM and not _lost_a_process(termination, node):
        yield _SourceCheck(True, "The OOM killer: it took nothing from this pod.")


def _check_readings(termination: Termination, node: NodeState) -> Iterator[_SourceCheck]:
    placement = node.placement(termination)
    if not (termination.pod.gpus or (placement and placement.has_gpus)):
        return
    gpus = placement.gpus if placement else ()
    readings = [each for each in node.of(GpuSeen) if each.gpu in gpus]
    lacks = _lacks(readings, termination.time, node.settings.cause_after)
    if lacks != ():
        reason = f"the readings have {' and '.join(lacks)}" if lacks else "no reading covers its end"
        yield _SourceCheck(False, f"Its GPU's memory, heat and error counters: {reason}.")
    elif termination.mode is FailureMode.GPU_MEMORY:
        yield _SourceCheck(True, "Other pods on its GPU: none is known to have taken the memory.")
    elif termination.mode is not FailureMode.GPU_TAKEN and not _was_full(gpus, termination.time, node):
        yield _SourceCheck(True, "GPU memory: it was under 90% full at the last reading.")


def _lacks(sources: Sequence[Event], time: datetime, slack: timedelta) -> tuple[str, ...] | None:
    """Says what the best source that may cover the time lacks. None if no source covers it."""
    covering = [guesses(each) for each in sources if may_cover(each, time, slack)]
    return min(covering, key=len) if covering else None


def _may_have_been_failing(incident: NodeIncident, termination: Termination, node: NodeState) -> bool:
    # A GPU that needs a reset or a reboot stays failed, however long ago it last said so.
    slack = node.settings.cause_before
    if termination.guesses or (incident.events and may_cover(incident.events[0], termination.time, slack)):
        return True
    lasts = termination.time <= incident.until + slack or (
        not incident.auto_resolves and incident.is_open(termination.time)
    )
    return incident.time - slack <= termination.time and lasts


def _lost_a_process(termination: Termination, node: NodeState) -> bool:
    # A log that names no pod has no UID to compare, so any kill at about that time may be its own.
    if termination.pod.is_only_a_log:
        return any(may_cover(kill, termination.time, node.settings.cause_before) for kill in node.of(OomKill))
    kills = [kill for kill in node.of(OomKill) if kill.pod_uid == termination.pod.uid]
    return any(kill.time <= termination.time or not kill.is_dated for kill in kills)


def _was_full(gpus: tuple[str, ...], time: datetime, node: NodeState) -> bool:
    full = (memory for memory in node.of(GpuMemory) if memory.nearly_gone and memory.gpu in gpus)
    return any(may_cover(memory, time, node.settings.cause_after) for memory in full)
