"""Times the pages of cost, waste and capacity against an earlier commit's, on that commit's demo."""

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
    """`gpusleuth serve` from the source in `tree`. The store is embedded, so its CPU time is the server's."""

    def __init__(self, tree: Path, store: Path, stack: ExitStack) -> None:
        command = [*_GPUSLEUTH, "serve", "--store", str(store), "--port", "0"]
        self._process = Process(command, store.with_suffix(".log"), tree, {"PYTHONPATH": str(tree)})
        stack.callback(self._process.kill)
        self._url = until(lambda: re.search(r"http://127.0.0.1:\d+", self._process.log))[0]

    def load(self, page: str) -> Timing:
        before_s = self._process.cpu_s
        answer = requests.get(self._url + page, timeout=600)
        if not answer.ok or _IN_EVERY_PAGE not in answer.text:
            raise SystemExit(f"{page} lacks {_IN_EVERY_PAGE!r}:\n{self._process.log}")
        return Timing(answer.elapsed.total_seconds(), self._process.cpu_s - before_s)


def unpack(commit: str, tree: Path) -> None:
    archive = tree.with_suffix(".tar")
    subprocess.run(["git", "archive", "--output", archive, commit], cwd=ROOT, check=True)
    shutil.unpack_archive(archive, tree)


def run(tree: Path, *arguments: str | Path) -> None:
    subprocess.run([*_GPUSLEUTH, *arguments], cwd=tree, check=True, capture_output=True)


def medians(servers: list[Server], page: str, rounds: int) -> list[Timing]:
    """The servers take turns, since a machine's speed drifts."""
    turns = [[server.load(page) for server in servers] for _ in range(rounds)]
    return [Timing(*map(statistics.median, zip(*its, strict=True))) for its in zip(*turns, strict=True)]


def main(commit: str, rounds: int) -> None:
    table = Table("Page", f"Seconds at {commit}", "Now", "Ratio", "CPU seconds", "Now", "Ratio")
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        earlier, store, copy = scratch / "earlier", scratch / "store", scratch / "copy"
        unpack(commit, earlier)
        run(earlier, "demo", "--store", store)
        shutil.copytree(store, copy, symlinks=True)
        run(ROOT, "migrate", "--store", copy)
        servers = [Server(earlier, store, stack), Server(ROOT, copy, stack)]
        for page in _PAGES:
            pairs = zip(*medians(servers, page, rounds), strict=True)
            table.add_row(page, *(f"{each:.2f}" for then, now in pairs for each in (then, now, now / then)))
    Console().print(table)


if __name__ == "__main__":
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="ce67a53")
    parser.add_argument("--rounds", type=int, default=7, help="how often each page is loaded")
    main(**vars(parser.parse_args()))
