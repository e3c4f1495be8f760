"""Defines the conclusions, which are the facts that one stage sends to the next.

Each failure and each impact is a fact of its own, so that a stage can let an old one expire without sending
anything. Dropping it from a list would tell the next stage that it never happened.

They are grouped by the stage that receives them. Tags and field names are stored data.
"""

from streams.engine.conclusions.conclusion import Conclusion, Retraction, Stub, Tick
from streams.engine.conclusions.pod_identity import LOGS, Neighbour, PodIdentity
from streams.engine.conclusions.to_fleet import Repair, Run
from streams.engine.conclusions.to_incidents import Impact, IncidentAcknowledged, IncidentResolved, Verdict
from streams.engine.conclusions.to_nodes import Placement, Termination
from streams.engine.conclusions.to_servers import Outage
from streams.engine.conclusions.to_workloads import (
    Checkpoints,
    ExpiredRuns,
    Explanation,
    Exposure,
    GpuClock,
    HangRequest,
    OwnerEvent,
    OwnerRequest,
    PodAtRisk,
    PodDump,
    QuietGpu,
    RecordedHang,
)

__all__ = [
    "LOGS",
    "AnyConclusion",
    "Checkpoints",
    "Conclusion",
    "ExpiredRuns",
    "Explanation",
    "Exposure",
    "GpuClock",
    "HangRequest",
    "Impact",
    "IncidentAcknowledged",
    "IncidentResolved",
    "Neighbour",
    "Outage",
    "OwnerEvent",
    "OwnerRequest",
    "Placement",
    "PodAtRisk",
    "PodDump",
    "PodIdentity",
    "QuietGpu",
    "RecordedHang",
    "Repair",
    "Retraction",
    "Run",
    "Stub",
    "Termination",
    "Tick",
    "Verdict",
]

AnyConclusion = (
    Placement
    | Termination
    | Checkpoints
    | Exposure
    | PodAtRisk
    | GpuClock
    | Outage
    | Run
    | Repair
    | Explanation
    | OwnerRequest
    | OwnerEvent
    | PodDump
    | HangRequest
    | RecordedHang
    | ExpiredRuns
    | Verdict
    | Impact
    | IncidentResolved
    | IncidentAcknowledged
    | Stub
    | Retraction
)
