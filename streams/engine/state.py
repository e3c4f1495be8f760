"""Defines a correlator's state in the form in which a runner stores and sends it."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from msgspec import Struct

from schemas.events import AnyEvent, Event
from schemas.facts import Time
from schemas.incidents import Incident
from streams.engine.conclusions import AnyConclusion

T = TypeVar("T")


class Key(NamedTuple):
    cluster: str
    subject: str

    @property
    def stage(self) -> str:
        return self.subject.partition("/")[0]


class Revision(Struct, frozen=True, gc=False):
    """One version of a fact. The highest wins."""

    fact: AnyEvent | AnyConclusion | Incident
    version: int

    @classmethod
    def of(cls, event: Event) -> "Revision":
        return cls(event, event.version)

    @property
    def key(self) -> Key:
        return Key(self.fact.cluster, self.fact.subject)


class Slot(NamedTuple):
    """The address of an entry: among a key's facts or, if `sent_to` is set, among its last outputs."""

    cluster: str
    subject: str
    id: str
    sent_to: str = ""


# A slot within its key: an id and, for an output, its receiver.
Place = tuple[str, str]


def by_key(items: Iterable[tuple[Slot, T]]) -> dict[Key, dict[Place, T]]:
    grouped: defaultdict[Key, dict[Place, T]] = defaultdict(dict)
    for (cluster, subject, id, sent_to), item in items:
        grouped[Key(cluster, subject)][id, sent_to] = item
    return grouped


class StoredRevision(Struct, frozen=True, omit_defaults=True, gc=False):
    """A revision, and when it arrived or was sent. An `unsure` output may or may not have left."""

    revision: Revision
    at: Time
    unsure: bool = False


@dataclass
class Step:
    """What a batch or tick gave: outputs that must be `sent`, and `rejected` facts that made a rule raise."""

    sent: dict[Slot, Revision] = field(default_factory=dict)
    successors: dict[str, str] = field(default_factory=dict)
    failed: list[Key] = field(default_factory=list)
    rejected: list[tuple[Revision, str]] = field(default_factory=list)

    @property
    def outputs(self) -> list[Revision]:
        return list(self.sent.values())
