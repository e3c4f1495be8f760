"""Builds the FastAPI application from the routes, with the guard in front of them."""

from asyncio import Lock
from collections.abc import Callable
from pathlib import Path

from fastapi import FastAPI, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.staticfiles import StaticFiles

from gpusleuth.web import report_routes
from gpusleuth.web.access import Authenticator
from gpusleuth.web.api.incidents import router as incidents_api
from gpusleuth.web.api.openapi import describe
from gpusleuth.web.api.responses import as_json
from gpusleuth.web.api.tuning import router as tuning_api
from gpusleuth.web.guard import Guard
from gpusleuth.web.metrics import Exposition
from gpusleuth.web.pages import incidents, login, timelines, tuning, why
from gpusleuth.web.refusals import explain_refusals
from gpusleuth.web.tenant_queries import ViewersQueries
from schemas.settings import Settings
from sinks.clickhouse import Store

API_ROUTERS = (incidents_api, tuning_api, report_routes.api_router())
PAGE_ROUTERS = (
    incidents.router,
    timelines.router,
    tuning.router,
    why.router,
    report_routes.pages_router(),
    login.router,
)


def create_app(settings: Settings, open_store: Callable[[], Store], on_loopback: bool) -> FastAPI:
    app, exposition = FastAPI(openapi_url=None), Exposition(settings)
    app.state.settings, app.state.open_store, app.state.authenticator = (
        settings,
        open_store,
        Authenticator(settings, open_store),
    )
    app.state.judging = Lock()  # Logs are read one at a time, so that they cannot take every thread.
    app.add_middleware(GZipMiddleware, compresslevel=5)
    app.add_middleware(
        BaseHTTPMiddleware, dispatch=Guard(app.state.authenticator, settings.web.hosts, on_loopback)
    )
    explain_refusals(app)
    for router in API_ROUTERS:
        app.include_router(router)
    for section in PAGE_ROUTERS:
        app.include_router(section, include_in_schema=False)
    app.mount("/static", StaticFiles(directory=Path(__file__).parent / "static"))

    @app.get("/api/v1/openapi.json", include_in_schema=False)
    def openapi() -> Response:
        return as_json(describe(app))

    @app.get("/metrics", include_in_schema=False)
    def metrics(queries: ViewersQueries) -> Response:
        return Response(exposition.text(queries.whole_store), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return app
