"""Simulates three kinds of job, which differ in what follows when one of their pods fails."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from msgspec.structs import replace

from benchmarks.fleet.pods import GpuSlot, Pod
from benchmarks.fleet.world import World
from gpusleuth.simulator import NCCL_LOST_PEER, NCCL_TIMEOUT
from gpusleuth.simulator.log_tails import of_rank
from schemas.events import workloads as spark
from schemas.events.pods import SparkRole, Workload

HANG_S = 600

_SPARK_COLLECTOR = "Spark collector"
_STAGE_S = 100


class Job:
    """A job whose pods work alone. One that fails is restarted."""

    kind = "Job"

    def __init__(self, world: World, namespace: str, slots: Sequence[GpuSlot]) -> None:
        self._world, self._namespace = world, namespace
        self._workload = Workload(self.kind, f"{self.kind.lower()}-{world.hex(8)}")
        self.pods = [self._pod(slot, number) for number, slot in enumerate(slots)]

    def lose(self, pod: Pod, exit_code: int, log: str, reason: str = "Error") -> None:
        pod.crash(exit_code, log, reason)

    def complete(self) -> None:
        for pod in self.pods:
            pod.complete()

    def _pod(self, slot: GpuSlot, number: int) -> Pod:
        return Pod(self._world, slot, f"{self._namespace}/{self._workload.name}-{number}", self._workload)


class Training(Job):
    """A job whose ranks wait on each other, so that all fail after the first."""

    kind = "PyTorchJob"

    def lose(self, pod: Pod, exit_code: int, log: str, reason: str = "Error") -> None:
        self._crash(pod, exit_code, log, reason)
        self._world.after(2, partial(self._follow, pod, 1, NCCL_LOST_PEER))

    def hang(self, pod: Pod) -> None:
        """The pod stops working, and the others spin until their timeout."""
        for each in self.pods:
            each.slot.node.go_quiet(each.slot.gpu, spinning=each is not pod, for_s=HANG_S)
        self._world.after(HANG_S, partial(self._follow, pod, 134, NCCL_TIMEOUT))
        self._world.after(HANG_S + 2, partial(self._crash, pod, 137, ""))

    def _follow(self, first: Pod, exit_code: int, log: str) -> None:
        for peer in self.pods:
            if peer is not first:
                self._crash(peer, exit_code, log)

    def _crash(self, pod: Pod, exit_code: int, log: str, reason: str = "Error") -> None:
        if self._world.distributed:
            log = of_rank(self.pods.index(pod), log)
            if pod is self.pods[0]:
                pod.report_checkpoints()
        pod.crash(exit_code, log, reason)


class SparkApplication(Job):
    """A job whose driver, which is outside the cluster, replaces a lost executor."""

    kind = "Spark"

    def __init__(self, world: World, namespace: str, slots: Sequence[GpuSlot]) -> None:
        self._app_id = f"spark-{world.hex(32)}"
        self._executors = self._stage = 0
        self._ended = False
        super().__init__(world, namespace, slots)
        name = self._workload.name
        properties = {"spark.app.name": name, "spark.kubernetes.executor.podNamePrefix": name}
        self._publish(spark.AppStarted, name=name, user="spark", namespace=namespace, properties=properties)
        self._named = self._publish(spark.ExecutorsNamed, namespace=namespace, prefix=name)
        world.at(max(world.second, 0) + world.random.uniform(0, _STAGE_S), self._next_stage)

    def lose(self, pod: Pod, exit_code: int, log: str, reason: str = "Error") -> None:
        assert pod.spark
        executor = pod.spark.executor
        why = f"The executor with id {executor} exited with exit code {exit_code}."

        def notice() -> None:
            lost = {"stage": self._stage, "reason": "ExecutorLostFailure", "error": why, "seconds": 40}
            self._publish(spark.ExecutorDisconnected, executor=executor)
            self._publish(spark.TasksFailed, executor=executor, count=8, raw=why, **lost)
            self._publish(spark.ExecutorRemoved, executor=executor, raw=why)
            self.pods[self.pods.index(pod)] = self._pod(pod.slot, 0)

        pod.crash(exit_code, log, reason, restarts=False)
        self._world.after(1, notice)

    def complete(self) -> None:
        self._ended = True
        self._world.publish(
            _SPARK_COLLECTOR, replace(self._named, last_time=self._publish(spark.AppEnded).time)
        )
        super().complete()

    def _pod(self, slot: GpuSlot, number: int) -> Pod:
        self._executors += 1
        role = SparkRole(self._app_id, str(self._executors))
        added = {"executor": role.executor, "host": slot.node.name, "cores": 8, "gpus": ("0",)}
        self._world.after(4, lambda: self._publish(spark.ExecutorAdded, **added))
        key = f"{self._namespace}/{self._workload.name}-exec-{role.executor}"
        return Pod(self._world, slot, key, self._workload, role)

    def _next_stage(self) -> None:
        if self._ended:
            return
        self._publish(
            spark.StageEnded, stage=self._stage, shuffle_read_bytes=2**32, gc_ms=9000, run_ms=6_400_000
        )
        self._publish(spark.JobEnded, job=self._stage, stages=(self._stage,))
        self._stage += 1
        self._publish(spark.StageStarted, stage=self._stage, name="save at pipeline.py:88", tasks=200)
        self._world.after(_STAGE_S, self._next_stage)

    def _publish(self, kind: type[spark.SparkEvent], **fields: Any) -> spark.SparkEvent:
        event = kind(**self._world.new(), app_id=self._app_id, **fields)
        self._world.publish(_SPARK_COLLECTOR, event)
        return event
