"""Reads the files, folders and archives that a user names, and yields their events and samples."""

import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from itertools import groupby
from pathlib import Path

from collectors.bills.focus import BillFiles
from collectors.files.limits import Refused, reason_of
from collectors.files.names import is_left_out, reading_order
from collectors.files.source import FileReport, Hints, Source
from collectors.files.unpacking import STANDARD_INPUT, Extractor
from collectors.flight_recorder.files import DumpFiles
from collectors.inputs.job_logs import JobLogs
from collectors.inputs.recognition import FileKinds
from collectors.kubernetes.files import ClusterFiles
from collectors.kubernetes.logs import ContainerLogs
from collectors.logs.quoted_kernel import QuotedKernelLines
from collectors.spark.files import SparkFiles
from schemas.events import Event
from schemas.samples import Sample

log = logging.getLogger(__name__)


def find_files(paths: Iterable[Path]) -> list[tuple[Path, Path]]:
    """Each file under the paths, once, with the path under which it was found. `-` is standard input."""
    found: dict[Path, tuple[Path, Path]] = {}
    for path in paths:
        is_folder = path != STANDARD_INPUT and path.is_dir()
        for file in sorted(_walk(path), key=reading_order) if is_folder else [path]:
            found.setdefault(file.resolve(), (file, path))
    return list(found.values())


def read_files(
    files: Iterable[tuple[Path, Path]], hints: Hints, on_report: Callable[[FileReport], None]
) -> Iterator[Event | Sample]:
    """The events and samples in the files. A file that cannot be read costs only itself.

    An archive is read like a folder, and each of its members has a report.
    """
    with closing(Extractor(hints, on_report)) as extractor:
        sources = [(each, given) for file, given in files for each in extractor.sources(file, file == given)]
        yield from read_sources(sources, hints, on_report)


def read_sources(
    sources: list[tuple[Source, Path]], hints: Hints, on_report: Callable[[FileReport], None]
) -> Iterator[Event | Sample]:
    """As `read_files`, for files that need no extracting. Each comes with the path that led to it."""
    containers = ContainerLogs(hints.cluster)
    cluster, jobs = ClusterFiles(hints.cluster, containers), JobLogs(hints, containers)
    recorders = DumpFiles()
    spark = SparkFiles()
    kinds = FileKinds(spark, cluster, BillFiles(hints.cluster), jobs, recorders)
    quoted = QuotedKernelLines(hints)
    for item in _read_all(sources, kinds, cluster, on_report):
        jobs.note(item)
        quoted.note(item)
        recorders.note(item)
        yield item
    for item in quoted.with_faults(jobs.events()):
        recorders.note(item)
        yield item
    yield from quoted.with_faults(containers.events())
    yield from containers.checkpoints()
    yield from recorders.events()
    yield from spark.unfinished_stages()


def _read_all(
    sources: list[tuple[Source, Path]],
    kinds: FileKinds,
    cluster: ClusterFiles,
    on_report: Callable[[FileReport], None],
) -> Iterator[Event | Sample]:
    for dump in _dumps(sources):
        for source in dump:
            yield from _read(source, kinds)
            on_report(source.report)
        yield from cluster.end_dump()
    yield from cluster.described()


def _read(source: Source, kinds: FileKinds) -> Iterator[Event | Sample]:
    try:
        kind = kinds.of(source)
        source.report.form = kind.name
        yield from kind.read(source)
    except Refused as refusal:
        source.report.refusal = str(refusal)
    except OSError as error:
        source.report.refusal = reason_of(error)
    except Exception as error:
        log.exception("A reader failed on %s, which is a bug", source.name)
        source.report.refusal = f"its reader failed ({error})"


def _walk(folder: Path) -> Iterator[Path]:
    for path in folder.rglob("*"):
        if not is_left_out(path.relative_to(folder)) and not path.is_dir():
            yield path


def _dumps(sources: list[tuple[Source, Path]]) -> Iterator[list[Source]]:
    """Groups the files into cluster dumps, which each have one clock.

    A dump is the path that was given, unless several lie side by side in it.
    """
    tops = {source.name.parent for source, _ in sources if source.name.name in ("nodes.json", "nodes.yaml")}

    def top(found: tuple[Source, Path]) -> Path:
        source, given = found
        return next(
            (each for each in source.name.parents[:3] if each in tops and each.is_relative_to(given)), given
        )

    return ([source for source, _ in dump] for _, dump in groupby(sources, key=top))
