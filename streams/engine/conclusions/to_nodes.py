"""Defines what the pod stage tells a pod's node, which checks it and passes it on to later stages."""

from datetime import datetime

from msgspec import field

from schemas.facts import Time
from schemas.incidents import (
    Cause,
    Confidence,
    Evidence,
    Severity,
)
from streams.catalog.failure_modes import Assessment, Diagnosis, FailureMode
from streams.engine.conclusions.conclusion import Conclusion
from streams.engine.conclusions.pod_identity import Neighbour, PodIdentity
from streams.engine.rank_logs import RankLog


class Placement(Conclusion, frozen=True, kw_only=True, tag="placement"):
    """A pod was on its node from `time` to `ended`, with these claimed `devices` and these `gpus`.

    `last_seen` is when a dump last showed it, after which nobody would have seen it end. `shares` says that
    other pods could use the same GPU memory. The limits are HAMi's, on each of its GPUs. `started` is when
    a container of it last did, and `address` is its IP then.
    """

    pod: PodIdentity
    time: Time
    started: Time | None = None
    address: str = ""
    ended: Time | None = None
    last_seen: Time | None = None
    devices: tuple[str, ...] = ()
    gpus: tuple[str, ...] = ()
    device: str = ""
    shares: bool = False
    limit_mib: float = 0
    limit_fraction: float = 0

    @property
    def is_active(self) -> bool:
        return self.ended is None and self.last_seen is None

    @property
    def has_gpus(self) -> bool:
        """Whether it asked for or claimed any GPU, known or not. A log with no pod may have had one."""
        return bool(self.pod.gpus or self.devices or self.pod.is_only_a_log)

    def was_running(self, time: datetime) -> bool:
        return self.time <= time and (self.ended is None or time <= self.ended)


class Termination(Conclusion, frozen=True, kw_only=True, tag="ending"):
    """A pod's work stopped or never began: a container's exit, a deletion, a refusal or a long wait.

    The pod stage sets `mode` and `finding` from the pod's status and log. The node stage corrects them, adds
    what it checked, and sets `incident` when one of the node's incidents explains it. `guesses` say what a
    log with no pod lacks about its time and node. `gpus_over_time` has the GPUs that the pod had from each
    time on, where that is not what it asked for. Older state has one `gpu_share` for the whole run instead.
    `provisional_cause` is that of its `incident`, if the workload stage must still compare it with its peers.
    A pod that was told to stop at `time` had `exited` only later.
    """

    pod: PodIdentity
    time: Time
    mode: FailureMode = field(name="sign")
    finding: str
    evidence: tuple[Evidence, ...]
    run: int = 1
    run_started: Time | None = None
    exited: Time | None = None
    until: Time | None = None
    still_waiting: bool = False
    exit_code: int | None = None
    container_id: str | None = None
    restarts: bool = False
    has_log: bool = False
    guesses: tuple[str, ...] = ()
    quote: str = ""
    remedy: str = ""
    diagnosis: Diagnosis | None = None
    ranks: tuple[int, ...] = ()
    rank_log: RankLog | None = None
    gpu_share: float = 1
    gpus_over_time: tuple[tuple[Time, float], ...] = ()
    incident: str | None = None
    provisional_cause: Cause | None = None
    cause_time: Time | None = None
    confidence: Confidence | None = None
    severity: Severity | None = None
    gpus: tuple[str, ...] = ()
    device: str = ""
    neighbours: tuple[Neighbour, ...] = ()
    ruled_out: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()

    @property
    def cause(self) -> Cause:
        return (self.diagnosis or self.mode).cause

    @property
    def assessment(self) -> Assessment:
        return Assessment(self.mode, self.finding, self.quote, self.remedy, self.diagnosis, self.ranks)
