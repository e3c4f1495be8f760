"""Prints a report: the rows on standard output, and its notes on standard error."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rich.table import Table

from gpusleuth.cli.output import Format, console, new_table, note, plain, print_listing
from gpusleuth.views.listings import report_listing
from gpusleuth.views.notation import figure

if TYPE_CHECKING:
    from gpusleuth.reports.report import Report


def print_report(report: "Report[Any]", form: Format, headings: Mapping[str, str]) -> None:
    """Prints a report in any format. A table has only the fields that `headings` lists."""
    if form is Format.TABLE and report.rows:
        table, numbers = new_table(), report.number_fields
        for name, heading in headings.items():
            table.add_column(plain(heading), justify="right" if name in numbers else "left", overflow="fold")
        for row in report.rows:
            table.add_row(*(plain(figure(getattr(row, name))) for name in headings))
        console().print(table)
    print_after_table(report, form)


def print_after_table(report: "Report[Any]", form: Format) -> None:
    """Prints what a printer has left to do after its own table: JSON or CSV if asked for, and the notes."""
    if form is not Format.TABLE:
        print_listing(report_listing(report), form)
    for text in report.notes:
        note(text, "yellow")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()) -> None:
    if table := text_table(headings, rows, right):
        console().print(table)


def text_table(
    headings: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str]
) -> Table | None:
    """Lays out cells that are already text, without the empty columns. `right` names those with numbers."""
    columns = [(heading, cells) for heading, *cells in zip(headings, *rows, strict=True) if any(cells)]
    table = new_table()
    for heading, _ in columns:
        table.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    for row in zip(*(cells for _, cells in columns), strict=True):
        table.add_row(*map(plain, row))
    return table if columns else None
