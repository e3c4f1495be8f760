"""Runs queries and actions for one viewer.

Routes reach the store only through here, so this is where tenants are kept apart.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from threading import Lock
from typing import Annotated, Any, Generic, NamedTuple, TypeVar

from fastapi import Depends, Request
from msgspec import structs

from gpusleuth import actions
from gpusleuth.queries import events, incidents
from gpusleuth.queries.curves import Curve, Measure, Watched, find_curves
from gpusleuth.queries.labels import find_label_names
from gpusleuth.queries.search import Match, search
from gpusleuth.queries.silences import silences_in_force
from gpusleuth.queries.tenancy import NOTHING
from gpusleuth.queries.timeline import Timeline, find_timeline
from gpusleuth.reports.declaration import Declaration, FilterValues
from gpusleuth.reports.incident_cost import find_incident_cost
from gpusleuth.reports.report import Scope
from gpusleuth.tuning.stored.report import Tuning, find_tuning
from gpusleuth.web import filters
from gpusleuth.web.access import ForbiddenError, Viewer
from gpusleuth.web.forms import key_of
from schemas.errors import NotFoundError, UserError
from schemas.events import Event
from schemas.events.actions import Silence
from schemas.incidents import Incident
from schemas.matching import Matcher
from schemas.settings import Settings
from sinks.clickhouse import Store, existing_store

T = TypeVar("T")


class ResultPage(NamedTuple, Generic[T]):
    """One page of a listing. `more` is the cursor of the next page."""

    items: list[T]
    more: str | None


class LazyStore:
    """Opens the store on first use, so that the server can start during an outage and explain it."""

    def __init__(self, settings: Settings, closing: ExitStack) -> None:
        self._settings, self._closing = settings, closing
        self._store: Store | None = None
        self._opening = Lock()

    def __call__(self) -> Store:
        with self._opening:
            self._store = self._store or self._closing.enter_context(
                existing_store(self._settings, serve=True)
            )
            return self._store


@dataclass(frozen=True)
class TenantQueries:
    _open_store: Callable[[], Store]
    settings: Settings
    viewer: Viewer
    form_key: str

    @property
    def whole_store(self) -> Store:
        """The unfiltered store, for what concerns nodes and GPUs and so every tenant. A tenant is refused."""
        self._require_fleet_viewer()
        return self._store

    @property
    def _store(self) -> Store:
        return self._open_store()

    @cached_property
    def _for_reports(self) -> Store:
        return self._store.remembering()

    def incidents(self, asked: filters.Incidents) -> ResultPage[Incident]:
        found = incidents.find_incidents(
            self._store,
            **asked.scope.parameters,
            causes=asked.cause,
            diagnoses=asked.diagnosis,
            owners=asked.owner,
            retries=asked.retry,
            severities=asked.severity,
            states=asked.state,
            workload=asked.workload,
            limit=asked.limit + 1,
            after=asked.after,
            tenants=self.viewer.sees.namespaces,
        )
        shown, last = found[: asked.limit], found[asked.limit - 1] if len(found) > asked.limit else None
        more = (
            filters.cursor(incidents.IncidentCursor(last.started_at, last.cluster, last.id)) if last else None
        )
        return ResultPage([self.viewer.sees.part_of(each) for each in shown], more)

    def incident(self, id: str, cluster: str | None) -> Incident:
        return self.viewer.sees.part_of(self._whole_incident(id, cluster))

    def incident_timeline(self, id: str, cluster: str | None) -> Timeline:
        if not re.fullmatch("[0-9a-fA-F]+", id):
            raise NotFoundError(f"No incident's id begins with {id!r}.")
        return self.timeline(id, filters.Period(cluster=cluster))

    def timeline(self, target: str, asked: filters.Period) -> Timeline:
        return find_timeline(self._store, target, asked.cluster, asked.since, asked.until, self.viewer.sees)

    def curves(self, watched: Watched, since: datetime, until: datetime) -> dict[Measure, list[Curve]]:
        return find_curves(self._store, watched, since, until, self.viewer.sees)

    def cost_of(self, incident: Incident) -> dict[str, float]:
        return find_incident_cost(self._store, self.settings, incident)

    def tuning(self, asked: filters.OneApplication) -> Tuning:
        app_id = asked.app.removeprefix("app/")
        return find_tuning(self._store, self.settings, app_id, asked.cluster, self.viewer.sees)

    def search(self, text: str) -> list[Match]:
        return search(self._store, text, self.viewer.sees)

    def label_names(self) -> list[str]:
        return find_label_names(self._for_reports, self.viewer.sees.namespaces)

    def events(self, asked: filters.Events) -> ResultPage[Event]:
        """Lists events. The newest page comes first, and each is in order of time."""
        found = events.find_events(
            self._store,
            **asked.scope.parameters,
            kinds=asked.kind,
            pod=asked.pod,
            limit=asked.limit + 1,
            before=asked.before,
            tenants=self.viewer.sees.namespaces,
        )
        shown, first = found[-asked.limit :], found[1] if len(found) > asked.limit else None
        more = (
            filters.cursor(events.EventCursor(first.time, first.cluster, first.subject, first.id))
            if first
            else None
        )
        return ResultPage([self.viewer.sees.event(each) for each in shown], more)

    def report(self, declared: Declaration, asked: FilterValues) -> Any:
        """Runs a report. A tenant's is run for one namespace at a time, so not even its notes name others."""
        scope = Scope.of(asked)
        if not declared.for_tenants:
            self._require_fleet_viewer()
            return declared.run(self._for_reports, self.settings, scope, asked)
        first, *others = scopes = self._scopes(scope)
        if not others:
            return declared.run(self._for_reports, self.settings, first, asked)
        if declared.is_grouped:
            asked = asked | {"by": [*(asked["by"] or [declared.default_key]), "namespace"]}
        reports = {
            each.namespace: declared.run(self._for_reports, self.settings, each, asked) for each in scopes
        }
        notes = [f"{namespace}: {note}" for namespace, each in reports.items() for note in each.notes]
        rows = [row for each in reports.values() for row in each.rows]
        return replace(reports[first.namespace], rows=rows, notes=notes)

    def silences_of(self, incident: Incident) -> list[Silence]:
        """Lists the silences in force that hold back the incident's pages."""
        silences = silences_in_force(self._store) if incident.state == "open" else []
        if silences and self.viewer.sees.is_limited:
            incident = self._whole_incident(incident.id, incident.cluster)
            silences = [structs.replace(each, by="", note="") for each in silences]
        return [each for each in silences if each.matcher.covers(incident)]

    def may_act_on(self, incident: Incident) -> bool:
        acts = self.viewer.acts
        if not acts.is_limited:
            return True
        return acts != NOTHING and acts.owns(self._whole_incident(incident.id, incident.cluster))

    def acknowledge(self, id: str, cluster: str | None, reply: filters.Reply) -> Incident:
        incident = self._to_act_on(id, cluster)
        actions.acknowledge_incident(
            self.settings, incident.id, incident.cluster, self.viewer.name, reply.note, self.form_key
        )
        return incident

    def resolve(self, id: str, cluster: str | None, reply: filters.Resolving) -> actions.ResolveResult:
        incident = self._to_act_on(id, cluster)
        return actions.resolve_incident(
            self.settings,
            incident.id,
            incident.cluster,
            self.viewer.name,
            reply.note,
            reply.force,
            self.form_key,
        )

    def silence(self, id: str, cluster: str | None, asked: filters.Silencing) -> Silence:
        incident = self._to_act_on(id, cluster)
        matcher = Matcher(cluster=(incident.cluster,), incident=(incident.id,))
        if asked.covers != "incident":
            self._require_fleet_operator()
            if (shared := getattr(incident, asked.covers)) is None:
                raise UserError(f"covers: This incident has no {asked.covers}.")
            matcher = structs.replace(matcher, incident=(), **{asked.covers: (shared,)})
        return self._add_silence(matcher, asked.until, asked.note)

    def add_silence(self, asked: filters.NewSilence) -> Silence:
        self._require_fleet_operator()
        return self._add_silence(asked.matcher, asked.until, asked.note)

    def lift_silence(self, id: str, reply: filters.Reply) -> None:
        self._require_fleet_operator()
        actions.lift_silence(self.settings, id, self.viewer.name, reply.note, self.form_key)

    def _add_silence(self, matcher: Matcher, until: datetime, note: str) -> Silence:
        return actions.add_silence(self.settings, matcher, (), until, self.viewer.name, note, self.form_key)

    def _whole_incident(self, id: str, cluster: str | None) -> Incident:
        return incidents.find_incident(self._store, id, cluster, self.viewer.sees.namespaces)

    def _to_act_on(self, id: str, cluster: str | None) -> Incident:
        if self.viewer.acts == NOTHING:
            raise ForbiddenError("Changing anything needs the role operator.")
        incident = incidents.find_survivor(self._store, id, cluster, self.viewer.sees.namespaces)
        if not self.viewer.acts.owns(incident):
            raise ForbiddenError("This incident concerns more than the namespaces that you operate.")
        return incident

    def _require_fleet_viewer(self) -> None:
        if self.viewer.sees.is_limited:
            raise ForbiddenError("This is about the whole fleet, and you may see only your own namespaces.")

    def _require_fleet_operator(self) -> None:
        if self.viewer.acts.is_limited:
            raise ForbiddenError("This needs an operator who is not limited to namespaces.")

    def _scopes(self, scope: Scope) -> Sequence[Scope]:
        namespaces = self.viewer.sees.namespaces
        if namespaces is None or scope.namespace in namespaces:
            return [scope]
        if scope.namespace is not None:
            raise ForbiddenError(f"namespace: You may see only {', '.join(sorted(namespaces))}.")
        return [replace(scope, namespace=each) for each in sorted(namespaces)]


def _queries_of(request: Request) -> TenantQueries:
    app = request.app.state
    return TenantQueries(app.open_store, app.settings, request.state.viewer, key_of(request))


ViewersQueries = Annotated[TenantQueries, Depends(_queries_of)]
