"""Reads Spark event logs."""

import re
from collections.abc import Iterator
from itertools import chain, islice
from pathlib import Path

from collectors.files.lines import line_batches
from collectors.files.source import Source
from collectors.spark import messages
from collectors.spark.application import Application
from collectors.spark.lines import decode_lines
from schemas.events import Event

ROLLED = re.compile(r"events_(?P<number>\d+)_(?P<app_id>.+)")
# Executors can register before the application's start is logged.
BEFORE_THE_START = 1000

# Databricks writes to eventlog, and rolls that into eventlog-2026-11-03--09-00.gz beside it.
_DATABRICKS = re.compile(r"eventlog(?:-\d{4}-\d\d-\d\d[\d-]{0,16})?(?:\.gz)?")
_SUFFIXES = re.compile(r"(?:\.(?:inprogress|compact|zstd?|gz|lz4|lzf|snappy|jsonl?|log|txt)){1,8}$")


class SparkFiles:
    """Reads one import's logs.

    A rolling log's files come in order, and only the first names the application.
    """

    def __init__(self) -> None:
        self._rolling: dict[str | Path, Application] = {}

    def read(self, source: Source) -> Iterator[Event]:
        stream = _messages(source)
        early = list(_before_tasks(stream))
        name, app_id = source.name.name, app_id_in(early)
        if _DATABRICKS.fullmatch(name):
            folder = source.full_name.parent
            if app_id or folder not in self._rolling:
                self._rolling[folder] = Application(source.hints.cluster, app_id or folder.name)
            application = self._rolling[folder]
        else:
            application = Application(source.hints.cluster, app_id or app_id_of(name))
            if ROLLED.fullmatch(name):
                application = self._rolling.setdefault(app_id_of(name), application)
        for message in chain(early, stream):
            yield from application.feed(message)
        yield from application.drain()
        if application not in self._rolling.values():
            yield from application.unfinished_stages()

    def unfinished_stages(self) -> Iterator[Event]:
        """The stages that were still running at the end of a rolling log's last file."""
        for application in self._rolling.values():
            yield from application.unfinished_stages()


def app_id_in(early: list[messages.ListenerMessage]) -> str | None:
    return next((each.app_id for each in early if isinstance(each, messages.ApplicationStart)), None)


def app_id_of(file_name: str) -> str:
    name = _SUFFIXES.sub("", file_name)
    rolled = ROLLED.fullmatch(name)
    return rolled["app_id"] if rolled else name


def _messages(source: Source) -> Iterator[messages.ListenerMessage]:
    def count(kind: str) -> None:
        source.report.unused[kind.rpartition(".")[2][:80]] += 1

    for lines in line_batches(source):
        yield from decode_lines(lines, source.problem, count)


def _before_tasks(stream: Iterator[messages.ListenerMessage]) -> Iterator[messages.ListenerMessage]:
    """The messages among which the application's start must be, if the file has it."""
    for message in islice(stream, BEFORE_THE_START):
        yield message
        if isinstance(message, messages.TasksEnded):
            return
