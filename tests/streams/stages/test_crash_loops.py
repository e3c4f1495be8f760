"""A container that keeps failing for longer than the horizon."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from benchmarks.long_runs import as_watched
from gpusleuth.simulator import NCCL_TIMEOUT
from schemas.correlation import Correlation
from schemas.events.pods import ContainerLog
from streams.engine.conclusions import ExpiredRuns, Termination
from streams.runners.in_process import InProcessRunner
from tests.scenarios import correlate


def live(events, horizon=timedelta(hours=3)):
    """The final incidents, the size of the state after each event, and the runner."""
    runner, latest, sizes = InProcessRunner(Correlation(horizon=horizon)), {}, []
    for event in events:
        latest |= {each.id: each for each in (*runner.add([event], event.time), *runner.tick(event.time))}
        sizes.append(len(runner.correlator))
    return [each for each in latest.values() if each.visible], sizes, runner


def unversioned(incidents):
    return {each.id: replace(each, version=0) for each in incidents}


@pytest.fixture
def watched(evidence):
    return lambda: sorted(as_watched(evidence(until="17h")), key=lambda each: each.time)


def test_its_state_stops_growing_and_every_run_still_counts(pod, watched):
    pod.crashes(at="20m", times=50, every="20m")
    events = watched()
    [incident], sizes, runner = live(events)
    assert (incident.cause, incident.pods[0].failures) == ("gpu_oom", 50)
    assert unversioned([incident]) == unversioned(correlate(events, now=events[-1].time))
    assert max(sizes[len(sizes) // 2 :]) == max(sizes[len(sizes) // 2 : len(sizes) * 3 // 4])

    for hour in range(1, 12):
        runner.tick(events[-1].time + timedelta(hours=hour))
    held = [entry.revision.fact for key in runner.correlator for _, entry in runner.correlator.entries(key)]
    assert not [each for each in held if isinstance(each, ExpiredRuns | Termination)]


def test_a_run_that_comes_again_after_it_expired_counts_once(pod, watched):
    pod.crashes(at="20m", times=40, every="20m")
    events = watched()
    *_, runner = live(events)
    assert {each.pods[0].failures for each in runner.add(events, events[-1].time)} <= {40}


@pytest.mark.parametrize(
    ("unlogged", "failures"),
    [
        (range(9, 10), {"gpu_oom": 30}),
        (range(14), {"gpu_oom": 30}),
        (range(29), {"application": 20, "gpu_oom": 10}),
    ],
)
def test_runs_whose_logs_were_missed_each_count_once(pod, watched, unlogged, failures):
    """A later log explains them, as far back as the horizon."""
    pod.crashes(at="20m", times=30, every="5m")
    events = watched()
    logs = [each for each in events if isinstance(each, ContainerLog)]
    missed = {logs[run].id for run in unlogged}
    incidents, *_ = live([each for each in events if each.id not in missed], timedelta(minutes=45))
    assert sorted((each.cause, each.pods[0].failures) for each in incidents) == sorted(failures.items())


def test_a_peer_that_times_out_each_time_stays_a_victim(fleet, node, watched):
    job = fleet.pytorch_job("research", "pretrain")
    first, peer = (job.pod(on=gpu) for gpu in node.gpus[:2])
    first.crashes(at="20m", times=30, every="20m")
    peer.crashes(134, at="21m", times=30, every="20m")
    events = [
        replace(each, raw=NCCL_TIMEOUT) if isinstance(each, ContainerLog) and each.pod == peer.name else each
        for each in watched()
    ]
    [incident], *_ = live(events)
    assert [(each.name, each.role, each.failures) for each in incident.pods] == [
        (first.name, "origin", 30),
        (peer.name, "victim", 30),
    ]
    assert unversioned([incident]) == unversioned(correlate(events, now=events[-1].time))
