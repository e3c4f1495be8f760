"""Works out what each loss adds to its incident: who was hit, and what it cost."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from itertools import pairwise

from msgspec.structs import replace

from schemas.events.workloads import AppStarted, ExecutorAdded, WorkloadEvent
from schemas.facts import incident_subject
from schemas.incidents import AffectedApp, LostSpan
from schemas.ranks import RankGroup, merged
from streams.engine.conclusions import Impact, OwnerEvent, Placement, PodIdentity
from streams.engine.stage import SubjectFacts
from streams.stages.common.evidence import in_order
from streams.stages.common.lost_work import condense
from streams.stages.workload.checkpoints import LossStarts
from streams.stages.workload.losses import MOST_EVIDENCE, Loss
from streams.stages.workload.runs import lost_runs

# A server keeps nothing that a restart throws away.
_SERVERS = {"Deployment", "StatefulSet", "DaemonSet", "LeaderWorkerSet"}
# KubeRay labels a cluster's pods with the kind of object that the cluster was made for.
_RAY_ORIGIN = "ray.io/originated-from-crd"
_HOUR = timedelta(hours=1)


class Impacts:
    def __init__(
        self, facts: SubjectFacts, placements: Mapping[str, Placement], losses: Sequence[Loss]
    ) -> None:
        self._facts = facts
        self._placements = placements
        self._executors = {each.executor: each for each in facts.of(ExecutorAdded)}
        events = [*facts.of(WorkloadEvent), *(each.event for each in facts.of(OwnerEvent))]
        self._owner_kinds = {each.workload_kind for each in events}
        self._started = next(iter(facts.of(AppStarted)), None)
        starts = LossStarts(facts, losses)
        self._runs = lost_runs(losses)
        self._starts = {
            loss: start
            for loss, run in self._runs.items()
            if loss.pod and (start := starts.of(loss, loss.pod, run, self._is_a_server(loss.pod)))
        }

    def basis(self, loss: Loss) -> set[str]:
        """The id of the checkpoint from which the loss is counted, if there is one."""
        start = self._starts.get(loss)
        return {start.fact} if start and start.fact else set()

    def of(self, loss: Loss, incident: str) -> Impact:
        until = self._runs[loss].ended if loss in self._starts else loss.time
        time_lost = self._time_lost(loss, until)
        whole = self._gpus(loss) * (time_lost / _HOUR)
        spans = condense(self._spans(loss, until - time_lost, until)) if loss.harm else ()
        hours = sum(each.gpu_hours for each in spans) if loss.harm else whole
        pods = [loss.pod.affected(loss.role)] if loss.pod else []
        if loss.harm:
            pods = [
                replace(
                    pod,
                    failed_at=loss.time,
                    failures=1,
                    gpu_hours_lost=hours,
                    device_hours_lost=max(whole, hours),
                    lost_spans=spans,
                    lost_since=self._starts[loss].kind if loss in self._starts else None,
                )
                for pod in pods
            ]
        return Impact(
            id=f"impact:{loss.id}",
            cluster=self._facts.cluster,
            to=incident_subject(incident),
            time=loss.until,
            harm=loss.harm,
            urgent=loss.urgent,
            still_hangs=loss.still_hangs,
            pods=(*pods, *(each.affected() for each in loss.neighbours)),
            workload=loss.pod.affected_workload() if loss.pod else None,
            neighbours=tuple(each.affected_workload() for each in loss.neighbours),
            app=self._app(loss),
            ranks=self._ranks(loss),
            gpu_hours_lost=hours,
            confidence=loss.confidence if loss.incident else None,
            evidence=in_order(loss.evidence, MOST_EVIDENCE),
        )

    def _ranks(self, loss: Loss) -> tuple[RankGroup, ...]:
        """Marks the ranks as this workload's, so that no other tenant is shown them."""
        namespace, _, workload = self._facts.subject.removeprefix("workload/").partition("/")
        return merged(replace(group, namespace=namespace, workload=workload) for group in loss.ranks)

    def _spans(self, loss: Loss, since: datetime, until: datetime) -> Iterator[LostSpan]:
        """Cuts the lost time wherever the pod's share of its GPUs changed."""
        ended = loss.termination
        steady = self._gpus(loss) * (ended.gpu_share if ended else 1)
        steps = (ended.gpus_over_time if ended else ()) or ((since, steady),)
        for (start, gpus), (end, _) in pairwise([(since, steps[0][1]), *steps[1:], (until, 0)]):
            begins, ends = max(start, since), min(end, until)
            if gpus and begins < ends:
                yield LostSpan(begins, ends, round(gpus * ((ends - begins) / _HOUR), 6))

    def _gpus(self, loss: Loss) -> float:
        """Counts the GPUs that the pod asked for, else claimed, else that its executor reported."""
        if loss.pod and loss.pod.gpus:
            return loss.pod.gpus
        placement = self._placements.get(loss.pod.uid) if loss.pod else None
        holder = placement or self._executors.get(loss.executor or "")
        return len(holder.gpus) if holder else 0

    def _time_lost(self, loss: Loss, until: datetime) -> timedelta:
        """Returns the work that was thrown away, plus the time that the GPUs were held after the cause."""
        if not loss.harm:  # tasks on an executor that lives on had only their core's share of its GPUs
            executor = self._executors.get(loss.executor or "")
            seconds = sum(tasks.seconds for tasks in loss.tasks)
            return timedelta(seconds=seconds / max(executor.cores if executor else 1, 1))
        began = loss.first_cause.began
        since = max(began, loss.run_started or began)
        if loss.executor:
            launches = (tasks.launched for tasks in loss.tasks if tasks.executor == loss.executor)
            since = min([since, *filter(None, launches)])
        elif loss in self._starts:
            since = self._starts[loss].time
        elif loss.pod and not self._is_a_server(loss.pod):
            since = until  # It never ran, or nothing says since when.
        return max(until - since, timedelta(0))

    def _is_a_server(self, pod: PodIdentity) -> bool:
        """A Ray cluster is one unless its label, or an Event of its owner, shows that it runs a RayJob."""
        if pod.workload.kind == "Ray":
            return pod.labels.get(_RAY_ORIGIN) != "RayJob" and "rayjob" not in self._owner_kinds
        return pod.workload.kind in _SERVERS

    def _app(self, loss: Loss) -> AffectedApp | None:
        kind, _, app_id = self._facts.subject.partition("/")
        if kind != "app":
            return None
        pod, started = loss.pod, self._started
        affected = loss.executor if loss.follows is None else None
        return AffectedApp(
            app_id=app_id,
            name=started.name if started else pod.workload.name if pod else "",
            namespace=pod.namespace if pod else started.namespace if started else None,
            executors=(affected,) if affected else (),
            executors_lost=int(bool(affected) and loss.harm),
            stages=tuple(sorted({tasks.stage for tasks in loss.tasks})),
            failed_tasks=sum(tasks.count for tasks in loss.tasks),
            failed_jobs=(loss.job.job,) if loss.job else (),
            traceparent=started.submitted_by if started else None,
        )
