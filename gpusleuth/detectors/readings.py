"""Reads a cluster's samples by the hour, and an hour again only when more have arrived for it.

Of a large hour that keeps changing, as the present one does, only the five minutes that changed are read.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from gpusleuth.detectors.observed import CoverageRow, read_coverage
from gpusleuth.detectors.segments import SegmentRow
from gpusleuth.detectors.states import with_states
from gpusleuth.detectors.steps import KeptSteps
from gpusleuth.detectors.thresholds import Thresholds
from gpusleuth.queries.rows import rows_of
from gpusleuth.sql_files import load_sql
from schemas.events.conditions import Condition
from sinks.clickhouse import Store

HOUR = timedelta(hours=1)

_SAMPLES_AT_ONCE = 1_000_000
_READ_WHOLE_UP_TO = 100_000  # samples, which cost as much as the further queries would
# Each query, and how many holders a device must have for it to find anything.
_QUERIES = {"detectors/holders": 1, "detectors/devices": 2}


@dataclass
class Hour:
    """What was read of one hour, when `arrived` samples were stored for it."""

    arrived: int
    observed: list[CoverageRow] = field(default_factory=list)
    segments: list[Condition] = field(default_factory=list)


class Readings:
    def __init__(self, store: Store, cluster: str, thresholds: Thresholds) -> None:
        self._store, self._cluster, self._thresholds = store, cluster, thresholds
        self._arrived: dict[datetime, int] | None = None
        self._hours: dict[datetime, Hour] = {}
        self._steps: dict[datetime, KeptSteps] = {}
        self._used: set[datetime] = set()

    def refresh(self, all_are_new: bool = False) -> list[datetime]:
        """Returns the hours that got samples since the last call, and drops those not read since then."""
        rows = self._store.query(load_sql("detectors/hours"), cluster=self._cluster).rows
        arrived = {datetime.fromisoformat(hour): count for hour, count in rows}
        before = {} if all_are_new else arrived if self._arrived is None else self._arrived
        self._arrived = arrived
        kept, self._used = self._used & arrived.keys(), set()
        self._hours = {hour: each for hour, each in self._hours.items() if hour in kept}
        self._steps = {hour: each for hour, each in self._steps.items() if hour in kept}
        for hour in [hour for hour, each in self._hours.items() if each.arrived != arrived[hour]]:
            del self._hours[hour]
            if arrived[hour] > _READ_WHOLE_UP_TO and hour not in self._steps:
                self._steps[hour] = KeptSteps(self._store, self._cluster, self._thresholds, hour)
        return [hour for hour, count in arrived.items() if before.get(hour) != count]

    def between(self, since: datetime, until: datetime) -> list[Hour]:
        wanted = {hour: count for hour, count in (self._arrived or {}).items() if since <= hour < until}
        self._used |= wanted.keys()
        for hour in (wanted.keys() & self._steps.keys()) - self._hours.keys():
            self._hours[hour] = self._read_new_steps(hour, wanted[hour])
        for batch in self._batches(wanted):
            self._hours |= self._read({hour: Hour(wanted[hour]) for hour in batch})
        return [self._hours[hour] for hour in wanted]

    def _batches(self, wanted: dict[datetime, int]) -> Iterator[Sequence[datetime]]:
        """Yields runs of unread hours, each small enough for the memory of a query."""
        batch: list[datetime] = []
        size = 0
        for hour, count in wanted.items():
            if batch and (hour in self._hours or size + count > _SAMPLES_AT_ONCE):
                yield batch
                batch, size = [], 0
            if hour not in self._hours:
                batch.append(hour)
                size += count
        yield from [batch] if batch else []

    def _read(self, hours: dict[datetime, Hour]) -> dict[datetime, Hour]:
        since, until = min(hours), max(hours) + HOUR
        spare = Hour(0)  # For samples whose hour has yet to be counted.
        observed = read_coverage(self._store, self._cluster, since, until, HOUR)
        for row in observed:
            hours.get(hour_of(row.since), spare).observed.append(row)
        for segment in self._segments(observed, "detectors/sampled_steps", since=since, until=until):
            hours.get(hour_of(segment.time), spare).segments.append(segment)
        return hours

    def _read_new_steps(self, hour: datetime, arrived: int) -> Hour:
        steps = self._steps[hour]
        steps.catch_up()
        observed = steps.observed
        segments = self._segments(observed, "detectors/kept_steps", since=hour, read_ids=steps.read_ids)
        return Hour(arrived, observed, list(segments))

    def _segments(self, observed: list[CoverageRow], steps: str, **parameters: object) -> Iterator[Condition]:
        """Judges the steps that the SQL file `steps` gives."""
        most_holders = max((each.most_holders for each in observed), default=0)
        parameters |= {"cluster": self._cluster, "thresholds": self._thresholds.parameter}
        for name in (name for name, fewest in _QUERIES.items() if most_holders >= fewest):
            found = self._store.query(with_states(steps, "detectors/holdings", name), **parameters)
            for row in rows_of(SegmentRow, found):
                yield from row.segments(self._cluster, self._thresholds)


def hour_of(time: datetime) -> datetime:
    return time.replace(minute=0, second=0, microsecond=0)
