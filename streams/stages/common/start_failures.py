"""Says whether a pod died at its start, and whether its node can have been the reason."""

import re
from datetime import timedelta
from enum import Enum, auto

from schemas.incidents import Cause
from streams.catalog import Catalog
from streams.catalog.failure_modes import BLAMES_GPU, REJECTED, SUDDEN, FailureMode
from streams.engine.conclusions import Termination
from streams.stages.common.file_servers import server_blamed_by

# The subject under which the starts of all of a cluster's nodes are compared.
FLEET = "fleet/starts"
# Long enough to import a framework and open the GPUs. A run that outlasts it has started well.
STARTUP = timedelta(minutes=3)

_MAY_BE_THE_NODES = {*BLAMES_GPU, *REJECTED, *SUDDEN, FailureMode.EXCEPTION, FailureMode.NOT_STARTED}
# The catalogue gives these to the job, but a node that has them has them for every job.
_OF_A_NODE_TOO = (
    "cuda.driver-combination",
    "cuda.no-driver-library",
    "disk.full",
    "disk.read-only",
    "driver.device-permission",
    "limit.",
    "memory.taken-at-start",
    "nccl.internal-error",
    "nccl.no-network",
    "nccl.nvls",
    "nccl.system-error",
    "start.runtime-failed",
)
_ONLY_OF_A_NODE = (
    "image.no-space",
    "image.node-store",
    "kubelet.disk-failed",
    "rdma.",
    "runtime.",
    "sandbox.n",
    "volume.no-driver",
)
_OF_A_MACHINE = (Cause.GPU_DRIVER, Cause.GPU_HARDWARE, Cause.HOST_HARDWARE)
_A_BUG = re.compile(
    r"\b(?:Key|Index|Name|Type|Value|Attribute|Assertion|Syntax|Indentation|ZeroDivision|NotImplemented"
    r"|UnboundLocal|Recursion|Validation|Decode|Config\w{0,20}|IllegalArgument|NullPointer)(?:Error|Exception)\b"
)


class Sign(Enum):
    """What a failure at the start points to, from the plainest sign of the node to the job's own bug."""

    NODE = auto()
    SERVICE = auto()  # something that all nodes use, or this node's way to it
    NOTHING = auto()
    UNKNOWN_ERROR = auto()
    JOB = auto()


def sign_of(termination: Termination, catalog: Catalog) -> Sign:
    entry = catalog.entries.get(termination.diagnosis.id) if termination.diagnosis else None
    if termination.mode is FailureMode.GPU_CODE or server_blamed_by(termination):
        return Sign.JOB
    if entry is None:
        if termination.mode is not FailureMode.EXCEPTION:
            return Sign.NOTHING if termination.mode in _MAY_BE_THE_NODES else Sign.JOB
        return Sign.JOB if _A_BUG.search(termination.quote) else Sign.UNKNOWN_ERROR
    if entry.id.startswith(_OF_A_NODE_TOO) or termination.mode in SUDDEN:
        return Sign.NOTHING
    advice = catalog.advice(entry.id)
    if termination.mode not in _MAY_BE_THE_NODES or (advice.owner == "job" and advice.retry == "no"):
        return Sign.JOB
    if entry.cause in _OF_A_MACHINE or entry.id.startswith(_ONLY_OF_A_NODE):
        return Sign.NOTHING if entry.confidence == "low" else Sign.NODE
    if termination.mode in BLAMES_GPU | REJECTED or entry.id.startswith("sandbox."):
        return Sign.NOTHING
    is_remote = advice.owner == "platform" or entry.cause is Cause.NETWORK
    return Sign.SERVICE if is_remote else Sign.JOB
