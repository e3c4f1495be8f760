"""Defines what a node tells the fleet stage, which compares it with the other nodes."""

from schemas.facts import Time
from schemas.incidents import (
    Evidence,
)
from streams.engine.conclusions.conclusion import Conclusion


class Run(Conclusion, frozen=True, kw_only=True, tag="run"):
    """A GPU pod started on the node at `time` and did not die at once. It ran `until` then, or still does."""

    node: str
    time: Time
    until: Time | None = None


class Repair(Conclusion, frozen=True, kw_only=True, tag="repair"):
    """The node was rebooted or removed."""

    node: str
    time: Time
    evidence: Evidence
