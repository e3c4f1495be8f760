"""Makes a form that is sent twice act once, and keeps one that was refused so that it can be sent again."""

from secrets import token_hex
from typing import NamedTuple

from fastapi import Request
from starlette.datastructures import QueryParams

from schemas.facts import digest

_FORM = "application/x-www-form-urlencoded"
_ACTIONS = ("/incidents/", "/silences")


class Unsent(NamedTuple):
    """A form that has had no effect: the address that it goes to, and its encoded fields."""

    address: str
    body: str

    @classmethod
    def of(cls, request: Request) -> "Unsent | None":
        return getattr(request.state, "unsent", None)

    @property
    def fields(self) -> QueryParams:
        return QueryParams(self.body.replace("%0D%0A", "%0A"))


async def keep_form(request: Request) -> None:
    """Keeps the request's form for `Unsent.of`. Call it only for a request that our own page has sent."""
    is_a_form = request.method == "POST" and request.headers.get("Content-Type") == _FORM
    if is_a_form and request.scope["path"].startswith(_ACTIONS):
        request.state.unsent = Unsent(address_of(request), (await request.body()).decode(errors="replace"))


def address_of(request: Request) -> str:
    return b"?".join(filter(None, (request.scope["raw_path"], request.scope["query_string"]))).decode()


def once(path: str) -> str:
    """Returns an address for one form, by which a second tap on its button is known."""
    return f"{path}?once={token_hex(8)}"


def key_of(request: Request) -> str:
    """Returns what is the same each time that one form is sent with the same fields."""
    unsent = Unsent.of(request)
    return digest(*unsent) if unsent and "once" in request.query_params else ""
