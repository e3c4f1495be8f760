"""Says what a source lacks, so that its time or its node is a guess, and how the user can supply it."""

from datetime import datetime, timedelta

from schemas.events import Event
from schemas.events.event import FURTHEST_ZONE

_EXACT = timedelta(0)
_UNDATED = {
    "kernel": "no wall time (--boot-time dates it)",
    "gpu": "no exact time (Prometheus' history has it)",
}


def guesses(event: Event) -> tuple[str, ...]:
    """Lists what the event's source lacks. Each phrase completes "it has"."""
    if event.is_dated and not getattr(event, "node_guessed", False):
        return ()
    lacks = {
        _UNDATED.get(event.source, "no dates (kubectl logs --timestamps adds them)"): event.approximate,
        "no time zone (--timezone sets it)": event.zone_guessed,
        "no host name (--node sets it)": getattr(event, "node_guessed", False),
    }
    return tuple(what for what, is_lacking in lacks.items() if is_lacking)


def may_cover(event: Event, time: datetime, slack: timedelta) -> bool:
    """Whether the event's true period, plus `slack`, can include the time.

    An approximate time, such as a file's date, is only an upper bound.
    """
    error = FURTHEST_ZONE if event.zone_guessed else _EXACT
    return (event.approximate or event.time - error <= time) and time <= event.until + error + slack
