"""The simulated failures of the demo's day: one scenario for each cause, each on a node of its own."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from gpusleuth.simulator import log_tails
from gpusleuth.simulator.cards import Throttle
from gpusleuth.simulator.fleet import Fleet
from gpusleuth.simulator.nodes import SimulatedGpu, SimulatedNode
from gpusleuth.simulator.pods import SimulatedPod

MINUTE = 60
DAY = 24 * 60 * MINUTE
POOL_LABEL = "eks.amazonaws.com/nodegroup"
TRAINING_POOL = {POOL_LABEL: "h100"}

_LOW_ON_DISK = "The node was low on resource: ephemeral-storage. Threshold quantity: 90Gi, available: 71Gi. "


@dataclass(frozen=True)
class ExpectedIncident:
    """The incident that a scenario must give. Pods are "namespace/name", and `gpu` is a UUID."""

    cause: str
    node: str | None
    gpu: str | None
    origins: tuple[str, ...]
    victims: tuple[str, ...]


@dataclass(frozen=True)
class FailureSite:
    """Where and when a scenario's failure happens. Its other pods use the `spare` GPUs of healthy nodes."""

    fleet: Fleet
    gpu: SimulatedGpu
    at: float
    spare: Callable[[], SimulatedGpu]
    cpu_node: SimulatedNode

    @property
    def node(self) -> SimulatedNode:
        return self.gpu.node

    def expect(
        self, cause: str, origins: Sequence[SimulatedPod] = (), victims: Sequence[SimulatedPod] = ()
    ) -> ExpectedIncident:
        gpu = self.gpu.uuid if cause.startswith("gpu_") else None
        keys = (tuple(pod.key for pod in pods) for pods in (origins, victims))
        return ExpectedIncident(cause, self.node.name, gpu, *keys)


Scenario = Callable[[FailureSite], ExpectedIncident]


def an_executors_gpu_falls_off_the_bus(site: FailureSite) -> ExpectedIncident:
    at = site.at
    app = site.fleet.spark("etl", "clickstream-features", driver_on=site.cpu_node, at=at - 19 * MINUTE)
    peer, origin, other = (
        app.executor(on=gpu, at=at - 18 * MINUTE) for gpu in (site.spare(), site.gpu, site.spare())
    )
    scan = app.stage("parquet at features.py:41", at=at - 17 * MINUTE)
    for executor in app.executors:
        scan.task_succeeds(on=executor, at=at - 16 * MINUTE, times=10, every="1m")
    scan.completes(at=at - 6 * MINUTE)
    join = app.stage("save at features.py:97", at=at - 6 * MINUTE)

    site.gpu.falls_off_bus(at=at)
    site.gpu.logs_xid(
        154, "GPU recovery action changed from 0x0 (None) to 0x2 (Node Reboot Required)", at=at + 1
    )
    origin.exits(20, at=at + 4)
    site.node.loses_gpus(1, at=at + 8)
    join.fetch_fails(on=peer, source=origin, at=at + 11)

    for executor in (peer, other, app.executor(on=site.spare(), at=at + 25)):
        join.task_succeeds(on=executor, at=at + MINUTE, times=8, every="1m")
    join.completes(at=at + 9 * MINUTE)
    app.ends(at=at + 10 * MINUTE)
    return site.expect("gpu_hardware", [origin])


def an_ecc_error_kills_one_rank(site: FailureSite) -> ExpectedIncident:
    job = site.fleet.pytorch_job("research", "pretrain-7b")
    ranks = [job.pod(on=gpu, at="-5h") for gpu in (site.spare(), site.spare(), site.gpu, site.spare())]
    for hours_ago in (4, 3, 2, 1):
        ranks[0].saves_checkpoint(
            step=12_000 - 2_000 * hours_ago, at=site.at - (60 * hours_ago - 20) * MINUTE
        )
    origin = ranks.pop(2)
    site.gpu.logs_xid(48, at=site.at)
    site.gpu.logs_xid(94, at=site.at + 0.1, pid=origin.pid, process="pt_main_thread")
    site.gpu.logs_xid(64, at=site.at + 0.2)
    site.gpu.counts_ecc_errors(at=site.at, double_bit=True)
    site.gpu.remaps_rows(8, at="-40d", uncorrectable=True)
    site.gpu.remaps_rows(0, at=site.at, uncorrectable=True, fails=True)
    origin.exits(1, at=site.at + 3, log=log_tails.of_rank(2, log_tails.CUDA_ECC_ERROR))
    for lag, (rank, pod) in enumerate(zip((0, 1, 3), ranks, strict=True)):
        pod.exits(134, at=site.at + 10 * MINUTE + lag, log=log_tails.of_rank(rank, log_tails.NCCL_TIMEOUT))
    return site.expect("gpu_hardware", [origin], ranks)


def memory_wears_out(site: FailureSite) -> ExpectedIncident:
    for minutes in (0, 7, 16):
        site.gpu.logs_xid(63, at=site.at + minutes * MINUTE)
        site.gpu.remaps_rows(at=site.at + minutes * MINUTE)
    site.fleet.deployment("search", "query-encoder").pod(on=site.gpu, at="-2d")
    return site.expect("gpu_degrading")


def a_card_is_reset_early(node: SimulatedNode) -> ExpectedIncident:
    """A free card remaps a row and is reset, so that the node's own failure comes soon after a repair."""
    gpu = next(each for each in node.gpus if not each.is_used)
    gpu.logs_xid(63, at="3m")
    gpu.remaps_rows(at="3m")
    gpu.counts_ecc_errors(2, at="3m")
    gpu.is_reset(at="9m")
    return ExpectedIncident("gpu_degrading", node.name, gpu.uuid, (), ())


def a_gpu_overheats(site: FailureSite) -> ExpectedIncident:
    site.fleet.job("vision", "diffusion-distill").pod(on=site.gpu, at="-3h")
    reasons = Throttle.HARDWARE_THERMAL | Throttle.HARDWARE_SLOWDOWN
    site.gpu.throttles(reasons, at=site.at, until=site.at + 18 * MINUTE)
    return site.expect("gpu_throttled")


def a_kernel_reads_out_of_bounds(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("research", "fused-attention-bench").pod(on=site.gpu, at=site.at - 4 * MINUTE)
    site.gpu.logs_xid(13, at=site.at, times=6, every=0.001)
    site.gpu.logs_xid(43, at=site.at + 0.1, pid=pod.pid)
    pod.exits(1, at=site.at + 2, log=log_tails.CUDA_ILLEGAL_ADDRESS)
    return site.expect("gpu_app_fault", [pod])


def a_batch_outgrows_the_gpu(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("vision", "segmenter-finetune").pod(on=site.gpu, at=site.at - 14 * MINUTE)
    pod.uses(memory_gib=66, at=site.at - 8 * MINUTE)
    pod.uses(memory_gib=77.6, at=site.at - 3 * MINUTE)
    pod.exits(1, at=site.at, log=log_tails.cuda_oom(held_gib=77.6))
    return site.expect("gpu_oom", [pod])


def a_neighbour_takes_the_memory(site: FailureSite) -> ExpectedIncident:
    notebook = site.fleet.stateful_set("research", "notebook").pod(on=site.gpu, at="-6h")
    modest = site.fleet.job("speech", "diarize").pod(on=site.gpu, at=site.at - 18 * MINUTE)
    modest.uses(memory_gib=6, at=modest.started_at)
    notebook.uses(memory_gib=41, at=site.at - 9 * MINUTE)
    notebook.uses(memory_gib=72.8, at=site.at - 3 * MINUTE)
    modest.exits(1, at=site.at, log=log_tails.cuda_oom(tried_gib=1.25, held_gib=6, free_gib=0.39))
    return site.expect("gpu_contention", [modest])


def a_data_loader_exhausts_host_memory(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("ads", "ctr-train").pod(on=site.gpu, at=site.at - 17 * MINUTE)
    pod.is_oom_killed(at=site.at)
    return site.expect("host_oom", [pod])


def serving_preempts_a_sweep(site: FailureSite) -> ExpectedIncident:
    sweep = site.fleet.job("research", "lr-sweep").pod(on=site.gpu, at="-50m")
    urgent = site.fleet.deployment("ads", "bidder").pending_pod(
        at=site.at - 1, why=_the_pool_is_full(site), node_selector=TRAINING_POOL
    )
    sweep.is_preempted(at=site.at, by=urgent)
    urgent.starts(on=site.gpu, at=site.at + 6)
    return site.expect("preempted", [sweep])


def a_full_disk_evicts_a_job(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("speech", "tts-export").pod(on=site.gpu, at="-20m")
    pod.is_evicted(at=site.at, by="kubelet", message=_LOW_ON_DISK)
    return site.expect("evicted", [pod])


def a_job_was_evicted_days_ago(fleet: Fleet, gpu: SimulatedGpu) -> ExpectedIncident:
    """Quiet days follow it. Without them the fleet's rate of failure would be that of its bad day."""
    at = -5 * DAY
    pod = fleet.job("speech", "lexicon-build").pod(on=gpu, at=at - 10 * MINUTE)
    pod.is_evicted(at=at, by="kubelet", message=_LOW_ON_DISK)
    return ExpectedIncident("evicted", gpu.node.name, None, (pod.key,), ())


def a_node_goes_silent(site: FailureSite) -> ExpectedIncident:
    pods = [
        site.fleet.job("vision", "video-embed").pod(on=site.node.gpus[:4], at="-90m"),
        site.fleet.deployment("search", "spellcheck").pod(on=site.node.gpus[4], at="-1d"),
    ]
    site.node.goes_silent(at=site.at)
    for pod in pods:
        pod.is_evicted(at=site.at + 350, by="taint")
    return site.expect("node_lost", pods)


def no_node_has_sixteen_gpus(site: FailureSite) -> ExpectedIncident:
    return _never_scheduled(site, "research", "moe-ablation", gpus=16)


def no_node_has_eight_gpus_free(site: FailureSite) -> ExpectedIncident:
    return _never_scheduled(site, "assistant", "sft-70b", gpus=8)


def an_executor_freezes(site: FailureSite) -> ExpectedIncident:
    at = site.at
    app = site.fleet.spark("etl", "session-rollup", driver_on=site.cpu_node, at=at - 12 * MINUTE)
    frozen, peer = (app.executor(on=gpu, at=at - 11 * MINUTE) for gpu in (site.gpu, site.spare()))
    stage = app.stage("collect at rollup.py:63", at=at - 10 * MINUTE)
    stage.task_succeeds(on=frozen, at=at - 9 * MINUTE, times=6, every="1m")
    stage.task_succeeds(on=peer, at=at - 9 * MINUTE, times=20, every="1m")
    frozen.uses(busy_percent=0, at=at - 150)
    frozen.times_out(at=at, silent_for=150)
    stage.completes(at=at + 11 * MINUTE)
    app.ends(at=at + 12 * MINUTE)
    return site.expect("stalled", [frozen])


def a_bad_record_crashes_a_server(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.deployment("ads", "creative-tagger").pod(on=site.gpu, at="-7h")
    pod.crashes(at=site.at, log=log_tails.PYTHON_EXCEPTION, times=3, every="4m")
    return site.expect("application", [pod])


def a_job_is_killed_without_a_trace(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("speech", "vocoder-eval").pod(on=site.gpu, at=site.at - 16 * MINUTE)
    pod.exits(137, at=site.at, log="evaluated 4200 of 9000 utterances")
    return site.expect("unknown", [pod])


def a_data_loader_fills_shared_memory(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("vision", "video-captions").pod(on=site.gpu, at=site.at - 3 * MINUTE)
    pod.exits(1, at=site.at, log=log_tails.SHARED_MEMORY_FULL)
    return site.expect("environment", [pod])


def a_checkpoint_fills_its_volume(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("speech", "asr-finetune").pod(on=site.gpu, at=site.at - 20 * MINUTE)
    pod.exits(1, at=site.at, log=log_tails.DISK_FULL)
    return site.expect("storage", [pod])


def the_fabric_manager_is_down(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("search", "embed-corpus").pod(on=site.gpu, at=site.at - 2 * MINUTE)
    pod.exits(1, at=site.at, log=log_tails.FABRIC_NOT_READY)
    return site.expect("gpu_driver", [pod])


def a_cable_comes_loose(site: FailureSite) -> ExpectedIncident:
    job = site.fleet.pytorch_job("research", "distill-3b")
    cut_off, peer = (job.pod(on=gpu, at=site.at - 20 * MINUTE) for gpu in (site.gpu, site.spare()))
    site.node.loses_link(at=site.at)
    for rank, pod in enumerate((cut_off, peer)):
        pod.exits(1, at=site.at + 35 + rank, log=log_tails.of_rank(rank, log_tails.RDMA_RETRIES_EXCEEDED))
    return site.expect("network", [cut_off], [peer])


def a_rank_hangs(site: FailureSite) -> ExpectedIncident:
    job = site.fleet.pytorch_job("vision", "video-pretrain")
    gpus = (site.spare(), site.spare(), site.gpu, site.spare())
    waiting = {rank: job.pod(on=gpu, at="-3h") for rank, gpu in enumerate(gpus)}
    stuck = waiting.pop(2)
    stuck.uses(busy_percent=0, at=site.at)
    for rank, pod in waiting.items():
        pod.spins(at=site.at)
        pod.exits(134, at=site.at + 20 * MINUTE + rank, log=log_tails.of_rank(rank, log_tails.NCCL_TIMEOUT))
    stuck.is_deleted(at=site.at + 20 * MINUTE + 10)
    return replace(site.expect("stalled", [stuck], list(waiting.values())), gpu=site.gpu.uuid)


def a_memory_module_fails(site: FailureSite) -> ExpectedIncident:
    pod = site.fleet.job("ads", "ctr-retrain").pod(on=site.gpu, at=site.at - 20 * MINUTE)
    site.node.logs(
        "EDAC MC2: 1 UE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0 (channel:1 slot:0)",
        f"Memory failure: 0x5a1c3e0: Sending SIGBUS to python3:{pod.pid} due to hardware memory corruption",
        at=site.at,
    )
    pod.exits(135, at=site.at + 1)
    return site.expect("host_hardware", [pod])


def _never_scheduled(site: FailureSite, namespace: str, name: str, gpus: int) -> ExpectedIncident:
    pod = site.fleet.job(namespace, name).pending_pod(
        at=site.at, gpus=gpus, why=_the_pool_is_full(site), node_selector=TRAINING_POOL
    )
    return ExpectedIncident("unschedulable", None, None, (pod.key,), ())


def _the_pool_is_full(site: FailureSite) -> str:
    nodes = site.fleet.nodes
    inside = sum(node.labels.items() >= TRAINING_POOL.items() for node in nodes)
    outside = f"{len(nodes) - inside} node(s) didn't match Pod's node affinity/selector"
    return f"{inside} Insufficient nvidia.com/gpu, {outside}"


SCENARIOS: tuple[Scenario, ...] = (
    an_executors_gpu_falls_off_the_bus,
    an_ecc_error_kills_one_rank,
    memory_wears_out,
    a_gpu_overheats,
    a_kernel_reads_out_of_bounds,
    a_batch_outgrows_the_gpu,
    a_neighbour_takes_the_memory,
    a_data_loader_exhausts_host_memory,
    serving_preempts_a_sweep,
    a_full_disk_evicts_a_job,
    a_node_goes_silent,
    no_node_has_sixteen_gpus,
    no_node_has_eight_gpus_free,
    an_executor_freezes,
    a_bad_record_crashes_a_server,
    a_job_is_killed_without_a_trace,
    a_data_loader_fills_shared_memory,
    a_checkpoint_fills_its_volume,
    the_fabric_manager_is_down,
    a_cable_comes_loose,
    a_memory_module_fails,
    a_rank_hangs,
)
