"""The API's routes for incidents, silences, timelines, events and search."""

from typing import Any

from fastapi import Request, Response
from msgspec import Struct

from gpusleuth.queries.search import Match
from gpusleuth.queries.silences import silences_in_force
from gpusleuth.reports.report import Report
from gpusleuth.views import listings
from gpusleuth.web import filters
from gpusleuth.web.api.openapi import Routes
from gpusleuth.web.api.responses import as_json, listed, reported
from gpusleuth.web.filters import Asked
from gpusleuth.web.tenant_queries import ViewersQueries
from schemas.events.actions import Silence
from schemas.incidents import Incident

router = Routes()


class Taken(Struct):
    """The `id` of what was acted on. Through Kafka, the change shows a moment later."""

    id: str


class Closed(Taken):
    """There is a `warning` if the incident's GPU has not been seen to recover."""

    warning: str | None


@router.add("/incidents", list[Incident])
def incidents(request: Request, queries: ViewersQueries, asked: Asked[filters.Incidents]) -> Response:
    """Newest first. Merged and withdrawn ones are left out, unless `state` asks for them."""
    found = queries.incidents(asked)
    return listed(request, listings.incident_listing(found.items), after=found.more)


@router.add("/incidents/{id}", Incident)
def incident(queries: ViewersQueries, id: str, asked: Asked[filters.InCluster]) -> Response:
    """The first characters of its id will do."""
    return as_json(queries.incident(id, asked.cluster))


@router.add("/incidents/{id}/acknowledge", Taken, "POST")
def acknowledge(
    queries: ViewersQueries, id: str, asked: Asked[filters.InCluster], reply: filters.Reply | None = None
) -> Response:
    """Says that you are working on it."""
    return as_json(Taken(queries.acknowledge(id, asked.cluster, reply or filters.Reply()).id))


@router.add("/incidents/{id}/resolve", Closed, "POST")
def resolve(
    queries: ViewersQueries, id: str, asked: Asked[filters.InCluster], reply: filters.Resolving | None = None
) -> Response:
    """Calls it over. If it happens again, that is a new one."""
    resolved = queries.resolve(id, asked.cluster, reply or filters.Resolving())
    return as_json(Closed(resolved.id, resolved.warning.text if resolved.warning else None))


@router.add("/incidents/{id}/silence", Silence, "POST")
def silence(
    queries: ViewersQueries, id: str, asked: Asked[filters.InCluster], terms: filters.Silencing
) -> Response:
    """Pages nobody for it, its node or its diagnosis, until a time."""
    return as_json(queries.silence(id, asked.cluster, terms))


@router.add("/silences", list[Silence])
def silences(request: Request, queries: ViewersQueries, _: Asked[filters.Form]) -> Response:
    """Those in force."""
    return listed(request, listings.silence_listing(silences_in_force(queries.whole_store)))


@router.add("/silences", Silence, "POST")
def add_silence(queries: ViewersQueries, terms: filters.NewSilence) -> Response:
    """Pages nobody for the incidents that match, until a time."""
    return as_json(queries.add_silence(terms))


@router.add("/silences/{id}", Taken, "DELETE")
def unsilence(queries: ViewersQueries, id: str, asked: Asked[filters.Reply]) -> Response:
    """Ends it now. What it held back, and is still open, pages."""
    queries.lift_silence(id, asked)
    return as_json(Taken(id.lower()))


@router.add("/timeline", list[listings.TimelineRow])
def timeline(request: Request, queries: ViewersQueries, asked: Asked[filters.TimelineTarget]) -> Response:
    """The verdicts and events of an incident, pod, workload, node, GPU or Spark application."""
    return listed(request, listings.timeline_listing(queries.timeline(asked.target, asked)))


@router.add("/events", list[dict[str, Any]])
def events(request: Request, queries: ViewersQueries, asked: Asked[filters.Events]) -> Response:
    """The newest `limit`, oldest first. The next page has those before them."""
    found = queries.events(asked)
    return listed(request, listings.event_listing(found.items), before=found.more)


@router.add("/search", list[Match])
def search(request: Request, queries: ViewersQueries, asked: Asked[filters.Search]) -> Response:
    """By any part of a name, or by an id or a diagnosis. Each `target` is one that `/timeline` takes."""
    return reported(request, Report(Match, queries.search(asked.q)))
