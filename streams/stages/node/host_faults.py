"""Decides which pods a fault of the whole node stopped. The same node and minute is not enough."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

from msgspec.structs import replace

from schemas.incidents import Cause
from streams.catalog import Entry
from streams.catalog.entry import FileError
from streams.catalog.failure_modes import BLAMES_GPU, HUNG, SUDDEN, WAITED, FailureMode
from streams.engine.conclusions import Termination
from streams.stages.common.file_errors import file_error_of
from streams.stages.common.windows import ROUNDING, FaultWindow
from streams.stages.node.state import NodeIncident, NodeState

OF_THE_HOST = (Cause.HOST_HARDWARE, Cause.STORAGE)

_OF_GPUS = (Cause.GPU_HARDWARE, Cause.GPU_DRIVER)
_OF_HARDWARE = (Cause.GPU_HARDWARE, Cause.HOST_HARDWARE)
_OWN_EXITS, _OF_SIGNALS = (FailureMode.EXCEPTION, FailureMode.CRASH), 128
_IO_ERROR = "disk.io-error"
# A pod that cannot start for these reasons got no answer, or no reason, from its container runtime.
_OF_THE_RUNTIME = ("runtime.overloaded", "sandbox.failed")
# A program that got an error can take this long to exit.
_EXITING = timedelta(minutes=5)
# What a fault can do to a pod that does not blame it, by the `mode` of its entry.
_EFFECTS = {
    FailureMode.SILENT: HUNG,
    FailureMode.PEER_TIMEOUT: WAITED,
    FailureMode.CRASH: SUDDEN | HUNG,  # it may have killed a child, for which the pod then waits
    FailureMode.VANISHED: {FailureMode.VANISHED},
}


@dataclass(frozen=True)
class HostFault:
    """What an entry of the catalogue describes, which was reported from `since` to `until`.

    It was over at `ended_at`, if anything says so. Until then, one that `persists` is still there to be met.
    """

    entry: Entry
    since: datetime
    until: datetime
    ended_at: datetime | None = None
    persists: bool = False

    def harmed(self, node: NodeState) -> list[Termination]:
        """Finds the unexplained pods that it stopped itself. Those that waited for them are victims."""
        blaming = [each for each in node.unexplained() if self._is_blamed_by(each, node)]
        stopped = self._stopped(node)
        if self.entry.mode is FailureMode.CRASH:  # it kills only the process that meets it
            if blaming:
                stopped = [each for each in stopped if each.mode is FailureMode.VANISHED]
            elif self.entry.role == "warning" or any(each.mode not in HUNG for each in stopped):
                stopped = [each for each in stopped if each.mode not in HUNG]
        harmed = {each.id: each for each in (*blaming, *stopped)}.values()
        died = {each.pod.workload_subject for each in harmed if each.mode not in WAITED}
        return [each for each in harmed if each.mode not in WAITED or each.pod.workload_subject not in died]

    def charge(self, harmed: Iterable[Termination], incident: NodeIncident, node: NodeState) -> None:
        """Adds the pods to the incident. A pod that hangs may never fail, and only its peers time out."""
        for each in harmed:
            if incident.is_open(each.run_started or each.time):
                is_its_cause = each.assessment.cause is incident.cause
                provisional = replace(each, provisional_cause=incident.cause if each.mode in WAITED else None)
                node.explain(provisional, incident, None if is_its_cause else "medium")
        was_brief = self.ended_at and self.ended_at - self.since <= node.settings.cause_after
        if self.entry.mode is FailureMode.SILENT and self.entry.role != "warning" and not was_brief:
            for placement in node.holders.placements.values():
                if placement.was_running(self.until):
                    node.expose(placement, incident, FaultWindow(self.since, self.until, False), kills=True)

    def _is_blamed_by(self, termination: Termination, node: NodeState) -> bool:
        entry, settings = self.entry, node.settings
        diagnosis = termination.diagnosis.id if termination.diagnosis else ""
        file_error = file_error_of(termination, node.catalog)
        if self._brings_about(file_error):  # it has likelier reasons, unless it comes at once
            if self._came_during(termination, node, within=_EXITING):
                return True
            can_be_later = file_error == "failed" or (file_error == "bus" and self.persists)
            return can_be_later and self._stops_the_node and self._is_still_there(termination, node)
        if diagnosis in _OF_THE_RUNTIME and self._stops_the_node:
            return self._is_still_there(termination, node)
        blames_gpu = entry.cause in _OF_GPUS and termination.mode in BLAMES_GPU - {FailureMode.GPU_CODE}
        blames_it = termination.assessment.cause is entry.cause or blames_gpu
        if not blames_it or diagnosis.startswith(entry.unrelated_to):
            return False
        latest = termination.time if self.persists else self.until + settings.cause_before
        if self.ended_at:  # but a connection that broke stays broken
            grace = settings.cause_before if entry.cause is Cause.NETWORK else _EXITING
            latest = min(latest, self.ended_at + grace)
        is_in_time = self.since - settings.cause_after <= termination.time <= latest
        return is_in_time and (entry.role != "warning" or self.persists or self._was_running(termination))

    @property
    def _stops_the_node(self) -> bool:
        """Whether all that uses the disk or the kernel fails or hangs, and not only a part."""
        entry = self.entry
        return entry.cause in OF_THE_HOST and entry.mode is FailureMode.SILENT and entry.role != "warning"

    def _brings_about(self, error: FileError | None) -> bool:
        """Whatever explains an I/O error explains it in other words, and bad memory also a bus error."""
        entry = self.entry
        if entry.cause is Cause.HOST_HARDWARE:
            return error == "bus" and self._effects() >= SUDDEN
        if entry.cause is not Cause.STORAGE or _IO_ERROR.startswith(entry.unrelated_to):
            return False
        # Python takes a file that it cannot stat for one that is missing. A disk that answers has its files.
        return self._stops_the_node if error == "missing" else error is not None

    def _is_still_there(self, termination: Termination, node: NodeState) -> bool:
        latest = termination.time if self.persists else self.until + node.settings.cause_before
        return self.since - node.settings.cause_after <= termination.time <= (self.ended_at or latest)

    def _stopped(self, node: NodeState) -> list[Termination]:
        """Finds the pods that do not say why they ended, and ended as this fault would make them."""
        effects, settings = self._effects(), node.settings
        wait = settings.cause_before
        if self.ended_at and self.entry.cause is not Cause.NETWORK:  # what hung on it goes on
            wait = min(wait, self.ended_at + settings.cause_after - self.until)
        stopped = []
        for each in node.unexplained() if effects else ():
            if each.mode in effects:
                at_once = each.mode in SUDDEN - {FailureMode.VANISHED}
            elif self.entry.role != "warning" and lost_its_log(each):
                at_once = True
            else:
                continue
            if self._came_during(each, node, within=settings.cause_after if at_once else wait):
                stopped.append(each)
        return stopped

    def _effects(self) -> set[FailureMode]:
        entry = self.entry
        if entry.mode:
            return _EFFECTS.get(entry.mode, set())
        if entry.role == "warning" or entry.cause is Cause.GPU_DRIVER:
            return WAITED if entry.cause is Cause.NETWORK else set()
        return HUNG | SUDDEN if entry.cause in _OF_HARDWARE else HUNG

    def _came_during(self, termination: Termination, node: NodeState, within: timedelta) -> bool:
        is_in_time = self.since - node.settings.cause_after <= termination.time <= self.until + within
        return is_in_time and self._was_running(termination)

    def _was_running(self, termination: Termination) -> bool:
        started = termination.run_started or termination.time
        return started <= self.until + ROUNDING or termination.pod.is_only_a_log


def lost_its_log(termination: Termination) -> bool:
    """Whether only an exit code shows that the program failed."""
    has_exited = termination.mode in _OWN_EXITS and 0 < (termination.exit_code or 0) < _OF_SIGNALS
    return has_exited and not (termination.has_log or termination.quote)
