"""Says whether a pod's error can be a failed read or write in other words.

Few libraries pass on the system's I/O error. They crash on a mapped file, call the file missing, or use words
of their own. Such an error mostly has other reasons, so it counts only beside a fault of storage.
"""

import re

from streams.catalog import Catalog
from streams.catalog.entry import FileError
from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import Termination
from streams.stages.common.logs.ranking import MISTAKE

# This entry guesses from the same words, and does not tell an unreadable file from a missing one.
_GUESSED = "guess.missing-file"
_NOT_THERE = re.compile(r"not (?:be )?found|n[o']t (?:find|exist)|no such", re.IGNORECASE)
_FAILED_ACCESS = re.compile(
    r"\b(?:fail(?:ed|ure)|unable|cannot|can't|could not|couldn't|error)(?: to| in| while| when)? "
    r"(?:\w{1,20} )?(?:open|read|writ|load|sav|creat|flush|sync|seek|m?map|decod|identify)"
    r"|\b(?:open|read|write|load|flush|sync|seek|mmap)(?:ing)? (?:failed|error)"
    r"|(?:file|data|archive) (?:is |was )?truncated|truncated (?:file|read)|corrupt"
    r"|unexpected(?:ly)? (?:end|EOF)|file size",
    re.IGNORECASE,
)
_NAMES_DATA = re.compile(
    r"\b(?:file|folder|directory|database|archive|image|video|audio|shard|parquet|mmap)s?\b|[\s'\"]/\w",
    re.IGNORECASE,
)
_OF_THE_SYSTEM = re.compile(
    r"\b(?:\w{0,30}(?:OS|IO|Io|EOF)(?:Error|Exception)|BadZipFile|tarfile\.ReadError)\b"
)


def file_error_of(termination: Termination, catalog: Catalog) -> FileError | None:
    """The catalogue says it of a known error. An unknown one must speak of data that it could not get at."""
    quote = termination.quote
    entry = catalog.entries.get(termination.diagnosis.id) if termination.diagnosis else None
    if entry and entry.id != _GUESSED:
        # A data loader blames /dev/shm for any bus error, but /dev/shm also runs out with none.
        is_of_dev_shm = entry.id.startswith("shm.") and "bus error" not in quote.lower()
        return None if is_of_dev_shm else entry.file_error
    if termination.mode not in (FailureMode.EXCEPTION, FailureMode.CRASH) or MISTAKE.match(quote):
        return None
    has_failed = _OF_THE_SYSTEM.search(quote) or (_FAILED_ACCESS.search(quote) and _NAMES_DATA.search(quote))
    if has_failed and not _NOT_THERE.search(quote):
        return "failed"
    return "missing" if has_failed or entry else None
