"""Turns one state of a pod into events. Any later state gives them again, under the same ids."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Any

import msgspec
from msgspec.structs import replace

from collectors.kubernetes.access import is_privileged, owner_of, visible_devices
from collectors.kubernetes.checkpoints import stated_interval_s
from collectors.kubernetes.constraints import constraints_of
from collectors.kubernetes.objects import Pod, RunState, StatusCondition
from collectors.kubernetes.requests import gpu_limit, requests_of
from collectors.kubernetes.workloads import count_gpus, gpus_requested, spark_role, workload_of
from collectors.redaction import redact
from schemas.events.pods import (
    ContainerExited,
    ContainerStarted,
    ContainerWaiting,
    GpuLimited,
    Owner,
    PodCreated,
    PodDeleted,
    PodDisrupted,
    PodFact,
    PodFinished,
    PodScheduled,
    PodUnschedulable,
)
from schemas.facts import digest

_TRACEPARENT = re.compile(r"[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
_MOST_LABELS = 100
# A container that waits for one of these is being started, or has an exit that says why it is not running.
_NORMAL_WAITS = ("", "ContainerCreating", "PodInitializing", "CrashLoopBackOff", "RunContainerError")


def pod_events(pod: Pod, cluster: str) -> Iterator[PodFact]:
    metadata, status = pod.metadata, pod.status
    latest = latest_time(pod)
    yield _created(pod, cluster)
    if pod.spec.node_name:
        bound = next((each for each in status.conditions if each.type == "PodScheduled"), None)
        time = bound.last_transition_time if bound and bound.status == "True" else None
        time = time or status.start_time or metadata.creation_timestamp
        yield PodScheduled(**about(pod, cluster, "scheduled"), time=time, node=pod.spec.node_name)
        mib, fraction = gpu_limit(pod)
        if mib or fraction:
            yield GpuLimited(**about(pod, cluster, "limited"), time=time, memory_mib=mib, fraction=fraction)
    for condition in status.conditions:
        yield from _condition_events(pod, cluster, condition, condition.last_transition_time or latest)
    yield from _container_events(pod, cluster, latest)
    if status.phase in ("Succeeded", "Failed"):
        yield PodFinished(
            **about(pod, cluster, "finished", status.reason),
            time=latest,
            failed=status.phase == "Failed",
            reason=status.reason,
            message=redact(status.message),
            raw=_raw({"phase": status.phase, "reason": status.reason, "message": status.message}),
        )
    if requested := metadata.deletion_requested:
        grace = metadata.deletion_grace_period_seconds
        yield PodDeleted(
            **about(pod, cluster, "deleted", requested.timestamp()),
            time=requested,
            graceful=grace > 0,
            raw=_raw({"deletionTimestamp": metadata.deletion_timestamp, "deletionGracePeriodSeconds": grace}),
        )


def bystander_events(pod: Pod, cluster: str) -> Iterator[PodFact]:
    """The events of a pod that is not followed but could reach GPUs: only where it ran, and how long."""
    for event in pod_events(pod, cluster):
        match event:
            case PodCreated():
                yield replace(event, bystander=True)
            case PodScheduled() | PodFinished() | PodDeleted():
                yield event


def about(pod: Pod, cluster: str, *identity: object) -> dict[str, Any]:
    metadata = pod.metadata
    uid = metadata.uid or digest(metadata.namespace, metadata.name, metadata.creation_timestamp.timestamp())
    return {
        "id": digest(cluster, uid, *identity),
        "cluster": cluster,
        "namespace": metadata.namespace,
        "pod": metadata.name,
        "pod_uid": uid,
    }


def latest_time(pod: Pod) -> datetime:
    """The newest time in the pod's status, which dates whatever has no time of its own."""
    status = pod.status
    runs = [
        run
        for each in status.container_statuses
        for run in (each.state.running, each.state.terminated)
        if run
    ]
    times = [
        status.start_time,
        *(condition.last_transition_time for condition in status.conditions),
        *(run.finished_at or run.started_at for run in runs),
    ]
    return max([pod.metadata.creation_timestamp, *filter(None, times)])


def _created(pod: Pod, cluster: str) -> PodCreated:
    metadata, containers = pod.metadata, pod.spec.containers
    settings = [
        *metadata.annotations.items(),
        *((each.name, each.value) for c in containers for each in c.env),
    ]
    traces = (str(value) for name, value in settings if name.lower().endswith("traceparent"))
    return PodCreated(
        **about(pod, cluster, "created"),
        time=metadata.creation_timestamp,
        workload=workload_of(pod),
        spark=spark_role(pod),
        gpus=gpus_requested(pod),
        memory_limit=str(containers[0].resources.limits.get("memory", "")) if containers else "",
        labels=dict(sorted(metadata.labels.items())[:_MOST_LABELS]),
        owners=tuple(Owner(owner.kind, owner.name, owner.uid) for owner in metadata.owner_references),
        owner=owner_of(pod),
        resources=requests_of(pod.spec),
        constraints=constraints_of(pod.spec),
        privileged=is_privileged(pod),
        visible_devices=visible_devices(pod),
        checkpoint_interval_s=stated_interval_s(pod),
        traceparent=next(filter(_TRACEPARENT.fullmatch, traces), None),
    )


def _condition_events(
    pod: Pod, cluster: str, condition: StatusCondition, time: datetime
) -> Iterator[PodFact]:
    # Kueue calls it TerminationTarget. SchedulingGated is a place in a queue, and not a failure to fit.
    if condition.type in ("DisruptionTarget", "TerminationTarget") and condition.status == "True":
        yield PodDisrupted(
            **about(pod, cluster, "disrupted", condition.reason),
            time=time,
            reason=condition.reason,
            message=redact(condition.message),
            raw=_raw(condition),
        )
    elif condition.type == "PodScheduled" and condition.reason == "Unschedulable" and not pod.spec.node_name:
        common = about(pod, cluster, "unschedulable")
        yield PodUnschedulable(**common, time=time, message=redact(condition.message), raw=_raw(condition))


def _container_events(pod: Pod, cluster: str, latest: datetime) -> Iterator[PodFact]:
    spec, status = pod.spec, pod.status
    sidecars = {each.name for each in spec.init_containers if each.restart_policy == "Always"}
    setting_up = {each.name for each in spec.init_containers} - sidecars
    if working := {each.name for each in spec.containers if count_gpus(each.resources.limits)}:
        sidecars |= {each.name for each in spec.containers} - working
    for container in (*status.init_container_statuses, *status.container_statuses):
        name, state = container.name, container.state
        if state.waiting and state.waiting.reason not in _NORMAL_WAITS:
            yield ContainerWaiting(
                **about(pod, cluster, "waiting", name, container.restart_count, state.waiting.reason),
                time=latest,
                container=name,
                reason=state.waiting.reason,
                message=redact(state.waiting.message),
                raw=_raw(state.waiting),
            )
        # While it waits to be restarted, its last run is also its newest.
        newest = container.restart_count + 1
        last = newest - bool(state.running or state.terminated)
        for run, number in (
            (container.last_state.terminated, last),
            (state.terminated or state.running, newest),
        ):
            if run is None or (name in setting_up and not run.exit_code):
                continue
            if started := _real(run.started_at):
                common = about(pod, cluster, "started", name, started.timestamp())
                yield ContainerStarted(**common, time=started, container=name, address=status.pod_ip)
            if run is not state.running:
                yield replace(_exited(pod, cluster, name, run, latest), run=number, sidecar=name in sidecars)


def _exited(pod: Pod, cluster: str, name: str, run: RunState, latest: datetime) -> ContainerExited:
    finished, policy = _real(run.finished_at), pod.spec.restart_policy
    return ContainerExited(
        **about(pod, cluster, "exited", name, finished and finished.timestamp(), run.exit_code, run.reason),
        time=finished or latest,
        container=name,
        exit_code=run.exit_code,
        reason=run.reason,
        message=redact(run.message),
        container_id=run.container_id.rpartition("/")[2] or None,
        started=_real(run.started_at),
        restarts=policy == "Always" or (policy == "OnFailure" and run.exit_code != 0),
        raw=_raw(run),
    )


def _real(time: datetime | None) -> datetime | None:
    """The time, unless it is the 1970 that a container that never started has."""
    return time if time and time.timestamp() > 0 else None


def _raw(part: object) -> str:
    fields = {name: value for name, value in msgspec.to_builtins(part).items() if value not in (None, "")}
    # Redacted first, since JSON's escapes would hide a secret's quotes.
    safe = {name: redact(value, 2000) if isinstance(value, str) else value for name, value in fields.items()}
    return msgspec.json.encode(safe).decode()
