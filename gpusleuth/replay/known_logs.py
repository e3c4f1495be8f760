"""Tells a bare log that is imported again from another job's log with the same text. Both have one id."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from gpusleuth.queries.events import find_events
from schemas.events import Event
from schemas.events.pods import JobLog
from schemas.facts import digest
from schemas.samples import Sample
from sinks.clickhouse import Store


def with_known_logs(items: Iterable[Event | Sample], store: Store, cluster: str) -> Iterator[Event | Sample]:
    """Yields the items, and the bare logs last, since each is known by those that came with it."""
    logs = []
    for item in items:
        if isinstance(item, JobLog):
            logs.append(item)
        else:
            yield item
    if logs:
        stored = find_events(store, kinds=["job_log"], cluster=cluster)
        yield from _identified(logs, {each.id: each for each in stored if isinstance(each, JobLog)})


def _identified(logs: Sequence[JobLog], stored: dict[str, JobLog]) -> Iterator[JobLog]:
    """A log that comes again, from a pipe or a copy, keeps its first name, or it would be a second job."""
    texts = {each.raw for each in logs}
    texts_by_group: defaultdict[str, set[str]] = defaultdict(set)
    for each in stored.values():
        texts_by_group[each.group].add(each.raw)
    for log in logs:
        known = stored.get(log.id)
        if known is None:
            yield log
        elif texts <= texts_by_group[known.group]:
            yield replace(log, pod=known.pod, job=known.job, group=known.group)
        elif texts > texts_by_group[known.group] or (log.job, log.pod) == (known.job, known.pod):
            yield replace(log, pod=known.pod, job=known.job)
        else:
            # Ranks that only lost a peer write the same in any job. The other logs of each job differ.
            id = digest(log.id, log.group)
            first = stored.get(id, log)
            yield replace(log, id=id, pod_uid=id, pod=first.pod, job=first.job)
