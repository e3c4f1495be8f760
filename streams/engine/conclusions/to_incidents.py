"""Defines what an incident is made of: a verdict, its impacts and what people did about it."""

from msgspec import field

from schemas.facts import Time
from schemas.incidents import (
    AffectedApp,
    AffectedPod,
    AffectedWorkload,
    Cause,
    Confidence,
    Evidence,
    Severity,
)
from schemas.ranks import RankGroup
from schemas.vendors import Vendor
from streams.engine.conclusions.conclusion import Conclusion


class Verdict(Conclusion, frozen=True, kw_only=True, tag="verdict"):
    """Opens an incident. It resolves at `resolved_at` or, if it `auto_resolves`, after the quiet time.

    `fixed_severity` says that the settings chose the severity, so that no harm raises it. One that
    `needs_harm` opens the incident only if some impact is more than an exposure. `setting_to_try` is added
    to the advice of its `remedy`.
    """

    about: str
    root: str
    cause: Cause
    severity: Severity
    fixed_severity: bool = False
    needs_harm: bool = False
    confidence: Confidence
    time: Time
    until: Time
    approximate: bool = False
    auto_resolves: bool = field(default=False, name="fades")
    confirmed_at: Time | None = None
    resolved_at: Time | None = None
    node: str | None = None
    gpus: tuple[str, ...] = ()
    device: str = ""
    vendor: Vendor = "nvidia"
    finding: str
    remedy: str
    setting_to_try: str = ""
    diagnosis: str | None = None
    quote: str = ""
    origin_ranks: tuple[int, ...] = ()
    evidence: tuple[Evidence, ...] = ()
    ruled_out: tuple[str, ...] = ()
    not_checked: tuple[str, ...] = ()
    recurrence_of: str | None = None

    @property
    def is_active(self) -> bool:
        return not self.auto_resolves and self.resolved_at is None


class Impact(Conclusion, frozen=True, kw_only=True, tag="impact"):
    """What an incident did to one pod, executor or Spark job. `harm` says that work was lost.

    It is `urgent` if work stood still. While a pod `still_hangs`, only a person can resolve the incident.
    """

    time: Time
    harm: bool = False
    urgent: bool = False
    still_hangs: bool = False
    pods: tuple[AffectedPod, ...] = ()
    workload: AffectedWorkload | None = None
    neighbours: tuple[AffectedWorkload, ...] = ()
    app: AffectedApp | None = None
    ranks: tuple[RankGroup, ...] = ()
    gpu_hours_lost: float = 0
    confidence: Confidence | None = None
    evidence: tuple[Evidence, ...] = ()


class IncidentResolved(Conclusion, frozen=True, kw_only=True, tag="closure"):
    """A person resolved the incident."""

    time: Time
    evidence: Evidence


class IncidentAcknowledged(Conclusion, frozen=True, kw_only=True, tag="attention"):
    """A person acknowledged the incident."""

    time: Time
    by: str
