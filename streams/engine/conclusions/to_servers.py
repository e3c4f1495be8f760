"""Defines what a node tells the stage of a file server."""

from schemas.facts import Time
from schemas.incidents import (
    Evidence,
)
from streams.engine.conclusions.conclusion import Conclusion


class Outage(Conclusion, frozen=True, kw_only=True, tag="outage"):
    """A node logged errors of a file server from `time` to `until`, and was rid of them at `ended_at`.

    It `is_down` if the lines are more than warnings. `root` is the first of them, and `quote` the plainest.
    """

    server: str
    node: str
    root: str
    time: Time
    until: Time
    ended_at: Time | None = None
    approximate: bool = False
    is_down: bool = False
    needs_no_victim: bool = False
    has_lasted: bool = False
    diagnosis: str
    finding: str
    quote: str
    evidence: tuple[Evidence, ...]
