"""Simulates nodes, the jobs that follow each other on their GPUs, and the faults that hit those jobs."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from functools import partial
from typing import NamedTuple

from benchmarks.fleet.jobs import HANG_S, Job, SparkApplication, Training
from benchmarks.fleet.nodes import GPUS, Node
from benchmarks.fleet.pods import GpuSlot
from benchmarks.fleet.world import Agenda, Load, World
from gpusleuth.simulator import (
    CUDA_ECC_ERROR,
    CUDA_ILLEGAL_ADDRESS,
    CUDA_OOM,
    PYTHON_EXCEPTION,
)
from gpusleuth.simulator.log_tails import RDMA_RETRIES_EXCEEDED
from schemas.events import Event
from schemas.incidents import Cause

FULL_SIZE = 12_500

_FAULTS_PER_NODE_S = 20 / FULL_SIZE
_JOB_S = (800, 3200)
_KINDS = (SparkApplication, SparkApplication, Training, Job)
_CAUSES = (Cause.GPU_APP_FAULT, Cause.GPU_HARDWARE, Cause.HOST_OOM, Cause.GPU_OOM, Cause.APPLICATION)
_RECOVERY_S = 15
# The share of a training job's faults that come from what its ranks depend on together.
_SHARED_FAULTS = 0.2
_SHARED_CAUSES = (Cause.STALLED, Cause.NETWORK, Cause.STORAGE)
_NODES_OF_A_SERVER = 200
_GROUP = 200
_IO_ERROR = PYTHON_EXCEPTION.replace(
    "KeyError: 'label'", "OSError: [Errno 5] Input/output error: '/data/a.tar'"
)


class Fault(NamedTuple):
    second: float
    cause: Cause
    pod_uid: str


class Fleet:
    """A simulated fleet, in which each job has the same GPU on each of `job_size` neighbouring nodes.

    `haste` makes jobs that many times shorter and faults as much more frequent, for a small, busy fleet.
    A `distributed` one also has the sources of `World`, and hangs, dead links and lost file servers.
    """

    def __init__(
        self,
        nodes: int,
        start: datetime,
        seed: int = 0,
        *,
        samples: bool = False,
        haste: float = 1,
        job_size: int = 8,
        distributed: bool = False,
    ) -> None:
        self._world = World(seed, start, distributed)
        self._haste, self._job_size = haste, job_size
        self._jobs: dict[int, Job] = {}
        self._spared_until: dict[int, float] = {}
        self._teams = 0
        self.faults: list[Fault] = []
        self.nodes: list[Node] = []
        if nodes:
            self._add_nodes(nodes, samples)

    def grow(self, nodes: int, second: float) -> Iterator[list[Event]]:
        """Adds nodes to an empty fleet, a group at a time, and yields each group's events up to that second.

        No job spans two groups. So a long history can be correlated without all of it in memory at once.
        """
        agenda: Agenda = []
        for first in range(0, nodes, _GROUP):
            self._add_nodes(min(_GROUP, nodes - first), samples=False)
            events = [event for load in self.run_until(second) for event in load.events]
            lingering, scheduled = self._world.set_aside()
            agenda += scheduled
            yield events + [event for load in lingering for event in load.events]
        self._world.resume(agenda)

    def run_until(self, second: float) -> Iterator[Load]:
        """Yields what the collectors publish.

        Up to 0, that is the nodes and the pods that run at the start.
        """
        return self._world.run_until(second)

    def begin_sampling(self, second: float) -> None:
        for node in self.nodes:
            self._world.at(second + self._world.random.uniform(0, 10), node.keep_sampling)

    def _add_nodes(self, count: int, samples: bool) -> None:
        world, size = self._world, self._job_size
        nodes = [Node(world, len(self.nodes) + number) for number in range(count)]
        self.nodes += nodes
        for node in nodes:
            world.at(-world.random.uniform(4000, 5000), node.join)
        if samples:
            self.begin_sampling(0)
        racks = (nodes[first : first + size] for first in range(0, count, size))
        teams = [[GpuSlot(node, gpu) for node in rack] for rack in racks for gpu in range(GPUS)]
        numbers = range(self._teams, self._teams + len(teams))
        self._teams += len(teams)
        for team, slots in zip(numbers, teams, strict=True):
            # A job that is running at any given moment is more likely a long one.
            shortest, longest = _JOB_S
            life_s = world.random.uniform(shortest**2, longest**2) ** 0.5 / self._haste
            world.at(-world.random.uniform(0, life_s), partial(self._start, team, slots, life_s))
        world.at(0, partial(self._keep_injecting_faults, numbers, _FAULTS_PER_NODE_S * count * self._haste))

    def _start(self, team: int, slots: Sequence[GpuSlot], life_s: float) -> None:
        self._jobs[team] = self._world.random.choice(_KINDS)(self._world, f"team-{team % 200}", slots)
        self._spare(team)
        self._world.after(life_s, partial(self._complete, team, slots))

    def _complete(self, team: int, slots: Sequence[GpuSlot]) -> None:
        world = self._world
        if world.second < self._spared_until[team]:
            world.at(self._spared_until[team], partial(self._complete, team, slots))
            return
        self._jobs[team].complete()
        self._spare(team)
        world.after(1, partial(self._start, team, slots, world.random.uniform(*_JOB_S) / self._haste))

    def _spare(self, team: int, for_s: float = 0) -> None:
        self._spared_until[team] = self._world.second + for_s + _RECOVERY_S

    def _keep_injecting_faults(self, teams: range, rate: float) -> None:
        world = self._world
        team = world.random.choice(teams)
        if world.second >= self._spared_until[team]:
            job = self._jobs[team]
            is_shared = (
                world.distributed and isinstance(job, Training) and world.random.random() < _SHARED_FAULTS
            )
            cause = world.random.choice(_SHARED_CAUSES if is_shared else _CAUSES)
            self._spare(team, HANG_S * (cause is Cause.STALLED))
            self._inject_fault(job, cause)
        world.after(world.random.expovariate(rate), partial(self._keep_injecting_faults, teams, rate))

    def _inject_fault(self, job: Job, cause: Cause) -> None:
        world = self._world
        pod = world.random.choice(job.pods)
        node, gpu = pod.slot
        self.faults.append(Fault(world.second, cause, pod.uid))
        match cause:
            case Cause.GPU_APP_FAULT:
                node.log_xid(gpu, 31, "Ch 00000008, intr 00000000. MMU Fault: ENGINE GRAPHICS faulted")
                death = partial(job.lose, pod, 1, CUDA_ILLEGAL_ADDRESS)
            case Cause.GPU_HARDWARE:
                node.log_xid(gpu, 48, "An uncorrectable double bit error (DBE) has been detected on GPU")
                world.after(8, partial(node.reset, gpu))
                death = partial(job.lose, pod, 1, CUDA_ECC_ERROR)
            case Cause.HOST_OOM:
                node.log_oom_kill(pod.uid, pod.container_id)
                death = partial(job.lose, pod, 137, "", "OOMKilled")
            case Cause.NETWORK:
                node.lose_link(for_s=90)
                death = partial(job.lose, pod, 1, RDMA_RETRIES_EXCEEDED)
            case Cause.STORAGE:
                for each in job.pods:
                    each.slot.node.lose_file_server(f"filer-{node.number // _NODES_OF_A_SERVER}", for_s=240)
                death = partial(job.lose, pod, 1, _IO_ERROR)
            case Cause.STALLED:
                assert isinstance(job, Training)
                death = partial(job.hang, pod)
            case _:
                death = partial(job.lose, pod, 1, CUDA_OOM if cause is Cause.GPU_OOM else PYTHON_EXCEPTION)
        world.after(1, death)
