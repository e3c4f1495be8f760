"""Decides which pods an outage of a link can have cut off from their peers."""

from collections.abc import Iterator
from datetime import timedelta

from schemas.events.kernel import KernelError
from schemas.incidents import Cause
from streams.catalog.failure_modes import WAITED
from streams.engine.conclusions import Termination
from streams.stages.common.links import OF_THE_TRANSPORT
from streams.stages.common.timeouts import AFTER_A_TIMEOUT, stated_timeout
from streams.stages.common.windows import ROUNDING
from streams.stages.node.link_outages import LinkOutage
from streams.stages.node.state import NodeState

# After its timeout, PyTorch may take this long to write its dumps and abort.
_ABORTING = timedelta(minutes=5)


def cut_off_pods(outages: list[LinkOutage], node: NodeState) -> Iterator[Termination]:
    """Finds the pods that say that they lost their peers or their network, and those that may have.

    Of a run whose log is gone, the pod's other runs speak, or that it ended as the link went down.
    """
    unexplained = node.unexplained()
    saying = {
        each.id: each for each in unexplained if each.mode in WAITED or each.assessment.cause is Cause.NETWORK
    }
    pods = {each.pod.uid for each in saying.values()}
    drops = [each.time for each in outages if each.drops]
    for each in unexplained:
        has_no_log = each.exit_code in AFTER_A_TIMEOUT and not (each.has_log or each.quote)
        at_once = has_no_log and any(time <= each.time <= time + node.settings.cause_after for time in drops)
        if each.id in saying or at_once or (has_no_log and each.pod.uid in pods):
            yield each


def stopped(outage: LinkOutage, termination: Termination, is_retry: bool, node: NodeState) -> bool:
    """Whether the outage can be why the pod lost its peers or its network."""
    settings, diagnosis = node.settings, termination.diagnosis
    since = max(min(each.since for each in outage.faults), outage.time - settings.horizon)
    is_a_pods = any(each.link.is_a_pods for each in outage.faults)  # it goes down when its pod ends
    if termination.time < since + (ROUNDING if is_a_pods else -settings.cause_after):
        return False
    blames_transport = diagnosis is not None and diagnosis.id.startswith(OF_THE_TRANSPORT)
    if not (outage.drops or outage.needs_repair):  # adapters log many errors that do no harm
        return blames_transport and termination.time <= outage.until + settings.cause_after
    is_down = outage.ended_at is None or (termination.run_started or termination.time) < outage.ended_at
    if is_down and (is_retry or (blames_transport and (outage.reading or outage.needs_repair))):
        return True
    last = max(
        each.event.until if isinstance(each.event, KernelError) else each.event.time for each in outage.faults
    )
    if (
        termination.run_started
        and termination.run_started + ROUNDING > last
        and not termination.pod.is_only_a_log
    ):
        return blames_transport and is_down and termination.time <= last + settings.cause_before
    if stated := stated_timeout(termination.quote):
        hung_at = termination.time - stated
        if outage.drops and outage.ended_at:  # the job may have lived through it, or hung before it
            return since - settings.cause_after <= hung_at <= outage.ended_at + _ABORTING
        if hung_at <= last + _ABORTING:
            return True
    return termination.time <= last + settings.cause_before
