"""Turns the commands and flags that notes and advice name into links, where a page shows the same."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from markupsafe import Markup, escape
from yarl import URL

from gpusleuth.web.access import Viewer


class _Link(NamedTuple):
    """`keeps` names the present parameters that the link has too."""

    text: str
    path: str
    keeps: tuple[str, ...] = ("cluster", "since", "until")
    for_tenants: bool = False


# A pattern's named groups become parameters.
_LINKS = {
    r"`gpusleuth idle`": _Link("the Waste page", "/idle", ("cluster",), for_tenants=True),
    r"`gpusleuth health`": _Link("the Fleet page", "/fleet#troubled", ("cluster",)),
    r"`gpusleuth health (?P<gpu>\w[^`\s]*)`": _Link("its evidence", "/health/dossier", ()),
    r"`gpusleuth cost --bills`": _Link("the Bills page", "/cost/bills"),
    r"`capacity --waiting`": _Link("who waits", "/capacity#waiting"),
    r"`gpusleuth incidents --cause (?P<cause>\w+)`": _Link("the incidents", "/incidents", for_tenants=True),
    r"--format json, or the API": _Link(
        "the API", "/api/v1/advice", ("cluster", "namespace"), for_tenants=True
    ),
    r"--all (?:lists|ranks) them": _Link(
        "list them", "?all=true", ("cluster", "since", "until", "namespace", "node"), True
    ),
}
_NAMED = re.compile(r"(`[^`]*`|--format json, or the API|--all \w+ them)")


def with_links(text: str, present: Mapping[str, list[str]], viewer: Viewer | None) -> Markup:
    """Escapes a text, with links for the viewer's pages and `<code>` for the other commands."""
    made = Markup()
    for at, part in enumerate(_NAMED.split(text)):
        begins_a_sentence = not made or made.endswith(". ")
        made += _linked(part, present, viewer, begins_a_sentence) if at % 2 else escape(part)
    return made


def _linked(
    command: str, present: Mapping[str, list[str]], viewer: Viewer | None, has_capital: bool
) -> Markup:
    for pattern, link in _LINKS.items():
        found = re.fullmatch(pattern, command)
        if found and viewer and (link.for_tenants or not viewer.sees.is_limited):
            kept = {name: present[name][-1] for name in link.keeps if present.get(name, [""])[-1]}
            text = link.text[0].upper() + link.text[1:] if has_capital else link.text
            return Markup('<a href="%s">%s</a>') % (
                URL(link.path).update_query(kept | found.groupdict()),
                text,
            )
    return Markup("<code>%s</code>") % command.strip("`")
