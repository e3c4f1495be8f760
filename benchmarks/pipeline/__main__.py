"""Runs each runner from the same state over the same backlog, and checks that the incidents are the same.

The worker then takes the load as it comes. CPU is that of the runner's whole process, and not the broker's.
With `--baseline`, another checkout's worker is measured first, on the kinds of event that it knows.
"""

import argparse
import gc
import os
import signal
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from benchmarks.checkout import stages_of
from benchmarks.fleet import FULL_SIZE
from benchmarks.pipeline.runner_topics import RunnerTopics
from benchmarks.pipeline.scenario import Phase, Scenario, Size, revised
from benchmarks.rig import ROOT, Broker, Process, running_broker, until
from schemas.settings import Topics

CONTENDERS = {
    "usual_faust": sys.executable,
    "quix": str(ROOT / ".services/quix/bin/python"),
    "bare": sys.executable,
}
_IDLE_CORES = 0.1


class Figures(NamedTuple):
    restart_cpu_s: float
    restart_mb: float
    final_mb: float
    backlog_cpu_s: float
    backlog_events_per_cpu_s: float
    live_cpu_s: float
    live_events_per_cpu_s: float
    median_s: float
    p99_s: float


@contextmanager
def started(
    command: list[str], topics: RunnerTopics, scratch: Path, checkout: Path = ROOT
) -> Iterator[Process]:
    """Starts a runner, and waits until it has its state and its partitions, and nothing to do."""
    folder = Path(tempfile.mkdtemp(dir=scratch))
    runner = Process(command, folder / "log", folder, topics.environment | {"PYTHONPATH": str(checkout)})

    def is_idle() -> bool:
        assert runner.running, runner.log
        before = runner.cpu_s
        time.sleep(5)
        return "Correlating" in runner.log and runner.cpu_s - before < 5 * _IDLE_CORES

    try:
        until(is_idle, timeout_s=1800)
        yield runner
    finally:
        runner.kill()


def catch_up(runner: Process, topics: RunnerTopics, send_all: Callable[[], None]) -> float:
    """Gives the runner a backlog, and returns the CPU seconds that it takes."""
    runner.signal(signal.SIGSTOP)
    send_all()
    before = runner.cpu_s
    runner.signal(signal.SIGCONT)
    drain(runner, topics)
    return runner.cpu_s - before


def drain(runner: Process, topics: RunnerTopics) -> None:
    while not topics.is_drained():
        assert runner.running, runner.log
        time.sleep(0.5)


def check(topics: RunnerTopics, first: Phase, last: Phase) -> None:
    found = revised(first.before, (incident for _, incident in topics.incidents()))
    wrong = {id for id in found.keys() | last.after.keys() if found.get(id) != last.after.get(id)}
    assert not wrong, f"{len(wrong)} of {len(last.after)} incidents are wrong, such as {min(wrong)}"


def latencies(topics: RunnerTopics, sent: dict[str, float]) -> list[float]:
    """For each incident, from its last piece of evidence to the first revision that cites that."""
    cited: defaultdict[str, dict[str, float]] = defaultdict(dict)
    visible = {}
    for at, incident in topics.incidents():
        visible[incident.id] = incident.visible
        for each in incident.evidence:
            if each.event in sent:
                cited[incident.id].setdefault(each.event, at)
    last = ((times, max(times, key=sent.__getitem__)) for id, times in cited.items() if visible[id])
    return [times[event] - sent[event] for times, event in last]


def run_worker(
    scenario: Scenario, topics: RunnerTopics, checkout: Path, scratch: Path, busy: bool
) -> Figures:
    backlog, live = scenario.backlog, scenario.live
    with started([sys.executable, "-m", "gpusleuth", "correlate"], topics, scratch, checkout) as worker:
        restart = worker.cpu_s, worker.resident_mb
        print(f"  Restart: {restart[0]:.1f} CPU seconds, {restart[1]:,.0f} MB resident", flush=True)
        records = list(backlog.packed(topics.layout))
        backlog_s = catch_up(worker, topics, lambda: topics.send_all(records))
        check(topics, backlog, backlog)
        backlog_rate = len(backlog.events) / backlog_s
        print(f"  Backlog of {len(backlog.events):,} events: {backlog_rate:,.0f} per CPU-second", flush=True)

        records = list(live.packed(topics.layout))
        with ExitStack() as stack:
            if busy:
                stack.callback(
                    Process([sys.executable, "-c", "while True: pass"], scratch / "busy", scratch).kill
                )
            gc.disable()  # Its pauses would hold up the load.
            stack.callback(gc.enable)
            before_s = worker.cpu_s
            sent = topics.play(records)
            drain(worker, topics)
        live_s, final_mb = worker.cpu_s - before_s, worker.resident_mb
        check(topics, backlog, live)
    cuts = statistics.quantiles(waits := latencies(topics, sent), n=100, method="inclusive")
    live_rate = len(live.events) / live_s
    print(
        f"  At the load's pace: {live_s / live.seconds:.2f} cores, {live_rate:,.0f} events per CPU-second, "
        f"{final_mb:,.0f} MB resident at the end\n"
        f"  Evidence to incident, for {len(waits):,}: median {cuts[49]:.2f} s, p99 {cuts[98]:.2f} s",
        flush=True,
    )
    return Figures(*restart, final_mb, backlog_s, backlog_rate, live_s, live_rate, cuts[49], cuts[98])


def run_contender(name: str, backlog: Phase, broker: Broker, scratch: Path) -> float:
    topics = RunnerTopics(broker.address, name.replace("_", "-"), True)
    arguments = [str(scratch / "snapshot"), str(topics.layout.partitions)]
    with started(
        [CONTENDERS[name], "-m", f"benchmarks.pipeline.{name}", *arguments], topics, scratch
    ) as runner:
        if name == "usual_faust":
            keyed = list(backlog.one_by_one())
            cpu_s = catch_up(runner, topics, lambda: topics.send_keyed(keyed))
        else:
            packed = list(backlog.packed(topics.layout))
            cpu_s = catch_up(runner, topics, lambda: topics.send_all(packed))
    if name != "bare":
        check(topics, backlog, backlog)
    return cpu_s


def measure(checkout: Path, name: str, options: argparse.Namespace, broker: Broker, scratch: Path) -> Figures:
    topics, against = RunnerTopics(broker.address, name, False), options.against if name == "worker" else []
    size = Size(options.nodes, options.history, options.backlog, options.live, options.plain)
    with stages_of(checkout, as_a_worker=False, environment=topics.environment) as stages:
        scenario = Scenario(stages, size, scratch / "snapshot" if against else None)
    load = scenario.backlog.describe(topics.layout)
    print(f"The {name}, in {checkout}\n  Load: {load}, with {scenario.faults_per_s:.1f} faults", flush=True)
    figures = run_worker(scenario, topics, checkout, scratch, options.busy)
    for each in against:
        cpu_s = run_contender(each, scenario.backlog, broker, scratch)
        rate, ratio = len(scenario.backlog.events) / cpu_s, cpu_s / figures.backlog_cpu_s
        print(f"  On the backlog {each} does {rate:,.0f}, and the worker {ratio:.2f} times that", flush=True)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=FULL_SIZE)
    parser.add_argument("--partitions", type=int, default=Topics().partitions)
    parser.add_argument("--history", type=float, default=0, help="seconds of load that the state holds")
    parser.add_argument("--backlog", type=float, default=60, help="seconds")
    parser.add_argument("--live", type=float, default=60, help="seconds")
    parser.add_argument("--plain", action="store_true", help="leave out distributed jobs' sources and faults")
    parser.add_argument("--busy", action="store_true", help="keep a core busy during the live phase")
    parser.add_argument("--baseline", type=Path, help="the folder of another checkout")
    parser.add_argument("--against", nargs="*", choices=CONTENDERS, default=list(CONTENDERS))
    options = parser.parse_args()
    os.environ["GPUSLEUTH_TOPICS__PARTITIONS"] = str(options.partitions)
    with tempfile.TemporaryDirectory() as folder, running_broker(Path(folder, "kafka")) as broker:
        old = options.baseline and measure(
            options.baseline.resolve(), "baseline", options, broker, Path(folder)
        )
        new = measure(ROOT, "worker", options, broker, Path(folder))
    if old:
        print("The worker's figures over the baseline's")
        for name, ours, theirs in zip(Figures._fields, new, old, strict=True):
            print(f"  {name}: {ours / theirs:.2f}")


if __name__ == "__main__":
    main()
