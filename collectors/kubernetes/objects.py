"""Declares the fields that are read of Kubernetes' own objects.

The client's own models are five times slower, and raise on real Events whose `eventTime` is null.
"""

from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct, field

from schemas.facts import Time

# Kubernetes knows gpusleuth by it, as the author of Events and the manager of fields.
OWN_NAME = "gpusleuth"

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


class KubeStruct(Struct, frozen=True, rename="camel"):
    pass


class Reference(KubeStruct, frozen=True):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class ManagedField(KubeStruct, frozen=True):
    time: Time | None = None


class Metadata(KubeStruct, frozen=True):
    name: str
    creation_timestamp: Time
    namespace: str = "default"
    uid: str = ""
    resource_version: str | int = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: list[Reference] = []
    managed_fields: list[ManagedField] = []
    deletion_timestamp: Time | None = None
    deletion_grace_period_seconds: int = 0

    @property
    def deletion_requested(self) -> datetime | None:
        """When the deletion was requested. `deletionTimestamp` is its deadline."""
        grace = timedelta(seconds=self.deletion_grace_period_seconds)
        return self.deletion_timestamp and self.deletion_timestamp - grace


class StatusCondition(KubeStruct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""
    last_transition_time: Time | None = None
    last_heartbeat_time: Time | None = None


class Resources(KubeStruct, frozen=True):
    limits: dict[str, str | float] = {}
    requests: dict[str, str | float] = {}


class Variable(KubeStruct, frozen=True):
    name: str
    value: Any = None


class SecurityContext(KubeStruct, frozen=True):
    privileged: bool = False


class Container(KubeStruct, frozen=True):
    name: str
    resources: Resources = Resources()
    env: list[Variable] = []
    restart_policy: str = ""
    security_context: SecurityContext = SecurityContext()


class Expression(KubeStruct, frozen=True):
    key: str = ""
    operator: str = ""
    values: list[str] = []


class SelectorTerm(KubeStruct, frozen=True):
    match_expressions: list[Expression] = []
    match_fields: list[Any] = []


class NodeSelector(KubeStruct, frozen=True):
    node_selector_terms: list[SelectorTerm] = []


class NodeAffinity(KubeStruct, frozen=True):
    required: NodeSelector = field(default=NodeSelector(), name=_REQUIRED)


class PodAffinity(KubeStruct, frozen=True):
    required: list[Any] = field(default=[], name=_REQUIRED)


class Affinity(KubeStruct, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Spread(KubeStruct, frozen=True):
    when_unsatisfiable: str = ""


class Toleration(KubeStruct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""


class PodSpec(KubeStruct, frozen=True):
    containers: list[Container] = []
    init_containers: list[Container] = []
    node_name: str = ""
    restart_policy: str = "Always"
    resource_claims: list[Any] = []
    resources: Resources = Resources()
    overhead: dict[str, str | float] = {}
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: list[Toleration] = []
    topology_spread_constraints: list[Spread] = []


class RunState(KubeStruct, frozen=True):
    started_at: Time | None = None
    finished_at: Time | None = None
    exit_code: int = 0
    reason: str = ""
    message: str = ""
    container_id: str = field(default="", name="containerID")


class WaitingState(KubeStruct, frozen=True):
    reason: str = ""
    message: str = ""


class ContainerState(KubeStruct, frozen=True):
    waiting: WaitingState | None = None
    running: RunState | None = None
    terminated: RunState | None = None


class ContainerStatus(KubeStruct, frozen=True):
    name: str
    restart_count: int = 0
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class PodStatus(KubeStruct, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    start_time: Time | None = None
    pod_ip: str = field(default="", name="podIP")
    conditions: list[StatusCondition] = []
    container_statuses: list[ContainerStatus] = []
    init_container_statuses: list[ContainerStatus] = []


class Pod(KubeStruct, frozen=True):
    metadata: Metadata
    spec: PodSpec
    status: PodStatus = PodStatus()


class Taint(KubeStruct, frozen=True):
    key: str
    value: str = ""
    effect: str = ""
    time_added: Time | None = None


class NodeSpec(KubeStruct, frozen=True):
    provider_id: str = field(default="", name="providerID")
    unschedulable: bool = False
    taints: list[Taint] = []


class NodeStatus(KubeStruct, frozen=True):
    capacity: dict[str, str | float] = {}
    allocatable: dict[str, str | float] = {}
    conditions: list[StatusCondition] = []


class Node(KubeStruct, frozen=True):
    metadata: Metadata
    spec: NodeSpec = NodeSpec()
    status: NodeStatus = NodeStatus()


class EventSeries(KubeStruct, frozen=True):
    count: int = 1
    last_observed_time: Time | None = None


class KubeEvent(KubeStruct, frozen=True):
    """An Event. Core v1 and events.k8s.io/v1 name its fields differently, and either can leave times null."""

    metadata: Metadata
    reason: str = ""
    involved_object: Reference | None = None
    regarding: Reference | None = None
    message: str = ""
    note: str = ""
    reporting_component: str = ""
    reporting_controller: str = ""
    event_time: Time | None = None
    series: EventSeries | None = None
    first_timestamp: Time | None = None
    last_timestamp: Time | None = None
    count: int = 1
    deprecated_first_timestamp: Time | None = None
    deprecated_last_timestamp: Time | None = None
    deprecated_count: int = 1
