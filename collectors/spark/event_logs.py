"""Reads one application's event log as it grows, rolls and is renamed."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from collectors.spark import messages, metrics
from collectors.spark.application import Application
from collectors.spark.files import BEFORE_THE_START, ROLLED, app_id_in, app_id_of
from collectors.spark.lines import decode_lines
from collectors.spark.tails import FileTail
from schemas.events import Event

_IN_PROGRESS = ".inprogress"


class LogOnDisk(NamedTuple):
    """A log as it lies on disk. Its `name` survives the renaming at its end."""

    name: str
    files: dict[int, Path]
    size: int  # of the last file
    modified: float
    in_progress: bool

    @property
    def extent(self) -> str:
        return f"{max(self.files)}:{self.size}"


def list_log(path: Path) -> LogOnDisk | None:
    """Lists a log's files. None for what is not a log, or has no file yet."""
    if path.name.startswith(".") or (path.is_dir() and not path.name.startswith("eventlog_v2_")):
        return None
    if path.is_dir():
        paths = sorted(path.iterdir())
        files = {int(rolled["number"]): each for each in paths if (rolled := ROLLED.fullmatch(each.name))}
    else:
        paths, files = [path], {1: path}
    if not files or not all(each.is_file() for each in files.values()):
        return None
    last = files[max(files)].stat()
    in_progress = any(each.name.endswith(_IN_PROGRESS) for each in paths)
    return LogOnDisk(path.name.removesuffix(_IN_PROGRESS), files, last.st_size, last.st_mtime, in_progress)


class EventLog:
    def __init__(self, cluster: str, listing: LogOnDisk) -> None:
        self.has_ended = False
        self._cluster = cluster
        self._number = min(listing.files)
        self._app_id = app_id_of(listing.files[self._number].name)
        self._tail = FileTail()
        self._early: list[messages.ListenerMessage] = []
        # A log whose first file is gone will never name its application.
        self._application = Application(cluster, self._app_id) if self._number > 1 else None

    def continues_in(self, listing: LogOnDisk) -> bool:
        """Whether the listing is of the log that was being read, and not of a shorter one in its place."""
        return (max(listing.files), listing.size) >= (self._number, self._tail.size)

    def read(self, listing: LogOnDisk) -> Iterator[list[Event]]:
        """The new events, in batches that may be empty. Raises `OSError` and `Refused`."""
        for number, path in sorted(listing.files.items()):
            if number > self._number:
                self._number, self._tail = number, FileTail()
            # Compaction rewrites a finished file under the same number, with nothing new in it.
            if number == self._number and not (path.suffix == ".compact" and self._tail.size):
                for lines in self._tail.read(path):
                    yield list(self._feed(lines))

    def close(self) -> list[Event]:
        """The events that were held back in case more lines came."""
        events = list(self._feed([self._tail.rest()], is_last=True))
        return [*events, *(self._application.unfinished_stages() if self._application else ())]

    def _feed(self, lines: list[bytes], is_last: bool = False) -> Iterator[Event]:
        self._early += decode_lines(lines, lambda *_: metrics.LOG_PROBLEMS.inc(), lambda _: None)
        if self._application is None:
            app_id = app_id_in(self._early)
            if not (app_id or is_last or len(self._early) >= BEFORE_THE_START):
                return
            self._application = Application(self._cluster, app_id or self._app_id)
        ready, self._early = self._early, []
        for message in ready:
            self.has_ended |= isinstance(message, messages.ApplicationEnd)
            yield from self._application.feed(message)
        yield from self._application.drain()
