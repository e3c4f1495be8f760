"""The goodput report says how much of the GPU time that jobs held moved them forward."""

from gpusleuth.reports.cost.grouping import WITH_LABEL, check_grouping
from gpusleuth.reports.declaration import SCOPE, Declaration, Filter

_BY = Filter(
    "by",
    "Any of cluster, namespace, workload (the default), app, pod, node, model, day, month and label:NAME. "
    "Repeat it, or use commas.",
    "list",
    metavar="KEY",
    check=check_grouping,
)

REPORT = Declaration(
    name="goodput",
    summary="How much GPU time was productive. Each row has the keys in `by`, and the figures.",
    help="Say how much of jobs' GPU time was productive, and how much was lost, start-up or idle.",
    find="gpusleuth.reports.goodput.goodput:find_goodput",
    options=(_BY, *SCOPE, WITH_LABEL),
    for_tenants=True,
    is_grouped=True,
    default_key="workload",
    printer="gpusleuth.reports.goodput.table:print_goodput",
    page="gpusleuth.reports.goodput.page:goodput_page",
    order=2,
)
