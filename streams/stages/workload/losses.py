"""Defines a loss, which is a piece of a workload's work: a pod's run, an executor, some tasks or a job."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from schemas.events.workloads import JobEnded, TasksFailed
from schemas.incidents import Cause, Confidence, Evidence, Role
from schemas.ranks import RankGroup
from streams.catalog.failure_modes import HARMLESS, WAITED, Assessment, FailureMode
from streams.engine.conclusions import Exposure, Neighbour, PodAtRisk, PodIdentity, Termination
from streams.stages.common.links import OF_THE_TRANSPORT
from streams.stages.common.timeouts import stated_timeout
from streams.stages.workload.layout import RankPlace

MOST_EVIDENCE = 8
MISMATCH, CUT_OFF = "collective.mismatch", "ranks.cut-off"
_OF_THE_TRANSPORT = (*OF_THE_TRANSPORT, CUT_OFF)


@dataclass(eq=False)
class Loss:
    """Work that was lost or is at risk, and what explains it.

    `incident` is set when a node's incident explains it, and `follows` when another loss does. Otherwise it
    is part of the workload's `own_incident`.

    Without `harm` it is only tasks that were retried, or a pod that kept running. That is worth a warning
    only if it is `urgent`: nothing is lost yet, but work stands still.

    `ranks` are what its ranks did, and `places` where each ran. It `is_blamed` if the job's other pods waited
    for this one, and `was_awaited` if any rank failed only because these did.

    A run with no log is `assessed_like` its container's next run.
    """

    id: str
    time: datetime
    assessment: Assessment
    evidence: list[Evidence]
    basis: set[str]
    harm: bool = True
    urgent: bool = False
    still_hangs: bool = False
    lasts_until: datetime | None = None
    role: Role = "origin"
    pod: PodIdentity | None = None
    termination: Termination | None = None
    executor: str | None = None
    tasks: list[TasksFailed] = field(default_factory=list)
    job: JobEnded | None = None
    neighbours: tuple[Neighbour, ...] = ()
    incident: str | None = None
    own_incident: str = ""
    cause_time: datetime | None = None
    confidence: Confidence | None = None
    ranks: tuple[RankGroup, ...] = ()
    places: dict[int, RankPlace] = field(default_factory=dict)
    is_blamed: bool = False
    was_awaited: bool = False
    follows: "Loss | None" = None
    assessed_like: "Loss | None" = None

    @classmethod
    def of(cls, termination: Termination) -> "Loss":
        return cls(
            id=termination.id,
            time=termination.time,
            assessment=termination.assessment,
            evidence=list(termination.evidence),
            basis={termination.id},
            pod=termination.pod,
            termination=termination,
            lasts_until=termination.until,
            neighbours=termination.neighbours,
            incident=termination.incident,
            cause_time=termination.cause_time,
            confidence=termination.confidence,
        )

    @classmethod
    def from_exposure(cls, exposure: Exposure) -> "Loss":
        """Makes a loss for a pod that a fault hit, and that is not known to have ended."""
        return cls(
            id=exposure.id,
            time=exposure.time,
            assessment=Assessment(FailureMode.GPU_BROKEN if exposure.fatal else FailureMode.SILENT, "hung"),
            evidence=[],
            basis={exposure.id},
            harm=False,
            role="exposed",
            pod=exposure.pod,
            incident=exposure.incident,
        )

    @classmethod
    def from_risk(cls, at_risk: PodAtRisk, urgent: bool = False) -> "Loss":
        return cls(
            id=at_risk.id,
            time=at_risk.time,
            assessment=Assessment(at_risk.mode, at_risk.finding),
            evidence=list(at_risk.evidence),
            basis={at_risk.id},
            harm=False,
            urgent=urgent,
            lasts_until=at_risk.until,
            role="exposed",
            pod=at_risk.pod,
            neighbours=at_risk.neighbours,
            confidence="medium",
        )

    @property
    def mode(self) -> FailureMode:
        return self.assessment.mode

    @property
    def began(self) -> datetime:
        return self.cause_time or self.time

    @property
    def until(self) -> datetime:
        return max([self.lasts_until or self.time, *(tasks.until for tasks in self.tasks)])

    @property
    def run_started(self) -> datetime | None:
        return self.termination.run_started if self.termination else None

    @property
    def stated_wait(self) -> timedelta:
        """For how long its error says that it had waited for its peers, or zero."""
        return stated_timeout(self.assessment.quote) if self.mode in WAITED else timedelta(0)

    @property
    def is_routine(self) -> bool:
        return self.mode in HARMLESS and self.incident is None and self.follows is None

    @property
    def only_noticed(self) -> bool:
        """Whether it reports that ranks disagree, with no sign that its own are the ones that differ."""
        diagnosis = self.assessment.diagnosis
        return diagnosis is not None and diagnosis.id == MISMATCH and not self.assessment.ranks

    @property
    def blames_the_transport(self) -> bool:
        diagnosis = self.assessment.diagnosis
        return diagnosis is not None and diagnosis.id.startswith(_OF_THE_TRANSPORT)

    @property
    def only_timed_out_beside_a_link_fault(self) -> bool:
        cause = self.termination.provisional_cause if self.termination and self.incident else None
        return cause is Cause.NETWORK and self.mode is FailureMode.PEER_TIMEOUT

    @property
    def first_cause(self) -> "Loss":
        return self.follows.first_cause if self.follows else self

    @property
    def incident_id(self) -> str:
        """The incident that it is part of, once the losses have been grouped."""
        return self.first_cause.incident or self.first_cause.own_incident

    def follow(self, first: "Loss", role: Role) -> None:
        if first.first_cause is not self:
            self.follows, self.role = first, role

    def merge(self, assessment: Assessment) -> None:
        """Takes another source's assessment of the same loss, if that is more specific."""
        if assessment.mode.rank < self.mode.rank:
            self.assessment, self.confidence = assessment, None
