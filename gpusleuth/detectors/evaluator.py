"""Evaluates the conditions of one cluster."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace as with_fields
from datetime import datetime

from msgspec.structs import replace

from gpusleuth.detectors.blindness import find_blindness
from gpusleuth.detectors.coverage import NODE_SILENCES, Coverage
from gpusleuth.detectors.hangs import outside_hangs
from gpusleuth.detectors.intervals import find_intervals, short_pauses
from gpusleuth.detectors.readings import HOUR, Readings, hour_of
from gpusleuth.detectors.revisions import revisions
from gpusleuth.detectors.thresholds import Thresholds
from gpusleuth.periods import Periods
from gpusleuth.sql_files import load_sql
from schemas.events.conditions import Condition
from schemas.incidents import Cause
from schemas.settings import Settings
from sinks.clickhouse import Store
from streams.engine.memory import next_version

_NO_WORK = (Cause.IDLE_GPU, Cause.ZOMBIE_ALLOCATION)
_ENDS_WITH_THE_POD = (*_NO_WORK, Cause.UNDERUSED_GPU)
_OF_A_POD = (*_ENDS_WITH_THE_POD, Cause.UNALLOCATED_ACCESS)
_ONLY_LIVE = ("unheard", "all_silent")
_CATCH_UP = 6 * HOUR

# By cause and what they are about.
_ByKey = defaultdict[tuple[Cause, str], list[Condition]]


class Evaluator:
    """Returns the events that bring the stored conditions into line with the samples, and stores none.

    All that it must remember is in the store, so what the caller fails to send is returned again.
    With `watches_the_fleet`, it is also a condition if no node reports at all, or one never begins to.
    """

    def __init__(self, store: Store, settings: Settings, watches_the_fleet: bool = False) -> None:
        self._store, self._cluster = store, settings.cluster
        self._thresholds = Thresholds(settings.thresholds)
        self._readings = Readings(store, self._cluster, self._thresholds)
        self._watches_the_fleet = watches_the_fleet
        self._reach = 2 * self._thresholds.longest_wait
        self._pending: Periods | None = None

    def judge(self, periods: Periods, now: datetime) -> list[Condition]:
        """Evaluates all that the samples in these periods can bear on."""
        self._readings.refresh()
        # Nothing is known yet of the time after now, unless the readings themselves are dated ahead.
        wider = periods.widened(self._reach)
        last = max((until for _, until in periods), default=now)
        return self._judge_each(wider.within(None, now if last <= now else last + self._reach), now)

    def follow(self, now: datetime, all_are_new: bool = False) -> list[Condition]:
        """Evaluates the present and the hours with new samples. The first call covers the last six hours."""
        if self._pending is None:
            self._pending = Periods()
            self._pending.add(now - _CATCH_UP, now)
        for hour in (*self._readings.refresh(all_are_new), hour_of(now)):
            self._pending.add(hour, hour + HOUR)
        past = self._pending.widened(self._reach).within(None, now)  # A node's clock may be ahead.
        changes = self._judge_each(past, now)
        self._pending = Periods()
        return changes

    def _judge_each(self, periods: Iterable[tuple[datetime, datetime]], now: datetime) -> list[Condition]:
        changes: dict[str, Condition] = {}
        for since, until in periods:
            start = hour_of(since)
            known = self._known(start, changes)
            if (resume_at := min(_resume_times(known), default=start)) < start:
                known = self._known(start := hour_of(resume_at), changes)
            known = [each for each in known if each.time < until]
            for each in self._judge(start, until, known, self._watches_the_fleet and until == now):
                changes[each.id] = replace(each, revision=next_version(each.revision, now))
        # A group's first interval names its incident, so it must arrive first.
        return sorted(changes.values(), key=lambda each: (each.time, each.id))

    def _known(self, since: datetime, changes: dict[str, Condition]) -> list[Condition]:
        stored = self._store.events(load_sql("detectors/intervals"), cluster=self._cluster, since=since)
        latest = {each.id: each for each in stored if isinstance(each, Condition)} | changes
        wanted = (each for each in latest.values() if each.is_open or each.until >= since)
        return sorted((each for each in wanted if not each.withdrawn), key=lambda each: each.time)

    def _judge(
        self, since: datetime, until: datetime, known: list[Condition], is_live: bool
    ) -> Iterator[Condition]:
        hours = self._readings.between(since, until)
        known = [each for each in known if is_live or each.form not in _ONLY_LIVE]
        observed = (each for hour in hours for each in hour.observed)
        coverage = Coverage(self._store, self._cluster, since, until, observed, known, is_live)
        measured = [_cut(each, until) for hour in hours for each in hour.segments if each.time < until]
        blindness = find_blindness(self._store, self._thresholds, coverage, known)
        segments = _by_key([*outside_hangs(measured, self._store, self._cluster, since), *blindness])
        for interval in known:
            # Samples expire before intervals do, and what they showed then is kept.
            is_sampled = interval.cause is not Cause.COLLECTOR_BLIND or interval.form in NODE_SILENCES
            if interval.time < (start := coverage.first_observed if is_sampled else since):
                segments[interval.cause, interval.about].append(_cut(interval, start))
        found = _by_key(self._with_pod_details(list(_intervals(segments, coverage)), coverage))
        before = _by_key(known)
        for key in sorted(found.keys() | before.keys()):
            yield from revisions(found[key], before[key], until)

    def _with_pod_details(self, intervals: Sequence[Condition], coverage: Coverage) -> Iterator[Condition]:
        """Adds what Kubernetes says of the pods, groups by workload, and ends those whose pod has gone."""
        uids = sorted({pod.uid for interval in intervals for pod in interval.pods})
        sql = load_sql("detectors/pod_details")
        rows = self._store.query(sql, cluster=self._cluster, uids=json.dumps(uids)).rows if uids else []
        details = {
            uid: {"workload": name, "owner": owner, "labels": labels} for uid, name, owner, labels, _ in rows
        }
        ended = {uid for uid, *_, has_ended in rows if has_ended}
        for interval in intervals:
            pod_ended = interval.cause in _ENDS_WITH_THE_POD and interval.pods[0].uid in ended
            pods = tuple(replace(pod, **details.get(pod.uid, {})) for pod in interval.pods)
            has_ended = interval.ended or pod_ended or coverage.has_given_up(interval)
            yield _grouped(replace(interval, pods=pods, ended=has_ended))


def _grouped(interval: Condition) -> Condition:
    if interval.cause in _OF_A_POD and interval.pods and (pod := interval.pods[0]).workload:
        return replace(interval, group=f"{pod.namespace}/{pod.workload}")
    return interval


def _resume_times(known: Iterable[Condition]) -> Iterator[datetime]:
    """Yields the times to go on from. A whole cluster's silence also needs the nodes from before it."""
    for interval in known:
        if interval.form == "all_silent":
            yield interval.time - HOUR
        elif interval.is_open:
            yield interval.until


def _intervals(segments: _ByKey, coverage: Coverage) -> Iterator[Condition]:
    for same in segments.values():
        latest = max(same, key=lambda each: each.until)
        observability = coverage.observability(latest)
        if latest.cause is Cause.UNDERUSED_GPU:
            idle = [each for cause in _NO_WORK for each in segments.get((cause, latest.about), ())]
            observability = with_fields(observability, pauses=short_pauses(idle))
        yield from find_intervals(same, observability)


def _cut(segment: Condition, at: datetime) -> Condition:
    return replace(segment, last_time=at) if segment.until > at else segment


def _by_key(conditions: Iterable[Condition]) -> _ByKey:
    alike: _ByKey = defaultdict(list)
    for each in conditions:
        alike[each.cause, each.about].append(each)
    return alike
