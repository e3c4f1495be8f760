"""Fills in the templates. Whatever they print is escaped, and has its control characters spelled out."""

import re
from datetime import UTC, datetime, timedelta
from http import HTTPStatus
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse

from gpusleuth.reports import reports_with_pages
from gpusleuth.views.key_evidence import key_evidence
from gpusleuth.views.notation import SHORT_ID, clock, duration, figure
from gpusleuth.views.notes import as_written
from gpusleuth.views.ranks import described_ranks, named_ranks
from gpusleuth.views.spark_apps import described_app
from gpusleuth.web.command_links import with_links
from gpusleuth.web.forms import once
from gpusleuth.web.typed import Typed
from schemas.text import counted, printable

_DONE, _DONE_S = "gpusleuth_done", 30
_MARKDOWN = re.compile(r"[\\`*_\[\]<>|~!&#@$]|(?<=\w):(?=//)|(?<=www)\.")


def page(request: Request, template: str, status: int = 200, /, **shown: object) -> HTMLResponse:
    viewer = getattr(request.state, "viewer", None)
    done = request.cookies.get(_DONE)
    typed = getattr(request.state, "typed", None) or Typed(request.query_params)
    text = _PAGES.get_template(template).render(
        request=request, viewer=viewer, done=done, typed=typed, **shown
    )
    response = HTMLResponse(text, HTTPStatus.BAD_REQUEST if typed.mistakes else status)
    if done:
        response.delete_cookie(_DONE, quote(request.scope["path"]))
    return response


def redirect_after(what: str, path: str) -> RedirectResponse:
    """Redirects to a page that confirms an action once.

    A cookie carries that, since anybody can write a link.
    """
    response = RedirectResponse(f"{path}#done", HTTPStatus.SEE_OTHER)
    response.set_cookie(_DONE, what, _DONE_S, path=path, httponly=True, samesite="strict")
    return response


def markdown(template: str, /, **shown: object) -> str:
    return _MARKDOWN_FILES.get_template(template).render(**shown)


def url(path: str, /, **parameters: object) -> str:
    given = {name: each for name, each in parameters.items() if each not in (None, "", [], False)}
    return f"{path}?{urlencode(given, doseq=True, safe=':,')}".removesuffix("?")


def path_of(target: str, cluster: str, /, **parameters: object) -> str:
    """Returns the path of the page of a `timeline` target."""
    kind, *names = target.split("/", 2 if target.startswith(("pod/", "workload/")) else 1)
    parts = [kind, *names] if names else ["incidents", kind]
    cluster = cluster if names else ""  # An incident's id is its own in every cluster.
    return url("/" + "/".join(quote(each, safe="") for each in parts), cluster=cluster, **parameters)


@pass_context
def _varied(context: Context, path: str = "", /, **changes: object) -> str:
    """Returns the present URL with some parameters changed. Those that are set to None are left out."""
    typed: Typed = context["typed"]
    kept = typed.for_the_api if path.startswith("/api/") else typed.valid
    return url(path or quote(context["request"].scope["path"]), **kept | changes)


@pass_context
def _prose(context: Context, text: str) -> Markup:
    """Renders one of our own sentences, in which backticks mark commands."""
    return with_links(printable(text), context["typed"].valid, context["viewer"])


def _age(time: datetime) -> str:
    span = datetime.now(UTC) - time
    return "just now" if span < timedelta(minutes=1) else re.sub(r"(?<=[dhm]).*", "", duration(span)) + " ago"


def _amount(value: object) -> str:
    """Formats a figure without needless decimals."""
    return figure(value).removesuffix(".00") if isinstance(value, float) else figure(value)


def _loss(gpu_hours: float) -> str:
    """Formats a pod's lost GPU-hours, so that a little does not read as none."""
    return "" if not gpu_hours else "under 0.01" if gpu_hours < 0.005 else figure(float(gpu_hours))


def _for_a_page(value: object) -> object:
    return "" if value is None else printable(value, lines=True) if type(value) is str else value


def _for_markdown(value: object) -> object:
    """Escapes a value so that it makes no link, image, mention or HTML, wherever the file is pasted."""
    if isinstance(value, Markup):
        return value
    return _MARKDOWN.sub(r"\\\g<0>", printable("" if value is None else str(value)))


def _as_code(text: str) -> Markup:
    """Renders text as an indented block, which unlike a fenced one cannot be ended from inside."""
    return Markup("\n".join(f"    {line}" for line in printable(text, lines=True).split("\n")))


def _report_links() -> list[tuple[str, str, bool]]:
    """Lists the path and text of each report's link, and whether tenants get it. Theirs come first."""
    reports = sorted(reports_with_pages(), key=lambda each: (not each.for_tenants, each.link_text))
    return [(f"/{each.name}", each.link_text, each.for_tenants) for each in reports if each.is_in_navigation]


def _environment(**options: Any) -> Environment:
    templates = ChoiceLoader([PackageLoader(__package__, "templates"), PackageLoader("gpusleuth", "reports")])
    made = Environment(
        loader=templates, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, **options
    )
    made.globals |= {
        "url": url,
        "path_of": path_of,
        "varied": _varied,
        "once": once,
        "counted": counted,
        "REPORT_LINKS": _report_links(),
        "SHORT_ID": SHORT_ID,
        "OWNER_WORDS": {"job": "The job's owner", "platform": "The platform team"},
        "RETRY_WORDS": {
            "yes": "Yes, as it is",
            "elsewhere": "Yes, on another node",
            "no": "Not until it is fixed",
        },
    }
    made.filters |= {
        "clock": clock,
        "duration": duration,
        "figure": figure,
        "amount": _amount,
        "age": _age,
        "prose": _prose,
        "loss": _loss,
        "named_ranks": named_ranks,
        "described_ranks": described_ranks,
        "described_app": described_app,
        "key_evidence": key_evidence,
        "as_code": _as_code,
        "as_written": as_written,
        "seconds": lambda seconds: timedelta(seconds=seconds),
    }
    return made


_PAGES = _environment(autoescape=True, finalize=_for_a_page)
_MARKDOWN_FILES = _environment(autoescape=False, finalize=_for_markdown, keep_trailing_newline=True)
