"""Sets the limits on the size of input files. docs/reference/inputs.md states the same figures."""

from errno import EDQUOT, ENOSPC

MIB = 2**20

MAX_LINE_CHARS = 16 * MIB  # Spark writes a whole query plan on one line
MAX_JSON_CHARS = 512 * MIB
MAX_MARKUP_CHARS = 64 * MIB  # YAML and XML
MOST_BREAKS = 100  # in one file's JSON, since each costs a pass over what came before
MAX_NESTING = 500
MAX_BLOCK_BYTES = 64 * MIB
MAX_ARCHIVE_BYTES = 16 * 1024 * MIB  # unpacked
MOST_MEMBERS = 100_000
MAX_ARCHIVE_DEPTH = 3
MAX_DUMP_BYTES = 64 * MIB  # of one rank's Flight Recorder
MAX_PICKLE_NESTING = 16
MOST_PICKLE_VALUES = 10_000_000
MOST_VALUES_PER_BYTE = 50  # A pickle can refer to one list many times.


def max_unpacked_bytes(packed_bytes: int) -> int:
    return max(256 * MIB, 500 * packed_bytes)


class Refused(Exception):  # noqa: N818
    """A file, or the rest of it, will not be read. The message completes "skipped: …"."""


def too_large(limit: int) -> Refused:
    return Refused(f"it is larger than {limit // MIB} MiB, the limit for a document of its kind")


def reason_of(error: OSError) -> str:
    """Says why a file could not be read. Reading writes only temporary files."""
    if error.errno in (ENOSPC, EDQUOT):
        return f"TMPDIR has no room for it ({error.strerror}). Make room, or set TMPDIR to another folder"
    return error.strerror or str(error)
