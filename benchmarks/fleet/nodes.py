"""Simulates a node with eight GPUs, as the cluster watcher and the node agent report it."""

from datetime import timedelta
from functools import partial
from typing import Any

from msgspec.structs import replace

from benchmarks.fleet.world import World
from collectors.node.blindness import RENEWAL
from schemas.events.gpu import QUIET_FOR, GpuHeld, GpuQuiet, GpuReset, GpuSeen, GpuWorking
from schemas.events.kernel import KernelError, KernelLogRead, OomKill, Xid
from schemas.events.nodes import GpusAllocatable, NodeReadiness, NodeSeen
from schemas.events.ports import STAYS_DOWN, PortChanged, PortState
from schemas.samples import Holder, Sample
from schemas.settings import NodeAgent

GPUS = 8
WATCHER = "cluster watcher"

_MODEL = "NVIDIA H100 80GB HBM3"
_INTERVAL_S = NodeAgent().interval.total_seconds()
_WORK_SHOWS_S = 180


class Node:
    """A simulated node. With a `clock_error`, its agent dates everything that much later."""

    def __init__(self, world: World, number: int) -> None:
        self.number, self.name = number, f"gpu-{number:05}"
        self.clock_error = timedelta(0)
        self._world = world
        self._gpus = [f"GPU-{world.uuid()}" for _ in range(GPUS)]
        self._holds: dict[int, GpuHeld] = {}
        self._work: dict[int, GpuWorking] = {}
        self._watches: list[GpuSeen | KernelLogRead] = []

    def join(self) -> None:
        world, labels = self._world, {"kubernetes.io/hostname": self.name, "nvidia.com/gpu.product": _MODEL}
        world.publish(
            WATCHER,
            NodeSeen(**world.new(), node=self.name, gpus=GPUS, labels=labels),
            NodeReadiness(
                **world.new(), node=self.name, ready=True, message="kubelet is posting ready status"
            ),
            GpusAllocatable(**world.new(), node=self.name, allocatable=GPUS, capacity=GPUS),
        )
        self._watches = [GpuSeen(**self._about(each), index=each, model=_MODEL) for each in range(GPUS)]
        self._watches.append(KernelLogRead(**self._new()))
        world.publish(self.name, *self._watches)
        if world.distributed:
            self._change_port("up")
        world.at(world.random.uniform(0, RENEWAL.total_seconds()), self._renew)

    def keep_sampling(self) -> None:
        self._world.publish(self.name, *map(self._sample, range(GPUS)))
        self._world.after(_INTERVAL_S, self.keep_sampling)

    def give(self, index: int, namespace: str, pod: str, uid: str) -> None:
        self._holds[index] = GpuHeld(**self._about(index), namespace=namespace, pod=pod, pod_uid=uid)
        self._world.publish(self.name, self._holds[index])
        if self._world.distributed:
            self._begin_work(index)

    def take_back(self, index: int) -> None:
        self._world.publish(self.name, replace(self._holds.pop(index), last_time=self._new()["time"]))
        self._end_work(index)

    def go_quiet(self, index: int, spinning: bool, for_s: float) -> None:
        hold, world = self._holds[index], self._world
        holder = Holder(namespace=hold.namespace, pod=hold.pod, pod_uid=hold.pod_uid or "")
        power: dict[str, Any] = {"power_w": 130 if spinning else 70, "working_power_w": 600}
        quiet = GpuQuiet(**self._about(index), **power, holders=(holder,), spinning=spinning)

        def report(ended: bool) -> None:
            world.publish(self.name, replace(quiet, last_time=self._new()["time"], ended=ended))

        self._end_work(index)
        world.after(QUIET_FOR.total_seconds(), partial(report, False))
        world.after(for_s + _INTERVAL_S, partial(report, True))
        world.after(for_s + _INTERVAL_S, partial(self._begin_work, index))

    def lose_link(self, for_s: float) -> None:
        down, world = self._change_port("down"), self._world
        stayed = replace(down, last_time=down.time + STAYS_DOWN)
        world.after(STAYS_DOWN.total_seconds(), lambda: world.publish(self.name, stayed))
        world.after(for_s, partial(self._change_port, "up"))

    def lose_file_server(self, server: str, for_s: float) -> None:
        self._log(f"nfs: server {server} not responding, timed out")
        self._world.after(for_s, partial(self._log, f"nfs: server {server} OK"))

    def log_xid(self, index: int, xid: int, text: str) -> None:
        about, pid = self._about(index), self._world.random.randrange(1000, 4_000_000)
        raw = f"NVRM: Xid (PCI:{about['pci']}): {xid}, pid={pid}, name=python3, {text}"
        self._world.publish(self.name, Xid(**about, xid=xid, pid=pid, process="python3", text=text, raw=raw))

    def log_oom_kill(self, uid: str, container_id: str) -> None:
        pid = self._world.random.randrange(1000, 4_000_000)
        cgroup = f"/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod{uid}.slice"
        raw = (
            f"oom-kill:constraint=CONSTRAINT_MEMCG,nodemask=(null),mems_allowed=0-1,oom_memcg={cgroup},"
            f"task_memcg={cgroup}/cri-containerd-{container_id}.scope,task=python3,pid={pid},uid=1000"
        )
        kill = OomKill(
            **self._new(), pid=pid, process="python3", pod_uid=uid, container_id=container_id, raw=raw
        )
        self._world.publish(self.name, kill)

    def reset(self, index: int) -> None:
        self._world.publish(self.name, GpuReset(**self._about(index)))
        self._publish_progress()

    def _begin_work(self, index: int) -> None:
        """The agent reports work once it has seen a few minutes of it."""
        hold, about = self._holds.get(index), self._about(index)
        levels: dict[str, Any] = {
            "utilization": 0.9,
            "clock_mhz": 1980,
            "power_w": 600,
            "step_s": _INTERVAL_S,
        }

        def report() -> None:
            if hold and self._holds.get(index) is hold and index not in self._work:
                self._work[index] = GpuWorking(**about, **levels, model=_MODEL, last_time=self._new()["time"])
                self._world.publish(self.name, self._work[index])

        self._world.after(_WORK_SHOWS_S, report)

    def _end_work(self, index: int) -> None:
        if work := self._work.pop(index, None):
            self._world.publish(self.name, replace(work, last_time=self._new()["time"], ended=True))

    def _change_port(self, state: PortState) -> PortChanged:
        new = self._new()
        since = new["time"] - timedelta(seconds=_INTERVAL_S)
        change = PortChanged(**new, since=since, adapter="mlx5_0", address="0000:0c:00.0", state=state)
        self._world.publish(self.name, change)
        return change

    def _log(self, line: str) -> None:
        self._world.publish(self.name, KernelError(**self._new(), text=line, raw=line))

    def _renew(self) -> None:
        self._publish_progress()
        self._world.after(RENEWAL.total_seconds(), self._renew)

    def _publish_progress(self) -> None:
        now = self._new()["time"]
        going_on = (*self._watches, *self._holds.values(), *self._work.values())
        self._world.publish(self.name, *(replace(each, last_time=now) for each in going_on))

    def _sample(self, index: int) -> Sample:
        random, about, hold = self._world.random, self._about(index), self._holds.get(index)
        busy, memory_mib = (
            (round(random.uniform(0.6, 1), 2), random.randrange(20_000, 60_000)) if hold else (0, 0)
        )
        holders = [
            Holder(
                namespace=each.namespace,
                pod=each.pod,
                pod_uid=each.pod_uid or "",
                container="main",
                pid=4000 + index,
                process="python3",
                memory_mib=memory_mib,
                utilization=busy,
                host_memory_mib=random.randrange(20_000, 21_000),
                host_memory_limit_mib=65536,
                cpu_cores=round(8 * random.random(), 2),
            )
            for each in filter(None, [hold])
        ]
        del about["id"]
        return Sample(
            **about,
            step_s=_INTERVAL_S,
            index=index,
            model=_MODEL,
            utilization=busy,
            sm_activity=round(busy * random.random(), 3),
            memory_used_mib=memory_mib,
            memory_total_mib=81559,
            temperature_c=round(35 + 30 * busy),
            power_w=round(70 + 600 * busy * random.random()),
            clock_reasons=0,
            ecc_corrected=0,
            ecc_uncorrected=0,
            holders=tuple(holders),
        )

    def _new(self) -> dict[str, Any]:
        return {"id": self._world.hex(32), "time": self._world.now + self.clock_error, "node": self.name}

    def _about(self, index: int) -> dict[str, Any]:
        return self._new() | {"gpu": self._gpus[index], "pci": f"0000:{0x19 + 14 * index:02x}:00"}
