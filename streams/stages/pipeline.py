"""Lists the stages in the order in which facts flow, by the first word of the subjects that they keep."""

from schemas.events.alerts import Canary
from schemas.events.gpu import GpuHeld, GpuSeen, GpuWorking
from schemas.events.kernel import KernelLogRead
from schemas.events.workloads import AppEnded, AppStarted, ExecutorAdded, ExecutorsNamed
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import Checkpoints, GpuClock, Placement, Run, Termination
from streams.engine.stage import Stage
from streams.stages.canary import relaying
from streams.stages.condition.stage import condition_stage
from streams.stages.fabric.stage import fabric_stage
from streams.stages.fleet.stage import fleet_stage
from streams.stages.incident.stage import incident_stage
from streams.stages.node.stage import node_stage
from streams.stages.pod.stage import pod_stage
from streams.stages.server.stage import server_stage
from streams.stages.workload.stage import workload_stage

STAGES: dict[str, Stage] = {
    "pod": relaying(pod_stage, to="node"),
    "node": relaying(node_stage, to="workload"),
    "fabric": fabric_stage,
    "server": server_stage,
    "fleet": fleet_stage,
    "workload": relaying(workload_stage, to="incident"),
    "app": workload_stage,
    "condition": condition_stage,
    "incident": relaying(incident_stage, to=Canary.HOME),
}

_ROUTINE = {
    *(GpuSeen, KernelLogRead, GpuHeld, GpuWorking),
    *(AppStarted, AppEnded, ExecutorAdded, ExecutorsNamed),
    *(Placement, GpuClock, Checkpoints, Run),
}


def is_routine(fact: object) -> bool:
    """Whether healthy work gives such facts all the time. A runner may keep them waiting for some seconds."""
    return type(fact) in _ROUTINE or (type(fact) is Termination and fact.mode is FailureMode.COMPLETED)
