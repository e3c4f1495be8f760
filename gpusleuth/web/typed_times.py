"""Rewrites the times that people type or paste into a page's filters as the API takes them.

A date that begins with its day or month as a number is left to be refused, since 03/11 has two meanings.
"""

import re
from contextlib import suppress
from datetime import UTC, datetime, time

from dateutil.relativedelta import relativedelta

_DAY, _MONTH = relativedelta(days=1), relativedelta(months=1)
# How long ago each is, and a form that keeps its day or month.
_NAMED = {
    "today": (relativedelta(), "%Y-%m-%d"),
    "yesterday": (_DAY, "%Y-%m-%d"),
    "this month": (relativedelta(), "%Y-%m"),
    "last month": (_MONTH, "%Y-%m"),
}
_DAYS = ("%Y-%m-%d", "%Y/%m/%d", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")
_MONTHS = ("%Y-%m", "%Y/%m", "%b %Y", "%B %Y")
_PERIODS = dict.fromkeys(_DAYS, _DAY) | dict.fromkeys(_MONTHS, _MONTH)

_AROUND = re.compile(r"^(?:~|now ?- ?|-|last (?=\d))| ?(?:utc|gmt|ago)$", re.IGNORECASE)
_UNIT = re.compile(r"(?<=\d) ?(second|sec|minute|min|hour|day|week)s?\b ?", re.IGNORECASE)
_UNIX_TIME = re.compile(r"(\d{10})(?:\d{3})?")
_COMPACT_DAY = re.compile(r"^(\d{4})(\d\d)(\d\d)$")
_CLOCK = re.compile(r"[T ]?(?<![\d:])(?=\d\d?:\d\d)")
_LOST_PLUS = re.compile(r" (?=\d\d:\d\d$)")  # In an address, + stands for a space.


def exact_time(text: str, now: datetime, is_end: bool) -> str:
    """As an end, a day, a month or a second is included. What is no time is left for the API to refuse."""
    text = _AROUND.sub("", " ".join(text.split()))
    if text.lower() == "now":
        return now.isoformat()
    if unix := _UNIX_TIME.fullmatch(text):
        return datetime.fromtimestamp(int(unix[1]), UTC).isoformat()
    with suppress(ValueError, OverflowError):
        day, *clock = _CLOCK.split(text, maxsplit=1)
        if clock:
            return _moment(day or "today", clock[0], now, is_end).isoformat()
        start, length = _period(text, now)
        return (min(start + length, max(start, now)) if is_end else start).isoformat()
    return _UNIT.sub(lambda unit: unit[1][0].lower(), text)


def _period(text: str, now: datetime) -> tuple[datetime, relativedelta]:
    """Returns the start and length of a day or a month."""
    if text.lower() in _NAMED:
        age, form = _NAMED[text.lower()]
        text = (now - age).strftime(form)
    text = _COMPACT_DAY.sub(r"\1-\2-\3", text.replace(",", ""))
    for form, length in _PERIODS.items():
        with suppress(ValueError):
            return datetime.strptime(text, form).replace(tzinfo=UTC), length
    raise ValueError(text)


def _moment(day: str, clock: str, now: datetime, is_end: bool) -> datetime:
    hour, _, rest = _LOST_PLUS.sub("+", clock).replace(" ", "").partition(":")
    at = time.fromisoformat(f"{hour:0>2}:{rest}")
    # Pages show whole seconds, so what one shows at 09:14:07 happened a little later.
    if is_end and at.second and not at.microsecond:
        at = at.replace(microsecond=999_999)
    return datetime.combine(_period(day, now)[0], at, at.tzinfo or UTC)
