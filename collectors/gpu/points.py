"""Holds the points of Prometheus' series in a temporary file. They are nearly all of an answer.

An answer lists its series by name, so one GPU's are spread through it. Without their points, all of them fit
in memory, and then the points can be read back one GPU at a time.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO
from uuid import uuid4

import msgspec

from collectors.files.limits import MAX_JSON_CHARS, MIB, Refused

Point = tuple[float, float]

_VALUES = re.compile(rb'"values"\s*:\s*(\[[^{}:]*\])')
_POINTS = msgspec.json.Decoder(list[Point], strict=False)


class PointFile:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._places: dict[str, tuple[int, int]] = {}

    def __contains__(self, key: str) -> bool:
        return key in self._places

    def take_from(self, chunks: Iterable[bytes]) -> str:
        """Returns the JSON with a key in place of each list of points. A broken list stays where it is."""
        text, seen = bytearray(), 0
        for chunk in chunks:
            text += chunk
            if end := text.rfind(b"}", len(text) - len(chunk)) + 1:  # No list of points has one.
                rest = len(text) - end
                text[seen:end] = _VALUES.sub(self._take, bytes(text[seen:end]))
                seen = len(text) - rest
            if len(text) > MAX_JSON_CHARS:
                raise Refused(
                    f"it has more than {MAX_JSON_CHARS // MIB} MiB besides the points of its series"
                )
        return text.decode(errors="replace")

    def points(self, key: str) -> Iterator[Point]:
        start, size = self._places[key]
        self._file.seek(start)
        numbers = array("d", self._file.read(size))
        return zip(numbers[::2], numbers[1::2], strict=True)

    def _take(self, values: re.Match[bytes]) -> bytes:
        try:
            numbers = array("d", chain.from_iterable(_POINTS.decode(values[1])))
        except ValueError:
            return values[0]
        key = uuid4().hex
        self._places[key] = self._file.tell(), self._file.write(numbers)
        return f'"values":"{key}"'.encode()
