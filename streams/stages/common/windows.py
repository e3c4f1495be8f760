"""Decides whether a fault on a GPU that a pod held can be why the pod's work ended."""

from datetime import datetime, timedelta
from typing import NamedTuple

from schemas.correlation import Correlation
from streams.catalog.failure_modes import BLAMES_GPU, HUNG, SUDDEN, FailureMode

# Kubernetes gives whole seconds, and its clocks are not quite one.
ROUNDING = timedelta(seconds=5)


class FaultWindow(NamedTuple):
    """A fault from `since` to `until`. A `fatal` one ends all work on the GPU, and any other one process."""

    since: datetime
    until: datetime
    fatal: bool

    def explains(
        self, mode: FailureMode, time: datetime, run_started: datetime | None, settings: Correlation
    ) -> bool:
        if not self.since - settings.cause_after <= time <= self.until + settings.cause_before:
            return False
        if run_started and run_started > self.until + ROUNDING:
            # A run that began afterwards can only have found the GPU broken.
            return mode in (
                BLAMES_GPU | SUDDEN | HUNG
                if self.fatal
                else {FailureMode.GPU_BROKEN, FailureMode.GPU_UNAVAILABLE}
            )
        if mode in BLAMES_GPU or mode in SUDDEN:
            return True
        if time < self.since - ROUNDING:
            return False
        at_once = time <= self.until + settings.cause_after
        if mode in (FailureMode.EXCEPTION, FailureMode.GPU_MEMORY):
            return self.fatal or at_once
        # Work on a dead GPU was lost before anyone removed it, and a server can exit 0 on a CUDA error.
        tidied = mode in (FailureMode.DELETED, FailureMode.DRAINED) or (
            mode is FailureMode.COMPLETED and at_once
        )
        return mode in HUNG or (self.fatal and tidied)
