"""Prints `cost`, whose first columns are whatever it was grouped by."""

import sys
from collections.abc import Iterable, Sequence

from rich.table import Table

from gpusleuth.cli.output import Format, console, new_table, plain
from gpusleuth.cli.report_view import print_after_table
from gpusleuth.reports.cost.cost import Cost, keys_of
from gpusleuth.reports.cost.grouping import heading_of
from gpusleuth.reports.cost.totals import totals_of
from gpusleuth.reports.report import Report
from gpusleuth.views.notation import figure

_EXTRAS = {"cpu_cost": "CPU", "memory_cost": "Memory", "markup": "Markup"}
# What a table does without, in turn, until it fits the terminal.
_SPARED = ((), (*_EXTRAS,), (*_EXTRAS, "energy_kwh"))


def print_cost(report: Report[Cost], form: Format) -> None:
    if form is Format.TABLE and report.rows:
        console().print(_fitting_table(report.rows, keys_of(report)))
    print_after_table(report, form)


def _fitting_table(rows: Sequence[Cost], keys: list[str]) -> Table:
    if len(keys) > 1 and "cluster" in keys and len({row.cluster for row in rows}) == 1:
        keys.remove("cluster")
    figures = _figures_to_show(rows)
    shown = ({name: title for name, title in figures.items() if name not in spared} for spared in _SPARED)
    return first_that_fits(_table(rows, keys, each) for each in shown)


def first_that_fits(tables: Iterable[Table]) -> Table:
    """Returns the first table that is no wider than the terminal, or else the last."""
    screen = console()
    for table in tables:
        if screen.measure(table, options=screen.options.update_width(sys.maxsize)).maximum <= screen.width:
            break
    return table


def _table(rows: Sequence[Cost], keys: Sequence[str], figures: dict[str, str]) -> Table:
    table = new_table()
    for key in keys:
        table.add_column(plain(heading_of(key)), overflow="fold")
    for heading in figures.values():
        table.add_column(plain(heading), justify="right", no_wrap=True)
    for row in rows:
        table.add_row(*(plain(figure(row.value(column))) for column in (*keys, *figures)))
    for total in totals_of(rows) if len(rows) > 1 else ():
        table.add_row(
            "Total", *[""] * (len(keys) - 1), *(figure(total[name]) for name in figures), style="bold"
        )
    return table


def _figures_to_show(rows: Sequence[Cost]) -> dict[str, str]:
    """Chooses the figures and their headings. Hours replace money where nothing has a price."""
    currencies = {row.currency for row in rows if row.currency}
    shown = {"gpu_hours": "GPU-hours"}
    if not currencies:
        return shown | {"idle_gpu_hours": "Idle", "lost_gpu_hours": "Lost", "energy_kwh": "kWh"}
    if any(row.unpriced_gpu_hours for row in rows):
        shown["unpriced_gpu_hours"] = "Unpriced"
    heading = f"Cost ({min(currencies)})" if len(currencies) == 1 else "Cost"
    shown |= {"cost": heading, "idle_cost": "Idle", "lost_cost": "Lost"}
    if charged := {name: title for name, title in _EXTRAS.items() if any(getattr(row, name) for row in rows)}:
        shown |= charged | {"total_cost": "Total"}
    if len(currencies) > 1:
        shown["currency"] = "Currency"
    return shown | {"energy_kwh": "kWh"}
