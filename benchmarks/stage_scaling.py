"""Measures how the stages' CPU and memory grow with the fleet, with one job's size, and with time.

The stages run as in a worker, but in one process with a simulated clock, and each case in a new process.
With `--baseline`, another checkout's are measured too, on the kinds of event that it knows.
"""

import argparse
from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path

from benchmarks.checkout import stages_of
from benchmarks.fleet import FULL_SIZE, Fleet
from benchmarks.fleet.jobs import Training
from benchmarks.fleet.nodes import GPUS, Node
from benchmarks.fleet.pods import GpuSlot
from benchmarks.fleet.world import World
from benchmarks.rig import ROOT
from gpusleuth.simulator import CUDA_OOM
from schemas.correlation import Correlation
from schemas.events import Event
from schemas.events.actions import Resolution
from schemas.incidents import Cause, Incident
from streams.engine.conclusions import Stub
from streams.engine.correlator import COOLDOWN_PER_FACT
from streams.runners.in_process import InProcessRunner

START = datetime(2026, 11, 2, tzinfo=UTC)
EVENTS_IN_A_TENTH = 200

Batches = Iterable[tuple[float, list[Event]]]


class Run:
    """One run of the stages, to which `add` gives a batch and a tick."""

    def __init__(self, add: Callable[[list[Event], datetime], list[Incident]]) -> None:
        self._add = add
        self.open: dict[str, Incident] = {}

    def through(self, batches: Batches) -> None:
        for second, events in batches:
            for each in self._add(events, START + timedelta(seconds=second)):
                self.open[each.id] = each
                if each.state != "open":
                    del self.open[each.id]


def batches_of(fleet: Fleet, seconds: range) -> Batches:
    for second in seconds:
        yield second, [event for load in fleet.run_until(second) for event in load.events]


def a_minute_of(run: Run, nodes: int, plain: bool) -> None:
    run.through(batches_of(Fleet(nodes, START, distributed=not plain), range(61)))


def a_job_of(run: Run, pods: int) -> None:
    """Runs a job in which one rank runs out of memory and all others follow, at 2,000 events a second."""
    world = World(0, START)
    world.second = 0
    nodes = [Node(world, number) for number in range(pods // GPUS)]
    job = Training(world, "research", [GpuSlot(node, gpu) for node in nodes for gpu in range(GPUS)])
    world.at(10, lambda: job.lose(job.pods[0], 1, CUDA_OOM))
    events = [event for load in world.run_until(15) for event in load.events]
    starts = range(0, len(events), EVENTS_IN_A_TENTH)
    run.through((tenth / 10, events[at : at + EVENTS_IN_A_TENTH]) for tenth, at in enumerate(starts))
    run.through((len(starts) / 10 + second, []) for second in range(30))
    assert [len(each.pods) for each in run.open.values()] == [pods]


def measured(checkout: Path, case: Callable[[Run, int], None], size: int) -> tuple[float, float]:
    with stages_of(checkout, as_a_worker=True) as stages:
        case(Run(stages.add), size)
    return stages.cpu_s, stages.grown_mb


def compare(checkout: Path, name: str, case: Callable[[Run, int], None], size: int) -> None:
    (small_s, small_mb), (large_s, large_mb) = (measured(checkout, case, each) for each in (size // 10, size))
    print(
        f"  {size // 10:,} to {size:,} {name}: "
        f"{small_s:.1f} to {large_s:.1f} CPU s ({large_s / small_s:.1f} times), "
        f"{small_mb:,.0f} to {large_mb:,.0f} MB",
        flush=True,
    )


def resolution_of(incident: Incident, time: datetime) -> Event:
    return Resolution(
        id=f"resolved:{incident.id}",
        cluster=incident.cluster,
        time=time,
        incident=incident.id,
        about=incident.subject,
    )


def days_of(nodes: int, days: int) -> None:
    """Runs days on which, each morning, a person resolves the incidents that never end by themselves."""
    runner, day_s = InProcessRunner(Correlation(), COOLDOWN_PER_FACT), 86_400
    fleet, correlator = Fleet(nodes, START, distributed=True), runner.correlator
    run = Run(lambda events, now: [*runner.add(events, now), *runner.tick(now)])
    for day in range(days):
        worn = [each for each in run.open.values() if each.cause is Cause.GPU_DEGRADING]
        run.through([(day * day_s, [resolution_of(each, START + timedelta(days=day)) for each in worn])])
        run.through(batches_of(fleet, range(day * day_s, (day + 1) * day_s, 600)))
        entries = [entry for key in correlator for _, entry in correlator.entries(key)]
        stubs = sum(isinstance(each.revision.fact, Stub) for each in entries)
        print(
            f"Day {day + 1} of {nodes} nodes: {len(entries) - stubs:,} entries, "
            f"and {stubs:,} stubs of incidents after {len(fleet.faults):,} faults"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=FULL_SIZE)
    parser.add_argument("--pods", type=int, default=10_000, help="of the large job")
    parser.add_argument("--days", type=int, default=7, help="of churn")
    parser.add_argument("--plain", action="store_true", help="leave out distributed jobs' sources and faults")
    parser.add_argument("--baseline", type=Path, help="the folder of another checkout")
    options = parser.parse_args()
    for checkout in filter(None, (options.baseline, ROOT)):
        print(f"The stages in {checkout}")
        compare(checkout, "nodes", partial(a_minute_of, plain=options.plain), options.nodes)
        compare(checkout, "pods in one job", a_job_of, options.pods)
    days_of(8, options.days)


if __name__ == "__main__":
    main()
