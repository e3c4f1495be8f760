"""Reads logs that name no pod, as `kubectl logs` or a launcher leaves them. Together they are one job."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from os.path import commonpath
from pathlib import Path
from typing import NamedTuple

from collectors.files.source import Hints, Source
from collectors.kubernetes.logs import ContainerLogs, SavedLog
from collectors.logs.excerpt import excerpt
from collectors.logs.sections import by_prefix
from schemas.events import Event
from schemas.events.event import NodeFact, check_time
from schemas.events.pods import JobLog
from schemas.facts import digest, node_subject
from schemas.lines import unwrap
from schemas.samples import Sample

_STANDARD_INPUT = "standard input"
_LINES_ABOVE = 3  # a prompt or a title, above what kubectl printed


class _JobLogFile(NamedTuple):
    """One log. `pod` is a name that kubectl gave it, and `job` overrides the name taken from the paths."""

    saved: SavedLog
    pod: str = ""
    job: str = ""

    @property
    def path(self) -> Path:
        name = self.saved.source.full_name
        return Path("stdin") if str(name) == _STANDARD_INPUT else name

    @property
    def pod_names(self) -> list[str]:
        """What its pod may be called. The kubelet's own files are named POD_NAMESPACE_CONTAINER."""
        return [self.pod] if self.pod else [self.path.parent.name, *re.split(r"[_.]", self.path.name)]


class JobLogs:
    """Holds the logs until `events`, since any other file may say whose they are or where they ran."""

    def __init__(self, hints: Hints, containers: ContainerLogs) -> None:
        self._hints = hints
        self._containers = containers
        self._logs: list[_JobLogFile] = []
        self._nodes: dict[str, str] = {}

    def read(self, source: Source) -> Iterable[Event]:
        first_lines = source.head().lstrip().splitlines()[:_LINES_ABOVE]
        has_prefixes = any(unwrap(line).pod for line in first_lines)
        for pod, chunks in by_prefix(source.chunks()) if has_prefixes else [("", source.chunks())]:
            log = SavedLog(excerpt(chunks, self._hints.checkpoints), source)
            _last_date(log)  # now, for the file's report to say which zone was assumed
            self._logs.append(_JobLogFile(log, pod))
        return ()

    def note(self, item: Event | Sample) -> None:
        """Remembers the nodes that the other files name."""
        if isinstance(item, NodeFact | Sample) and item.node not in self._nodes:
            self._nodes[item.node] = node_subject(item.node)

    def events(self) -> Iterator[JobLog]:
        """The logs as events. Those that turn out to be a described pod's go to `ContainerLogs` instead."""
        if self._hints.is_all:
            orphans = self._containers.take_orphans().items()
            self._logs += [_JobLogFile(log, container.pod, container.namespace) for container, log in orphans]
        written = [each for each in self._logs if each.saved.excerpt.lines]
        logs = [
            each
            for each in written
            if not self._containers.adopt(each.saved, each.pod_names, is_only_log=len(written) == 1)
        ]
        # A copy may have come before the log that is named for its pod.
        logs = [each for each in logs if not self._containers.has_a_copy(each.saved, each.pod_names)]
        return self._events(logs) if logs else iter(())

    def _events(self, logs: list[_JobLogFile]) -> Iterator[JobLog]:
        job = _job_name(logs)
        # A log with no date ended with the job's others, or else when it was saved.
        dates = [date for each in logs if (date := _last_date(each.saved))]
        saved = max(dates or [each.saved.source.modified for each in logs])
        group = digest(*sorted(each.saved.excerpt.text for each in logs), size=8)
        copies = Counter[str]()
        for log, name in zip(logs, _names(logs), strict=True):
            found, date = log.saved.excerpt, _last_date(log.saved)
            copies[found.text] += 1  # Two ranks may well write the same.
            uid = digest(self._hints.cluster, "job log", found.text, copies[found.text])
            node = self._node(found.hosts)
            yield JobLog(
                id=uid,
                cluster=self._hints.cluster,
                time=date or saved,
                approximate=date is None,
                zone_guessed=bool(date and found.date and not (found.date.zone or self._hints.timezone)),
                namespace="",
                pod=name,
                pod_uid=uid,
                job=log.job or job,
                group=group,
                node=node,
                node_guessed=bool(node and not (self._hints.node or found.hosts)),
                raw=found.text,
            )

    def _node(self, hosts: frozenset[str]) -> str | None:
        if self._hints.node or len(hosts) == 1:
            return self._hints.node or min(hosts)
        return min(self._nodes) if not hosts and len(set(self._nodes.values())) == 1 else None


def _last_date(log: SavedLog) -> datetime | None:
    if log.excerpt.date and (written := log.excerpt.date.before(log.source.modified)):
        with suppress(ValueError):
            return check_time(log.source.in_zone(written))
    return None


def _job_name(logs: list[_JobLogFile]) -> str:
    paths = {each.path for each in logs}
    files = [each for each in paths if each.is_absolute()]
    return (Path(commonpath(files)) if files else min(paths)).name or "logs"


def _names(logs: list[_JobLogFile]) -> list[str]:
    """The logs' names, each with as much of its path as distinguishes it from the others."""
    paths = [(*each.path.parts, each.pod) if each.pod else each.path.parts for each in logs]
    names = [parts[-1] for parts in paths]
    for depth in range(2, max(map(len, paths))):
        uses = Counter(names)
        names = [
            name if uses[name] == 1 else "/".join(parts[-depth:])
            for name, parts in zip(names, paths, strict=True)
        ]
    return names
