"""Defines the events for what people do: resolving, acknowledging, silencing and logging out."""

from datetime import UTC, datetime
from typing import ClassVar

from schemas.events.event import Event, Source
from schemas.facts import Time
from schemas.matching import Matcher

LONGEST_NOTE = 2000


class Action(Event, frozen=True, kw_only=True):
    source: ClassVar[Source] = "person"
    topic: ClassVar[str] = "actions"

    by: str = ""
    note: str = ""


class IncidentAction(Action, frozen=True, kw_only=True):
    """An action on an incident. `about` is its `subject`, so the stage that opened it gets the action."""

    incident: str
    about: str

    @property
    def subject(self) -> str:
        return self.about


class Resolution(IncidentAction, frozen=True, kw_only=True, tag="resolution"):
    """A person called an incident over, so that what happens afterwards opens a new one."""

    def describe(self) -> str:
        return _signed("Resolved", self.by, self.note)


class Acknowledgement(IncidentAction, frozen=True, kw_only=True, tag="acknowledgement"):
    """A person is working on an incident."""

    def describe(self) -> str:
        return _signed("Acknowledged", self.by, self.note)


class Logout(Action, frozen=True, kw_only=True, tag="logout"):
    """A login to the pages was ended. `id` is a hash of its cookie, which no replica accepts from then on."""

    @property
    def subject(self) -> str:
        return login_subject(self.id)

    @property
    def is_evidence(self) -> bool:
        return False

    def describe(self) -> str:
        return _signed("Logged out", self.by, self.note)


def login_subject(login: str) -> str:
    return f"login/{login}"


class Silence(Action, frozen=True, kw_only=True, tag="silence"):
    """Until `ends_at`, nobody is paged for what `matcher` covers. With `receivers`, only those are spared.

    It is lifted by sending it again with `lifted_at`, `lifted_by` and `lifted_note`.
    """

    topic: ClassVar[str] = "silences"

    matcher: Matcher
    receivers: tuple[str, ...] = ()
    ends_at: Time
    lifted_at: Time | None = None
    lifted_by: str = ""
    lifted_note: str = ""

    @property
    def subject(self) -> str:
        return f"silence/{self.id}"

    @property
    def version(self) -> int:
        return super().version + (self.lifted_at is not None)

    @property
    def is_evidence(self) -> bool:
        return False

    @property
    def end(self) -> datetime:
        return self.lifted_at or self.ends_at

    def describe(self) -> str:
        lifted = f", when {self.lifted_by or 'a person'} lifted it" if self.lifted_at else ""
        terms = f" until {self.end.astimezone(UTC):%Y-%m-%d %H:%M} UTC{lifted} ({self.matcher})"
        return _signed("Silenced", self.by, self.note, terms)

    def describe_lifting(self) -> str:
        return _signed("Silence lifted", self.lifted_by, self.lifted_note, f" ({self.matcher})")


def _signed(deed: str, by: str, note: str, terms: str = "") -> str:
    """Says who did what and why, on one line. The note is never cut."""
    return " ".join(f"{deed} by {by or 'a person'}{terms}: {note.strip()}".removesuffix(": ").split())
