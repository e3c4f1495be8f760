"""Runs the stages of whichever checkout is on the path, for `benchmarks.checkout`, which starts it.

Each line of its input is a request, and each line of its output an answer. It imports nothing else of
`benchmarks`, and knows where version 0.1.0 had its modules, since the figures are compared with that.
"""

import gc
import sys
import time
from collections import defaultdict
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any, get_args

import msgspec

import streams
from schemas.events import AnyEvent
from schemas.settings import load_settings
from schemas.topics import Layout


class Add(msgspec.Struct, tag=True):
    events: list[AnyEvent]
    now: datetime


class Save(msgspec.Struct, tag=True):
    snapshot: str | None


class Today:
    def __init__(self, as_a_worker: bool) -> None:
        from streams.engine.correlator import COOLDOWN_PER_FACT
        from streams.engine.packing import PackedMemories
        from streams.runners.in_process import InProcessRunner
        from streams.runners.kafka.shard import name_of_rules

        rules = load_settings().correlation
        self._memories = PackedMemories(rules.horizon, name_of_rules(rules), {})
        self.runner = InProcessRunner(rules, COOLDOWN_PER_FACT * as_a_worker, self._memories)

    def forget_changes(self) -> None:
        self._memories.unsaved = {}

    def save(self, keys: list[Any], partition: int) -> None:
        from sinks.kafka.fencing import state_writer
        from streams.runners.kafka.changelog import Changelog

        changelog = Changelog(load_settings(), partition, state_writer)
        changelog.begin_with({})
        for at in range(0, len(keys), 5000):
            changelog.write(self._memories.pieces_of(keys[at : at + 5000]))


class FirstVersion:
    def __init__(self, as_a_worker: bool) -> None:
        cooldown = import_module("streams.correlator").REST * as_a_worker
        self.runner = import_module("streams.in_process").InProcessRunner(
            load_settings().correlation, cooldown
        )

    def forget_changes(self) -> None:
        pass

    def save(self, keys: list[Any], partition: int) -> None:
        entries = dict(each for key in keys for each in self.runner.correlator.entries(key))
        import_module("streams.worker.changelog").Changelog(load_settings(), partition).begin_with(entries)


def _add(stages: Today | FirstVersion, request: Add, as_a_worker: bool) -> dict[str, object]:
    began_s = time.process_time()
    incidents = stages.runner.add(request.events, request.now)
    if as_a_worker:
        incidents += stages.runner.tick(request.now)
    stages.forget_changes()
    return {"cpu_s": time.process_time() - began_s, "incidents": incidents}


def _save(stages: Today | FirstVersion, request: Save) -> dict[str, object]:
    layout, correlator, keys = Layout(load_settings()), stages.runner.correlator, defaultdict(list)
    for key in correlator:
        keys[layout.partition(*key)].append(key)
    for partition, its_keys in keys.items():
        stages.save(its_keys, partition)
    if request.snapshot:
        states = {"/".join(key): msgspec.json.encode(list(correlator.entries(key))) for key in correlator}
        Path(request.snapshot).write_bytes(msgspec.msgpack.encode(states))
    return {}


def _answer(fields: dict[str, object]) -> None:
    # `getrusage` would begin with the parent's peak.
    peak_mb = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) / 1000
    sys.stdout.buffer.write(msgspec.json.encode(fields | {"peak_mb": peak_mb}) + b"\n")
    sys.stdout.buffer.flush()


def main(as_a_worker: bool) -> None:
    if not as_a_worker:
        gc.disable()  # Nothing is timed, and the stages make no cycles.
    is_first_version = (Path(streams.__path__[0]) / "in_process.py").exists()
    stages = (FirstVersion if is_first_version else Today)(as_a_worker)
    _answer({"kinds": [each.__struct_config__.tag for each in get_args(AnyEvent)]})
    for request in map(msgspec.json.Decoder(Add | Save).decode, sys.stdin.buffer):
        _answer(_add(stages, request, as_a_worker) if isinstance(request, Add) else _save(stages, request))


if __name__ == "__main__":
    main("--as-a-worker" in sys.argv)
