"""Matches logs to the runs of containers, and keeps those that may show a failure."""

from collections.abc import Collection, Iterable, Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from collectors.files.source import Source
from collectors.kubernetes import objects
from collectors.kubernetes.checkpoints import checkpoints_saved
from collectors.kubernetes.workloads import spark_role
from collectors.logs.checkpoints.zones import RunTimes
from collectors.logs.excerpt import Excerpt, excerpt
from collectors.logs.sections import ContainerName, by_banner
from schemas.events.pods import CheckpointsSaved, ContainerExited, ContainerLog, ContainerStarted
from schemas.facts import digest


class SavedLog(NamedTuple):
    excerpt: Excerpt
    source: Source


class _EndedRun(NamedTuple):
    """A container's last run that ended. `restarted` says that another has begun."""

    uid: str
    ended: datetime
    failed: bool
    restarted: bool
    status: objects.ContainerStatus

    def of_log(self, log: SavedLog) -> "_EndedRun":
        """This run, or the one before it if the log is that one's."""
        before = self.status.last_state.terminated
        if before and before.finished_at and _is_previous(log, self.status):
            return self._replace(ended=before.finished_at, failed=bool(before.exit_code))
        return self


class ContainerLogs:
    """Holds the logs until `events`, since pods and logs may come in any order."""

    def __init__(self, cluster: str) -> None:
        self._cluster = cluster
        self._pods: dict[tuple[str, str], dict[str, _EndedRun]] = {}
        self._running: dict[ContainerName, tuple[str, datetime]] = {}
        self._logs: dict[ContainerName, SavedLog] = {}
        self._adopted: dict[ContainerName, SavedLog] = {}
        self._followed: dict[tuple[str, str], objects.Pod] = {}
        self._named_for_a_pod: list[tuple[ContainerName, SavedLog]] = []

    def note_pod(self, pod: objects.Pod, is_followed: bool) -> None:
        runs = dict(_runs(pod)) if is_followed else {}
        if is_followed:
            self._followed[pod.metadata.namespace, pod.metadata.name] = pod
        failed_first = sorted(runs.items(), key=lambda each: not each[1].failed)
        self._pods[pod.metadata.namespace, pod.metadata.name] = dict(failed_first)
        for status in pod.status.container_statuses if is_followed else ():
            container = ContainerName(pod.metadata.namespace, pod.metadata.name, status.name)
            self._running.pop(container, None)
            if status.state.running and status.state.running.started_at:
                self._running[container] = (pod.metadata.uid, status.state.running.started_at)

    def read(self, chunks: Iterable[bytes], source: Source, first: ContainerName | None = None) -> None:
        """Reads one or several containers' logs. `first` is whose log it is if no banner says so."""
        for container, section in by_banner(chunks, first):
            if (found := excerpt(section, source.hints.checkpoints)).lines:
                self._logs[container] = SavedLog(found, source)

    def take_orphans(self) -> dict[ContainerName, SavedLog]:
        """Gives up the logs of the pods that no file described."""
        orphans = [each for each in self._logs if each[:2] not in self._pods]
        return {each: self._logs.pop(each) for each in orphans}

    def adopt(self, log: SavedLog, names: Iterable[str], is_only_log: bool) -> bool:
        """Takes a log that is a described pod's: by a name, or as the only one that lacks it."""
        wanted = set(names)
        if log.excerpt.checkpoints.saves:
            named = [each for each in self._followed if each[1] in wanted]
            named = [each for each in named if each[0] in log.source.full_name.parts] or named
            if len(named) == 1:
                self._named_for_a_pod.append((ContainerName(*named[0]), log))
        if self.has_a_copy(log, wanted):
            return True
        ended = [ContainerName(*pod, next(iter(runs))) for pod, runs in self._pods.items() if runs]
        owners = [each for each in ended if each.pod in wanted]
        if is_only_log and not any(name in wanted for _, name in self._pods):
            have_logs = {each[:2] for each, _ in self._matched()}
            lacking = [each for each in ended if each[:2] not in have_logs]
            owners = [each for each in lacking if self._run_of(each).failed or len(self._pods) == 1]
        if len(owners) != 1 or owners[0] in self._adopted:
            return False
        self._adopted[owners[0]] = log
        return True

    def has_a_copy(self, log: SavedLog, names: Collection[str]) -> bool:
        """Whether a pod's log is the same. Ranks write alike, so one named for a pod is only its own."""
        named = {name for _, name in self._pods if name in names}
        return any(
            log.excerpt.lines == each.excerpt.lines and (container.pod in named or not named)
            for (container, _), each in self._matched().items()
        )

    def events(self) -> Iterator[ContainerLog]:
        """The logs that are worth keeping. That includes one whose pod a later import may describe."""
        for container, (found, source) in self._logs.items():
            if container[:2] not in self._pods:
                yield _log(self._cluster, container, None, source.modified, found)
        matched = self._matched()
        for (container, run), log in matched.items():
            if run.failed or log.excerpt.troubled:
                yield _log(self._cluster, container, run.uid, run.ended, log.excerpt)
        of_ended_runs = {id(each) for each in matched.values()}
        for container, (uid, started) in self._running.items():
            present = self._logs.get(container) or self._logs.get(container._replace(name=""))
            # It may say that the program hangs.
            if present and present.excerpt.ends_in_trouble and id(present) not in of_ended_runs:
                yield replace(_log(self._cluster, container, uid, started, present.excerpt), running=True)

    def checkpoints(self) -> Iterator[CheckpointsSaved]:
        """The checkpoints in all logs, since the rank that tells of them need not be one that failed."""
        logs = (*self._logs.items(), *self._named_for_a_pod, *self._adopted.items())
        for container, log in logs:
            found, source = log
            pod = self._followed.get(container[:2])
            if found.checkpoints.saves and (pod or container[:2] not in self._pods):
                run = _logged_run(pod, container.name, log) if pod else None
                times = RunTimes(
                    *((run.started_at, run.finished_at) if run else (None, None)), source.modified
                )
                uid = (pod.metadata.uid or None) if pod else None
                yield from checkpoints_saved(
                    self._cluster, container, uid, found.checkpoints, times, source.hints.timezone
                )

    def _matched(self) -> dict[tuple[ContainerName, _EndedRun], SavedLog]:
        """The logs of ended runs. A dump has the present run's log, unless the user saved the one before."""
        matched = {}
        for container, log in self._logs.items():
            runs = self._pods.get(container[:2], {})
            name = container.name or next(iter(runs), "")
            if name in runs and (not runs[name].restarted or _is_previous(log, runs[name].status)):
                matched[container._replace(name=name)] = log
        logs = (*matched.items(), *self._adopted.items())
        return {(each, self._run_of(each).of_log(log)): log for each, log in logs}

    def _run_of(self, container: ContainerName) -> _EndedRun:
        return self._pods[container[:2]][container.name]


def may_hide_an_error(pod: objects.Pod, container: str) -> bool:
    """Whether an exit with code 0 may still be a failure. Spark's own events cover its pods."""
    is_main = any(each.name == container for each in pod.spec.containers)
    return is_main and spark_role(pod) is None and pod.metadata.deletion_timestamp is None


def may_have_saved_as_it_stopped(pod: objects.Pod) -> bool:
    """Whether the pod was preempted or evicted. A program may then save, and exit with code 0."""
    kinds = ("DisruptionTarget", "TerminationTarget")
    return spark_role(pod) is None and any(each.type in kinds for each in pod.status.conditions)


def log_of(exit: ContainerExited, found: Excerpt) -> ContainerLog:
    """The event that `ContainerLogs` makes of the same log, for a run that is already known."""
    container = ContainerName(exit.namespace, exit.pod, exit.container)
    return _log(exit.cluster, container, exit.pod_uid or "", exit.time, found)


def running_log_of(start: ContainerStarted, found: Excerpt) -> ContainerLog:
    container = ContainerName(start.namespace, start.pod, start.container)
    return replace(_log(start.cluster, container, start.pod_uid or "", start.time, found), running=True)


def checkpoints_of(run: ContainerStarted | ContainerExited, found: Excerpt) -> Iterator[CheckpointsSaved]:
    """The event that `ContainerLogs` makes of the same log's checkpoints, for a run that is already known."""
    started, ended = (run.started, run.time) if isinstance(run, ContainerExited) else (run.time, None)
    container, times = ContainerName(run.namespace, run.pod), RunTimes(started, ended, datetime.now(UTC))
    return checkpoints_saved(run.cluster, container, run.pod_uid, found.checkpoints, times)


def _logged_run(pod: objects.Pod, container: str, log: SavedLog) -> objects.RunState | None:
    """The run that wrote the log. With no name, it is the first container's."""
    for status in pod.status.container_statuses:
        if container in ("", status.name):
            present = None if _is_previous(log, status) else status.state.running or status.state.terminated
            return present or status.last_state.terminated
    return None


def _is_previous(log: SavedLog, status: objects.ContainerStatus) -> bool:
    """Whether it is what `kubectl logs --previous` prints: by its last date, or else by its file's name."""
    present, date = status.state.running or status.state.terminated, log.excerpt.date
    if not (present and present.started_at and status.last_state.terminated):
        return False
    written = date.before(log.source.modified) if date and date.zone else None
    return written < present.started_at if written else "previous" in log.source.name.name


def _runs(pod: objects.Pod) -> Iterator[tuple[str, _EndedRun]]:
    for status in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        run = status.state.terminated or status.last_state.terminated
        if run and run.finished_at and (run.exit_code or may_hide_an_error(pod, status.name)):
            restarted = status.state.running is not None
            yield (
                status.name,
                _EndedRun(pod.metadata.uid, run.finished_at, bool(run.exit_code), restarted, status),
            )


def _log(cluster: str, whose: ContainerName, uid: str | None, time: datetime, found: Excerpt) -> ContainerLog:
    """Makes the event. With None for a `uid`, no pod is known, and `time` is only that of the file."""
    return ContainerLog(
        id=digest(cluster, *whose[:2], uid or "", whose.name, time.timestamp() if uid else "", found.text),
        cluster=cluster,
        time=time,
        approximate=uid is None,
        namespace=whose.namespace,
        pod=whose.pod,
        pod_uid=uid or None,
        container=whose.name,
        raw=found.text,
    )
