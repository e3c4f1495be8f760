"""Defines what a workload is told by its pods, their nodes and other workloads."""

from datetime import datetime

from msgspec import Struct, field

from schemas.events.flight_recorder import RankDump
from schemas.events.pods import Workload
from schemas.events.workloads import WorkloadEvent
from schemas.facts import Time
from schemas.incidents import (
    Cause,
    Confidence,
    Evidence,
)
from schemas.ranks import RankGroup
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions.conclusion import Conclusion
from streams.engine.conclusions.pod_identity import Neighbour, PodIdentity
from streams.engine.conclusions.to_incidents import Impact
from streams.engine.conclusions.to_nodes import Termination


class Checkpoints(Conclusion, frozen=True, kw_only=True, tag="checkpoints"):
    """A pod of the workload logged complete checkpoints at these `times`, in a run that `started` then."""

    workload: Workload
    pod_uid: str
    started: Time | None = None
    times: tuple[Time, ...]

    @property
    def time(self) -> datetime:
        return self.times[-1]


class Exposure(Conclusion, frozen=True, kw_only=True, tag="exposure"):
    """A fault hit a pod's GPU, node or cgroup from `time` to `until`, whether or not the pod died.

    `fatal` says that nothing on the GPU could go on, and `kills` that at least one process could not. Memory
    that `neighbours` took is no incident until the pod runs out, so it has none. `if_awaited` says that the
    pod may not use what failed, so it counts only if the job's other ranks waited for this pod.
    """

    pod: PodIdentity
    incident: str | None
    cause: Cause
    time: Time
    until: Time
    fatal: bool = False
    kills: bool = False
    if_awaited: bool = False
    neighbours: tuple[Neighbour, ...] = ()
    evidence: tuple[Evidence, ...] = ()


class QuietGpu(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A GPU that stopped working, with its name as `device`. The rest is as in the event `GpuQuiet`."""

    gpu: str
    device: str
    spinning: bool = False
    after_work: bool = True
    released: bool = False
    power_w: float | None = None
    working_power_w: float | None = None


class PodAtRisk(Conclusion, frozen=True, kw_only=True, tag="threat"):
    """An early warning: from `time` to `until` a running pod was heading for the failure in `mode`.

    If it stopped working, `gpus` say how, and `resumed` that it went on.
    """

    pod: PodIdentity
    mode: FailureMode = field(name="sign")
    finding: str
    time: Time
    until: Time
    ended: bool = False
    neighbours: tuple[Neighbour, ...] = ()
    gpus: tuple[QuietGpu, ...] = ()
    resumed: bool = False
    evidence: tuple[Evidence, ...]


class GpuClock(Conclusion, frozen=True, kw_only=True, tag="gpu_clock"):
    """A pod's GPU worked at this SM clock from `time` on. `incident` is the node's, if that slowed it.

    Until it has `ended`, `until` grows only as far as a verdict needs, so that it is seldom sent again.
    """

    pod: PodIdentity
    gpu: str
    device: str
    model: str
    mhz: float
    step_s: float = 0
    power_w: float | None = None
    time: Time
    until: Time
    ended: bool = False
    incident: str | None = None
    evidence: Evidence


class Explanation(Conclusion, frozen=True, kw_only=True, tag="explanation"):
    """An incident that only several nodes show explains a termination. It `replaces` the node's answer."""

    termination: str
    incident: str
    replaces: str | None = None
    time: Time
    cause_time: Time

    @classmethod
    def of(cls, termination: Termination, incident: str, began: datetime) -> "Explanation":
        return cls(
            id=f"explanation:{incident}:{termination.id}",
            cluster=termination.cluster,
            to=termination.pod.workload_subject,
            termination=termination.id,
            incident=incident,
            replaces=termination.incident,
            time=termination.until or termination.time,
            cause_time=min(max(began, termination.run_started or began), termination.time),
        )


class OwnerRequest(Conclusion, frozen=True, kw_only=True, tag="inquiry"):
    """Asks a possible owner of a pod that was deleted at `time` to send its Events to `reply_to`."""

    time: Time
    owner_kind: str
    reply_to: str


class OwnerEvent(Conclusion, frozen=True, kw_only=True, tag="owner_event"):
    """The answer to an `OwnerRequest`."""

    time: Time
    event: WorkloadEvent


class PodDump(Conclusion, frozen=True, kw_only=True, tag="pod_dump"):
    """A pod of the workload left this Flight Recorder dump. It has the dump's id."""

    time: Time
    dump: RankDump


class HangRequest(Conclusion, frozen=True, kw_only=True, tag="hang_request"):
    """Asks whether dumps that name no job show why the ranks of `reply_to` gave up waiting at `time`.

    Its logs show these `ranks`, and that some `timed_out`. Both are written as `0,2-7`.
    """

    time: Time
    reply_to: str
    ranks: str = ""
    timed_out: str = ""


class RecordedHang(Conclusion, frozen=True, kw_only=True, tag="recorded_hang"):
    """Flight Recorder dumps show ranks that waited from `time`, and would time out at `until`.

    `job` is the folder above all the dumps. `folders` has the lowest and highest rank in each of their own,
    which may be named for pods. Unless the hang `is_conclusive`, it counts only with a pod that failed.
    """

    time: Time
    until: Time
    job: str = ""
    finding: str
    remedy: str
    confidence: Confidence
    is_conclusive: bool = False
    origin_ranks: tuple[int, ...] = ()
    world_size: int
    folders: dict[str, tuple[int, int]] = {}
    ranks: tuple[RankGroup, ...] = ()
    evidence: tuple[Evidence, ...]


class ExpiredRuns(Conclusion, frozen=True, kw_only=True, tag="expired_runs"):
    """What is kept of a crash loop's runs up to `time`, while their incident goes on.

    `runs` counts them all, and `impact` is that of all but the first few, whose facts stay.
    """

    incident: str
    pod_uid: str
    runs: int
    time: Time
    impact: Impact
