"""Defines how a conclusion names a pod."""

from msgspec import Struct
from msgspec.structs import asdict

from schemas.events.pods import SparkRole, Workload
from schemas.facts import app_subject, workload_subject
from schemas.incidents import (
    AffectedPod,
    AffectedWorkload,
    Role,
)
from schemas.vendors import Vendor

# The kind of workload that logs with no pod make up.
LOGS = "Logs"


class Neighbour(AffectedPod, frozen=True, kw_only=True):
    """A pod that took GPU memory from another. An incident keeps its `labels` with its workload."""

    labels: dict[str, str] = {}

    def affected(self) -> AffectedPod:
        return AffectedPod(**{name: getattr(self, name) for name in AffectedPod.__struct_fields__})

    def affected_workload(self) -> AffectedWorkload:
        return AffectedWorkload(namespace=self.namespace, name=self.workload or self.name, labels=self.labels)


class PodIdentity(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The parts of a pod that never change once it is scheduled."""

    namespace: str
    name: str
    uid: str
    workload: Workload
    spark: SparkRole | None = None
    gpus: float = 0
    vendor: Vendor = "nvidia"
    memory_limit: str = ""
    node: str | None = None
    labels: dict[str, str] = {}
    traceparent: str | None = None
    checkpoint_interval_s: float | None = None

    def __hash__(self) -> int:
        return hash((self.namespace, self.name, self.uid))

    @property
    def is_only_a_log(self) -> bool:
        """Whether all that is known of it is a log that names no pod."""
        return self.workload.kind == LOGS

    @property
    def workload_subject(self) -> str:
        if self.spark:
            return app_subject(self.spark.app_id)
        return workload_subject(self.namespace, self.workload.name)

    def as_neighbour(self) -> Neighbour:
        return Neighbour(**asdict(self.affected("exposed")), labels=self.labels)

    def affected(self, role: Role) -> AffectedPod:
        return AffectedPod(
            namespace=self.namespace,
            name=self.name,
            uid=self.uid,
            role=role,
            workload=self.workload.name,
            executor=self.spark.executor if self.spark and self.spark.executor != "driver" else None,
            node=self.node,
        )

    def affected_workload(self) -> AffectedWorkload:
        return AffectedWorkload(
            namespace=self.namespace,
            name=self.workload.name,
            labels=self.labels,
            traceparent=self.traceparent,
        )
