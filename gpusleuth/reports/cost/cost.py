"""Adds up what GPUs cost, by namespace, workload or another key."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gpusleuth.reports.cost.caveats import caveats
from gpusleuth.reports.cost.failures import charge_failures
from gpusleuth.reports.cost.grouped import Grouped, grouped_sql, key_fields, selected
from gpusleuth.reports.cost.grouping import COST_KEYS, FAILURE_KEYS, Grouping
from gpusleuth.reports.cost.pricing import query_priced
from gpusleuth.reports.report import Report, Scope, rollup_notes
from schemas.settings import Settings
from sinks.clickhouse import Store


class Cost(Grouped, frozen=True, kw_only=True):
    """What one group owes in one currency. A key that the report is not grouped by is None.

    Attributes:
        cause, diagnosis, owner: Those of the incidents that lost this time. The rest is under `(none)`.
        gpu_hours, cost: The share of cards that was held, and its price.
        idle_gpu_hours, idle_cost: The part during which a reading shows the GPU under 5% busy.
        unallocated_cost: The part that no pod held.
        lost_gpu_hours: The work that incidents threw away, in the hours when it was done. It needs no
            samples, so it can exceed `gpu_hours`, and it can be idle too.
        lost_cost: That work at what the pod paid, or else its node's rate, in the nearest hour with a price.
        cpu_cost, memory_cost: The rest of a node's price or bill, which follows the GPUs' shares.
        markup, total_cost: The markup on GPU, CPU and memory, and the sum of all four.
        currency: A group has a row for each. Currencies are never added or converted.
        energy_kwh: The cards' energy, by the same shares. It leaves out the host and cooling.
        estimated_gpu_hours: Hours whose split is a guess.
        unobserved_gpu_hours: Hours in gaps between or after samples.
        unpriced_gpu_hours: Hours with no price, which are in `gpu_hours` but in no cost.
    """

    cause: str | None
    diagnosis: str | None
    owner: str | None
    gpu_hours: float
    cost: float | None
    idle_cost: float | None
    unallocated_cost: float | None
    lost_cost: float | None
    cpu_cost: float | None
    memory_cost: float | None
    markup: float | None
    total_cost: float | None
    currency: str | None
    energy_kwh: float | None
    idle_gpu_hours: float | None
    lost_gpu_hours: float
    estimated_gpu_hours: float
    unobserved_gpu_hours: float
    unpriced_gpu_hours: float


class Day(NamedTuple):
    """The part of some figures of a `Cost` that falls on one day. What is unknown is 0."""

    day: str
    gpu_hours: float
    idle_gpu_hours: float
    lost_gpu_hours: float
    cost: float
    idle_cost: float
    lost_cost: float


class DailyCost(Cost, frozen=True, kw_only=True):
    """A row with its `days`, for charts. Lost time may be in those of another cause of the same group."""

    days: list[Day]


FIGURES = tuple(name for name in Cost.__struct_fields__ if name not in (*COST_KEYS, "labels"))


def find_cost(
    store: Store,
    settings: Settings,
    scope: Scope,
    by: Sequence[str] = (),
    workload: str | None = None,
    label: str | None = None,
) -> Report[Cost]:
    """Sums up the cost by any of `COST_KEYS` and `label:NAME`, or else by namespace.

    The rows are in order of time, then dearest first.
    """
    grouping = Grouping.parse(by or ["namespace"], COST_KEYS).narrowed(label, workload)
    notes = rollup_notes(store, scope)
    sums = query_priced(
        store,
        settings,
        grouped_sql("reports/cost/cost"),
        by=grouping.columns,
        labels=grouping.labels,
        **scope.parameters,
    ).dicts()
    sums = selected(sums, grouping)
    if set(FAILURE_KEYS) & set(grouping.columns):
        sums = charge_failures(sums)
    rows: list[Cost] = [_cost(each, grouping) for each in sums]
    notes += caveats(store, settings, scope, grouping, sums)
    return Report(Cost, rows, notes, columns=(*grouping.columns, *FIGURES))


def keys_of(report: Report[Cost]) -> list[str]:
    """The columns that the report is grouped by."""
    return [each for each in report.columns if each not in FIGURES]


def _cost(sums: dict[str, Any], grouping: Grouping) -> DailyCost:
    cost = sums["all_cost"]
    return DailyCost(
        **key_fields(sums, grouping),
        **{key: sums[f"by_{key}"] for key in FAILURE_KEYS},
        gpu_hours=float(sums["all_hours"]),
        cost=_figure(cost),
        idle_cost=_figure(sums["idle_cost"]) if sums["knows_idle"] else None,
        unallocated_cost=_figure(sums["unallocated_cost"]),
        lost_cost=_figure(sums["lost_cost"]),
        cpu_cost=_figure(sums["all_cpu_cost"]),
        memory_cost=_figure(sums["all_memory_cost"]),
        markup=_figure(sums["all_markup"]),
        total_cost=_figure(sums["all_total_cost"]),
        currency=None if cost is None else sums["currency"],
        energy_kwh=_figure(sums["energy"]),
        idle_gpu_hours=float(sums["idle_hours"]) if sums["knows_idle"] else None,
        lost_gpu_hours=float(sums["lost_hours"]),
        estimated_gpu_hours=float(sums["estimated_hours"]),
        unobserved_gpu_hours=float(sums["unobserved_hours"]),
        unpriced_gpu_hours=float(sums["unpriced_hours"]),
        days=[Day(*each) for each in sums["days"]],
    )


def _figure(number: float | None) -> float | None:
    """Makes a number a float, since the store's JSON has 16 for 16.0."""
    return None if number is None else float(number)
