"""Orders the rows of thresholds by precedence, for SQL to match and for Python to read."""

import json
import re
import tomllib
from collections.abc import Iterable, Sequence
from datetime import timedelta
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from schemas.incidents import Cause, Severity
from schemas.settings.thresholds import Threshold
from sinks.clickhouse import short_node

_DEFAULTS = [
    Threshold(**row)
    for row in tomllib.loads(files(__package__).joinpath("defaults.toml").read_text("utf-8"))["thresholds"]
]
_WILDCARDS = {"*": ".*", "?": "."}


class ConditionSettings(NamedTuple):
    """A condition opens `after` it has held for that long, and resolves once it has not for `clear`."""

    after: timedelta
    clear: timedelta
    severity: Severity
    exempt: bool


class Thresholds:
    """The default rows and those of the settings.

    Each value is that of the most specific row that matches and sets it, and among equals the last.
    """

    def __init__(self, rows: Iterable[Threshold]) -> None:
        self._rows = [*_DEFAULTS, *sorted(rows, key=lambda row: row.specificity)]
        self._merged = cache(self._merge)

    @property
    def parameter(self) -> str:
        """The value of `{thresholds:String}` in thresholds.sql."""
        return json.dumps(
            [
                {
                    "number": number,
                    "cluster": _pattern(row.cluster),
                    "node": _pattern([short_node(name) for name in row.node]),
                    "model": _pattern(row.model),
                    "namespace": _pattern(row.namespace),
                    "workload": _pattern(row.workload),
                    "labels": [(name, _pattern([value])) for name, value in row.labels.items()],
                    "limits": row.limits,
                }
                for number, row in enumerate(self._rows)
            ]
        )

    @property
    def longest_wait(self) -> timedelta:
        return max(wait for row in self._rows for wait in (row.after, row.clear) if wait)

    def settings_for(self, cause: Cause, matching: Iterable[int]) -> ConditionSettings:
        """Merges the rows that SQL found to match, whose numbers are `matching`."""
        return self._merged(cause, tuple(matching))

    def _merge(self, cause: Cause, matching: tuple[int, ...]) -> ConditionSettings:
        rows = [row for number in sorted(matching, reverse=True) if (row := self._rows[number]).covers(cause)]
        values = ([getattr(row, name) for row in rows] for name in ConditionSettings._fields)
        return ConditionSettings._make(next(value for value in each if value is not None) for each in values)


def _pattern(globs: Sequence[str]) -> str:
    """Makes a regular expression of globs. With none it is empty, and matches everything."""
    choices = ("".join(_WILDCARDS.get(char, re.escape(char)) for char in glob) for glob in globs)
    return f"^(?:{'|'.join(choices)})$" if globs else ""
