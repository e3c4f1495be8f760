"""Checks the host, origin, size and credentials of every request, and adds security headers to responses."""

import logging
from collections.abc import Awaitable, Callable, Collection
from http import HTTPStatus
from ipaddress import ip_address

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from gpusleuth.queries.tenancy import NOTHING
from gpusleuth.web.access import Authenticator
from gpusleuth.web.forms import keep_form
from gpusleuth.web.pages.why import LARGEST_UPLOAD, TOO_LARGE
from gpusleuth.web.refusals import OUTAGE, refusal
from schemas.errors import UserError

log = logging.getLogger(__name__)

_LARGEST_BODY = 64 * 1024
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class Guard:
    """The middleware that refuses a request before any route sees it.

    On loopback, or with `hosts`, it answers only to names that it knows. Otherwise any site could point a
    name of its own at 127.0.0.1, and read the pages from its scripts.
    """

    def __init__(self, authenticator: Authenticator, hosts: Collection[str], on_loopback: bool) -> None:
        self._authenticator = authenticator
        self._hosts = {"localhost", *map(str.lower, hosts)} if hosts or on_loopback else None
        self._on_loopback = on_loopback

    async def __call__(self, request: Request, route: Callable[[Request], Awaitable[Response]]) -> Response:
        if request.headers.get("X-Forwarded-Proto") == "https":  # A false claim harms only its sender.
            request.scope["scheme"] = "https"
        is_static = request.scope["path"].startswith("/static/")
        problem = self._request_problem(request) or (
            None if is_static else await self._login_problem(request)
        )
        response = refusal(request, *problem) if problem else await route(request)
        response.headers.update(_HEADERS | {"Cache-Control": "no-cache" if is_static else "no-store"})
        return response

    def _request_problem(self, request: Request) -> tuple[HTTPStatus, str] | None:
        headers = request.headers
        if not self._is_our_name(headers.get("Host", "")):
            said = "This is not a name that gpusleuth answers to. Use localhost, or add it to web.hosts."
            return HTTPStatus.BAD_REQUEST, f"Host: {said}"
        if request.method in ("GET", "HEAD"):
            return None
        if _is_cross_site(request):
            return HTTPStatus.FORBIDDEN, "Another site sent this request, so nothing was changed."
        if "Transfer-Encoding" in headers:
            return HTTPStatus.LENGTH_REQUIRED, "A request with a body needs a Content-Length."
        size = int(headers.get("Content-Length", 0))
        if request.scope["path"] == "/why":
            is_too_large = size > LARGEST_UPLOAD + _LARGEST_BODY  # The form adds each file's headers.
            return (HTTPStatus.REQUEST_ENTITY_TOO_LARGE, TOO_LARGE) if is_too_large else None
        if size > _LARGEST_BODY:
            return HTTPStatus.REQUEST_ENTITY_TOO_LARGE, f"A body may have {_LARGEST_BODY:,} bytes at most."
        return None

    async def _login_problem(self, request: Request) -> tuple[HTTPStatus, str] | None:
        if request.scope["path"] in ("/login", "/logout"):
            return None
        await keep_form(request)
        try:
            viewer = await run_in_threadpool(self._authenticator.viewer, request)
        except UserError as error:
            log.warning("Cannot check a login: %s", error)
            return HTTPStatus.SERVICE_UNAVAILABLE, OUTAGE
        if viewer is None:
            return HTTPStatus.UNAUTHORIZED, "Send a token as `Authorization: Bearer TOKEN`, or use the proxy."
        if viewer.sees == NOTHING:
            return HTTPStatus.FORBIDDEN, f"{viewer.name} is in none of the groups that web.groups lists."
        request.state.viewer = viewer
        return None

    def _is_our_name(self, host: str) -> bool:
        name = host[1:].partition("]")[0] if host.startswith("[") else host.partition(":")[0]
        if self._hosts is None or name.lower() in self._hosts:
            return True
        try:  # Nobody can point an address elsewhere. Prometheus scrapes by one.
            return ip_address(name).is_loopback or not self._on_loopback
        except ValueError:
            return False


def _is_cross_site(request: Request) -> bool:
    """Says whether another site sent the request.

    A browser's POST always has one of these headers, and no page can forge them.
    """
    if site := request.headers.get("Sec-Fetch-Site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("Host")
