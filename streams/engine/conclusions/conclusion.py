"""Defines what every conclusion has, and the facts that the correlator itself sends to any stage."""

from datetime import datetime

from msgspec import Struct

from schemas.facts import Fact, Time
from schemas.incidents import (
    Cause,
)


class Conclusion(Fact, frozen=True, kw_only=True):
    """A fact that a stage derived. `to` is the subject that receives it."""

    to: str

    @property
    def subject(self) -> str:
        return self.to


class Stub(Conclusion, frozen=True, kw_only=True, tag="stub"):
    """What is kept of an expired incident, so that the next one like it can set `recurrence_of`."""

    incident: str
    cause: Cause
    gpus: tuple[str, ...] = ()
    node: str | None = None
    time: Time

    @staticmethod
    def id_of(incident: str) -> str:
        return f"stub:{incident}"

    @classmethod
    def of(
        cls,
        incident: str,
        cluster: str,
        to: str,
        cause: Cause,
        gpus: tuple[str, ...],
        time: Time,
        node: str | None = None,
    ) -> "Stub":
        return cls(
            id=cls.id_of(incident),
            cluster=cluster,
            to=to,
            incident=incident,
            cause=cause,
            gpus=gpus,
            node=node,
            time=time,
        )


class Retraction(Conclusion, frozen=True, kw_only=True, tag="retraction"):
    """Takes back the conclusion with this id. For a verdict, `successor` now explains its root."""

    successor: str | None = None


class Tick(Struct, frozen=True, tag_field="kind", tag="tick"):
    """The wall clock, as a fact. It can resolve incidents and expire facts, but never opens one."""

    time: datetime
