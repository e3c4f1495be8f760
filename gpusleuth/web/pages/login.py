"""The pages for logging in and out. A login exchanges a token for a cookie."""

import logging
import re
from http import HTTPStatus
from typing import Annotated

from fastapi import APIRouter, Form, Request, Response
from starlette.responses import RedirectResponse

from gpusleuth.web.access import COOKIE, LOGIN_S
from gpusleuth.web.forms import Unsent
from gpusleuth.web.refusals import refusal
from gpusleuth.web.rendering import page
from gpusleuth.web.typed import Typed
from schemas.errors import UserError

log = logging.getLogger(__name__)
router = APIRouter()

_OUR_PATH = re.compile(r"/(?![/\\])[!-~]*")
_Field = Annotated[str, Form()]


@router.get("/login")
def login(request: Request) -> Response:
    if not request.app.state.settings.web.tokens:
        return RedirectResponse("/", HTTPStatus.SEE_OTHER)
    return page(request, "login.html", then="/", unsent="")


@router.post("/login")
def log_in(request: Request, token: _Field = "", then: _Field = "/", unsent: _Field = "") -> Response:
    """With `unsent`, which a form sent to `then` without a login, it shows that form again."""
    then = then if _OUR_PATH.fullmatch(then) else "/"
    cookie = request.app.state.authenticator.log_in(token)
    if cookie is None:
        return page(request, "login.html", HTTPStatus.UNAUTHORIZED, then=then, unsent=unsent, is_wrong=True)
    response = (
        _offer_again(request, Unsent(then, unsent))
        if unsent
        else RedirectResponse(then, HTTPStatus.SEE_OTHER)
    )
    # Lax, since on-call arrives by a link from another site.
    response.set_cookie(
        COOKIE, cookie, LOGIN_S, secure=request.scope["scheme"] == "https", httponly=True, samesite="lax"
    )
    return response


def _offer_again(request: Request, unsent: Unsent) -> Response:
    request.state.typed = Typed(unsent.fields)
    return page(request, "logged_in.html", unsent=unsent)


@router.post("/logout")
def log_out(request: Request) -> Response:
    try:
        request.app.state.authenticator.log_out(request.cookies.get(COOKIE, ""))
    except UserError as error:
        log.warning("Cannot record a logout: %s", error)
        return refusal(
            request,
            HTTPStatus.SERVICE_UNAVAILABLE,
            "You are still logged in: the store cannot record a logout.",
        )
    response = RedirectResponse("/login", HTTPStatus.SEE_OTHER)
    response.delete_cookie(COOKIE)
    return response
