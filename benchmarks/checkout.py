"""Runs the stages of this checkout or of another, each in its own process, so that one run compares them."""

import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import msgspec

from benchmarks.rig import ROOT
from schemas.events import Event
from schemas.incidents import Incident


class _Answer(msgspec.Struct):
    peak_mb: float
    cpu_s: float = 0
    kinds: set[str] = set()
    incidents: list[Incident] = []


class Stages:
    """A checkout's in-process runner. `cpu_s` and `grown_mb` are what its stages have taken so far."""

    def __init__(self, process: "subprocess.Popen[bytes]") -> None:
        assert process.stdin
        assert process.stdout
        self._requests, self._answers = process.stdin, process.stdout
        self._first = self._last = self._read()
        self.cpu_s = 0.0

    @property
    def grown_mb(self) -> float:
        return self._last.peak_mb - self._first.peak_mb

    def known(self, events: Iterable[Event]) -> list[Event]:
        """Leaves out the kinds of event that were added after the checkout."""
        return [each for each in events if each.kind in self._first.kinds]

    def add(self, events: Iterable[Event], now: datetime) -> list[Incident]:
        return self._ask(type="Add", events=self.known(events), now=now).incidents

    def save(self, snapshot: Path | None = None) -> None:
        """Writes the state to Kafka, as the checkout's workers store it, and to a file for other runners."""
        self._ask(type="Save", snapshot=snapshot and str(snapshot))

    def _ask(self, **request: object) -> _Answer:
        self._requests.write(msgspec.json.encode(request) + b"\n")
        self._requests.flush()
        self._last = self._read()
        self.cpu_s += self._last.cpu_s
        return self._last

    def _read(self) -> _Answer:
        line = self._answers.readline()
        assert line, "the stages' process has ended"
        return msgspec.json.decode(line, type=_Answer)


@contextmanager
def stages_of(checkout: Path, *, as_a_worker: bool, environment: Mapping[str, str] = {}) -> Iterator[Stages]:
    """Stages that run `as_a_worker` tick after each batch, and let a large key cool down."""
    command = [
        sys.executable,
        "-P",
        str(ROOT / "benchmarks/stages_process.py"),
        *["--as-a-worker"] * as_a_worker,
    ]
    environment = {**os.environ, **environment, "PYTHONPATH": str(checkout.resolve())}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment) as process:
        try:
            yield Stages(process)
        finally:
            process.kill()
