"""Runs the evaluator of the checkout on PYTHONPATH, on a store that another process owns.

For each time on standard input it prints the round's CPU seconds and the conditions that changed. It runs as
a script, and so imports nothing from the benchmarks.
"""

import sys
import time
from datetime import datetime
from importlib import import_module
from pathlib import Path

import msgspec

import gpusleuth
from schemas.settings import Settings
from sinks.clickhouse import Store
from sinks.clickhouse.folder import Folder


def main() -> None:
    is_first_release = not Path(gpusleuth.__file__).with_name("detectors").exists()
    detectors = import_module("gpusleuth.queries.conditions" if is_first_release else "gpusleuth.detectors")
    evaluator = detectors.Evaluator(Store(Folder(Path(sys.argv[1]), serve=False)), Settings(), True)
    for line in sys.stdin:
        began = time.process_time()
        changes = evaluator.follow(datetime.fromisoformat(line.strip()))
        print(msgspec.json.encode([time.process_time() - began, changes]).decode(), flush=True)


if __name__ == "__main__":
    main()
