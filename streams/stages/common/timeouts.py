"""Says how a rank ends when a collective times out."""

import re
from datetime import timedelta

AFTER_A_TIMEOUT = {1, 134}  # exit codes: the watchdog aborts, and torchrun turns that into 1

_STATED = re.compile(r"Timeout\(ms\)=(\d{1,8})\b")


def stated_timeout(error: str) -> timedelta:
    """Returns for how long the watchdog's error says that it had waited, or zero."""
    stated = _STATED.search(error)
    return timedelta(milliseconds=int(stated[1]) if stated else 0)
