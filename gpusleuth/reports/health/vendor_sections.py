"""Words the evidence on one card, once for the terminal, the page and the file that goes to a vendor."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gpusleuth.reports.health.vendor_report import VendorReport
from gpusleuth.views.notation import SHORT_ID, clock
from schemas.vendors import vendor_of

NUMBERS = ("Last", "Rise")


class Section(NamedTuple):
    """A heading over named `facts`, `lines`, or a table."""

    heading: str
    facts: Mapping[str, str] = {}
    lines: Sequence[str] = ()
    columns: Sequence[str] = ()
    rows: Sequence[Sequence[str]] = ()


def findings(report: VendorReport) -> Iterator[Section]:
    """Which card it is, what to do with it, and the counters behind that."""
    card = report.card
    facts = {
        "Model": card.model,
        "Serial": card.serial,
        "Part number": report.part_number,
        "VBIOS": report.vbios,
        "InfoROM": report.inforom,
        "Driver": report.driver,
        "Hottest": card.hottest_c and f"{card.hottest_c:.0f} C",
        "Thermal cycles": card.thermal_cycles,
        "Throttled": None if card.throttled_hours is None else f"{card.throttled_hours:,.1f} hours",
        "Xids": ", ".join(f"{code} x{times:,}" for code, times in card.xids.items())
        or ("unknown" if "kernel log" in card.not_checked else "none"),
    }
    yield Section(
        card.gpu, {name: "unknown" if each in (None, "") else str(each) for name, each in facts.items()}
    )
    not_checked = [f"Not checked: {', '.join(card.not_checked)}."] if card.not_checked else []
    yield Section(f"Next step: {card.step}", lines=[*card.reasons, *not_checked])
    if report.counters:
        limit = "Limit" if vendor_of([card.model]) == "amd" else "NVIDIA's limit"
        rows = [(each.counter, f"{each.value:,}", f"{each.rise:,}", each.limit) for each in report.counters]
        yield Section("Counters", columns=("Counter", *NUMBERS, limit), rows=rows)


def past(report: VendorReport) -> Iterator[Section]:
    """Where it has been, what happened to it, and what else the vendor will ask for."""
    places = [
        (each.cluster, each.node, each.pci, clock(each.first_seen_at), clock(each.last_seen_at))
        for each in report.places
    ]
    yield Section(
        "Where it has been (times are UTC)",
        columns=("Cluster", "Node", "PCI address", "From", "To"),
        rows=places,
    )
    if report.incidents:
        incidents = [
            (
                clock(each.started_at),
                each.id[:SHORT_ID],
                each.node,
                "open" if each.is_open else "resolved",
                each.finding,
            )
            for each in report.incidents
        ]
        yield Section("Incidents", columns=("Began", "Id", "Node", "State", "The GPU"), rows=incidents)
    if report.history:
        yield Section("History", lines=list(_history(report)))
    yield Section("To attach", lines=report.to_attach)


def _history(report: VendorReport) -> Iterator[str]:
    for each in report.history:
        repeats = f" ({each.count:,} times)" if each.count > 1 else ""
        when = clock(each.time) + ("~" if each.approximate else " ")
        yield from (
            f"{when} {each.node}  {line}{repeats}" for line in (each.raw or each.message).splitlines()
        )
