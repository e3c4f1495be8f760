"""An import that is killed, and a disk that fills up. The commands that suffer it run as processes."""

import json
import os
import resource
import subprocess
import sys
import time

import pytest

from benchmarks.rig import ROOT
from gpusleuth.simulator import NCCL_TIMEOUT, Fleet
from schemas.settings import Settings
from sinks.clickhouse import existing_store

pytestmark = pytest.mark.slow


# It kills itself just after the first operation whose text has its first argument in it.
_DOOMED = """
import os, signal, sys
from gpusleuth.cli import main
from sinks.clickhouse.engine import Engine

fatal, run = sys.argv.pop(1), Engine.run

def run_and_die(engine, operation):
    answer = run(engine, operation)
    if fatal in repr(operation):
        os.kill(os.getpid(), signal.SIGKILL)
    return answer

Engine.run = run_and_die
main()
"""
_CONTENTS = """
SELECT
    (SELECT (count(), sum(cityHash64(body))) FROM events) AS events,
    (SELECT count() FROM gpu_samples) AS samples,
    (SELECT arraySort(groupArray((id, cause, state, pod_count))) FROM all_incidents) AS incidents,
    (SELECT round(sum(gpu_hours), 6) FROM usage) AS gpu_hours,
    (SELECT count() FROM pods) AS pods,
    (SELECT count() FROM gpu_history) AS history,
    (SELECT count() FROM gpu_heat) AS heat
"""


def gpusleuth(*arguments, store, start=("-m", "gpusleuth"), largest_file=resource.RLIM_INFINITY):
    return subprocess.Popen(
        [sys.executable, *start, *map(str, arguments), "--store", str(store), "--format", "json"],
        cwd=ROOT,
        env={
            name: value for name, value in os.environ.items() if not name.startswith(("GPUSLEUTH_", "OTEL_"))
        },
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (largest_file, largest_file)),
    )


def answer(process):
    output, errors = process.communicate()
    assert process.returncode == 0, errors
    return json.loads(output)


def contents(folder):
    with existing_store(Settings.model_construct(store=str(folder))) as store:
        return store.query(_CONTENTS).rows


def completed(run, files, folder):
    """The store's contents after another import."""
    ran = run("import", files, "--store", folder)
    assert not ran.failed, ran.err
    return contents(folder)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    fleet = Fleet()
    job = fleet.pytorch_job("research", "pretrain")
    gpus = fleet.node("gpu-1").gpus
    first, *peers = (job.pod(on=gpu) for gpu in gpus)
    gpus[0].falls_off_bus(at="10m")
    first.exits(137, at="10m5s")
    for peer in peers:
        peer.exits(134, at="20m", log=NCCL_TIMEOUT)
    fleet.write(folder := tmp_path_factory.mktemp("files"), until="30m", step="1m")
    return folder


@pytest.fixture(scope="module")
def undisturbed(files, store_folder):
    found = answer(gpusleuth("import", files, store=store_folder))
    assert "gpu_hardware" in [each["cause"] for each in found]
    return contents(store_folder)


def test_an_import_that_is_killed_after_each_of_its_steps_is_completed_by_the_next(
    run, files, undisturbed, tmp_path
):
    steps = ["MODIFY COLUMN", "Insert(table='event_rows'", "Insert(table='sample_rows'", "INTO usage_rows"]
    for step in steps:
        doomed = gpusleuth("import", files, store=tmp_path, start=("-c", _DOOMED, step))
        assert (doomed.communicate()[0], doomed.returncode) == ("", -9), step
    assert run("incidents", "--store", tmp_path, "--format", "json").rows == []
    assert completed(run, files, tmp_path) == undisturbed


@pytest.mark.parametrize("written", [1, 20, 150])
def test_so_is_one_that_is_killed_while_clickhouse_writes(run, files, undisturbed, tmp_path, written):
    doomed = gpusleuth("import", files, store=tmp_path)
    while sum(len(names) for _, _, names in os.walk(tmp_path / "clickhouse")) < written:
        assert doomed.poll() is None, "it ended before it could be killed"
        time.sleep(0.001)
    doomed.kill()
    doomed.communicate()
    assert completed(run, files, tmp_path) == undisturbed


def test_an_import_without_room_says_so_and_is_completed_once_there_is(run, files, undisturbed, tmp_path):
    def import_without_room():
        cramped = gpusleuth("import", files, store=tmp_path, largest_file=0)
        output, errors = cramped.communicate()
        assert (cramped.returncode, output) == (1, ""), errors
        assert "Make room on its disk" in errors
        assert "Traceback" not in errors

    import_without_room()
    gpusleuth("import", files, store=tmp_path, start=("-c", _DOOMED, "INTO usage_rows")).communicate()
    import_without_room()
    assert answer(gpusleuth("events", store=tmp_path, largest_file=0))
    assert completed(run, files, tmp_path) == undisturbed
