"""Keeps the memories that are not in use as compressed bytes, in the pieces in which a runner stores them.

A key's pieces, joined, are zstd frames with a line of JSON for each entry. The first frame has all entries,
and each later one some changes. So saving costs what has changed, closing a key costs nothing, and a restart
opens no key until it is needed.

The lines have the sent outputs whole. Equal outputs can be encoded differently, so a digest would not do.
"""

import logging
from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

import msgspec
import zstandard
from msgspec import Struct

from schemas.wire import MAX_RECORD_BYTES
from streams.engine.memory import SOON, KeyMemory, Memories
from streams.engine.state import Key, Place, StoredRevision

log = logging.getLogger(__name__)

# Opening a key costs less than running its stage. But a large key does not run for each new fact.
_LARGE = 600
_MOST_OPEN = 20
_PIECE_BYTES = MAX_RECORD_BYTES // 2

# By key and number. None deletes a piece.
Pieces = dict[tuple[Key, int], bytes | None]
_Line = tuple[Place, StoredRevision | None]


class _Piece(Struct, array_like=True, gc=False):
    """Part of a key's bytes. The other fields count only in its last piece.

    `rules` names the code and settings that gave the outputs. `room` is how many more changes may be added
    before all entries are written anew.
    """

    data: bytes
    rules: str
    room: int
    wake_at: datetime
    review_at: datetime


_encode_piece, _decode_piece = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(_Piece).decode
_encode_lines, _lines = msgspec.json.Encoder().encode_lines, msgspec.json.Decoder(_Line)


class PackedMemories(Memories):
    """Keeps only a few large memories open. One that other `rules` have judged is run again.

    `unsaved` has the pieces that have changed.
    """

    def __init__(self, horizon: timedelta, rules: str, pieces: dict[Key, list[bytes]]) -> None:
        self._horizon, self._rules, self._pieces = horizon, rules, pieces
        self._open = {}
        self._compress = zstandard.ZstdCompressor(level=1).compress
        self._decompressor = zstandard.ZstdDecompressor()
        self.unsaved: Pieces = {}

    def __len__(self) -> int:
        return len(self._pieces)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._pieces)

    def due_times(self) -> Iterator[tuple[Key, datetime]]:
        for key, pieces in self._pieces.items():
            last = _decode_piece(pieces[-1])
            yield key, min(last.wake_at, last.review_at) if last.rules == self._rules else SOON

    def pieces_of(self, keys: Iterable[Key]) -> Pieces:
        return {(key, number): piece for key in keys for number, piece in enumerate(self._pieces[key])}

    def open(self, key: Key) -> KeyMemory:
        if memory := self._open.pop(key, None):
            return memory
        return self._unpacked(key) if key in self._pieces else KeyMemory(key)

    def keep(self, memory: KeyMemory) -> None:
        pieces = self._pieces.get(memory.key)
        last = _decode_piece(pieces[-1]) if pieces else None
        size, changes = len(memory.facts) + len(memory.sent), len(memory.changes) or 1
        times = (self._rules, memory.wake_at, memory.review_at)
        if not size:
            self._drop(memory.key)
        elif not last or memory.changes or (last.rules, last.wake_at, last.review_at) != times:
            if last and changes <= last.room:
                self._append(memory, memory.changes.items(), last.room - changes)
            else:
                self._drop(memory.key)
                self._append(memory, memory.by_place(), size // 2)
        memory.changes = {}
        if size and (len(memory.facts) >= _LARGE or memory.irrelevant):
            self._keep_open(memory)

    def _keep_open(self, memory: KeyMemory) -> None:
        """Closes the one that was used longest ago, of those whose stage has seen all their facts."""
        self._open[memory.key] = memory
        if len(self._open) > _MOST_OPEN and (
            idle := next((each for each in self._open.values() if not each.unevaluated), None)
        ):
            del self._open[idle.key]

    def _append(self, memory: KeyMemory, lines: Iterable[_Line], room: int) -> None:
        pieces = self._pieces.setdefault(memory.key, [])
        for data in in_pieces(self._compress(_encode_lines(lines))):
            piece = _Piece(data, self._rules, room, memory.wake_at, memory.review_at)
            self.unsaved[memory.key, len(pieces)] = value = _encode_piece(piece)
            pieces.append(value)

    def _drop(self, key: Key) -> None:
        for number in range(len(self._pieces.pop(key, ()))):
            self.unsaved[key, number] = None

    def _unpacked(self, key: Key) -> KeyMemory:
        pieces = [_decode_piece(each) for each in self._pieces[key]]
        frames = b"".join([each.data for each in pieces])
        text = self._decompressor.decompressobj(read_across_frames=True).decompress(frames)
        memory = KeyMemory(key, wake_at=pieces[-1].wake_at, review_at=pieces[-1].review_at)
        memory.load(_decoded(text, key))
        if pieces[-1].rules != self._rules:
            memory.run_again(self._horizon)
        return memory


def in_pieces(data: bytes) -> list[bytes]:
    return [data[at : at + _PIECE_BYTES] for at in range(0, len(data), _PIECE_BYTES)]


def _decoded(text: bytes, key: Key) -> list[_Line]:
    """A line that cannot be read, as when a rule made a number infinite, costs only itself."""
    try:
        return _lines.decode_lines(text)
    except msgspec.DecodeError:
        lines = []
        for line in text.splitlines():
            try:
                lines.append(_lines.decode(line))
            except msgspec.DecodeError as error:
                log.error("Passed over an entry of %s in cluster %s: %s", key.subject, key.cluster, error)
        return lines
