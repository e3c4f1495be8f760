"""Measures each round of `evaluate` through an hour, the rollup of that hour, and the bytes that it takes.

The fleet is copies of 1,000 simulated GPUs, stored a minute at a time. This process owns the store, and a
round costs its CPU and the evaluator's. Another checkout's evaluator reads the same store, in the minutes
that are shown and the one before each, and must find the same conditions.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

import msgspec
from msgspec.structs import replace
from rich.console import Console
from rich.table import Table

from benchmarks.fleet import Fleet
from benchmarks.rig import ROOT
from schemas.events.conditions import Condition
from schemas.samples import Sample
from schemas.settings import Retention
from sinks.clickhouse import Store, rollups, schema
from sinks.clickhouse.folder import Folder
from sinks.clickhouse.operations import Insert

_START = datetime.now(UTC).replace(minute=0, second=0, microsecond=0) - timedelta(hours=2)
_NODES = 125
_SHOWN = (5, 30, 60)
_MORE_NODES = (ROOT / "benchmarks/sql/more_nodes.sql").read_text()
_SIZES = "SELECT table, sum(bytes_on_disk), sum(rows) FROM system.parts WHERE active GROUP BY table"
_TABLES_OF = {
    "a sample": ["sample_rows"],
    "an event": ["event_rows", "pod_rows", "node_rows", "health_rows", "capacity_rows"],
    "a GPU's hour of rollups": ["usage_rows", "wear_rows"],
}


@dataclass
class Cost:
    cpu_s: float = 0
    peak_mb: float = 0

    def __str__(self) -> str:
        return f"{self.cpu_s:.1f} CPU s, {self.peak_mb:.0f} MB"


@contextmanager
def measured(store: Store) -> Iterator[Cost]:
    """Measures this process, once the store's merges are done."""
    while store.query("SELECT count() FROM system.merges").rows != [[0]]:
        time.sleep(0.2)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    began = time.process_time()
    yield (cost := Cost())
    cost.cpu_s += time.process_time() - began
    cost.peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1024


class Checkout:
    """The evaluator of some source, and what its round cost in each minute."""

    def __init__(self, source: Path, folder: str, stack: ExitStack) -> None:
        self.rounds: dict[int, Cost] = {}
        command = [sys.executable, "-P", str(Path(__file__).with_name("evaluator.py")), folder]
        environment = os.environ | {"PYTHONPATH": str(source.resolve())}
        self._process = stack.enter_context(
            subprocess.Popen(
                command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
            )
        )

    def run_round(self, store: Store, minute: int) -> list[Condition]:
        assert self._process.stdin
        assert self._process.stdout
        with measured(store) as self.rounds[minute]:
            print(_START + timedelta(minutes=minute), file=self._process.stdin, flush=True)
            answer = self._process.stdout.readline()
        cpu_s, changes = msgspec.json.decode(answer, type=tuple[float, list[Condition]])
        self.rounds[minute].cpu_s += cpu_s
        return changes


def stored_minutes(connection: Folder, times: int, idle: float) -> Iterator[int]:
    """Stores each minute of the hour, and then yields its number."""
    store, fleet = Store(connection), Fleet(_NODES, _START, samples=True)
    resting = {node.name for node in fleet.nodes[: round(idle * _NODES)]}

    def as_read(sample: Sample) -> Sample:
        if sample.node not in resting:
            return sample
        holders = tuple(replace(each, cpu_cores=0) for each in sample.holders)
        return replace(sample, utilization=0, sm_activity=0, power_w=70, holders=holders)

    for minute in range(1, 61):
        loads = list(fleet.run_until(60 * minute))
        samples = [as_read(sample) for load in loads for sample in load.samples]
        store.add_events([event for load in loads if load.second > 0 for event in load.events])
        store.add_samples(samples)
        taken = [each.time for each in samples]
        store.execute(_MORE_NODES, copies=times - 1, since=min(taken), until=max(taken))
        if arrivals := rollups.arrivals(samples) * (times - 1):
            connection.run(Insert("sample_hours", msgspec.json.Encoder().encode_lines(arrivals)))
        yield minute


def judge(store: Store, minutes: Iterator[int], ours: Checkout, others: Sequence[Checkout]) -> int:
    """Returns how many conditions were found."""
    found: set[str] = set()
    for minute in minutes:
        changes = ours.run_round(store, minute)
        for other in others if minute in _SHOWN or minute + 1 in _SHOWN else ():
            if other.run_round(store, minute) != changes:
                raise SystemExit(f"The checkouts find different conditions at minute {minute}")
        store.add_events(changes)
        found.update(each.id for each in changes)
    return len(found)


def sizes(store: Store) -> str:
    """The bytes that each thing takes, in all the tables that it fills."""
    for table, *_ in store.query(_SIZES).rows:
        store.execute(f"OPTIMIZE TABLE {table} FINAL")
    tables = {table: (size, rows) for table, size, rows in store.query(_SIZES).rows}
    return ", ".join(
        f"{sum(tables.get(name, (0,))[0] for name in names) / tables[names[0]][1]:.0f} for {what}"
        for what, names in _TABLES_OF.items()
    )


def table_of(gpus: int, checkouts: Sequence[Checkout]) -> Table:
    table = Table(
        f"A round for {gpus:,} GPUs", *("This checkout", "The other", "Ratio")[: 2 * len(checkouts) - 1]
    )
    rows = {f"At minute {minute}": [each.rounds[minute] for each in checkouts] for minute in _SHOWN}
    rows["The costliest"] = [max(each.rounds.values(), key=lambda cost: cost.cpu_s) for each in checkouts]
    for name, costs in rows.items():
        table.add_row(name, *map(str, costs), *(f"{costs[0].cpu_s / each.cpu_s:.3f}" for each in costs[1:]))
    return table


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--times", type=int, default=10, help="100 gives 100,000 GPUs, and 1 the bytes")
    parser.add_argument("--idle", type=float, default=0, help="the share of the GPUs that are held and idle")
    parser.add_argument("--against", type=Path, help="the source of another checkout")
    options, console = parser.parse_args(), Console()
    gpus = 8 * _NODES * options.times
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        store = Store(connection := stack.enter_context(closing(Folder(Path(folder), serve=True))))
        schema.prepare(connection, Retention())
        ours, *others = (Checkout(each, folder, stack) for each in (ROOT, options.against) if each)
        conditions = judge(store, stored_minutes(connection, options.times, options.idle), ours, others)
        console.print(table_of(gpus, [ours, *others]))
        console.print("CPU s in each minute:", *(f"{each.cpu_s:.1f}" for each in ours.rounds.values()))
        console.print(f"Conditions found: {conditions}")
        with measured(store) as rollup:
            store.roll_up()
        if store.query("SELECT uniqExact(gpu) FROM usage_rows").rows != [[gpus]]:
            raise SystemExit("Not every GPU was rolled up")
        console.print(f"Rolling up the hour: {rollup}")
        if options.times == 1:  # Copies would compress too well.
            console.print(f"Bytes on disk: {sizes(store)}")


if __name__ == "__main__":
    main()
