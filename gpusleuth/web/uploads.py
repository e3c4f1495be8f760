"""Gives the verdict of `why` on files that were sent to a page. They are deleted before it answers."""

from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from collectors.files.compression import is_compressed
from collectors.files.source import FileReport, Hints, Source
from collectors.inputs.reading import read_sources
from gpusleuth.replay.judgement import Judgement
from gpusleuth.views.further_inputs import FurtherInput, further_inputs
from schemas.incidents import Incident
from schemas.settings import Settings
from schemas.text import counted

_LONGEST_NAME = 200


class Upload(NamedTuple):
    name: str
    content: bytes


class Answer(NamedTuple):
    """`waits` would be incidents if they lasted. `problems` and `assumptions` are about reading the files."""

    incidents: list[Incident]
    waits: list[Incident]
    further_inputs: list[FurtherInput]
    was_read: bool
    problems: list[str]
    assumptions: list[str]


def judge_uploads(uploads: Sequence[Upload], settings: Settings) -> Answer:
    """It unpacks nothing, so the size of a request bounds the work."""
    rules = settings.correlation
    hints = Hints(settings.cluster, is_all=True, checkpoints=rules.checkpoints)
    reports: list[FileReport] = []
    with TemporaryDirectory(prefix="gpusleuth-") as folder:
        sources = []
        for number, (given, content) in enumerate(uploads):
            name = Path(PureWindowsPath(given).name[-_LONGEST_NAME:] or "log")
            if is_compressed(content):
                reports.append(FileReport(name, refusal="it is compressed, so unpack it first"))
                continue
            (copy := Path(folder, str(number))).write_bytes(content)
            sources.append((Source(copy, hints, name), name))
        judgement = Judgement.of(read_sources(sources, hints, reports.append), rules)
    incidents = judgement.incidents()
    wanted = (each for incident in incidents for each in further_inputs(incident, judgement.events))
    read = [each for each in reports if each.form and not each.refusal]
    # What follows an assumption in brackets is the flag that overrides it.
    assumed = (each.partition(" (--")[0] for report in read for each in report.assumptions)
    return Answer(
        incidents,
        judgement.waits(incidents),
        further_inputs=list(dict.fromkeys(wanted)),
        was_read=bool(read or judgement.events),
        problems=[each for report in reports for each in _problems(report)],
        assumptions=list(dict.fromkeys(assumed)),
    )


def _problems(report: FileReport) -> Iterator[str]:
    yield from (f"{report.path}: {each}." for each in report.problems)
    if unnamed := report.problem_count - len(report.problems):
        yield f"{report.path}: and {counted(unnamed, 'more problem')}."
    if report.refusal:
        yield f"Skipped {report.path}: {report.refusal}."
