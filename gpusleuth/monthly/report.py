"""Gathers what the monthly report shows."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from msgspec import structs

from gpusleuth.monthly.audience import Audience
from gpusleuth.monthly.losses import LostWork, costliest_causes, worst_nodes
from gpusleuth.monthly.months import Month, SampledDays, choose_month, sampled_months
from gpusleuth.monthly.spending import Comparison, find_spending, shortened, together
from gpusleuth.reports.advice.advice import Advice
from gpusleuth.reports.advice.ranking import find_advice, rank
from gpusleuth.reports.cost.bills import left_out
from gpusleuth.reports.cost.cost import Cost
from gpusleuth.reports.report import rollup_notes
from gpusleuth.sql_files import load_sql
from schemas.errors import UserError
from schemas.settings import Settings
from sinks.clickhouse import Store

_MOST_LISTED = 5
_MOST_NAMESPACES = 10  # The advice for each takes a few seconds.


@dataclass(frozen=True, kw_only=True)
class MonthlyReport:
    """One copy of the report. `sampled` has the month, and the one before if that has samples."""

    month: Month
    audience: Audience
    sampled: dict[Month, SampledDays]
    total: Comparison
    rows: list[Comparison]
    causes: list[LostWork]
    nodes: list[LostWork]
    advice: list[Advice]
    notes: list[str]

    @property
    def has_month_before(self) -> bool:
        return self.month.before in self.sampled

    @property
    def compares_whole_months(self) -> bool:
        return self.has_month_before and all(each.is_whole_month for each in self.sampled.values())


def find_monthly_report(
    store: Store, settings: Settings, audience: Audience, wanted: Month | None = None
) -> MonthlyReport:
    """Gathers a month. A month with no samples, and a team that held no GPU, raise `UserError`."""
    store = store.remembering()
    sampled = sampled_months(store, audience.cluster)
    month = choose_month(wanted, sampled, datetime.now(UTC))
    if not (rows := find_spending(store, settings, audience, month)):
        raise UserError(_no_such_team(audience, month))
    total, scope = together("Total", rows), audience.scope(month, month)
    notes = [*total.now.caveats(), *rollup_notes(store, audience.scope(month.before, month))]
    if audience.team:
        advice = sorted(_teams_advice(store, settings, audience, month, total.now.costs, notes), key=rank)
    else:
        advice = find_advice(store, settings, scope).rows
        notes += left_out(store, scope)
    return MonthlyReport(
        month=month,
        audience=audience,
        sampled={each: sampled[each] for each in (month, month.before) if each in sampled},
        total=total,
        rows=shortened(rows),
        causes=costliest_causes(store, settings, audience, month)[:_MOST_LISTED],
        nodes=worst_nodes(store, settings, audience, month)[:_MOST_LISTED],
        advice=advice[:_MOST_LISTED],
        notes=notes,
    )


def _teams_advice(
    store: Store, settings: Settings, audience: Audience, month: Month, costs: list[Cost], notes: list[str]
) -> Iterator[Advice]:
    """Yields what a tenant of the team's namespaces is advised, about workloads that are only the team's."""
    hours = Counter[str | None]()
    for row in costs:
        hours[row.namespace] += round(row.gpu_hours)
    if len(hours) > _MOST_NAMESPACES:
        notes.append(f"The advice is only for the {_MOST_NAMESPACES} namespaces with the most GPU-hours.")
    workloads = {(row.cluster, f"workload/{row.namespace}/{row.workload}") for row in costs}
    workloads -= _workloads_of_others(store, audience, month)
    for namespace, _ in hours.most_common(_MOST_NAMESPACES):
        found = find_advice(store, settings, replace(audience.scope(month, month), namespace=namespace))
        for each in found.rows:
            if (each.cluster, each.subject) in workloads:
                # The evidence for a checkpoint interval is the fleet's rate of failure.
                yield structs.replace(each, evidence="") if each.kind == "checkpoint" else each


def _workloads_of_others(store: Store, audience: Audience, month: Month) -> set[tuple[str, str]]:
    """Finds the workloads in which some pod has another team's label."""
    if not audience.label:
        return set()
    found = store.query(
        load_sql("monthly/workloads_of_others"),
        label=audience.label,
        team=audience.team,
        **audience.scope(month, month).parameters,
    )
    return set(map(tuple, found.rows))


def _no_such_team(audience: Audience, month: Month) -> str:
    whose = f"pod with the label {audience.label}=" if audience.label else "pod in the namespace "
    hint = "" if audience.label else " If teams are a label's values, add --by label:NAME."
    return f"No {whose}{audience.team} held a GPU in {month.name} or the month before.{hint}"
