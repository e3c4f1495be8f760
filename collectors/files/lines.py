"""Reads the lines of a large file as bytes, which is several times as fast as decoding each."""

import io
from collections.abc import Iterable, Iterator

import stringzilla

from collectors.files.limits import MAX_LINE_CHARS, MIB
from collectors.files.source import Source


def line_batches(source: Source) -> Iterator[list[bytes]]:
    """The lines with their ends, many at a time. One that is too long is noted, and comes as an empty one.

    While the caller has a batch, `source.line_number` counts the lines that came before it.
    """
    before, half_line, is_too_long = 0, b"", False
    for chunk in filter(None, with_line_feeds(source.chunks())):
        lines = io.BytesIO(chunk).readlines()
        lines[0] = half_line + lines[0]
        if len(lines[0]) > MAX_LINE_CHARS and not is_too_long:
            source.problem(f"longer than {MAX_LINE_CHARS // MIB} MiB", lines_on=before + 1)
            is_too_long = True
        if is_too_long:
            is_too_long = not lines[0].endswith(b"\n")
            lines[0] = b"" if is_too_long else b"\n"
        half_line = b"" if lines[-1].endswith(b"\n") else lines.pop()
        source.line_number = before
        yield lines
        # Reading runs ahead of the lines, so damage that it finds gets no line's number.
        source.line_number, before = 0, before + len(lines)
    source.line_number = before
    yield [half_line]
    source.line_number = 0


def with_line_feeds(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Turns CRLF and CR into LF. Python is slow to search for two bytes, so it first checks for one."""
    after_return = False
    for chunk in filter(None, chunks):
        rest = chunk.removeprefix(b"\n") if after_return else chunk
        after_return = chunk.endswith(b"\r")
        if b"\r" in rest:
            rest = rest.replace(b"\r\n", b"\n") if stringzilla.contains(rest, b"\r\n") else rest
            rest = rest.replace(b"\r", b"\n")
        yield rest
