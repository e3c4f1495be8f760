"""Adds up the rows of `cost`, for the last rows of its table and its page."""

from collections.abc import Sequence

from gpusleuth.reports.cost.cost import FIGURES, Cost

Total = dict[str, float | str | None]


def totals_of(rows: Sequence[Cost]) -> list[Total]:
    """Sums each currency's figures. Hours with no price count with the others, if those have only one."""
    currencies = dict.fromkeys(row.currency for row in rows)
    if len(priced := [each for each in currencies if each]) <= 1:
        return [_total(rows, next(iter(priced), None))]
    return [_total([row for row in rows if row.currency == each], each) for each in currencies]


def _total(rows: Sequence[Cost], currency: str | None) -> Total:
    return {name: currency if name == "currency" else _sum(rows, name) for name in FIGURES}


def _sum(rows: Sequence[Cost], name: str) -> float | None:
    known: list[float] = [amount for row in rows if (amount := getattr(row, name)) is not None]
    return sum(known) if known else None
