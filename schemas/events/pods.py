"""Defines the events for what Kubernetes says about a pod."""

from datetime import datetime
from typing import ClassVar

from msgspec import Struct

from schemas.events.event import Event, Source, first_line
from schemas.facts import Time, pod_subject


class Owner(Struct, frozen=True):
    kind: str
    name: str
    uid: str = ""


class Workload(Struct, frozen=True, omit_defaults=True):
    """What a pod is part of. `group` tells apart the sets of ranks of one LeaderWorkerSet."""

    kind: str
    name: str
    group: str = ""


class SparkRole(Struct, frozen=True):
    """A Spark pod's place in its application. The driver's `executor` is `driver`."""

    app_id: str
    executor: str


class Requirement(Struct, frozen=True, omit_defaults=True):
    """One expression of a node selector, with Kubernetes' operators."""

    key: str
    operator: str
    values: tuple[str, ...] = ()


class Constraints(Struct, frozen=True, omit_defaults=True):
    """Which nodes a pod will take: those that meet all of any one of its `choices`, if it has any.

    It `tolerates` taints as `KEY=VALUE`, `KEY` or `*`. `incomplete` says that it has further rules, such as
    affinity to other pods.
    """

    choices: tuple[tuple[Requirement, ...], ...] = ()
    tolerates: tuple[str, ...] = ()
    incomplete: bool = False


def earliness(time: datetime) -> int:
    """A part of a version that is higher for an earlier time, and stays below the count's part."""
    return max(0, 2**32 - 2 - int(time.timestamp()))


class PodFact(Event, frozen=True, kw_only=True):
    """An event about a pod. Without `pod_uid` it is about the pod that had the name at `time`."""

    source: ClassVar[Source] = "kubernetes"
    topic: ClassVar[str] = "pod-events"

    namespace: str
    pod: str
    pod_uid: str | None = None

    @property
    def subject(self) -> str:
        return pod_subject(self.namespace, self.pod)

    @property
    def version(self) -> int:
        # An undated event takes the newest time in the pod's status, so the earliest date is the best.
        if self.last_time:
            return super().version + (1 << 32)
        return super().version + earliness(self.time)


class PodCreated(PodFact, frozen=True, kw_only=True, tag="pod_created"):
    """A pod exists. `last_time` is when a dump last showed it; a live watch leaves it out.

    `resources` are its requests: `cpu` in cores, `memory` in bytes, and the GPUs' by name. `owner` is a
    person. A `bystander` is no GPU work and is never correlated, but could reach a GPU: it is `privileged`,
    or its spec sets `NVIDIA_VISIBLE_DEVICES` to `visible_devices`. `checkpoint_interval_s` is how often it
    says that it saves a checkpoint.
    """

    workload: Workload
    spark: SparkRole | None = None
    gpus: float = 0
    memory_limit: str = ""
    labels: dict[str, str] = {}
    owners: tuple[Owner, ...] = ()
    owner: str = ""
    resources: dict[str, float] = {}
    constraints: Constraints = Constraints()
    privileged: bool = False
    visible_devices: str = ""
    bystander: bool = False
    checkpoint_interval_s: float | None = None

    @property
    def is_evidence(self) -> bool:
        return not self.bystander

    def describe(self) -> str:
        asks = f", asking for {self.gpus:g} GPU{'s' * (self.gpus != 1)}" if self.gpus else ""
        return f"Created{asks}"


class PodScheduled(PodFact, frozen=True, kw_only=True, tag="pod_scheduled"):
    """The pod was bound to a node."""

    node: str

    def describe(self) -> str:
        return f"Scheduled on {self.node}"


class PodUnschedulable(PodFact, frozen=True, kw_only=True, tag="pod_unschedulable"):
    """The scheduler found no node from `time` to at least `last_time`."""

    message: str

    def describe(self) -> str:
        return first_line(f"No node fits: {self.message}")


class DeviceClaimed(PodFact, frozen=True, kw_only=True, tag="device_claimed"):
    """Dynamic resource allocation reserved `DRIVER/POOL/DEVICE` for the pod."""

    device: str

    def describe(self) -> str:
        return f"Claimed {self.device}"


class DevicesRequested(PodFact, frozen=True, kw_only=True, tag="devices_requested"):
    """A resource claim of the pod's own asks for this many devices of each device class of GPUs."""

    devices: dict[str, int]

    @property
    def is_evidence(self) -> bool:
        return False

    def describe(self) -> str:
        return "Asked for " + ", ".join(f"{count} of {name}" for name, count in self.devices.items())


class GpuLimited(PodFact, frozen=True, kw_only=True, tag="gpu_limited"):
    """HAMi holds the pod to this much of the memory of each of its GPUs, in MiB or as a fraction."""

    memory_mib: float = 0
    fraction: float = 0

    def describe(self) -> str:
        limit = f"{self.memory_mib:,.0f} MiB" if self.memory_mib else f"{self.fraction:.0%}"
        return f"Limited to {limit} of a GPU's memory"


class ContainerStarted(PodFact, frozen=True, kw_only=True, tag="container_started"):
    """A container began to run. `address` is the pod's IP, by which its peers' errors name it."""

    container: str
    address: str = ""

    @property
    def version(self) -> int:
        # The status of a pod that has ended may no longer have its address.
        return super().version + bool(self.address)

    def describe(self) -> str:
        return f"Container {self.container} started"


class ContainerWaiting(PodFact, frozen=True, kw_only=True, tag="container_waiting"):
    """A container could not be started from `time` to at least `last_time`, for the kubelet's `reason`."""

    container: str
    reason: str
    message: str = ""

    def describe(self) -> str:
        said = f"{self.reason}: {self.message}".removesuffix(": ")
        return first_line(f"Container {self.container} cannot start, {said}")


class ContainerExited(PodFact, frozen=True, kw_only=True, tag="container_exited"):
    """A container ended. `run` counts from 1, and `restarts` says that the kubelet starts it again."""

    container: str
    exit_code: int
    reason: str = ""
    message: str = ""
    container_id: str | None = None
    started: Time | None = None
    run: int = 1
    restarts: bool = False
    sidecar: bool = False

    def describe(self) -> str:
        reason = f" ({self.reason})" if self.reason else ""
        return f"Container {self.container} exited with code {self.exit_code}{reason}"


class ContainerLog(PodFact, frozen=True, kw_only=True, tag="container_log"):
    """`raw` is an excerpt of the log of a container that ended at `time`, or is `running` since then."""

    container: str
    running: bool = False

    def describe(self) -> str:
        return first_line(f"Log of {self.container} ends: {self.raw.rstrip().rpartition(chr(10))[2]}")


class CheckpointsSaved(PodFact, frozen=True, kw_only=True, tag="checkpoints_saved"):
    """The pod's log shows a complete checkpoint at `time`, in the line `raw`, and `earlier` ones.

    `save_s` is how long a save held training up, if the log shows that.
    """

    earlier: tuple[Time, ...] = ()
    save_s: float | None = None

    def describe(self) -> str:
        return first_line(f"Last checkpoint: {self.raw}")


class JobLog(PodFact, frozen=True, kw_only=True, tag="job_log"):
    """`raw` is an excerpt of a log that names no pod, and ends at `time`. How its program exited is unknown.

    `pod` is the log's name and `namespace` is empty. The logs of one `job` that were given together, which
    `group` stands for, are its ranks. `node_guessed` marks a node that only the other files name.
    """

    job: str
    group: str = ""
    node: str | None = None
    node_guessed: bool = False

    def describe(self) -> str:
        return first_line(f"Log {self.pod} ends: {self.raw.rstrip().rpartition(chr(10))[2]}")


class PodDisrupted(PodFact, frozen=True, kw_only=True, tag="pod_disrupted"):
    """The pod got a `DisruptionTarget` condition. Its deletion may never follow."""

    reason: str
    message: str = ""

    def describe(self) -> str:
        return first_line(f"Marked for disruption, {self.reason}: {self.message}".removesuffix(": "))


class PodFinished(PodFact, frozen=True, kw_only=True, tag="pod_finished"):
    """The pod reached the phase Succeeded or Failed."""

    failed: bool
    reason: str = ""
    message: str = ""

    def describe(self) -> str:
        words = ("Failed" if self.failed else "Succeeded", self.reason, self.message)
        return first_line(": ".join(filter(None, words)))


class PodDeleted(PodFact, frozen=True, kw_only=True, tag="pod_deleted"):
    """Someone asked for the pod's deletion. It gets a grace period only while it is still running."""

    graceful: bool = False

    def describe(self) -> str:
        return "Deletion requested"


class PodEvent(PodFact, frozen=True, kw_only=True, tag="pod_event"):
    """A Kubernetes Event about the pod."""

    reason: str
    message: str = ""

    @property
    def is_evidence(self) -> bool:
        # Every pod that starts has these Events, and its status says the same.
        return self.reason not in ("Scheduled", "Pulling", "Pulled", "Created", "Started")

    def describe(self) -> str:
        return first_line(f"{self.reason}: {self.message}")


class PodsListed(Event, frozen=True, kw_only=True, tag="pods_listed"):
    """A watcher that started at `time` has reported every pod that exists. Any other is gone."""

    source: ClassVar[Source] = "kubernetes"
    topic: ClassVar[str] = "pod-events"

    @property
    def subject(self) -> str:
        return "watcher/pods"

    @property
    def is_evidence(self) -> bool:
        return False

    def describe(self) -> str:
        return "The watcher started and listed all pods"
