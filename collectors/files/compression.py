"""Opens a file by its first bytes, whatever its name says.

Spark's lz4, snappy and lzf are Java libraries' own framings, which no Python library reads.
"""

import bz2
import gzip
import io
import lzma
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, BinaryIO

from collectors.files.limits import MAX_BLOCK_BYTES, MIB, Refused

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

Blocks = Iterator[bytes]

DAMAGE = (EOFError, IndexError, gzip.BadGzipFile, zlib.error, lzma.LZMAError)
_SNAPPY_MAGIC = b"\x82SNAPPY\x00"


def decompressed(file: io.BufferedReader, limit: int, on_damage: Callable[[str], None]) -> io.BufferedReader:
    """The file's plain bytes. Damage ends them, so that what came before it is kept."""
    head = file.peek(8)
    codec = next((codec for magic, codec in _CODECS.items() if head.startswith(magic)), None)
    return io.BufferedReader(_BlockStream(codec(file), limit, on_damage), MIB) if codec else file


def is_compressed(content: bytes) -> bool:
    return content.startswith(tuple(_CODECS))


class _BlockStream(io.RawIOBase):
    def __init__(self, blocks: Blocks, limit: int, on_damage: Callable[[str], None]) -> None:
        self._blocks = filter(None, blocks)
        self._limit = self._left = limit
        self._on_damage = on_damage
        self._block = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: "WriteableBuffer") -> int:
        if not self._block:
            try:
                self._block = memoryview(next(self._blocks, b""))
            except DAMAGE as error:
                self._on_damage(f"the compressed data is cut short or damaged ({error})")
            self._left -= len(self._block)
            if self._left < 0:
                raise Refused(f"it unpacks to more than {self._limit // MIB} MiB, the limit for its size")
        target = memoryview(buffer)
        size = min(len(target), len(self._block))
        target[:size], self._block = self._block[:size], self._block[size:]
        return size


def _gzip(file: BinaryIO) -> Blocks:
    stream = gzip.GzipFile(fileobj=file)
    return iter(lambda: stream.read1(MIB), b"")


def _bzip2(file: BinaryIO) -> Blocks:
    with _as_damage(OSError), bz2.BZ2File(file) as stream:
        yield from iter(lambda: stream.read1(MIB), b"")


def _xz(file: BinaryIO) -> Blocks:
    with lzma.LZMAFile(file) as stream:
        yield from iter(lambda: stream.read1(MIB), b"")


def _zstd(file: BinaryIO) -> Blocks:
    import zstandard

    # Spark ends a frame at every flush, and a plain reader stops in silence after the first.
    stream = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
    with _as_damage(zstandard.ZstdError):
        yield from iter(lambda: stream.read1(128 * 1024), b"")


def _lz4(file: BinaryIO) -> Blocks:
    """lz4-java: `LZ4Block`, a token, packed size, plain size, checksum, data."""
    import cramjam

    with _as_damage(cramjam.DecompressionError):
        while header := file.read(21):
            token, packed, plain = struct.unpack_from("<BII", _whole(header, 21), 8)
            data = _read(file, packed)
            stored = token >> 4 == 1
            yield data if stored else bytes(cramjam.lz4.decompress_block(data, output_len=_bounded(plain)))


def _snappy(file: BinaryIO) -> Blocks:
    """xerial: a header of 16 bytes, which may come again, and raw blocks behind their sizes."""
    import cramjam

    with _as_damage(cramjam.DecompressionError):
        while size := file.read(4):
            if size == _SNAPPY_MAGIC[:4]:
                _read(file, 12)
                continue
            data = _read(file, int.from_bytes(_whole(size, 4)))
            _bounded(cramjam.snappy.decompress_raw_len(data))
            yield bytes(cramjam.snappy.decompress_raw(data))


def _lzf(file: BinaryIO) -> Blocks:
    """compress-lzf: `ZV`, whether it is packed, its size, its plain size if packed, data."""
    while header := file.read(5):
        is_packed, size = struct.unpack_from(">BH", _whole(header, 5), 2)
        if is_packed:
            _read(file, 2)
        data = _read(file, size)
        yield _expand_lzf(data) if is_packed else data


def _expand_lzf(data: bytes) -> bytes:
    """Decompresses one LZF block. It is written here because every binding of liblzf needs a compiler."""
    plain = bytearray()
    at = 0
    while at < len(data):
        control = data[at]
        if control < 32:
            plain += data[at + 1 : at + control + 2]
            at += control + 2
            continue
        length = (control >> 5) + 2
        if length == 9:
            at += 1
            length += data[at]
        back = ((control & 31) << 8 | data[at + 1]) + 1
        at += 2
        if back > len(plain):
            raise IndexError("an LZF reference points before its block")
        start = len(plain) - back
        plain += (plain[start : start + length] * (length // back + 1))[:length]
    return bytes(plain)


@contextmanager
def _as_damage(kind: type[Exception]) -> Iterator[None]:
    """Raises a codec's error as `EOFError`. `DAMAGE` cannot name it, since codecs are imported lazily."""
    try:
        yield
    except kind as error:
        raise EOFError(error) from None


def _read(file: BinaryIO, size: int) -> bytes:
    return _whole(file.read(_bounded(size)), size)


def _whole(data: bytes, size: int) -> bytes:
    if len(data) < size:
        raise EOFError("it ends inside a block")
    return data


def _bounded(size: int) -> int:
    if size > MAX_BLOCK_BYTES:
        raise EOFError(f"a block claims {size} bytes")
    return size


_CODECS: dict[bytes, Callable[[BinaryIO], Blocks]] = {
    b"\x1f\x8b": _gzip,
    **{b"BZh%d1AY&" % level: _bzip2 for level in range(1, 10)},
    b"\xfd7zXZ\x00": _xz,
    b"\x28\xb5\x2f\xfd": _zstd,
    b"LZ4Block": _lz4,
    _SNAPPY_MAGIC: _snappy,
    b"ZV\x00": _lzf,
    b"ZV\x01": _lzf,
}
