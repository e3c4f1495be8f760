"""Builds the API route and the page of each report that `gpusleuth.reports` declares."""

from collections.abc import Callable
from pkgutil import resolve_name
from typing import Annotated, Any

from fastapi import Request, Response

from gpusleuth.reports import all_reports, reports_with_pages
from gpusleuth.reports.declaration import Declaration, FilterValues
from gpusleuth.reports.report import Report
from gpusleuth.web.api.openapi import Routes
from gpusleuth.web.api.responses import as_json, reported
from gpusleuth.web.filters import filters_of
from gpusleuth.web.rendering import page
from gpusleuth.web.tenant_queries import ViewersQueries
from gpusleuth.web.typed import Pages


def api_router() -> Routes:
    router = Routes()
    for report in all_reports():
        router.add(f"/{report.name}", _answer_type(report))(_api_route(report))
    return router


def pages_router() -> Pages:
    router = Pages()
    for report in reports_with_pages():
        router.get(f"/{report.name}")(resolve_name(report.page) if report.page else _table_page(report))
    return router


def _answer_type(report: Declaration) -> Any:
    row: Any = dict[str, str | float | None] if report.is_grouped else report.row_type
    return row if row is report.result_type else list[row]


def _api_route(report: Declaration) -> Callable[..., Response]:
    def route(
        request: Request, queries: ViewersQueries, asked: Annotated[FilterValues, filters_of(report)]
    ) -> Response:
        found = queries.report(report, asked)
        return reported(request, found) if isinstance(found, Report) else as_json(found)

    route.__name__, route.__doc__ = report.name.rpartition("/")[2], report.summary
    return route


def _table_page(report: Declaration) -> Callable[..., Response]:
    def route(
        request: Request, queries: ViewersQueries, asked: Annotated[FilterValues, filters_of(report)]
    ) -> Response:
        return page(request, "report.html", declared=report, report=queries.report(report, asked))

    return route
