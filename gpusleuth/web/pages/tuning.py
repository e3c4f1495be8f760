"""The page of what cost a Spark application time."""

from fastapi import Request, Response

from gpusleuth.views.tuning import STAGE_HEADINGS, STAGE_NUMBERS, gpu_remarks, stage_cells, stages_to_show
from gpusleuth.web import filters
from gpusleuth.web.filters import Asked
from gpusleuth.web.rendering import page
from gpusleuth.web.tenant_queries import ViewersQueries
from gpusleuth.web.typed import Pages

router = Pages()


@router.get("/tune")
def tuning_page(request: Request, queries: ViewersQueries, asked: Asked[filters.OneApplication]) -> Response:
    """Renders the findings by themselves, since prices apply at query time and the timeline must not wait."""
    tuning = queries.tuning(asked)
    return page(
        request,
        "tuning.html",
        tuning=tuning,
        unmeasured=sum(not stage.is_measured for stage in tuning.run.stages),
        stages=list(map(stage_cells, stages_to_show(tuning.stages.rows))),
        headings=STAGE_HEADINGS,
        numbers=STAGE_NUMBERS,
        gpu_remarks=gpu_remarks,
    )
