"""Times the pages of cost, waste and capacity on the demo's store.

With `--baseline`, another checkout makes the store, and its pages are timed too.
"""

import re
import shutil
import statistics
import subprocess
import sys
import tempfile
from argparse import ArgumentParser
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import requests
from rich.console import Console
from rich.table import Table

from benchmarks.rig import ROOT, Process, until

_GPUSLEUTH = (sys.executable, "-m", "gpusleuth")
_PAGES = ("/cost", "/idle", "/capacity")
_IN_EVERY_PAGE = "research"  # one of the demo's namespaces


class Timing(NamedTuple):
    seconds: float
    cpu_seconds: float


class Server:
    """A checkout's `gpusleuth serve`. The store is embedded, so its CPU time is the server's."""

    def __init__(self, checkout: Path, store: Path, stack: ExitStack) -> None:
        command = [*_GPUSLEUTH, "serve", "--store", str(store), "--port", "0"]
        self._process = Process(command, store.with_suffix(".log"), checkout, {"PYTHONPATH": str(checkout)})
        stack.callback(self._process.kill)
        self._url = until(lambda: re.search(r"http://127.0.0.1:\d+", self._process.log))[0]

    def load(self, page: str) -> Timing:
        before_s = self._process.cpu_s
        answer = requests.get(self._url + page, timeout=600)
        if not answer.ok or _IN_EVERY_PAGE not in answer.text:
            raise SystemExit(f"{page} lacks {_IN_EVERY_PAGE!r}:\n{self._process.log}")
        return Timing(answer.elapsed.total_seconds(), self._process.cpu_s - before_s)


def run(checkout: Path, *arguments: str | Path) -> None:
    subprocess.run([*_GPUSLEUTH, *arguments], cwd=checkout, check=True, capture_output=True)


def medians(servers: list[Server], page: str, rounds: int) -> list[Timing]:
    """The servers take turns, since a machine's speed drifts."""
    turns = [[server.load(page) for server in servers] for _ in range(rounds)]
    return [Timing(*map(statistics.median, zip(*its, strict=True))) for its in zip(*turns, strict=True)]


def main(baseline: Path | None, rounds: int) -> None:
    checkouts = [baseline.resolve(), ROOT] if baseline else [ROOT]
    table = Table("Page", "", *["Baseline", "This checkout", "Ratio"] if baseline else ["This checkout"])
    with ExitStack() as stack:
        scratch, servers = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        run(checkouts[0], "demo", "--store", scratch / "demo")
        for number, checkout in enumerate(checkouts):
            store = shutil.copytree(scratch / "demo", scratch / str(number), symlinks=True)
            run(checkout, "migrate", "--store", store)
            servers.append(Server(checkout, store, stack))
        for page in _PAGES:
            for unit, *times in zip(("Seconds", "CPU seconds"), *medians(servers, page, rounds), strict=True):
                ratio = [times[1] / times[0]] if baseline else []
                table.add_row(page, unit, *(f"{each:.2f}" for each in times + ratio))
    Console().print(table)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--baseline", type=Path, help="the folder of another checkout")
    parser.add_argument("--rounds", type=int, default=7, help="how often each page is loaded")
    main(**vars(parser.parse_args()))
