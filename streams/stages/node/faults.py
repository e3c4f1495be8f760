"""Says what each GPU event means: how bad it is, what it kills and what puts it right."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cached_property
from typing import get_args

from msgspec.structs import replace

from schemas.events.event import NodeFact
from schemas.events.gpu import Counter, CounterRose, Flag, FlagRaised, XidGauge, requested_by
from schemas.events.kernel import AmdgpuError, FellOffBus, InitFailed, SXid, Xid
from schemas.vendors import Vendor
from streams.catalog.amdgpu import meaning_of_line
from streams.catalog.xids import XIDS, Meaning, Needs

FaultEvent = Xid | SXid | FellOffBus | InitFailed | AmdgpuError | XidGauge | CounterRose | FlagRaised

# One fault's cascade, across GPUs and switches too, is over within this.
CASCADE = timedelta(minutes=1)
NEEDS_IN_ORDER: tuple[Needs, ...] = get_args(Needs)


@dataclass(frozen=True, eq=False)
class Fault:
    """A GPU event and its meaning. `gpu` is a UUID if known, else a PCI address.

    It is None for a switch, and for a line that names no GPU.
    """

    event: NodeFact
    meaning: Meaning
    gpu: str | None

    @property
    def xid(self) -> int | None:
        return self.event.xid if isinstance(self.event, Xid | XidGauge) else None

    @property
    def is_amdgpus(self) -> bool:
        return isinstance(self.event, AmdgpuError)

    @property
    def instance(self) -> str | None:
        return self.event.instance if isinstance(self.event, Xid) else None

    @property
    def time(self) -> datetime:
        return self.event.time

    @cached_property
    def since(self) -> datetime:
        """The earliest time of the fault. A polled reading shows it only some time after it happened."""
        return self.event.since if isinstance(self.event, XidGauge | CounterRose) else self.event.time

    @cached_property
    def until(self) -> datetime:
        return self.event.until

    @property
    def undated(self) -> bool:
        """Whether all that is known is that it happened no later than `time`."""
        return self.event.approximate or isinstance(self.event, FlagRaised)

    @property
    def has_only_an_index(self) -> bool:
        return bool(self.gpu and self.gpu.isdecimal())

    @property
    def finding(self) -> str:
        return self.meaning.finding + (f" (Xid {self.xid})" if self.xid else "")

    def near(self, other: "Fault", within: timedelta = CASCADE) -> bool:
        return self.since - within <= other.until and other.since - within <= self.until


_UNLISTED = Meaning("notice", "process", "restart", "reported an error")
_MINOR_LINK_ERROR = Meaning("notice", "process", "restart", "had an NVLink error")
_HARMLESS_LINK_BITS = 1 << 0 | 1 << 23 | 1 << 30
_ALWAYS_FATAL_SXIDS = {12020, 22003, 22011, *range(23001, 23018)}
_CAUSED_BY = re.compile(r"caused by previous Xid (\d{1,5})\b", re.IGNORECASE)
_RECOVERY = re.compile(r"\) to 0x([0-9a-f]{1,8})\b", re.IGNORECASE)

_STATES: dict[Counter | Flag, Meaning] = {
    Counter.ECC_UNCORRECTED: XIDS[48],
    Counter.ECC_CORRECTED: XIDS[92],
    Counter.ROWS_CORRECTABLE: Meaning("wear", "nothing", "reset", "is wearing out: rows were remapped"),
    Counter.ROWS_UNCORRECTABLE: Meaning("wear", "nothing", "reset", "is wearing out: rows were remapped"),
    Counter.PAGES_SINGLE_BIT: Meaning("wear", "nothing", "reset", "is wearing out: pages were retired"),
    Counter.PAGES_DOUBLE_BIT: Meaning("wear", "nothing", "reset", "is wearing out: pages were retired"),
    Flag.REPAIR_PENDING: XIDS[63],
    Flag.LOST: Meaning("failure", "gpu", "reboot", "is lost to its driver"),
    Flag.RESET_REQUIRED: Meaning("failure", "process", "reset", "asks for a reset"),
    Flag.REBOOT_REQUIRED: Meaning("failure", "process", "reboot", "asks for a reboot"),
    # As Xid 154 does, these follow a fault that may lie elsewhere, such as on a peer or a switch.
    Flag.P2P_DRAIN_REQUIRED: Meaning(
        "echo", "nothing", "p2p_drain", "asks for its peer-to-peer traffic to stop"
    ),
    Flag.IMEX_RECOVERY_REQUIRED: Meaning(
        "echo", "nothing", "imex_recovery", "asks for its IMEX domain to be restored"
    ),
    Flag.REMAP_FAILED: replace(XIDS[64], kills="nothing"),
    Flag.SRAM_THRESHOLD: Meaning("failure", "nothing", "repair", "is past NVIDIA's limit for SRAM errors"),
    Flag.UNHEALTHY: Meaning("failure", "process", "reset", "is marked unhealthy by AMD's exporter"),
}
_STATES_ON_AMD: dict[Counter, str] = {
    Counter.ECC_UNCORRECTED: "amdgpu.uncorrectable-memory",
    Counter.ECC_CORRECTED: "amdgpu.corrected-memory",
}


def meaning_of(event: FaultEvent, logged: Sequence[Xid] = (), vendor: Vendor = "nvidia") -> Meaning:
    """Says what the event means. `logged` are all of the node's Xids."""
    match event:
        case Xid() if (cause := _unlogged_cause(event, logged)) is not None:
            named = XIDS.get(cause, _UNLISTED)
            return replace(named, finding=f"{named.finding} (Xid {cause}), and ended its processes")
        case Xid():
            return _xid(event.xid, event.text)
        case XidGauge():
            return _xid(event.xid, None)
        case SXid() if event.fatal or event.xid in _ALWAYS_FATAL_SXIDS:
            return Meaning("link", "process", "reboot", f"had a fatal error (SXid {event.xid})")
        case SXid():
            return Meaning("notice", "nothing", "restart", f"had an error (SXid {event.xid})")
        case FellOffBus():
            return XIDS[79]
        case InitFailed():
            return replace(XIDS[143], needs="reboot")
        case AmdgpuError():
            return meaning_of_line(event.text, event.count)
        case CounterRose() if vendor == "amd" and event.counter in _STATES_ON_AMD:
            return replace(_STATES[event.counter], id=_STATES_ON_AMD[event.counter])
        case CounterRose():
            return _STATES[event.counter]
        case FlagRaised():
            return _STATES[event.flag]


def with_nearest_addresses(lines: Sequence[AmdgpuError]) -> list[AmdgpuError]:
    """Gives each of amdgpu's lines that has no address that of the nearest line in its cascade.

    The lines are oldest first. Of two that are as near the later wins, since a reset follows a hang.
    """
    addressed = [each for each in lines if each.pci]

    def located(line: AmdgpuError) -> AmdgpuError:
        at = bisect_left(addressed, line.time, key=lambda each: each.time)
        around = reversed(addressed[max(at - 1, 0) : at + 1])
        nearest = min(around, key=lambda each: abs(each.time - line.time), default=None)
        is_near = nearest is not None and nearest.time - CASCADE <= line.time <= nearest.until + CASCADE
        return replace(line, pci=nearest.pci) if nearest and is_near else line

    return [each if each.pci else located(each) for each in lines]


def says_recovered(event: Xid) -> bool:
    return event.xid == 154 and _recovery(event.text) == 0


def _unlogged_cause(event: Xid, logged: Sequence[Xid]) -> int | None:
    """Returns the fault that an Xid 45 names as its cause, if that fault's own line was lost."""
    named = _CAUSED_BY.search(event.text) if event.xid == 45 else None
    if named is None:
        return None
    lines = (each for each in logged if each.xid == int(named[1]) and each.time <= event.until + CASCADE)
    return None if any(_is_more_than_a_notice(each) for each in lines) else int(named[1])


def _is_more_than_a_notice(event: Xid) -> bool:
    return _xid(event.xid, event.text).kind != "notice"


def _xid(code: int, text: str | None) -> Meaning:
    """Says what an Xid means. The line's `text` can change that, and the gauge has none."""
    meaning = XIDS.get(code, _UNLISTED)
    if code in range(144, 151) and not re.search(r"(?<![\w-])Fatal\b", text or "", re.IGNORECASE):
        return _MINOR_LINK_ERROR
    if text is None:
        return meaning
    register = re.search(r"link \d+\(0x([0-9a-f]+)", text, re.IGNORECASE)
    if code == 74 and register and (bits := int(register[1], 16)) and not bits & ~_HARMLESS_LINK_BITS:
        return _MINOR_LINK_ERROR
    if code == 64 and "already pending" in text.lower():
        return XIDS[63]
    if code == 94 and "rst: yes" in text.lower():
        return replace(meaning, needs="reset")
    if code == 154 and (request := requested_by(_recovery(text) or 0)):
        return replace(meaning, needs=_STATES[request].needs, finding=_STATES[request].finding)
    return meaning


def _recovery(text: str) -> int | None:
    return int(found[1], 16) if (found := _RECOVERY.search(text)) else None
