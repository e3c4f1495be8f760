"""A large hour is read five minutes at a time, and must come out as if it were read whole."""

import time

import pytest
from msgspec.structs import astuple, replace

from gpusleuth.detectors import readings, steps
from gpusleuth.detectors.readings import Readings
from gpusleuth.detectors.thresholds import Thresholds
from schemas.samples import Holder
from schemas.settings import Threshold
from sinks.clickhouse.operations import Insert
from tests.history import at, holder, pod, samples

IDLE = {"utilization": 0, "memory_used_mib": 0}
THRESHOLDS = Thresholds([Threshold(labels={"tier": "gold"}, underused_below=0.6)])


@pytest.fixture
def periods_read(sampled, monkeypatch):
    """The minutes of the samples that are read for each hour that has changed."""
    monkeypatch.setattr(readings, "_READ_WHOLE_UP_TO", 0)
    periods, read_coverage = [], steps.read_coverage

    def noting(store, cluster, since, until, cut):
        periods.append((since.minute, until.minute))
        return read_coverage(store, cluster, since, until, cut)

    monkeypatch.setattr(steps, "read_coverage", noting)
    return periods


def fleet(since, until):
    return (
        samples("idle", since, until, "ml/idle", **IDLE),
        samples("half", since, until, "ml/half", utilization=0.5),
        samples("by-uid", since, until, Holder(pod_uid="uid-ml/unnamed-0"), **IDLE, node="gpu-8"),
        samples("taken", since, until, "ml/owner", holder("web/thief", unallocated=True)),
        samples("full", since, until, "ml/a", "ml/b", memory_used_mib=81_000, node="gpu-8"),
    )


def first_hour(reader):
    reader.refresh()
    [hour] = reader.between(at(0), at(60))
    observed = (astuple(replace(each, arrivals=each.streamed)) for each in hour.observed)
    return sorted(observed), sorted(hour.segments, key=repr)


def test_late_and_repeated_samples_and_late_pods_give_what_reading_the_whole_hour_does(sampled, periods_read):
    reader = Readings(sampled.store, sampled.cluster, THRESHOLDS)
    sampled.has(*fleet(0, 7))
    reader.refresh()
    reader.between(at(0), at(60))
    sampled.has(*fleet(7, 12), *fleet(17, 23))
    first_hour(reader)

    sampled.has(
        samples("idle", 0, 5, "ml/idle"),  # These replace the idle ones.
        samples("idle", 12, 15, "ml/idle", **IDLE),
        *fleet(23, 27),
        pod("ml/half", labels={"tier": "gold"}),
        pod("ml/unnamed"),
    )
    observed, segments = first_hour(reader)

    assert periods_read == [(0, 25), (0, 5), (10, 15), (20, 30)]
    assert (observed, segments) == first_hour(Readings(sampled.store, sampled.cluster, THRESHOLDS))
    assert [each[:3] for each in observed] == [
        ("gpu-7", at(0), at(15)),
        ("gpu-7", at(17), at(27)),
        ("gpu-8", at(0), at(12)),
        ("gpu-8", at(17), at(27)),
    ]
    assert {each.form for each in segments} == {"idle", "underused", "intruding", "full"}
    idle = [(each.pods[0].name, each.time, each.until) for each in segments if each.form == "idle"]
    assert sorted(idle) == [("idle", at(5), at(25)), ("unnamed", at(0), at(10)), ("unnamed", at(17), at(25))]


def test_all_is_read_again_for_samples_of_no_step_and_before_the_means_expire(
    sampled, periods_read, monkeypatch
):
    hour = steps.KeptSteps(sampled.store, sampled.cluster, THRESHOLDS, at(0))
    sampled.has(samples("idle", 0, 2))
    hour.catch_up()
    hour.catch_up()
    assert periods_read == [(0, 5)]

    from_an_older_sink = f'{{"cluster": "{sampled.cluster}", "hour": {at(0).timestamp():.0f}, "arrived": 1}}'
    sampled.store._connection.run(Insert("sample_hours", from_an_older_sink.encode()))
    hour.catch_up()
    tomorrow = time.time() + 86400
    monkeypatch.setattr(steps.time, "time", lambda: tomorrow)
    hour.catch_up()
    assert periods_read == [(0, 5), (0, 0), (0, 0)]
