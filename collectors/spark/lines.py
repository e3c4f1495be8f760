"""Decodes the lines of an event log. Nearly all are about tasks, so those take a shorter way."""

from collections.abc import Callable, Iterator
from itertools import groupby
from operator import itemgetter

import msgspec
from stringzilla import index, rindex

from collectors.spark import messages

_TASK = b'{"Event":"SparkListenerTask'
_TASK_START = _TASK + b'Start"'
_OPENING = itemgetter(slice(len(_TASK)))

_decode_task = msgspec.json.Decoder(messages.TaskEnd).decode


def decode_lines(
    lines: list[bytes], on_problem: Callable[[str, int], None], on_unused: Callable[[str], None]
) -> Iterator[messages.ListenerMessage]:
    """Yields the messages in order, with tasks that ended one after the other as one.

    A task's start is passed over. A problem comes with the number of its line among these, from 1.
    """
    first = 1
    for opening, group in groupby(lines, _OPENING):
        alike = list(group)
        if opening == _TASK and (tasks := _ended_tasks(alike)):
            yield messages.TasksEnded(tasks)
        else:
            for number, line in enumerate(alike, first):
                try:
                    message = _message(line)
                except messages.UnreadableMessage as error:
                    on_problem(str(error), number)
                    continue
                if isinstance(message, str):
                    on_unused(message)
                elif message:
                    yield message
        first += len(alike)


def _ended_tasks(lines: list[bytes]) -> list[messages.TaskEnd]:
    """Decodes only the tasks' times and metrics. What lies between those is most of a log's bytes.

    It gives nothing unless every line is a task's start, or its end as Spark usually writes it.
    """
    try:
        return [
            _decode_task(
                line[: index(line, b',"Accumulables":[')] + b"}" + line[rindex(line, b',"Task Metrics":{') :]
            )
            for line in lines
            if not (line.startswith(_TASK_START) and line.endswith(b"}\n"))
        ]
    except (ValueError, RecursionError):
        return []


def _message(line: bytes) -> messages.ListenerMessage | str | None:
    if (line.startswith(_TASK_START) and line.endswith(b"}\n")) or not (b"{" in line or b"}" in line):
        return None
    return messages.decode(line.decode(errors="replace"))
