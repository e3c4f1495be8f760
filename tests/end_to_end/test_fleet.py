"""The simulated fleet's bad day gives the same incidents through Kafka as it does in one process."""

import json
import os
import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from benchmarks.rig import ROOT, until
from gpusleuth.simulator import NCCL_TIMEOUT, Fleet, write_fleet
from gpusleuth.simulator.log_tails import FABRIC_NOT_READY, RDMA_RETRIES_EXCEEDED
from schemas.incidents import FAILING_NODE
from schemas.topics import CORRELATED, EVENT_TOPICS, Topic
from tests import flight_recorder
from tests.services.roles import GPUSLEUTH
from tests.services.topics import DOOMED, assigned, following, is_correlated, lag, offsets

pytestmark = pytest.mark.kafka


def gpusleuth(*arguments, environment=None):
    result = subprocess.run(
        [*GPUSLEUTH, *arguments], cwd=ROOT, env=environment, capture_output=True, text=True, timeout=180
    )
    assert result.returncode == 0, result.stderr
    return result.stdout


def stored(environment=None):
    listed = json.loads(gpusleuth("incidents", "--format", "json", environment=environment))
    return {each["id"]: each | {"version": None} for each in listed}


def write_stopped_jobs(folder, end):
    """Half an hour of failures whose evidence is on several nodes, and so with several workers."""
    fleet = Fleet(seed=8, start=end - timedelta(minutes=30))

    def ranks(name, count=2, **options):
        job = fleet.pytorch_job(name, name)
        return [job.pod(on=fleet.node(f"{name}-{at}", gpus=1, **options).gpus) for at in range(count)]

    for pod in ranks("spin"):
        pod.spins(at="10m")
    ranks("slow")[1].gpus[0].slows_to(615, at="6m")

    for pod in ranks("switch", dcgm=None):
        pod.gpus[0].node.loses_link(at="5m", back_at="20m")
        pod.exits(1, at="5m35s", log=RDMA_RETRIES_EXCEEDED)

    for pod in (*ranks("reader", count=1, dcgm=None), *ranks("writer", count=1, dcgm=None)):
        pod.gpus[0].node.logs("nfs: server filer-9 not responding, timed out", at="12m")
        pod.exits(1, at="12m5s", log="OSError: [Errno 5] Input/output error: '/data/shard-7.tar'")

    broken = fleet.node("broken", gpus=1, dcgm=None)
    for number, team in enumerate(("red", "green", "blue"), start=5):
        pod = fleet.job(team, "finetune").pod(on=broken.gpus, at=120 * number)
        pod.exits(1, at=120 * number + 8, log=FABRIC_NOT_READY)

    dumped = ranks("dumped", count=4, dcgm=None)
    for pod in dumped:
        pod.exits(134, at="28m", log=NCCL_TIMEOUT)
    mesh = flight_recorder.Mesh(last_work=fleet.clock.wall("18m"), stops={3: 1})
    flight_recorder.write(folder / "dumps", mesh.dumps(), place=lambda rank: dumped[rank].name)
    fleet.write(folder, until="30m", step="2m")


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    """A day that is long over, so that no incident goes quiet between one run and the other."""
    folder = tmp_path_factory.mktemp("fleet")
    end = datetime.now(UTC).replace(microsecond=0) - timedelta(hours=2)
    write_fleet(folder, seed=7, end=end)
    write_stopped_jobs(folder / "stopped-jobs", end)
    return folder


@pytest.fixture(scope="module")
def expected(fleet, store_folder):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GPUSLEUTH_")}
    environment["GPUSLEUTH_STORE"] = str(store_folder)
    gpusleuth("import", fleet, environment=environment)
    incidents = stored(environment)
    assert len({each["cause"] for each in incidents.values()}) >= 8
    of = {pod["namespace"]: each for each in incidents.values() for pod in each["pods"]}
    assert [(of[name]["cause"], of[name]["node"]) for name in ("spin", "slow", "switch")] == [
        ("stalled", None),
        ("gpu_throttled", "slow-1"),
        ("network", None),
    ]
    assert of["reader"] == of["writer"]
    assert (of["dumped"]["origin_ranks"], of["red"]["diagnosis"]) == ([3], FAILING_NODE)
    return incidents


@pytest.fixture
def first_worker():
    """Its variables."""
    return {}


@pytest.fixture
def workers(settings, topics, migrated, start, first_worker):
    start(*GPUSLEUTH, "sink", "clickhouse")
    both = start(*GPUSLEUTH, "correlate", **first_worker), start(*GPUSLEUTH, "correlate")
    until(lambda: [len(assigned(settings, each)) for each in both] == [2, 2])
    return both


def settle(settings):
    """Waits until the workers have nothing left to tell each other, and the sink has stored it all."""
    until(lambda: is_correlated(settings), timeout_s=180)
    until(lambda: lag(settings, "sink-clickhouse", (*EVENT_TOPICS, Topic.GPU_SAMPLES, Topic.INCIDENTS)) == 0)


def settle_and_evaluate(settings):
    """With Kafka, `import` leaves the conditions to `evaluate`, which reads the stored samples."""
    settle(settings)
    gpusleuth("evaluate", "--since", "5h")
    settle(settings)


def test_two_workers_find_what_one_process_finds(settings, fleet, expected, workers):
    gpusleuth("import", fleet)
    settle_and_evaluate(settings)
    assert stored() == expected
    assert [each.stop() for each in workers] == [0, 0]


@pytest.mark.parametrize("first_worker", [DOOMED], ids=["doomed"])
def test_they_still_do_when_one_is_killed_midway(settings, fleet, expected, workers, start):
    doomed, survivor = workers
    partitions = assigned(settings, doomed)
    with following(settings, Topic.STATE, partitions) as state:
        importing = start(*GPUSLEUTH, "import", fleet)
        # It is in the middle of committing a batch.
        next(each for each in state if each.value() and each.key().startswith(b"unsent/"))
        doomed.kill()
    left = offsets(settings, "correlate", CORRELATED)
    assert any(committed < end for (_, number), (committed, end) in left.items() if number in partitions)

    assert importing.status() == 0
    settle_and_evaluate(settings)
    assert stored() == expected
    assert survivor.stop() == 0
