"""Skims a log of any size in blocks of bytes, and returns the lines of the few that deserve reading."""

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from itertools import chain, count
from typing import Generic, NamedTuple, TypeVar

import stringzilla

from collectors.files.lines import with_line_feeds
from collectors.logs.marks import Marks

BLOCK_BYTES = 256 * 1024

_MARKED_BLOCKS = 8  # so many of the first and of the last that have any mark are read whole
_PLACES_OF_A_MARK = 2  # and so many for each mark, since a common one would hide the rare
_MARGIN_BYTES = 16 * 1024
_END_OF_A_LINE = 16 * 1024

T = TypeVar("T")


class _Block(NamedTuple):
    first_line: int
    data: bytes

    def around(self, at: int) -> "_Block":
        """The whole lines that come within the margin of that place."""
        start = self.data.rfind(b"\n", 0, max(at - _MARGIN_BYTES, 0)) + 1
        end = self.data.find(b"\n", at + _MARGIN_BYTES) + 1 or len(self.data)
        return _Block(self.first_line + _count_lines(self.data[:start]), self.data[start:end])


def in_blocks(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Whole lines that end in LF, cut at the same places however the bytes were chunked.

    A carriage return ends a line too. A line that is longer than a block loses its middle.
    """
    parts: list[bytes | memoryview] = []
    room = BLOCK_BYTES
    for chunk in with_line_feeds(chunks):
        view, at = memoryview(chunk), 0
        while len(chunk) - at >= room:
            end = chunk.rfind(b"\n", at, at + room) + 1 or at + room
            joined = b"".join([*parts, view[at:end]])
            block, rest = joined[: (cut := joined.rfind(b"\n") + 1)], joined[cut:]
            if block:
                yield block
            else:
                rest = rest[:_END_OF_A_LINE] + rest[-_END_OF_A_LINE:]
            parts, room, at = [rest], BLOCK_BYTES - len(rest), end
        parts.append(view[at:])
        room -= len(chunk) - at
    if last := b"".join(parts):
        yield last.removesuffix(b"\n") + b"\n"


def skim(blocks: Iterable[bytes], marks: Marks) -> dict[int, bytes]:
    """Lines by their numbers from 0, in order: those of the log's end, and some that stand near marks."""
    marked = _HeadAndTail[tuple[_Block, _Block, _Block]](_MARKED_BLOCKS)
    places = defaultdict[str, _HeadAndTail[tuple[_Block, int]]](lambda: _HeadAndTail(_PLACES_OF_A_MARK))
    before = block = _Block(0, b"")
    for before, block, after in _with_neighbours(blocks):
        if found := marks.in_block(block.data):
            marked.add((before, block, after))
        for mark, at in found.items():
            places[mark].add((block, at))
    kept = {before, block}
    kept.update(each.around(at) for each, at in chain.from_iterable(places.values()))
    for before, block, after in marked:
        kept.update((before.around(len(before.data)), block, after.around(0)))
    lines: dict[int, bytes] = {}
    for each in sorted(kept):
        lines.update(zip(count(each.first_line), each.data.splitlines()))
    return lines


class _HeadAndTail(Generic[T]):
    def __init__(self, most: int) -> None:
        self._most = most
        self._first: list[T] = []
        self._last: deque[T] = deque(maxlen=most)

    def add(self, item: T) -> None:
        (self._first if len(self._first) < self._most else self._last).append(item)

    def __iter__(self) -> Iterator[T]:
        return chain(self._first, self._last)


def _with_neighbours(blocks: Iterable[bytes]) -> Iterator[tuple[_Block, _Block, _Block]]:
    before = block = _Block(0, b"")
    for data in chain(blocks, [b""]):
        after = _Block(block.first_line + _count_lines(block.data), data)
        if block.data:
            yield before, block, after
        before, block = block, after


def _count_lines(data: bytes) -> int:
    """Counts lines in a sixth of the time of `bytes.count`."""
    return int(stringzilla.count(data, b"\n"))
