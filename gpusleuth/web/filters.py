"""Validates the parameters of URLs and request bodies. They have the names of the command line's flags."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Annotated, Any, Literal, Self, TypeVar

import msgspec
from fastapi import Depends, Query
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationInfo,
    WithJsonSchema,
    create_model,
    model_validator,
)

from gpusleuth.queries import events, incidents
from gpusleuth.queries.timeline import FORMS
from gpusleuth.reports.declaration import UNTIL, Declaration, Filter, FilterValues
from gpusleuth.reports.report import Scope
from gpusleuth.views.listings import EVENT_KINDS
from gpusleuth.views.notation import read_time, zoned
from gpusleuth.web.mistakes import BEFORE_SINCE
from schemas.errors import UserError
from schemas.events.actions import LONGEST_NOTE
from schemas.events.event import check_time
from schemas.incidents import Cause, Owner, Retry, Severity, State
from schemas.matching import Matcher

T = TypeVar("T")

Asked = Annotated[T, Query()]


def cursor(position: incidents.IncidentCursor | events.EventCursor) -> str:
    return urlsafe_b64encode(msgspec.json.encode(position)).decode().rstrip("=")


def _position(kind: Any, text: str) -> Any:
    try:
        position = msgspec.json.decode(urlsafe_b64decode(text + "=="), type=kind)
        check_time(position[0])
    except (ValueError, msgspec.DecodeError):
        raise ValueError("this is not from a link to the next page") from None
    return position


def _text(read: Callable[[str], object], description: str) -> tuple[PlainValidator, WithJsonSchema]:
    schema = {"type": "string", "description": description}
    return PlainValidator(lambda given: read(str(given))), WithJsonSchema(schema)


def _listed(given: object) -> list[str]:
    """Returns all the values of a parameter, which may be repeated or list them with commas."""
    texts: list[Any] = given if isinstance(given, list) else [given]
    if not all(isinstance(each, str) for each in texts):
        raise ValueError("it must be text, or a list of texts")
    return [value.strip() for each in texts for value in each.split(",") if value.strip()]


def _among(known: tuple[str, ...], value: str) -> str:
    if value not in known:
        raise ValueError(f"{value!r} is not one of {', '.join(known)}")
    return value


def _one_of(*known: str) -> tuple[AfterValidator, WithJsonSchema]:
    return AfterValidator(partial(_among, known)), WithJsonSchema({"type": "string", "enum": list(known)})


_Choices = Annotated[list[T], BeforeValidator(lambda given: [each.lower() for each in _listed(given)])]
Name = Annotated[str, Field(max_length=1000)]
_Patterns = Annotated[
    list[Name], Field(max_length=20, description="Each may have * and ?"), BeforeValidator(_listed)
]
_Time = Annotated[datetime, *_text(lambda text: zoned(read_time(text)), "ISO 8601, or an age such as 2h")]
_End = Annotated[datetime, *_text(lambda text: zoned(read_time(text, 1)), "ISO 8601, or 2h from now")]
_Limit = Annotated[int, Field(ge=1, le=1000)]
_CURSOR = "From the Link header"


def _after_since(until: datetime, others: ValidationInfo) -> datetime:
    if until < (others.data.get("since") or until):
        raise ValueError(BEFORE_SINCE)
    return until


_Until = Annotated[_Time, AfterValidator(_after_since)]


def _with_plain_line_ends(given: object) -> object:
    """A form sends two characters for each line end, which count as one."""
    return given.replace("\r\n", "\n") if isinstance(given, str) else given


class _Parameters(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: Any) -> Any:
        """Drops empty values, since a form sends its empty fields too."""
        return (
            {name: each for name, each in given.items() if each != ""} if isinstance(given, dict) else given
        )


class Form(_Parameters):
    format: Literal["json", "csv", "parquet"] = "json"


class InCluster(_Parameters):
    cluster: Name | None = None


class Period(InCluster, Form):
    since: _Time | None = None
    until: _Until | None = None

    @property
    def scope(self) -> Scope:
        return Scope.of(dict(self))


class Nodes(Period):
    node: Name | None = None


class Namespaces(Period):
    namespace: Name | None = None


class Verdicts(_Parameters):
    cause: _Choices[Cause] = []
    diagnosis: _Patterns = []
    owner: _Choices[Owner] = []
    retry: _Choices[Retry] = []
    severity: _Choices[Severity] = []


class Incidents(Verdicts, Nodes, Namespaces):
    state: _Choices[State] = []
    workload: Name | None = None
    limit: _Limit = 100
    after: Annotated[Any, *_text(partial(_position, incidents.IncidentCursor), _CURSOR)] = None


class IncidentList(Incidents):
    limit: _Limit = 30


class Events(Nodes, Namespaces):
    kind: _Choices[Annotated[str, *_one_of(*EVENT_KINDS)]] = []
    pod: Name | None = None
    limit: _Limit = 1000
    before: Annotated[Any, *_text(partial(_position, events.EventCursor), _CURSOR)] = None


class TimelinePage(Period):
    all: bool = False


class TimelineTarget(Period):
    target: Annotated[Name, Field(description=FORMS)]


class OneApplication(InCluster, Form):
    app: Annotated[Name, Field(description="A Spark application's id.")]


class Search(Form):
    q: Name = ""


class Reply(_Parameters):
    note: Annotated[str, Field(max_length=LONGEST_NOTE), BeforeValidator(_with_plain_line_ends)] = ""


class Resolving(Reply):
    """Without `force`, an incident whose GPU is still failed is refused with 409."""

    force: bool = False


class Silencing(Reply):
    """`covers` is the incident alone, all on its node, or all in its cluster that have its diagnosis."""

    until: _End
    covers: Literal["incident", "node", "diagnosis"] = "incident"


class NewSilence(Verdicts, Reply):
    """Each field that is given must match, in any one of its values."""

    until: _End
    cluster: _Patterns = []
    node: _Patterns = []
    namespace: _Patterns = []
    workload: _Patterns = []

    @model_validator(mode="after")
    def _says_what(self) -> Self:
        if self.matcher == Matcher():
            raise ValueError("Say what to silence, such as a node. For everything, give the cluster *")
        return self

    @property
    def matcher(self) -> Matcher:
        return msgspec.convert(self.model_dump(mode="json", exclude={"until", "note"}), Matcher)


def filters_of(report: Declaration) -> Any:
    """A FastAPI dependency that reads the filters which a report declares from the URL."""
    fields: Any = {each.name: _field(each) for each in report.filters}
    model = create_model("ReportFilters", __base__=Form, **fields)

    async def read(asked: Asked[model]) -> FilterValues:  # type: ignore[valid-type]
        return dict(asked)

    return Depends(read)


def _field(filter: Filter) -> tuple[Any, Any]:
    """Returns the type and the default of a filter's field."""
    choices = _Choices[Annotated[str, *_one_of(*filter.choices)]]
    texts = Annotated[list[Name], BeforeValidator(_listed), Field(max_length=20)]
    fields: dict[str, tuple[Any, Any]] = {
        "text": (Name | None, None),
        "time": ((_Until if filter == UNTIL else _Time) | None, None),
        "list": (choices if filter.choices else texts, []),
        "flag": (bool, False),
        "argument": (Name, Field(description=filter.help)),
    }
    kind, default = fields[filter.kind]
    return Annotated[kind, AfterValidator(partial(_checked, filter))], default


def _checked(filter: Filter, value: object) -> object:
    try:
        if filter.check:
            filter.check(value)
    except UserError as error:
        raise ValueError(str(error).removesuffix(".")) from None
    return value
