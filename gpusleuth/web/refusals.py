"""Says what went wrong: as JSON to a program, and as a page to a person.

Anybody can send a person a link, so the page that a link leads to repeats no text from its URL.
"""

import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus

from fastapi import FastAPI
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from gpusleuth.actions import StillFailedError
from gpusleuth.queries.timeline import SeveralClustersError
from gpusleuth.web.access import ForbiddenError
from gpusleuth.web.forms import Unsent, address_of
from gpusleuth.web.mistakes import described, mistake_of, parameter_of
from gpusleuth.web.rendering import page
from gpusleuth.web.typed import Typed
from schemas.errors import KafkaUnavailableError, NotFoundError, UserError
from schemas.text import printable
from sinks.clickhouse import StoreError

log = logging.getLogger(__name__)

_STATUSES = {
    UserError: HTTPStatus.BAD_REQUEST,
    ForbiddenError: HTTPStatus.FORBIDDEN,
    NotFoundError: HTTPStatus.NOT_FOUND,
    KafkaUnavailableError: HTTPStatus.SERVICE_UNAVAILABLE,
}
_HEADERS = {
    HTTPStatus.UNAUTHORIZED: {"WWW-Authenticate": "Bearer"},
    HTTPStatus.SERVICE_UNAVAILABLE: {"Retry-After": "10"},
}
OUTAGE = "The store cannot answer. Alerts do not depend on it, and what arrives meanwhile is kept."
_NO_SUCH_THING = "Nothing is stored under this address. Check the name, or import its files."
_UNCLEAR = (
    "This address names several things, or asks for what cannot be shown. The log of `serve` says which."
)


def refusal(
    request: Request,
    status: HTTPStatus,
    reason: str,
    clusters: Sequence[str] = (),
    mistakes: Mapping[str, str] = {},
) -> Response:
    """A page that refuses a form shows it again, with `mistakes` beside their fields."""
    unsent = Unsent.of(request)
    if _wants_json(request):
        response: Response = JSONResponse({"detail": printable(reason)}, status)
    elif status is HTTPStatus.UNAUTHORIZED and request.app.state.settings.web.tokens:
        is_a_page = request.method == "GET" or request.scope["path"] == "/why"
        then = address_of(request) if unsent or is_a_page else "/"
        response = page(request, "login.html", status, then=then, unsent=unsent and unsent.body)
    else:
        request.state.typed = Typed(unsent.fields if unsent else request.query_params, dict(mistakes))
        response = page(
            request, "refusal.html", status, reason=reason, code=status, clusters=clusters, unsent=unsent
        )
    response.headers.update(_HEADERS.get(status, {}))
    return response


def explain_refusals(app: FastAPI) -> None:
    @app.exception_handler(UserError)
    def _refused(request: Request, error: UserError) -> Response:
        status = next(_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES)
        if _came_by_link(request) and status is not HTTPStatus.FORBIDDEN:
            log.info("%s: %s", printable(request.scope["path"]), printable(str(error)))
            return refusal(request, status, _NO_SUCH_THING if status is HTTPStatus.NOT_FOUND else _UNCLEAR)
        return refusal(request, status, str(error))

    @app.exception_handler(StillFailedError)
    def _still_failed(request: Request, error: StillFailedError) -> Response:
        how = 'send {"force": true}' if _wants_json(request) else "say so below"
        return refusal(request, HTTPStatus.CONFLICT, f"{error} To resolve it anyway, {how}.")

    @app.exception_handler(SeveralClustersError)
    def _ambiguous(request: Request, error: SeveralClustersError) -> Response:
        reason = f"cluster: This name is in {', '.join(error.clusters)}. Choose one."
        return refusal(request, HTTPStatus.BAD_REQUEST, reason, error.clusters)

    @app.exception_handler(StoreError)
    def _outage(request: Request, error: StoreError) -> Response:
        log.warning("%s: %s", request.scope["path"], error)
        detail = "" if request.state.viewer.sees.is_limited or _came_by_link(request) else f" {error}"
        return refusal(request, HTTPStatus.SERVICE_UNAVAILABLE, OUTAGE + detail)

    @app.exception_handler(RequestValidationError)
    def _invalid(request: Request, error: RequestValidationError) -> Response:
        worded = mistake_of if _came_by_link(request) else described
        mistakes = {parameter_of(each): worded(each) for each in error.errors()[:5]}
        reason = " ".join(_fault(*each) for each in mistakes.items())
        return refusal(request, HTTPStatus.BAD_REQUEST, reason, mistakes=mistakes)

    @app.exception_handler(HTTPException)
    def _unrouted(request: Request, error: HTTPException) -> Response:
        place = "check the address." if _came_by_link(request) else request.scope["path"]
        response = refusal(request, HTTPStatus(error.status_code), f"{error.detail}: {place}")
        response.headers.update(error.headers or {})
        return response


def _wants_json(request: Request) -> bool:
    return bool(request.scope["path"].startswith(("/api/", "/metrics")))


def _came_by_link(request: Request) -> bool:
    """Says whether a link on another site could have led here. No other site can make a browser post here."""
    return request.method in ("GET", "HEAD") and not _wants_json(request)


def _fault(name: str, what: str) -> str:
    return f"{name}: {what}" if name else what
