"""Reads the address of a page as a person wrote it, where the API takes only what it documents.

A parameter that the page does not know is dropped, since chats and mail filters add their own to links. One
with a wrong value is left out and reported, and the page is shown with the others.
"""

from collections.abc import Callable, Coroutine
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode

from fastapi import APIRouter, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from starlette.datastructures import QueryParams

from gpusleuth.web.mistakes import mistake_of, parameter_of
from gpusleuth.web.typed_times import exact_time


@dataclass
class Typed:
    """The parameters of a page as they were written, and what is wrong with some of them."""

    values: QueryParams
    mistakes: dict[str, str] = field(default_factory=dict)

    @property
    def valid(self) -> dict[str, list[str]]:
        """The values that are neither wrong nor empty, without the spaces around what was pasted."""
        given = {name: [each.strip() for each in self.values.getlist(name)] for name in self.values}
        return {name: each for name, each in given.items() if any(each) and name not in self.mistakes}

    @property
    def for_the_api(self) -> dict[str, list[str]]:
        valid, now = self.valid, datetime.now(UTC)
        for name in valid.keys() & {"since", "until"}:
            valid[name] = [exact_time(each, now, is_end=name == "until") for each in valid[name]]
        return valid

    def leave_out(self, error: RequestValidationError) -> bool:
        """Leaves out the parameters that `error` is about, and says whether there were any."""
        faults = [each for each in error.errors() if parameter_of(each) in self.valid]
        unknown = {parameter_of(each) for each in faults if each["type"] == "extra_forbidden"}
        self.values = QueryParams([each for each in self.values.multi_items() if each[0] not in unknown])
        self.mistakes |= {
            name: mistake_of(each) for each in faults if (name := parameter_of(each)) not in unknown
        }
        return bool(faults)


class _PageRoute(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        strict = super().get_route_handler()

        async def lenient(request: Request) -> Response:
            if request.method != "GET":
                return await strict(request)
            request.state.typed = typed = Typed(request.query_params)
            while True:
                query = urlencode(typed.for_the_api, doseq=True).encode()
                try:
                    return await strict(Request({**request.scope, "query_string": query}, request.receive))
                except RequestValidationError as error:
                    if not typed.leave_out(error):
                        raise

        return lenient


class Pages(APIRouter):
    """A router whose routes get the parameters that are valid, with `request.state.typed` for their forms."""

    def __init__(self) -> None:
        super().__init__(route_class=_PageRoute)
