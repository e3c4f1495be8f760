"""Defines the events for changes in a GPU's readings. `gpu` is a UUID, and `instance` a MIG instance id."""

from datetime import timedelta
from enum import StrEnum
from typing import ClassVar

from schemas.events.event import NodeFact, Source
from schemas.facts import Time
from schemas.samples import Holder

# Single corrected errors are part of life. One a minute for an hour is not.
CORRECTED_ERRORS_AN_HOUR = 60
# Longer than most checkpoints take, and shorter than the 10 minutes after which PyTorch gives up on NCCL.
QUIET_FOR = timedelta(minutes=8)


def slow_for(step_s: float) -> timedelta:
    """For how long a GPU's clock must be below its peers', in readings `step_s` apart.

    A new clock is reported sooner than that, so GPUs that all slow down together are never far apart.
    """
    return max(timedelta(minutes=10), timedelta(seconds=4 * step_s))


class GpuEvent(NodeFact, frozen=True, kw_only=True):
    source: ClassVar[Source] = "gpu"
    topic: ClassVar[str] = "gpu-events"

    gpu: str
    pci: str | None = None


class GpuSeen(GpuEvent, frozen=True, kw_only=True, tag="gpu_seen"):
    """The GPU gave readings, none of which called it broken, from `time` to `last_time`.

    `needs_no_reset` is set where the source can tell, which dcgm-exporter cannot. `slices` has the share of
    the card that each of its MIG profiles takes.
    """

    index: int | None = None
    model: str = ""
    needs_no_reset: bool = False
    memory_mib: float = 0
    slices: dict[str, float] = {}

    def describe(self) -> str:
        return f"Readings begin ({self.model or self.gpu})"


class GpuIdentified(GpuEvent, frozen=True, kw_only=True, tag="gpu_identified"):
    """What a vendor asks about a card, as far as the source gives it. `inforom` is its image's version."""

    serial: str = ""
    part_number: str = ""
    vbios: str = ""
    inforom: str = ""
    driver: str = ""

    @property
    def is_evidence(self) -> bool:
        return False

    def describe(self) -> str:
        known = {"serial": self.serial, "VBIOS": self.vbios, "driver": self.driver}
        parts = (f"{name} {value}" for name, value in known.items() if value)
        return ", ".join((f"Identified as {self.gpu}", *parts))


class GpuHeld(GpuEvent, frozen=True, kw_only=True, tag="gpu_held"):
    """A pod held the GPU from `time` to `last_time`, in readings `step_s` apart.

    `share` is the part of the card that its MIG `instance` takes.
    """

    namespace: str
    pod: str
    pod_uid: str | None = None
    instance: str | None = None
    share: float = 1
    step_s: float = 0

    def describe(self) -> str:
        return f"GPU {self.pci or self.gpu} held by {self.namespace}/{self.pod}"


class GpuMemory(GpuEvent, frozen=True, kw_only=True, tag="gpu_memory"):
    """From `time` to `last_time` the memory was nearly gone, or was held in this way by several pods,
    or by processes outside any pod.

    The figures are those of the peak. `split` has each paying pod's mean share, by `NAMESPACE/NAME`.
    """

    used_mib: float
    total_mib: float
    instance: str | None = None
    holders: tuple[Holder, ...] = ()
    split: dict[str, float] = {}

    @property
    def nearly_gone(self) -> bool:
        return self.used_mib >= 0.9 * self.total_mib

    def describe(self) -> str:
        return f"{self.used_mib / 1024:.1f} of {self.total_mib / 1024:.1f} GiB of GPU memory in use"


class XidGauge(GpuEvent, frozen=True, kw_only=True, tag="xid_gauge"):
    """dcgm-exporter's Xid gauge took a new value at some moment between `since` and `time`."""

    xid: int
    since: Time

    def describe(self) -> str:
        return f"The Xid gauge changed to {self.xid}"


class Counter(StrEnum):
    """The counters of memory errors and repairs."""

    ECC_CORRECTED = "ecc_corrected"
    ECC_UNCORRECTED = "ecc_uncorrected"
    ROWS_CORRECTABLE = "rows_remapped_correctable"
    ROWS_UNCORRECTABLE = "rows_remapped_uncorrectable"
    PAGES_SINGLE_BIT = "pages_retired_single_bit"
    PAGES_DOUBLE_BIT = "pages_retired_double_bit"


_COUNTED = {
    Counter.ECC_CORRECTED: "Corrected ECC errors",
    Counter.ECC_UNCORRECTED: "Uncorrectable ECC errors",
    Counter.ROWS_CORRECTABLE: "Rows remapped for correctable errors",
    Counter.ROWS_UNCORRECTABLE: "Rows remapped for uncorrectable errors",
    Counter.PAGES_SINGLE_BIT: "Pages retired for single-bit errors",
    Counter.PAGES_DOUBLE_BIT: "Pages retired for double-bit errors",
}


class CounterRose(GpuEvent, frozen=True, kw_only=True, tag="counter_rose"):
    """A counter rose between `since` and `time`. Corrected ECC errors are reported only at a high rate."""

    counter: Counter
    before: int
    after: int
    since: Time

    def describe(self) -> str:
        return f"{_COUNTED[self.counter]} rose from {self.before} to {self.after}"


def is_worth_reporting(counter: Counter, rise: int, within: timedelta) -> bool:
    if counter is Counter.ECC_CORRECTED:
        return rise >= CORRECTED_ERRORS_AN_HOUR * max(1, within / timedelta(hours=1))
    return rise > 0


class CountersRead(GpuEvent, frozen=True, kw_only=True, tag="counters_read"):
    """The first and last value of each counter, and of the Xid gauge, in one file or one run of the agent."""

    tool: str
    first: dict[Counter, int] = {}
    last: dict[Counter, int] = {}
    first_xids: tuple[int, ...] | None = None
    last_xids: tuple[int, ...] | None = None

    def describe(self) -> str:
        return f"Error counters were read from {self.tool}"


class Flag(StrEnum):
    """What a GPU can say about its own state."""

    LOST = "lost"
    RESET_REQUIRED = "reset_required"
    REBOOT_REQUIRED = "reboot_required"
    REMAP_FAILED = "remap_failed"
    SRAM_THRESHOLD = "sram_threshold_exceeded"
    REPAIR_PENDING = "repair_pending"
    P2P_DRAIN_REQUIRED = "p2p_drain_required"
    IMEX_RECOVERY_REQUIRED = "imex_recovery_required"
    UNHEALTHY = "unhealthy"


# The requests that a GPU takes back without having been reset.
WITHOUT_RESET = (Flag.P2P_DRAIN_REQUIRED, Flag.IMEX_RECOVERY_REQUIRED)
# The driver's recovery actions, by their number in NVML and in Xid 154. Their labels change between drivers.
_RECOVERY_ACTIONS = {
    0: None,
    2: Flag.REBOOT_REQUIRED,
    3: Flag.P2P_DRAIN_REQUIRED,
    5: Flag.IMEX_RECOVERY_REQUIRED,
    7: Flag.REBOOT_REQUIRED,
}


def requested_by(recovery_action: int) -> Flag | None:
    """Returns the flag for a recovery action. 1, 4, 6 and any action that is not known yet are resets."""
    return _RECOVERY_ACTIONS.get(recovery_action, Flag.RESET_REQUIRED)


_FLAGGED = {
    Flag.LOST: "The GPU is lost to the driver",
    Flag.RESET_REQUIRED: "The GPU asks for a reset",
    Flag.REBOOT_REQUIRED: "The GPU asks for a node reboot",
    Flag.REMAP_FAILED: "Row remapping has failed",
    Flag.SRAM_THRESHOLD: "SRAM errors are past the replacement threshold",
    Flag.REPAIR_PENDING: "A memory repair waits for a reset",
    Flag.P2P_DRAIN_REQUIRED: "The GPU asks for its peer-to-peer traffic to stop",
    Flag.IMEX_RECOVERY_REQUIRED: "The GPU asks for its IMEX domain to be restored",
    Flag.UNHEALTHY: "AMD's exporter marks the GPU unhealthy",
}


class FlagRaised(GpuEvent, frozen=True, kw_only=True, tag="flag_raised"):
    """The GPU began to report a bad state."""

    flag: Flag

    def describe(self) -> str:
        return _FLAGGED[self.flag]


class GpuReset(GpuEvent, frozen=True, kw_only=True, tag="gpu_reset"):
    """The readings show a reset: a flag that only a reset clears is gone, or a volatile counter fell."""

    def describe(self) -> str:
        return "The GPU was reset"


class Throttled(GpuEvent, frozen=True, kw_only=True, tag="throttled"):
    """Heat or the power brake slowed the GPU from `time` to `last_time`. Power capping does not count."""

    power_brake: bool = False
    temperature_c: float | None = None
    ended: bool = False

    @property
    def version(self) -> int:
        # The end outranks the same interval while it still went on.
        return super().version + (self.ended << 32)

    def describe(self) -> str:
        heat = f" at {self.temperature_c:.0f} C" if self.temperature_c else ""
        return "Slowed by the power brake" if self.power_brake else f"Thermal slowdown{heat}"


class EarlyWarning(GpuEvent, frozen=True, kw_only=True):
    """A reading that predicts a failure of `holders`, from `time` to `last_time`. It may have `ended`."""

    holders: tuple[Holder, ...]
    ended: bool = False

    @property
    def version(self) -> int:
        return super().version + (self.ended << 32)


class MemoryAtRisk(EarlyWarning, frozen=True, kw_only=True, tag="memory_at_risk"):
    """The GPU's memory, or with `host` its holder's own, is near its limit and still growing."""

    host: bool = False
    used_mib: float
    limit_mib: float

    def describe(self) -> str:
        sizes = f"{self.used_mib / 1024:.1f} of {self.limit_mib / 1024:.1f} GiB"
        return f"{'Host' if self.host else 'GPU'} memory is running out: {sizes} and growing"


class GpuQuiet(EarlyWarning, frozen=True, kw_only=True, tag="gpu_quiet"):
    """A GPU has done nothing for its holder for minutes. It is idle, or else `spinning`.

    `released` says that its memory was freed, and `resumed` that the interval ended because work went on.
    If it is not `after_work`, the holder was starting, or the readings begin too late to show any.
    """

    spinning: bool = False
    after_work: bool = True
    released: bool = False
    resumed: bool = False
    power_w: float | None = None
    working_power_w: float | None = None

    def describe(self) -> str:
        state = "reads busy but does no work" if self.spinning else "went quiet"
        has_fallen = self.power_w and self.working_power_w
        power = f": {self.power_w:.0f} W, down from {self.working_power_w:.0f} W" if has_fallen else ""
        return f"GPU {self.pci or self.gpu} {state}{power}"


class GpuWorking(GpuEvent, frozen=True, kw_only=True, tag="gpu_working"):
    """The GPU worked at about one SM clock from `time` to `last_time`. It may have `ended`.

    The figures are those of the first minutes, in readings `step_s` apart. The clock is their upper quartile.
    """

    step_s: float = 0
    model: str = ""
    utilization: float
    clock_mhz: float | None = None
    power_w: float | None = None
    ended: bool = False

    @property
    def version(self) -> int:
        return super().version + (self.ended << 32)

    def describe(self) -> str:
        return f"GPU {self.pci or self.gpu} at work" + (
            f", at {self.clock_mhz:,.0f} MHz" if self.clock_mhz else ""
        )
