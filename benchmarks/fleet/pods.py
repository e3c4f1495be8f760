"""Simulates a pod with one GPU, as the cluster watcher reports it."""

import json
from datetime import timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from benchmarks.fleet.nodes import WATCHER, Node
from benchmarks.fleet.world import World
from schemas.events import pods as events
from schemas.events.pods import SparkRole, Workload

_CHECKPOINT_EVERY = timedelta(minutes=5)


class GpuSlot(NamedTuple):
    node: Node
    gpu: int


class Pod:
    """A simulated pod, which is created at once and runs three seconds later."""

    def __init__(
        self, world: World, slot: GpuSlot, key: str, workload: Workload, spark: SparkRole | None = None
    ) -> None:
        self.slot, self.spark = slot, spark
        self.namespace, _, self.name = key.partition("/")
        self.uid = world.uuid()
        self._world = world
        self._runs = 0
        created = events.PodCreated(
            **self._new(),
            workload=workload,
            spark=spark,
            gpus=1,
            memory_limit="64Gi",
            labels={"app": workload.name, "team": self.namespace, "controller-uid": self.uid},
            owners=(events.Owner(workload.kind, workload.name, self.uid),),
            resources={"cpu": 8, "memory": 64 * 2**30, "nvidia.com/gpu": 1},
        )
        scheduled = events.PodScheduled(**self._new(), node=slot.node.name)
        world.publish(WATCHER, created, scheduled)
        self._notice("Scheduled", f"Successfully assigned {key} to {slot.node.name}")
        world.after(3, self._begin)

    def crash(self, exit_code: int, log: str, reason: str = "Error", restarts: bool = True) -> None:
        """The watcher has the log a moment after the exit."""
        self._exit(exit_code, reason, restarts)
        if log:
            tail = events.ContainerLog(**self._new(), container="main", raw=log)
            self._world.after(0.2, lambda: self._world.publish(WATCHER, tail))
        if restarts:
            self._world.after(10, self._start_container)
        else:
            self._end(failed=True)

    def report_checkpoints(self) -> None:
        """The watcher finds those of a run in its log, when it has ended."""
        count = (self._world.now - self._started) // _CHECKPOINT_EVERY
        if times := [self._started + _CHECKPOINT_EVERY * (number + 1) for number in range(count)]:
            saved = events.CheckpointsSaved(**self._new(), raw=f"Saved checkpoint to /out/step-{count}000")
            self._world.publish(WATCHER, replace(saved, time=times[-1], earlier=tuple(times[:-1])))

    def complete(self) -> None:
        self._exit(0, "Completed", restarts=False)
        self._end(failed=False)

    def _begin(self) -> None:
        self._start_container()
        self.slot.node.give(self.slot.gpu, self.namespace, self.name, self.uid)

    def _start_container(self) -> None:
        self._runs += 1
        self.container_id, self._started = self._world.hex(64), self._world.now
        self._notice("Pulled", 'Container image "trainer:2.4.1" already present on machine')
        self._notice("Created", "Created container: main")
        self._notice("Started", "Started container main")
        self._world.publish(WATCHER, events.ContainerStarted(**self._new(), container="main"))

    def _exit(self, exit_code: int, reason: str, restarts: bool) -> None:
        status = {"exitCode": exit_code, "reason": reason, "containerID": f"containerd://{self.container_id}"}
        exited = events.ContainerExited(
            **self._new(),
            container="main",
            exit_code=exit_code,
            reason=reason,
            container_id=self.container_id,
            started=self._started,
            run=self._runs,
            restarts=restarts,
            raw=json.dumps(
                {"startedAt": self._started, "finishedAt": self._world.now, **status}, default=str
            ),
        )
        self._world.publish(WATCHER, exited)

    def _end(self, failed: bool) -> None:
        phase = json.dumps({"phase": "Failed" if failed else "Succeeded"})
        self._world.publish(WATCHER, events.PodFinished(**self._new(), failed=failed, raw=phase))
        self.slot.node.take_back(self.slot.gpu)
        self._world.after(5, lambda: self._world.publish(WATCHER, events.PodDeleted(**self._new())))

    def _notice(self, reason: str, message: str) -> None:
        notice = events.PodEvent(**self._new(), reason=reason, message=message, raw=f"{reason}: {message}")
        self._world.publish(WATCHER, notice)

    def _new(self) -> dict[str, Any]:
        return self._world.new() | {"namespace": self.namespace, "pod": self.name, "pod_uid": self.uid}
