"""Loads the catalogue's entries, and finds the one that fits a text."""

from collections.abc import Iterable
from functools import cache
from typing import Any, get_args

import msgspec
import re2

from schemas.correlation import CatalogEntry, Correlation, EntryRole
from schemas.setting_values import wrong_setting
from streams.catalog.advice import advice_for, shared_advice
from streams.catalog.checks import problems_with
from streams.catalog.entry import OPTIONS, Entry, EntryMatch, Reads, Remedy
from streams.catalog.failure_modes import Assessment
from streams.catalog.files import read_toml

# Where two entries of one role fit, the earlier wins, so the families go from the particular to the general.
_FAMILIES = (
    "kubelet",
    "runtimes",
    "nccl",
    "memory",
    "amd",
    "cuda",
    "pytorch",
    "serving",
    "frameworks",
    "spark",
    "remote",
    "packages",
    "system",
    "launchers",
    "ranks",
    "wording",
    "exits",
    "kubernetes",
    "links",
    "disks",
    "file_servers",
    "kernel",
    "detectors",
)
_ROLES = get_args(EntryRole)
_SETTING = "correlation.catalog"


class Catalog:
    """The known errors. `entries` are by id, in order of precedence."""

    def __init__(self, entries: Iterable[Entry]) -> None:
        self.entries = {each.id: each for each in sorted(entries, key=_precedence)}
        self._places = {id: place for place, id in enumerate(self.entries)}
        self._searches: dict[Reads, tuple[Any, list[Entry]]] = {}

    def place(self, entry: Entry) -> int:
        """Returns the entry's precedence. Where two entries fit, the lower number wins."""
        return self._places[entry.id]

    def match(self, reads: Reads, text: str, frame: str = "") -> EntryMatch | None:
        """Finds the best entry that fits. `frame` is the last frame of the traceback above the text.

        One pass over the text finds the candidates, however many entries there are.
        """
        patterns, owners = self._searches.get(reads) or self._searches.setdefault(reads, self._search(reads))
        found = sorted(patterns.Match(text.encode(errors="replace")) or ())
        candidates = {owners[number].id: owners[number] for number in found}
        matches = (entry.find(text) for entry in candidates.values() if entry.fits_frame(frame))
        return next(filter(None, matches), None)

    def assessment(self, id: str, quote: str = "", **captured: str) -> Assessment:
        """Builds an entry's assessment, for a rule that knows the entry without matching a text."""
        return EntryMatch(
            self.entries[id], {name: each for name, each in captured.items() if each}
        ).assessment(quote)

    def advice(self, remedy: str) -> Remedy:
        """Returns the advice that `remedy` names, which is an entry's id or a key of the shared advice."""
        entry = self.entries.get(remedy)
        if entry and not entry.advice:
            return Remedy(entry.action, entry.owner, entry.retry)
        return advice_for(entry.advice if entry else remedy)

    def _search(self, reads: Reads) -> tuple[Any, list[Entry]]:
        patterns, owners = re2.Set.SearchSet(OPTIONS), []
        for entry in self.entries.values():
            for pattern in entry.patterns if entry.reads == reads else ():
                patterns.Add(pattern.encode())
                owners.append(entry)
        patterns.Compile()
        return patterns, owners


def _precedence(entry: Entry) -> float:
    """Goes by role. A wrapper that is known by its frame precedes the symptoms that have the same words."""
    if entry.role == "wrapper" and entry.raised_in:
        return _ROLES.index("symptom") - 0.5
    return _ROLES.index(entry.role)


def catalog_for(settings: Correlation) -> Catalog:
    """Returns the operator's entries followed by the built-in ones. Raises `UserError` for a wrong entry."""
    return _with_own(settings.catalog)


@cache
def _with_own(given: tuple[CatalogEntry, ...]) -> Catalog:
    own: dict[str, Entry] = {}
    for entry in (msgspec.convert(each.model_dump(), Entry) for each in given):
        problems = [
            *problems_with(entry),
            *["its id is taken"] * (entry.id in own or entry.id in shared_advice()),
        ]
        if problems:
            raise wrong_setting(_SETTING, f"in the entry {entry.id!r}, {'; '.join(problems)}")
        own[entry.id] = entry
    return Catalog([*own.values(), *(each for each in _built_in() if each.id not in own)])


@cache
def _built_in() -> list[Entry]:
    families = (read_toml("entries", f"{name}.toml") for name in _FAMILIES)
    rows = [family.get("defaults", {}) | row for family in families for row in family["entry"]]
    return msgspec.convert(rows, list[Entry])
