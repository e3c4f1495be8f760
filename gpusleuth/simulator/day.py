"""The demo's simulated day: two hours of normal life on some thirty nodes, and the failures among them.

The cluster's records begin some days earlier, and have one failure in that time.
"""

import itertools
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Unpack

from gpusleuth.simulator import usage_patterns
from gpusleuth.simulator.cards import Throttle
from gpusleuth.simulator.fleet import Fleet
from gpusleuth.simulator.kernel import KernelFormat
from gpusleuth.simulator.nodes import NodeOptions, SimulatedGpu, SimulatedNode
from gpusleuth.simulator.scenarios import (
    MINUTE,
    POOL_LABEL,
    SCENARIOS,
    TRAINING_POOL,
    ExpectedIncident,
    FailureSite,
    Scenario,
    a_card_is_reset_early,
    a_job_was_evicted_days_ago,
    a_neighbour_takes_the_memory,
    a_node_goes_silent,
    an_ecc_error_kills_one_rank,
    no_node_has_sixteen_gpus,
)
from gpusleuth.simulator.spark_slowness import runs_slowly

SLOW_APP = "catalog-dedupe"

_LENGTH = timedelta(hours=2)
_HEALTHY_NODES = 5
_KERNEL_FORMATS: tuple[KernelFormat, ...] = ("journal-iso", "rsyslog", "dmesg-iso", "journal-json")
_SERVICES = (("search", "reranker"), ("speech", "transcribe"), ("vision", "moderation"), ("ads", "retrieval"))
_TEAMS = {
    "research": "foundation",
    "assistant": "foundation",
    "vision": "perception",
    "speech": "perception",
    "search": "ranking",
    "ads": "ranking",
    "etl": "data",
}
# Made up, in dollars an hour.
_PRICE_OF_A_GPU = 5.0
_PRICE_OF_A_CPU_NODE = 7.2


def write_fleet(folder: Path, *, seed: int = 1, end: datetime | None = None) -> list[ExpectedIncident]:
    """Writes the two hours up to `end` (by default, now), and returns the incidents that they must give."""
    fleet = Fleet(seed, start=(end or datetime.now(UTC)) - _LENGTH, teams=_TEAMS)
    random = fleet.cluster.random
    numbers = iter(random.sample(range(1, 65), len(SCENARIOS) + _HEALTHY_NODES + 1))

    def gpu_node(gpus: int, **options: Unpack[NodeOptions]) -> SimulatedNode:
        options |= {
            "kernel_log": random.choice(_KERNEL_FORMATS),
            "price": gpus * _PRICE_OF_A_GPU,
            "all_metrics": True,
        }
        return fleet.node(f"gpu-{next(numbers):02}", gpus, **options)

    cpu_node = fleet.node("cpu-01", gpus=0, price=_PRICE_OF_A_CPU_NODE)
    shared = gpu_node(2, time_slicing=4, labels={POOL_LABEL: "h100-shared"})
    sliced = gpu_node(2, mig=("3g.40gb", "2g.20gb", "1g.10gb"), labels={POOL_LABEL: "h100-mig"})
    healthy = [gpu_node(8, labels=TRAINING_POOL) for _ in range(_HEALTHY_NODES)]
    apart: dict[Scenario, SimulatedNode] = {
        a_neighbour_takes_the_memory: shared,
        a_node_goes_silent: gpu_node(8, labels={POOL_LABEL: "h100-spot"}),
    }
    failing = {scenario: apart.get(scenario) or gpu_node(8, labels=TRAINING_POOL) for scenario in SCENARIOS}
    # Taken node by node, so that the pods of one workload land on different nodes.
    spare = itertools.chain.from_iterable(zip(*(node.gpus for node in healthy), strict=True)).__next__

    exporters = fleet.daemon_set("gpu-operator", "nvidia-dcgm-exporter")
    for node in (node for node in fleet.nodes if node.gpus):
        exporters.pod(on=node, at="-9d", cpu="100m", memory="512Mi")

    expected = []
    for scenario, node in failing.items():
        at = random.uniform(22 * MINUTE, 98 * MINUTE)
        expected.append(scenario(FailureSite(fleet, random.choice(node.gpus), at, spare, cpu_node)))
    _normal_life(fleet, spare, cpu_node)
    _bystanders(fleet, [node for scenario, node in failing.items() if scenario not in apart])
    usage_patterns.whole_gpus_are_wasted(fleet, spare)
    usage_patterns.kueue_holds_jobs_back(fleet, spare)
    usage_patterns.a_job_without_gpus_takes_the_cpus(fleet, failing[no_node_has_sixteen_gpus])
    usage_patterns.a_shell_can_reach_every_gpu(fleet, healthy[0])
    usage_patterns.a_neighbour_slows_a_server(fleet, next(gpu for gpu in shared.gpus if not gpu.is_used))
    usage_patterns.servers_have_slices(fleet, sliced)
    expected.append(a_card_is_reset_early(failing[an_ecc_error_kills_one_rank]))
    expected.append(a_job_was_evicted_days_ago(fleet, spare()))
    fleet.write(folder, until=_LENGTH.total_seconds(), step="2m")
    return expected


def _normal_life(fleet: Fleet, spare: Callable[[], SimulatedGpu], cpu_node: SimulatedNode) -> None:
    """Much that looks alarming, and nothing that deserves an incident."""
    random = fleet.cluster.random
    for shard in range(5):
        at = random.uniform(0, 60 * MINUTE)
        pod = fleet.job("search", f"index-shard-{shard}").pod(on=spare(), at=at)
        pod.uses(at=at, busy_percent=0)  # It loads its model.
        pod.uses(at=at + 5 * MINUTE, busy_percent=90)
        pod.completes(at=at + random.uniform(15 * MINUTE, 50 * MINUTE))

    chat = fleet.deployment("assistant", "chat")
    outgoing = [chat.pod(on=spare(), at="-3d") for _ in range(3)]
    chat.rolls_out()
    for n, pod in enumerate(outgoing):
        chat.pod(on=spare(), at=(40 + 2 * n) * MINUTE)
        pod.is_deleted(at=(41 + 2 * n) * MINUTE)

    ocr = fleet.deployment("vision", "ocr")
    server, surplus = (ocr.pod(on=spare(), at="-9h") for _ in range(2))
    server.logs("WARNING CUDA out of memory on a batch of 64 pages; retrying with 32", at="33m")
    server.logs("INFO served 64 pages in 2 batches", at="33m2s")
    surplus.is_deleted(at="75m")
    surplus.gpus[0].logs_xid(45, at="75m2s", pid=surplus.pid)

    training = fleet.job_set("research", "reward-model")
    ranks = [training.pod(on=spare(), at="-4h") for _ in range(4)]
    for rank in ranks:
        rank.gpus[0].throttles(Throttle.POWER_CAP, at="10m", until="100m")
    for n in range(1, 12):  # Far more often than its risk calls for.
        ranks[0].saves_checkpoint(step=4_000 + 100 * n, at=10 * n * MINUTE)

    once_faulted = spare()
    once_faulted.logs_xid(31, at="-6d")
    patient = fleet.job("ads", "lookalike").pending_pod(at="52m", why=f"{len(fleet.nodes)} Insufficient cpu")
    patient.starts(on=once_faulted, at="53m10s")

    app = fleet.spark("etl", SLOW_APP, driver_on=cpu_node, at="5m")
    _, idle = (app.executor(on=spare(), at="5m20s") for _ in range(2))
    runs_slowly(app, at="6m")
    idle.is_released(at="15m")
    app.ends(at="33m")


def _bystanders(fleet: Fleet, nodes: list[SimulatedNode]) -> None:
    """Healthy servers beside the trouble, which a join by node and time would wrongly blame."""
    random = fleet.cluster.random
    services = [fleet.deployment(namespace, name) for namespace, name in _SERVICES]
    for node in nodes:
        for gpu in random.sample([gpu for gpu in node.gpus if not gpu.is_used], k=5):
            pod = random.choice(services).pod(on=gpu, at=-random.uniform(2, 200) * 60 * MINUTE)
            pod.uses(
                at=pod.started_at, memory_gib=random.uniform(18, 62), busy_percent=random.randint(25, 90)
            )
