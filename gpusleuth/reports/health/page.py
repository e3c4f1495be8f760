"""The page of the evidence on one card, and the same as a file for its vendor."""

import io
import re

from fastapi import Request, Response
from rich.console import Console

from gpusleuth.reports.health import VENDOR_REPORT
from gpusleuth.reports.health.table import write_vendor_report
from gpusleuth.reports.health.vendor_sections import NUMBERS, findings, past
from gpusleuth.web.filters import Asked, Name, Period
from gpusleuth.web.rendering import page
from gpusleuth.web.tenant_queries import ViewersQueries

_FILE_WIDTH = 120


class OneCard(Period):
    gpu: Name
    download: bool = False


def vendor_page(request: Request, queries: ViewersQueries, asked: Asked[OneCard]) -> Response:
    report = queries.report(VENDOR_REPORT, dict(asked))
    if asked.download:
        write_vendor_report(
            report, Console(file=(text := io.StringIO()), width=_FILE_WIDTH, color_system=None)
        )
        name = re.sub(r"[^\w-]", "-", report.card.gpu, flags=re.ASCII)
        saved_as = {"Content-Disposition": f'attachment; filename="{name}.txt"'}
        return Response(text.getvalue(), headers=saved_as, media_type="text/plain")
    sections = {"findings": list(findings(report)), "past": list(past(report))}
    return page(request, "health/page.html", report=report, numbers=NUMBERS, **sections)
