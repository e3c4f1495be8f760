"""Tells from one GPU's readings when it works and at what clock, and when it has stopped working.

The utilisation counter says only that a kernel runs, and one that waits in a collective runs for ever. Such
a kernel leaves the memory alone and draws little, steady power. Power is compared with what the same GPU drew
while it worked for the same holder.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from collectors.gpu.idle_power import near_idle_by_rating_w, near_idle_w
from collectors.gpu.readings import ClockReason, Reading
from schemas.events.gpu import QUIET_FOR, GpuQuiet, GpuWorking
from schemas.samples import BUSY_THRESHOLD, Holder, Sample

_WORKING = 0.3  # of the time
_SPINNING = 0.9
# A collective that waits keeps up to a quarter of the SMs, and reads next to no memory.
_MOST_WAITING_SMS = 0.4
_MOST_WAITING_MEMORY, _IDLE_MEMORY = 0.05, 0.01
_MOST_WAITING_TENSORS = 0.02
_POWER_FELL = 0.8
_STEADY_W, _STEADY_SHARE = 8, 0.04  # how far it strays, as the card cools and by the sensor's noise
_CLOCK_FELL = 0.8
_HELD_DOWN = sum(ClockReason)

_HAS_WORKED = timedelta(minutes=3)  # longer than the bursts of a start-up
_FEWEST_READINGS = 3
_LONGER_THAN_BEFORE = 1.5
_LONGEST_PAUSE = timedelta(minutes=30)
_SAVING_BYTES_PER_S = 10 * 2**20
_MORE_THAN_A_SPIKE = timedelta(minutes=1)
_IN_USE = 0.01  # of the memory

_WINDOW = timedelta(minutes=3)
_SAME_CLOCK = (0.85, 1.1)
_OTHER_POWER = 2
_GAP = timedelta(minutes=5)


class WorkWatch:
    """Tracks one GPU's work. Each interval is sent when it begins, and again when it has `ended`."""

    def __init__(self) -> None:
        self._uses: dict[tuple[str, str, str], _HolderUse] = {}

    def observe(self, reading: Reading) -> Iterator[GpuQuiet | GpuWorking]:
        shown = {
            (sample.instance, holder.namespace, holder.pod): (sample, holder)
            for sample in (reading.card, *reading.slices)
            for holder in _holders(sample)
        }
        for key in [key for key in self._uses if key not in shown]:
            yield from self._uses.pop(key).end()
        for key, (sample, holder) in shown.items():
            if _busy(sample) is not None:
                use = self._uses.get(key) or self._uses.setdefault(key, _HolderUse(holder, sample.time))
                yield from use.observe(sample, holder, reading)

    def progress(self) -> Iterator[GpuQuiet | GpuWorking]:
        for use in self._uses.values():
            yield from filter(None, (use.working, use.quiet))


@dataclass
class _Pause:
    """Readings with no work. `waited` counts only the time in which the holder was not saving or loading."""

    since: datetime
    waited: timedelta = timedelta(0)
    readings: int = 0
    power_w: float | None = None  # its level while it spun


@dataclass
class _HolderUse:
    """One holder's use of a card or a MIG slice. `power_w` and `clock_mhz` are its levels at work."""

    holder: Holder
    last: datetime
    step: timedelta | None = None
    power_w: float | None = None
    clock_mhz: float | None = None
    worked: timedelta = timedelta(0)
    longest_pause: timedelta = timedelta(0)
    pause: _Pause | None = None
    window: list[Sample] = field(default_factory=list)
    working: GpuWorking | None = None
    quiet: GpuQuiet | None = None

    def observe(self, sample: Sample, holder: Holder, reading: Reading) -> Iterator[GpuQuiet | GpuWorking]:
        step, before, self.last = sample.time - self.last, self.last, sample.time
        if step > max(_GAP, 2.5 * (self.step or step)):
            yield from self._end_working()
            self.pause = self.pause if self.quiet else None
            before, step = sample.time, timedelta(0)
        self.step = step or self.step
        if self._is_still(sample):
            self.pause = self.pause or _Pause(before)
            yield from self._paused(self.pause, sample, holder, step, reading)
        elif not self.quiet or sample.time - self.quiet.until >= _MORE_THAN_A_SPIKE:
            yield from self._resumed()
            if (_busy(sample) or 0) >= _WORKING:
                yield from self._worked(sample, step, reading)
        if self.working and sample.time - self.working.until >= QUIET_FOR:
            yield from self._end_working()

    def end(self) -> Iterator[GpuQuiet | GpuWorking]:
        yield from self._end_working()
        if self.quiet:
            yield replace(self.quiet, ended=True)

    def _is_still(self, sample: Sample) -> bool:
        if (sample.tensor_activity or 0) > _MOST_WAITING_TENSORS:
            return False
        if (_busy(sample) or 0) < BUSY_THRESHOLD:
            return True
        if (sample.memory_activity or 0) > _MOST_WAITING_MEMORY:
            return False
        return (sample.sm_activity is not None and sample.sm_activity < BUSY_THRESHOLD) or self._spins(sample)

    def _spins(self, sample: Sample) -> bool:
        """Whether a kernel runs that does no work. Of several holders, nobody can say whose the power is."""
        if not sample.power_w or (_busy(sample) or 0) < _SPINNING or _is_shared(sample):
            return False
        if (sample.sm_activity or 0) > _MOST_WAITING_SMS:
            return False
        if _is_memory_idle(sample):
            return self.power_w is None or sample.power_w <= _POWER_FELL * self.power_w
        # A power cap or a slowdown lowers the clock with the power. A card that waits keeps its full clock.
        is_held_down = (sample.clock_reasons or 0) & _HELD_DOWN or (
            sample.sm_clock_mhz and sample.sm_clock_mhz < _CLOCK_FELL * (self.clock_mhz or 0)
        )
        return sample.power_w <= near_idle_w(sample.model, self.power_w or 0) and not is_held_down

    def _paused(
        self, pause: _Pause, sample: Sample, holder: Holder, step: timedelta, reading: Reading
    ) -> Iterator[GpuQuiet]:
        self.window.clear()
        spins = (_busy(sample) or 0) >= _SPINNING
        if spins and self.working:  # the peers of a very slow GPU do little but wait, and their clock counts
            self.working = replace(self.working, last_time=sample.time)
        if self.quiet:
            pause.waited += step
            self.quiet = replace(self.quiet, last_time=sample.time)
            return
        if spins and sample.power_w and not _is_memory_idle(sample):
            level = pause.power_w or sample.power_w
            if abs(sample.power_w - level) > max(_STEADY_W, _STEADY_SHARE * (self.power_w or 0)):
                pause, level = _Pause(sample.time - step), sample.power_w
            pause.power_w = level + (sample.power_w - level) / min(pause.readings + 1, 4)
            self.pause = pause
        pause.readings += 1
        pause.waited += step * ((holder.io_bytes_per_s or 0) < _SAVING_BYTES_PER_S)
        # A job that once went on after a long pause, such as a checkpoint, will pause like that again.
        # Shorter pauses change nothing, since the job's timeout may still be the default.
        due = QUIET_FOR
        if self.longest_pause >= QUIET_FOR:
            due = min(_LONGER_THAN_BEFORE * self.longest_pause, _LONGEST_PAUSE)
        after_work = self.worked >= _HAS_WORKED
        if pause.waited >= due and pause.readings >= _FEWEST_READINGS and (after_work or _waits(sample)):
            self.quiet = GpuQuiet(
                **self._event("quiet", sample, pause.since, reading),
                last_time=sample.time,
                holders=(holder,) if holder.pod else (),
                spinning=spins,
                after_work=after_work,
                released=sample.memory_used_mib is not None and not _is_in_use(sample),
                power_w=sample.power_w and round(sample.power_w),
                working_power_w=round(self.power_w) if self.power_w and after_work else None,
            )
            yield self.quiet

    def _resumed(self) -> Iterator[GpuQuiet]:
        if self.pause and self.pause.power_w and self.pause.waited < _WINDOW:
            # Such dips are part of the work. Without them, its level would rise to that of its peaks.
            for _ in range(self.pause.readings):
                self.power_w = _level(self.power_w, self.pause.power_w)
        elif self.pause and self.worked >= _HAS_WORKED:
            self.longest_pause = max(self.longest_pause, self.pause.waited)
        if self.quiet:
            yield replace(self.quiet, ended=True, resumed=True)
        self.pause = self.quiet = None

    def _worked(self, sample: Sample, step: timedelta, reading: Reading) -> Iterator[GpuWorking]:
        self.worked += step
        self.power_w = _level(self.power_w, sample.power_w)
        self.clock_mhz = _level(self.clock_mhz, sample.sm_clock_mhz)
        self.window.append(sample)
        if sample.time - self.window[0].time + step < _WINDOW:
            return
        shown, self.window = self._summary(self.window, reading), []
        if self.working and _is_alike(self.working, shown):
            self.working = replace(self.working, last_time=sample.time)
            return
        if self.working:
            yield replace(self.working, last_time=shown.time, ended=True)
        self.working = shown
        yield shown

    def _summary(self, window: list[Sample], reading: Reading) -> GpuWorking:
        clocks = sorted(each.sm_clock_mhz for each in window if each.sm_clock_mhz)
        powers = [each.power_w for each in window if each.power_w]
        first = window[0]
        return GpuWorking(
            **self._event("working", first, first.time, reading),
            last_time=window[-1].time,
            step_s=round(self.step.total_seconds()) if self.step else 0,
            model=first.model,
            utilization=round(fmean(_busy(each) or 0 for each in window), 2),
            clock_mhz=round(clocks[len(clocks) * 3 // 4]) if clocks else None,
            power_w=round(fmean(powers)) if powers else None,
        )

    def _event(self, kind: str, sample: Sample, since: datetime, reading: Reading) -> dict[str, Any]:
        return reading.event(kind, sample.instance, self.holder.namespace, self.holder.pod) | {"time": since}

    def _end_working(self) -> Iterator[GpuWorking]:
        if self.working:
            yield replace(self.working, ended=True)
        self.working, self.window = None, []


def _holders(sample: Sample) -> list[Holder]:
    """The pods that hold the device. If it is in use and none is named, an empty holder stands for them."""
    return [each for each in sample.holders if each.pod] or [Holder()] * _is_in_use(sample)


def _is_in_use(sample: Sample) -> bool:
    return (sample.memory_used_mib or 0) > _IN_USE * (sample.memory_total_mib or 0)


def _is_memory_idle(sample: Sample) -> bool:
    return sample.memory_activity is not None and sample.memory_activity <= _IDLE_MEMORY


def _waits(sample: Sample) -> bool:
    """Whether a program has the GPU open and does nothing on it, judged with no work to compare with."""
    is_near_idle = 0 < (sample.power_w or 0) <= near_idle_by_rating_w(sample.model)
    return _is_in_use(sample) and _is_memory_idle(sample) and is_near_idle


def _is_shared(sample: Sample) -> bool:
    return len({(each.namespace, each.pod) for each in sample.holders if each.pod}) > 1


def _busy(sample: Sample) -> float | None:
    """The share of the time that a kernel ran. A MIG slice has no counter, and a card's can stick at 0."""
    readings = (sample.utilization, sample.graphics_activity, sample.sm_activity)
    return max((each for each in readings if each is not None), default=None)


def _level(level: float | None, value: float | None) -> float | None:
    """A moving average that rises faster than it falls, so that a slow start is soon forgotten."""
    if not level or not value:
        return level or value
    return level + (value - level) * (0.2 if value > level else 0.1)


def _is_alike(known: GpuWorking, new: GpuWorking) -> bool:
    lowest, highest = (share * (known.clock_mhz or 0) for share in _SAME_CLOCK)
    has_risen = known.power_w and (new.power_w or 0) > _OTHER_POWER * known.power_w
    return lowest <= (new.clock_mhz or 0) <= highest and not has_risen
