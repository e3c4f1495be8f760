"""Prints the ranking of GPUs, and the evidence on one card."""

from dataclasses import replace

from rich.console import Console

from gpusleuth.cli.output import Format, console, plain, print_json
from gpusleuth.cli.report_view import print_after_table, print_table, text_table
from gpusleuth.reports.health.ranking import GpuHealth
from gpusleuth.reports.health.vendor_report import ReportedEvent, VendorReport
from gpusleuth.reports.health.vendor_sections import NUMBERS, findings, past
from gpusleuth.reports.report import Report
from schemas.vendors import is_uuid

_SHORT_UUID = 12
_REASONS = 2


def print_ranking(report: Report[GpuHealth], form: Format) -> None:
    if form is Format.TABLE:
        has_clusters = len({each.cluster for each in report.rows}) > 1
        print_table(
            ("Step", "Cluster", "Node", "Slot", "GPU", "Failures", "Why"),
            (
                (
                    each.step + " (gone)" * each.gone,
                    each.cluster * has_clusters,
                    each.node,
                    each.pci if each.index is None else str(each.index),
                    each.gpu[:_SHORT_UUID] if is_uuid(each.gpu) else "-",
                    str(each.failures),
                    " ".join(each.reasons[:_REASONS])
                    + (f" ({more} more)" if (more := len(each.reasons[_REASONS:])) else ""),
                )
                for each in report.rows
            ),
            right=("Failures",),
        )
        hints = [f"For the evidence on one: gpusleuth health {each.gpu}" for each in report.rows[:1]]
        report = replace(report, notes=[*report.notes, *hints])
    print_after_table(report, form)


def print_vendor_report(report: VendorReport, form: Format) -> None:
    """Prints the evidence on one card. JSON has all of it, and CSV and Parquet only the history."""
    if form is Format.JSON:
        print_json([report])
    elif form is not Format.TABLE:
        print_after_table(Report(ReportedEvent, report.history, report.notes), form)
    else:
        write_vendor_report(report, console())


def write_vendor_report(report: VendorReport, out: Console) -> None:
    def write(*lines: str, style: str = "") -> None:
        for line in lines:
            out.print(plain(line, style), soft_wrap=True)

    for number, section in enumerate((*findings(report), *past(report))):
        write(*[""] * bool(number), section.heading, style="bold")
        write(*(f"  {name:<15} {value}" for name, value in section.facts.items()))
        write(*(f"  {line}" for line in section.lines))
        if table := text_table(section.columns, section.rows, right=NUMBERS):
            out.print(table)
    write(*(line for each in report.notes for line in ("", each)))
