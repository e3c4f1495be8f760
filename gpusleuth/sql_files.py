"""Loads SQL from the `.sql` files that stand beside the functions that bind its parameters."""

import re
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

_FILTER = re.compile(r"^ *AND [^{\n]*+\{(\w+):.*\n", re.MULTILINE)


@cache
def load_sql(name: str) -> str:
    """Returns the text of `gpusleuth/NAME.sql`."""
    return (files(__package__) / f"{name}.sql").read_text(encoding="utf-8")


def without_unset_filters(sql: str, parameters: Mapping[str, object]) -> str:
    """Leaves out each line that begins with AND, if the first parameter in it is None or an empty list.

    ClickHouse would take longer to plan a filter that lets everything pass than to run the query.
    """
    return _FILTER.sub(lambda line: "" if parameters[line[1]] in (None, []) else line[0], sql)
