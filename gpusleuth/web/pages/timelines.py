"""The timeline page of an incident, a pod, a workload, a Spark application, a node or a GPU."""

from datetime import UTC, datetime, timedelta
from typing import Any

from fastapi import Request, Response

from gpusleuth.queries.curves import Watched
from gpusleuth.queries.repairs import repair_warning
from gpusleuth.queries.timeline import Moment, Timeline
from gpusleuth.reports.incident_cost import has_a_cost
from gpusleuth.views.timeline_sections import TimelineSection, is_response, one_screen
from gpusleuth.web import filters
from gpusleuth.web.axis import Axis
from gpusleuth.web.charts import charts_of
from gpusleuth.web.filters import Asked
from gpusleuth.web.lanes import in_order_of_failure, lay_out
from gpusleuth.web.rendering import markdown, page
from gpusleuth.web.tenant_queries import TenantQueries, ViewersQueries
from gpusleuth.web.typed import Pages
from schemas.events.event import NodeFact
from schemas.events.pods import PodScheduled
from schemas.facts import node_subject
from schemas.incidents import SEVERITIES, Cause, Incident

router = Pages()

_BEFORE, _AFTER = timedelta(minutes=20), timedelta(minutes=5)
_LONGEST_UNASKED = timedelta(days=1)
_PODS_CHARTED = 4
_MOST_EVENTS = 1000


@router.get("/incidents/{id}")
def incident_page(
    request: Request, queries: ViewersQueries, id: str, asked: Asked[filters.TimelinePage]
) -> Response:
    timeline = queries.incident_timeline(id, asked.cluster)
    incident = _asked_for(timeline)
    axis = _around(incident, timeline, asked)
    return _timeline_page(request, queries, "", timeline, incident, axis, _watched_in(incident), asked.all)


@router.get("/incidents/{id}/verdict")
def verdict(request: Request, queries: ViewersQueries, id: str) -> Response:
    """Renders only the verdict, which the page fetches again to stay current."""
    incident = queries.incident(id, None)
    return page(request, "verdict.html", incident=incident, target="", **_verdict_context(queries, incident))


@router.get("/incidents/{id}/history")
def history(request: Request, queries: ViewersQueries, id: str) -> Response:
    """Renders only the history, which the page fetches again after an action."""
    timeline = queries.incident_timeline(id, None)
    incident = _asked_for(timeline)
    return page(request, "history.html", incident=incident, history=_history(timeline))


@router.get("/incidents/{id}/cost")
def cost(request: Request, queries: ViewersQueries, id: str) -> Response:
    """Renders the cost by itself, since prices apply at query time and the verdict must not wait."""
    incident = queries.incident(id, None)
    return page(request, "loss.html", incident=incident, losses=queries.cost_of(incident))


@router.get("/incidents/{id}/postmortem.md")
def postmortem(queries: ViewersQueries, id: str) -> Response:
    timeline = queries.incident_timeline(id, None)
    incident = _asked_for(timeline)
    text = markdown(
        "postmortem.md",
        **_events_context(timeline, incident, everything=False),
        losses=queries.cost_of(incident) if has_a_cost(incident) else {},
        silences=queries.silences_of(incident),
    )
    saved_as = {"Content-Disposition": f'attachment; filename="incident-{id.lower()}.md"'}
    return Response(text, headers=saved_as, media_type="text/markdown")


@router.get("/pod/{name:path}")
@router.get("/workload/{name:path}")
@router.get("/app/{name:path}")
@router.get("/node/{name:path}")
@router.get("/gpu/{name:path}")
def subject(
    request: Request, queries: ViewersQueries, name: str, asked: Asked[filters.TimelinePage]
) -> Response:
    target = request.scope["path"].strip("/")
    timeline = queries.timeline(target, asked)
    if target.startswith("node/"):  # It is found whatever follows the first dot, so that is not incident.
        stored = (each.event.node for each in timeline.moments if isinstance(each.event, NodeFact))
        target = next((f"node/{each}" for each in stored if each == name), node_subject(name))
    leading = _leading(timeline)
    has_moved_on = leading and leading.state != "open" and target.startswith(("node/", "gpu/"))
    axis = _around(leading, timeline, asked) if leading and not has_moved_on else _over(timeline, asked)
    return _timeline_page(
        request, queries, target, timeline, leading, axis, _watched_of(target, timeline, leading), asked.all
    )


def _timeline_page(
    request: Request,
    queries: TenantQueries,
    target: str,
    timeline: Timeline,
    incident: Incident | None,
    axis: Axis,
    watched: Watched,
    everything: bool,
) -> Response:
    return page(
        request,
        "timeline.html",
        **_events_context(timeline, incident, everything),
        target=target,
        timeline=timeline,
        axis=axis,
        lanes=lay_out(timeline, incident, axis),
        charts=charts_of(queries.curves(watched, axis.since, axis.until) if watched.nodes else {}),
        others=_by_urgency(timeline)[1:],
        **_verdict_context(queries, incident) if incident else {},
    )


def _verdict_context(queries: TenantQueries, incident: Incident) -> dict[str, Any]:
    warning = repair_warning(incident, datetime.now(UTC))
    return {
        "may_act": queries.may_act_on(incident),
        "silences": queries.silences_of(incident),
        "warning": warning,
    }


def _events_context(timeline: Timeline, incident: Incident | None, everything: bool) -> dict[str, Any]:
    events = [each for each in timeline.moments if not is_response(each)]
    sections = (
        [TimelineSection([each]) for each in events[-_MOST_EVENTS:]] if everything else one_screen(events)
    )
    return {
        "incident": incident,
        "pods": in_order_of_failure(incident.pods) if incident else [],
        "sections": sections,
        "events": len(events),
        "events_shown": sum(len(each.moments) for each in sections),
        "history": _history(timeline),
        "has_a_cost": bool(incident and has_a_cost(incident)),
    }


def _history(timeline: Timeline) -> list[Moment]:
    """Lists the pages and all that people did, including a resolution, which is evidence too."""
    return [each for each in timeline.moments if is_response(each) or each.fact.source == "person"]


def _by_urgency(timeline: Timeline) -> list[Incident]:
    """Orders the incidents: the open ones by severity, and then the others. Equals stay newest first."""
    shown = (each for each in timeline.incidents if each.state != "merged")
    return sorted(
        shown, key=lambda each: SEVERITIES.index(each.severity) if each.state == "open" else len(SEVERITIES)
    )


def _leading(timeline: Timeline) -> Incident | None:
    return next(iter(_by_urgency(timeline)), None)


def _asked_for(timeline: Timeline) -> Incident:
    """The incident of an incident's timeline, which for a merged one is the one that it was merged into."""
    return _leading(timeline) or timeline.incidents[0]


def _around(incident: Incident, timeline: Timeline, asked: filters.Period) -> Axis:
    since, until = incident.started_at - _BEFORE, incident.last_seen_at + _AFTER
    if not (incident.node or incident.pods) and timeline.moments:  # A Spark log alone may span only seconds.
        first, last = timeline.moments[0].fact.time, timeline.moments[-1].fact.time
        margin = (last - first) / 20 + timedelta(seconds=1)
        since, until = max(since, first - margin), min(until, last + margin)
    return Axis.over(asked.since or since, asked.until or until)


def _over(timeline: Timeline, asked: filters.Period) -> Axis:
    now = datetime.now(UTC)
    until = asked.until or max((each.until for each in timeline.moments), default=now) + _AFTER
    first = min((each.fact.time for each in timeline.moments), default=until - _BEFORE) - _AFTER
    return Axis.over(asked.since or max(first, until - _LONGEST_UNASKED), until)


def _watched_in(incident: Incident) -> Watched:
    """Chooses the GPUs to chart: those at fault, or else those of the pods that failed first.

    A rank that hangs or is slow shows only beside its peers.
    """
    needs_peers = incident.cause in (Cause.STALLED, Cause.GPU_THROTTLED) and incident.pods
    if incident.gpus and incident.node and not needs_peers:
        return Watched(incident.cluster, [incident.node], incident.gpus)
    first = in_order_of_failure(incident.pods)[:_PODS_CHARTED]
    nodes = {each for each in (incident.node, *(pod.node for pod in first)) if each}
    return Watched(incident.cluster, nodes, incident.gpus, [f"{pod.namespace}/{pod.name}" for pod in first])


def _watched_of(target: str, timeline: Timeline, leading: Incident | None) -> Watched:
    kind, _, name = target.partition("/")
    events = [each.event for each in timeline.moments]
    if kind == "node":
        return Watched(timeline.cluster, [name])
    if kind == "gpu":
        return Watched(
            timeline.cluster, {node for each in events if (node := getattr(each, "node", ""))}, [name]
        )
    affected = [
        (f"{pod.namespace}/{pod.name}", pod.node)
        for pod in in_order_of_failure(leading.pods if leading else ())
    ]
    placed = [
        (f"{each.namespace}/{each.pod}", each.node)
        for each in reversed(events)
        if isinstance(each, PodScheduled)
    ]
    own = {name} if kind == "pod" else {pod for pod, _ in placed}
    places = [(pod, node) for pod, node in dict.fromkeys([*affected, *placed]) if node and pod in own][
        :_PODS_CHARTED
    ]
    return Watched(timeline.cluster, {node for _, node in places}, pods=[pod for pod, _ in places])
