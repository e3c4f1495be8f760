"""The health report ranks GPUs and nodes, says how often GPUs fail, and gives the evidence on one."""

from dataclasses import replace
from typing import Literal, get_args

from gpusleuth.reports.declaration import CLUSTER, NODE, SINCE, UNTIL, Declaration, Filter, Variant

# What to do with a card, the gravest first.
Step = Literal["replace", "drain", "reset", "watch", "unknown", "none"]
STEPS: tuple[Step, ...] = get_args(Step)

_GPU = Filter(
    "gpu",
    "A UUID or its start, a serial number, or NODE/INDEX",
    "argument",
    parameter="name",
    metavar="[GPU]",
)
VENDOR_REPORT = Declaration(
    name="health/dossier",
    summary="The evidence on one GPU that its vendor asks for.",
    find="gpusleuth.reports.health.vendor_report:find_vendor_report",
    options=(_GPU, SINCE, UNTIL, CLUSTER),
    printer="gpusleuth.reports.health.table:print_vendor_report",
    page="gpusleuth.reports.health.page:vendor_page",
    is_in_navigation=False,
)
RATES = Declaration(
    name="health/rates",
    summary="How often GPUs fail, by model.",
    find="gpusleuth.reports.health.rates:find_failure_rates",
    options=(SINCE, UNTIL, NODE, CLUSTER),
    columns={
        "model": "Model",
        "gpus": "GPUs",
        "gpu_hours": "GPU-hours",
        "failures": "Failures",
        "per_gpu_year": "A GPU-year",
        "low": "95% from",
        "high": "to",
        "fleet_mtbf_hours": "Hours apart",
    },
)
_ALL = Filter("all", "Also those that are well, or gone.", "flag", parameter="everything")
NODES = Declaration(
    name="health/nodes",
    summary="The nodes that keep failing, each with the reason and what to do.",
    find="gpusleuth.reports.health.nodes.ranking:find_node_health",
    options=(_ALL, *RATES.options),
    printer="gpusleuth.reports.health.nodes.table:print_nodes",
    page="gpusleuth.reports.health.nodes.page:nodes_page",
    title="Nodes",
)
_ONE_GPU = replace(
    _GPU, help="A UUID or its start, a serial, or NODE/INDEX: prints the evidence for its vendor."
)
_FLEET = Filter("fleet", "Failure rates, by model.", "flag")
_NODES = Filter("nodes", "The nodes that keep failing.", "flag")
_ONLY_ONE = "give only one of a GPU, --nodes, --fleet and --step"

REPORT = Declaration(
    name="health",
    summary="GPUs by risk, each with the reasons and the next step.",
    help="Rank GPUs by risk, each with the reason and the next step: replace, drain, reset or watch.",
    find="gpusleuth.reports.health.ranking:find_health",
    options=(
        Variant(_ONE_GPU, VENDOR_REPORT, excludes=("step", "nodes", "fleet"), refusal=_ONLY_ONE),
        Filter("step", ", ".join(STEPS), "list", choices=STEPS, parameter="steps"),
        _ALL,
        Variant(_NODES, NODES, excludes=("step", "fleet"), refusal=_ONLY_ONE),
        Variant(_FLEET, RATES, excludes=("step",), refusal=_ONLY_ONE),
        *RATES.options,
    ),
    printer="gpusleuth.reports.health.table:print_ranking",
    has_page=False,  # The fleet's page shows it.
    order=6,
)
