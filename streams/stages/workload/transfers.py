"""Finds in the ranks' logs the pod that was cut off from the network, when its node reports nothing.

A transfer fails at both its ends, so the pod that fails first need not be the one whose link did.
"""

import re
from collections import Counter
from datetime import timedelta

from streams.engine.conclusions import Placement
from streams.stages.common.windows import ROUNDING
from streams.stages.workload.attempts import JobAttempt
from streams.stages.workload.losses import CUT_OFF, Loss
from streams.stages.workload.suspects import Suspects

_PORT_ERROR, _TRANSFER_FAILED = "rdma.port-error", "rdma.transfer-failed"
# The other statuses are errors that the peer answered with, or that follow an earlier one.
_NO_ANSWER = re.compile(
    r"from peer (?:::ffff:)?(?P<address>[\da-f.:]{3,45})<\d+> "
    r"with (?:error |status=)(?:12\b|IBV_WC_RETRY_EXC)"
)
# RDMA retries for about 30 seconds. After that, transfers also fail to the pods that have exited meanwhile.
_TOGETHER = timedelta(seconds=15)


def cut_off_pod(attempt: JobAttempt) -> Suspects | None:
    if len({loss.pod.node for loss in attempt.waiting if loss.pod}) < 2:
        return None
    return _lost_its_port(attempt) or _gave_no_answer(attempt)


def _lost_its_port(attempt: JobAttempt) -> Suspects | None:
    """Ports that fail on several nodes point to their switch, and so to none of the pods."""
    losses = _diagnosed(attempt, _PORT_ERROR)
    pods = tuple(dict.fromkeys(loss.pod for loss in losses if loss.pod))
    if len({pod.node for pod in pods}) != 1:
        return None
    return Suspects(CUT_OFF, "saw its own port fail", pods=pods, quote=losses[0].assessment.quote)


def _gave_no_answer(attempt: JobAttempt) -> Suspects | None:
    """Finds the pod that several others could not reach, if it is at one end of all the first failures."""
    failed = _diagnosed(attempt, _TRANSFER_FAILED)
    if attempt.first not in failed:
        return None
    ends = [
        (loss, found["address"])
        for loss in failed
        if loss.time <= failed[0].time + _TOGETHER and (found := _NO_ANSWER.search(loss.assessment.quote))
    ]
    for address, count in Counter(address for _, address in ends).most_common(1):
        pods = [each.pod for each in attempt.peers if each.address == address and _was_alive(each, attempt)]
        is_at_every_end = all(named == address or loss.pod in pods for loss, named in ends)
        if count > 1 and len(pods) == 1 and is_at_every_end:
            quote = next(loss.assessment.quote for loss, named in ends if named == address)
            return Suspects(CUT_OFF, f"gave no answer to {count} pods", pods=tuple(pods), quote=quote)
    return None


def _was_alive(peer: Placement, attempt: JobAttempt) -> bool:
    has_outlived = peer.ended is None or peer.ended > attempt.first.time + ROUNDING
    return has_outlived or any(loss.pod == peer.pod for loss in attempt.waiting)


def _diagnosed(attempt: JobAttempt, entry: str) -> list[Loss]:
    return [each for each in attempt.waiting if (found := each.assessment.diagnosis) and found.id == entry]
