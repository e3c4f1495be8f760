"""Words what is wrong with a parameter or a form's field."""

from collections.abc import Mapping
from typing import Any

BEFORE_SINCE = "It is before since"

_TIME = "Write a time such as 2026-11-03 09:14, a day, now, or an age such as 2h."
_HINTS = {
    "since": _TIME,
    "until": _TIME,
    "by": "Choose a tab, or write its name, or label:NAME.",
    "label": "Write a label and its value, such as team=vision.",
}


def parameter_of(error: Mapping[str, Any]) -> str:
    return next((each for each in error["loc"][1:] if isinstance(each, str)), "")


def described(error: Mapping[str, Any]) -> str:
    """Says what is wrong. Our own validators quote the value, and pydantic's don't."""
    if error["type"] == "extra_forbidden":
        return "There is no such parameter here."
    if error["type"] == "string_too_long":
        return f"It may have {error['ctx']['max_length']:,} characters, and has {len(error['input']):,}."
    return f"{error['msg'].removeprefix('Value error, ')}."


def mistake_of(error: Mapping[str, Any]) -> str:
    """Says what is wrong without quoting the value, which anybody can put in a link."""
    if error["type"] != "value_error" or error["msg"].endswith(BEFORE_SINCE):
        return described(error)
    return _HINTS.get(parameter_of(error), "This value is not one that it takes.")
