"""Sends a statement's long parameters in pieces.

A server refuses a parameter of over 128 KiB (`http_max_field_value_size`), which no query can raise. That is
3,300 pods' uids. It takes 1,000 parameters (`http_max_fields`), so in pieces a query can carry 32 MB or more.
"""

import re
from collections.abc import Iterator
from typing import Any

from sinks.clickhouse.operations import Command, Query

_LONGEST = 64_000  # Half of the limit, since the driver escapes some characters that `ascii` does not.
_PLACEHOLDER = re.compile(r"(\bIN )?\{(\w+):(String|Array\([^{}]+\))\}")

_Divisible = str | list[Any]


def in_pieces(statement: Query | Command) -> tuple[str, dict[str, Any]]:
    """Returns SQL and parameters in which ClickHouse joins the pieces of each long text and list."""
    parameters = dict(statement.parameters)

    def joined(placeholder: re.Match[str]) -> str:
        after_in, name, kind = placeholder.groups()
        whole = statement.parameters.get(name)
        if not isinstance(whole, str | list) or len(pieces := list(_pieces(whole))) == 1:
            return placeholder[0]
        named = {f"{name}_piece{number}": piece for number, piece in enumerate(pieces)}
        parameters.pop(name, None)
        parameters.update(named)
        join = "concat" if kind == "String" else "arrayConcat"
        value = f"{join}({', '.join(f'{{{each}:{kind}}}' for each in named)})"
        # Only a literal or a subquery becomes a set. Any other list is searched for each row.
        return f"IN (SELECT arrayJoin({value}))" if after_in else value

    return _PLACEHOLDER.sub(joined, statement.sql), parameters


def _pieces(whole: _Divisible) -> Iterator[_Divisible]:
    if len(whole) < 2 or len(ascii(whole)) <= _LONGEST:
        yield whole
    else:
        half = len(whole) // 2
        yield from _pieces(whole[:half])
        yield from _pieces(whole[half:])
