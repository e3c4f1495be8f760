"""The pages that list incidents, silences and search results, and the forms with which an operator acts."""

from datetime import UTC, datetime
from http import HTTPStatus
from typing import Annotated

from fastapi import Form, Request, Response
from starlette.responses import RedirectResponse

from gpusleuth.queries.incidents import ALL_STATES
from gpusleuth.queries.search import MOST_OF_A_KIND
from gpusleuth.queries.silences import find_silences
from gpusleuth.web import filters
from gpusleuth.web.filters import Asked
from gpusleuth.web.rendering import page, path_of, redirect_after
from gpusleuth.web.tenant_queries import ViewersQueries
from gpusleuth.web.typed import Pages
from schemas.incidents import OWNERS, RETRIES, SEVERITIES, Cause

router = Pages()

_CHOICES = {"severity": SEVERITIES, "cause": list(Cause), "owner": OWNERS, "retry": RETRIES}


@router.get("/")
@router.get("/incidents")
def incidents(request: Request, queries: ViewersQueries, asked: Asked[filters.IncidentList]) -> Response:
    states = sorted(set(asked.state or ("open", "resolved")), key=lambda each: (each != "open", each))
    sections = {state: queries.incidents(asked.model_copy(update={"state": [state]})) for state in states}
    is_filtered = asked.model_dump() != filters.IncidentList().model_dump()
    choices = {"state": ALL_STATES, **_CHOICES}
    return page(request, "incidents.html", sections=sections, is_filtered=is_filtered, choices=choices)


@router.get("/search")
def search(request: Request, queries: ViewersQueries, asked: Asked[filters.Search]) -> Response:
    matches = queries.search(asked.q)
    if len(exact := [each for each in matches if each.exact]) == 1:
        return RedirectResponse(path_of(exact[0].target, exact[0].cluster), HTTPStatus.SEE_OTHER)
    return page(request, "search.html", wanted=asked.q, matches=matches, most=MOST_OF_A_KIND)


@router.post("/incidents/{id}/acknowledge")
def acknowledge(queries: ViewersQueries, id: str, reply: Annotated[filters.Reply, Form()]) -> Response:
    return redirect_after("acknowledged", path_of(queries.acknowledge(id, None, reply).id, ""))


@router.post("/incidents/{id}/resolve")
def resolve(queries: ViewersQueries, id: str, reply: Annotated[filters.Resolving, Form()]) -> Response:
    resolved = queries.resolve(id, None, reply)
    return redirect_after(
        "resolved_unconfirmed" if resolved.warning else "resolved", path_of(resolved.id, "")
    )


@router.post("/incidents/{id}/silence")
def silence(queries: ViewersQueries, id: str, terms: Annotated[filters.Silencing, Form()]) -> Response:
    queries.silence(id, None, terms)
    return redirect_after("silenced", path_of(id, ""))


@router.get("/silences")
def silences(request: Request, queries: ViewersQueries) -> Response:
    stored, now = find_silences(queries.whole_store), datetime.now(UTC)
    in_force = [each for each in stored if each.end > now]
    ended = sorted((each for each in stored if each.end <= now), key=lambda each: each.end, reverse=True)
    return page(request, "silences.html", in_force=in_force, ended=ended, choices=_CHOICES)


@router.post("/silences")
def add_silence(queries: ViewersQueries, terms: Annotated[filters.NewSilence, Form()]) -> Response:
    queries.add_silence(terms)
    return redirect_after("silenced", "/silences")


@router.post("/silences/{id}/lift")
def lift(queries: ViewersQueries, id: str, reply: Annotated[filters.Reply, Form()]) -> Response:
    queries.lift_silence(id, reply)
    return redirect_after("lifted", "/silences")
