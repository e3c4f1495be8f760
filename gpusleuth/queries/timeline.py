"""Builds the timeline of an incident, pod, workload, node, GPU or Spark application."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from gpusleuth.queries.incidents import find_incident, find_incidents
from gpusleuth.queries.silences import find_silences
from gpusleuth.queries.tenancy import EVERYTHING, Tenancy
from gpusleuth.sql_files import load_sql
from schemas.errors import NotFoundError, UserError
from schemas.events import Event
from schemas.events.actions import IncidentAction, Silence
from schemas.events.alerts import Delivery
from schemas.events.gpu import GpuHeld
from schemas.events.pods import PodScheduled
from schemas.facts import app_subject, node_subject, pod_subject
from schemas.incidents import Evidence, Incident
from sinks.clickhouse import Store
from streams.stages.common.evidence import cite

FORMS = "an incident's id, pod/NS/NAME, workload/NS/NAME, node/NAME, gpu/UUID or app/ID"

# A log that names no pod has an empty namespace: pod//train.log.
_TARGET = re.compile(
    r"(?P<kind>pod|workload)/(?P<namespace>[^/]*)/(?P<name>.+)|(?P<other>node|gpu|app)/(?P<id>.+)"
)
_BEFORE, _AFTER = timedelta(minutes=30), timedelta(minutes=10)
_MOST_PODS = 20
# Kubernetes' times are whole seconds. Within one, these come before (-) or after (+) anything else.
_TIES = {"pod_created": -3, "pod_scheduled": -2, "container_started": -1}
_TIES |= {"container_exited": 1, "pod_finished": 2, "pod_deleted": 3}


class SeveralClustersError(UserError):
    def __init__(self, target: str, clusters: list[str]) -> None:
        super().__init__(f"{target} is in several clusters: {', '.join(clusters)}. Add --cluster.")
        self.target, self.clusters = target, clusters


class Moment(Struct, frozen=True, kw_only=True):
    """One entry of a timeline. `incidents` are those that rest on it. `event` is None once it has expired."""

    kind: str
    fact: Evidence
    until: datetime
    incidents: tuple[str, ...] = ()
    event: Event | None = None


@dataclass
class Timeline:
    """What happened to one target. `incidents` are newest first, and `moments` oldest first."""

    cluster: str
    incidents: list[Incident]
    moments: list[Moment]


def find_timeline(
    store: Store,
    target: str,
    cluster: str | None = None,
    since: datetime | None = None,
    until: datetime | None = None,
    tenancy: Tenancy = EVERYTHING,
) -> Timeline:
    """Returns the target's timeline. To a tenant, what belongs to others does not exist."""
    if re.fullmatch("[0-9a-fA-F]+", target):
        incident = find_incident(store, target, cluster, tenancy.namespaces)
        return _part_of(_of_incident(store, incident, since, until), tenancy, store)
    named = _TARGET.fullmatch(target)
    if named is None:
        raise UserError(f"{target!r} is not {FORMS}.")
    kind, namespace, name = named["kind"] or named["other"], named["namespace"], named["name"] or named["id"]
    if not (tenancy.own_apps(store, cluster, [name]) if kind == "app" else namespace in tenancy):
        raise _nothing_about(target)
    cluster, subjects = _subjects(store, kind, namespace, name, cluster)
    if kind == "pod":
        incidents = _incidents_of_pod(store, cluster, namespace, name, since, until)
    else:
        whole_name = f"{namespace}/{name}" if kind == "workload" else name
        filters: dict[str, Any] = {"app_id" if kind == "app" else kind: whole_name}
        incidents = find_incidents(store, cluster=cluster, since=since, until=until, **filters)
    events = _events(store, cluster, subjects, since, until)
    if kind == "gpu":
        events = _about_gpus(events, {name})
    elif kind == "pod":
        events += _holds(store, events, until)
    moments = _moments([*events, *_responses(store, incidents, since, until)], incidents)
    return _part_of(Timeline(cluster, incidents, moments), tenancy, store)


def _part_of(whole: Timeline, tenancy: Tenancy, store: Store) -> Timeline:
    if not tenancy.is_limited:
        return whole
    parts = [each for each in map(tenancy.part_of, whole.incidents) if each.pods or each.spark]
    subjects = {each.fact.subject for each in whole.moments if each.fact.subject.startswith("app/")}
    apps = tenancy.own_apps(store, whole.cluster, (each.removeprefix("app/") for each in subjects))
    moments = [replace(each, fact=fact) for each in whole.moments if (fact := tenancy.fact(each.fact, apps))]
    return Timeline(whole.cluster, parts, moments)


def _nothing_about(target: str) -> NotFoundError:
    return NotFoundError(f"Nothing is stored about {target}. Check the name, or import its files.")


def _subjects(
    store: Store, kind: str, namespace: str | None, name: str, cluster: str | None
) -> tuple[str, list[str]]:
    target = f"{kind}/{name}" if namespace is None else f"{kind}/{namespace}/{name}"
    wanted = {"kind": kind, "namespace": namespace or "", "name": name, "cluster": cluster}
    subject = node_subject(name) if kind == "node" else target
    match store.query(load_sql("queries/timeline_subjects"), subject=subject, **wanted).rows:
        case []:
            raise _nothing_about(target)
        case [[str(only), list(subjects)]]:
            return only, subjects
        case places:
            raise SeveralClustersError(target, [row[0] for row in places])


def _incidents_of_pod(
    store: Store, cluster: str, namespace: str, pod: str, since: datetime | None, until: datetime | None
) -> list[Incident]:
    once = store.incidents(
        load_sql("queries/timeline_incidents"), cluster=cluster, pod=pod, since=since, until=until
    )
    return [each for each in once if any((one.namespace, one.name) == (namespace, pod) for one in each.pods)]


def _holds(store: Store, events: list[Event], until: datetime | None) -> Iterator[Event]:
    for placed in {each.node: each for each in reversed(events) if isinstance(each, PodScheduled)}.values():
        holds = store.events(
            load_sql("queries/timeline_holds"),
            cluster=placed.cluster,
            node=node_subject(placed.node),
            namespace=placed.namespace,
            pod=placed.pod,
            since=placed.time,
        )
        yield from (each for each in holds if each.time <= (until or each.time))


def _of_incident(
    store: Store, incident: Incident, since: datetime | None, until: datetime | None
) -> Timeline:
    """Gathers the evidence, and what else happened around it to the GPU, the pods and the application."""
    if incident.merged_into:
        merged = find_timeline(store, incident.merged_into, incident.cluster, since, until)
        return Timeline(incident.cluster, [incident, *merged.incidents], merged.moments)
    responses = _responses(store, [incident], since, until)
    failed = [pod for pod in incident.pods if pod.role != "exposed"][:_MOST_PODS]
    subjects = {incident.subject, *(each.subject for each in incident.evidence)}
    subjects.update(pod_subject(pod.namespace, pod.name) for pod in failed)
    subjects.update(app_subject(app.app_id) for app in incident.spark)
    subjects.update([node_subject(incident.node)] if incident.node else [])
    since, until = since or incident.started_at - _BEFORE, until or incident.last_seen_at + _AFTER
    events = _events(store, incident.cluster, sorted(subjects), since, until)
    cited, uids = {each.event for each in incident.evidence}, {None, *(pod.uid for pod in incident.pods)}
    about_no_gpu = (each for each in events if not hasattr(each, "gpu") and not hasattr(each, "pci"))
    context = (*about_no_gpu, *_about_gpus(events, set(incident.gpus)))
    recent = (each for each in context if each.time >= since or isinstance(each, GpuHeld))
    nearby = [each for each in recent if getattr(each, "pod_uid", None) in uids]
    nearby = [each for each in nearby if not isinstance(each, IncidentAction)]
    nearby += [each for each in events if each.id in cited]
    return Timeline(incident.cluster, [incident], _moments([*nearby, *responses], [incident]))


def _responses(
    store: Store, incidents: list[Incident], since: datetime | None, until: datetime | None
) -> list[Event]:
    """Returns the pages and what people did, however long after the evidence."""
    if not incidents:
        return []
    events = store.events(
        load_sql("queries/timeline_responses"),
        cluster=incidents[0].cluster,
        incidents=[each.id for each in incidents],
    )
    named = {each.silence for each in events if isinstance(each, Delivery)}
    events += [
        silence
        for silence in find_silences(store)
        if silence.id in named or any(_was_silenced(incident, silence) for incident in incidents)
    ]
    return [each for each in events if (since or each.time) <= each.time <= (until or each.time)]


def _was_silenced(incident: Incident, silence: Silence) -> bool:
    overlaps = incident.started_at < silence.end and silence.time <= (incident.resolved_at or silence.time)
    return overlaps and silence.matcher.covers(incident)


def _events(
    store: Store, cluster: str, subjects: list[str], since: datetime | None, until: datetime | None
) -> list[Event]:
    return store.events(
        load_sql("queries/timeline"), cluster=cluster, subjects=subjects, since=since, until=until
    )


def _about_gpus(events: list[Event], gpus: set[str]) -> list[Event]:
    """Keeps the events about these GPUs, including kernel lines that know one only by its address."""
    named = [each for each in events if getattr(each, "gpu", None) in gpus]
    addresses = {(each.subject, getattr(each, "pci", None) or "") for each in named}
    unnamed = (each for each in events if not getattr(each, "gpu", None))
    return [*named, *(each for each in unnamed if (each.subject, getattr(each, "pci", None)) in addresses)]


def _liftings(events: list[Event]) -> Iterator[Moment]:
    """A lifted silence is stored as one event, but two people may have acted, each for a reason."""
    for each in events:
        if isinstance(each, Silence) and (time := each.lifted_at):
            fact = replace(cite(each), event=f"{each.id}-lifted", time=time, message=each.describe_lifting())
            yield Moment(kind="silence_lifted", fact=fact, until=time, event=each)


def _moments(events: list[Event], incidents: list[Incident]) -> list[Moment]:
    """Merges events and evidence. An incident's copy outlives the event, and quotes the key line of a log."""
    moments = {
        event.id: Moment(kind=event.kind, fact=cite(event), until=event.until, event=event)
        for event in events
    }
    moments |= {each.fact.event: each for each in _liftings(events)}
    for incident in incidents:
        for fact in incident.evidence:
            known = moments.get(fact.event) or Moment(kind="evidence", fact=fact, until=fact.time)
            moments[fact.event] = replace(known, fact=fact, incidents=(*known.incidents, incident.id))
    return sorted(moments.values(), key=lambda moment: (moment.fact.time, _TIES.get(moment.kind, 0)))
