"""The page of waste, which shows the advice above the idle holders."""

from fastapi import Request, Response

from gpusleuth.reports import advice, idle
from gpusleuth.web.filters import Asked, Namespaces
from gpusleuth.web.rendering import page
from gpusleuth.web.tenant_queries import ViewersQueries


class WasteFilters(Namespaces):
    """The filters that both reports have, and `all` for the holders that the thresholds exempt."""

    all: bool = False


def waste_page(request: Request, queries: ViewersQueries, asked: Asked[WasteFilters]) -> Response:
    advised, holders = (queries.report(each.REPORT, dict(asked)) for each in (advice, idle))
    return page(request, "idle/page.html", advice=advised, holders=holders)
