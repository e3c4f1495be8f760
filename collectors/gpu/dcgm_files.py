"""Reads saved scrapes of dcgm-exporter or AMD's exporter, and Prometheus' answers about their series."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta
from itertools import chain, pairwise
from statistics import median_low
from tempfile import TemporaryFile

import msgspec

from collectors.files.limits import MOST_BREAKS, Refused
from collectors.files.source import Source
from collectors.gpu import amd_fields
from collectors.gpu.dcgm import NOTHING_KNOWN, by_gpu, parse_metrics, parse_series, to_reading
from collectors.gpu.detector import detect
from collectors.gpu.points import Point, PointFile
from collectors.gpu.readings import Reading
from collectors.gpu.series import Series
from schemas.events import Event
from schemas.facts import digest
from schemas.samples import Sample

_Values = list[tuple[Series, float]]
_TOOLS = {"nvidia": "dcgm-exporter", "amd": amd_fields.TOOL}
_YEAR_2100 = 4_102_444_800
_NEXT_ANSWER = re.compile(r'(?=\{\s*")')
_FIRST_ANSWER = re.compile(rf"^[ \t]*{_NEXT_ANSWER.pattern}", re.MULTILINE)
_ANSWER_AFTER_A_BREAK = re.compile(r'(?=\{\s*"status")')
_NO_RESULT = "it has no data.result, as Prometheus' answers do"


class _PrometheusSeries(msgspec.Struct):
    """Text for `values` is their key in the `PointFile`."""

    metric: dict[str, str]
    values: list[Point] | str = []
    value: Point | None = None

    def points(self, file: PointFile) -> Iterable[Point]:
        if self.value:
            return [self.value]
        return file.points(self.values) if isinstance(self.values, str) else self.values


def read_query(source: Source) -> Iterator[Event | Sample]:
    """The answers of `query_range` or `query`, of which several may have been appended to one file."""
    with TemporaryFile() as temporary:
        file = PointFile(temporary)
        for results in by_gpu(_known_series(source, file)):
            by_time: defaultdict[float, _Values] = defaultdict(list)
            for series, result in results:
                for seconds, value in result.points(file):
                    by_time[seconds].append((series, value))
            step_s = _step_s(
                seconds for _, each in results if not each.value for seconds, _ in each.points(file)
            )
            yield from detect(_readings_over_time(by_time, source), step_s, _TOOLS[results[0][0].vendor])


def read_scrapes(source: Source) -> Iterator[Event | Sample]:
    """The exporter's text, scraped once or several times in a row."""
    scrapes = _scrapes(source)
    first = next(scrapes)
    numbered = enumerate(chain([first], scrapes))
    readings = (reading for number, scrape in numbered for reading in _readings(scrape, number, source))
    yield from detect(readings, tool=_TOOLS[first[0][0].vendor if first else "nvidia"])


def _known_series(source: Source, file: PointFile) -> list[tuple[Series, _PrometheusSeries]]:
    results = _results(file.take_from(source.chunks()), source)
    known: list[tuple[Series, _PrometheusSeries]] = []
    for number, raw in enumerate(results, start=1):
        try:
            result = msgspec.convert(raw, _PrometheusSeries, strict=False)
        except ValueError as error:
            source.problem(f"series {number}: {error}")
            continue
        if isinstance(result.values, str) and result.values not in file:
            source.problem(f"series {number}: its values are not a list")
            continue
        # JSON's escapes can make lone surrogates.
        labels = {name: value.encode(errors="replace").decode() for name, value in result.metric.items()}
        if series := parse_series(labels.get("__name__", ""), labels):
            known.append((series, msgspec.structs.replace(result, metric={})))
    if results and not known:
        raise Refused(NOTHING_KNOWN)
    return known


def _results(text: str, source: Source) -> list[object]:
    """The series of all answers. One that is an error is skipped, and a file with no other is refused."""
    results: list[object] = []
    problems: dict[int, str] = {}
    number = 0
    for number, answer in enumerate(_answers(text), start=1):
        match answer:
            case {"data": {"result": list(series)}}:
                results += series
            case {"error": str(reason)}:
                problems[number] = f"it is an error from Prometheus ({reason[:200]})"
            case Exception():
                what = getattr(answer, "msg", answer)  # Its position is not the file's, which has the points.
                problems[number] = f"its JSON is broken, cut short or nested too deeply ({what})"
            case _:
                problems[number] = _NO_RESULT
    if len(problems) == number:
        raise Refused(problems.get(1, _NO_RESULT))
    for number, problem in problems.items():
        source.problem(f"answer {number}: {problem}")
    return results


def _answers(text: str) -> Iterator[object]:
    """Splits the text into answers. The first may follow a prompt, and curl ends none with a newline.

    Broken JSON gives its error. The next answer is then known by how Prometheus begins each.
    """
    decoder, start = json.JSONDecoder(), _FIRST_ANSWER.search(text)
    for _ in range(MOST_BREAKS):
        try:
            while start:
                answer, end = decoder.raw_decode(text, at := start.end())
                yield answer
                start = _NEXT_ANSWER.search(text, end)
            return
        except (ValueError, RecursionError) as error:
            yield error
            start = _ANSWER_AFTER_A_BREAK.search(text, at + 1)
    raise Refused(f"its JSON is broken in more than {MOST_BREAKS} places")


def _step_s(moments: Iterable[float]) -> float | None:
    """Infers the query's step. An answer does not state it, and leaves out the steps that had no value."""
    times = sorted(seconds for seconds in set(moments) if 0 <= seconds < _YEAR_2100)
    steps = [later - earlier for earlier, later in pairwise(times)]
    return round(median_low(steps), 3) if steps else None


def _readings_over_time(by_time: dict[float, _Values], source: Source) -> Iterator[Reading]:
    for seconds in sorted(by_time):
        if 0 <= seconds < _YEAR_2100:
            yield _reading(by_time[seconds], datetime.fromtimestamp(seconds, UTC), f"{seconds:.3f}", source)
        else:
            source.problem(f"{seconds} is not a time in seconds")


def _scrapes(source: Source) -> Iterator[list[tuple[Series, float, float | None]]]:
    """Splits the file into scrapes. One ends where one of its series comes again."""
    scrape: dict[object, tuple[Series, float, float | None]] = {}
    has_series = False
    for line in source.lines():
        if not line.lstrip().upper().startswith("DCGM_") and not amd_fields.SERIES.match(line):
            continue
        try:
            (sample,) = parse_metrics(line.strip())
        except ValueError as error:
            source.problem(f"broken metric ({error})")
            continue
        has_series = True
        key = (sample.name, frozenset(sample.labels.items()))
        if key in scrape:
            yield list(scrape.values())
            scrape = {}
        if series := parse_series(sample.name, sample.labels):
            scrape[key] = (series, sample.value, float(sample.timestamp) if sample.timestamp else None)
    if has_series and not scrape:
        raise Refused(NOTHING_KNOWN)
    yield list(scrape.values())


def _readings(
    scrape: list[tuple[Series, float, float | None]], number: int, source: Source
) -> Iterator[Reading]:
    seconds = max((seconds for _, _, seconds in scrape if seconds and 0 < seconds < _YEAR_2100), default=None)
    for values in by_gpu((series, value) for series, value, _ in scrape):
        if seconds:
            yield _reading(values, datetime.fromtimestamp(seconds, UTC), f"{seconds:.3f}", source)
        else:
            source.assume("a scrape has no time, so it is taken to be as old as the file")
            time = source.modified + timedelta(milliseconds=number)
            yield _reading(values, time, digest(*values), source, approximate=True)


def _reading(
    values: _Values, time: datetime, stamp: str, source: Source, approximate: bool = False
) -> Reading:
    node, guessed = source.node(values[0][0].node)
    reading = to_reading(
        values, time, stamp, cluster=source.hints.cluster, node=node, approximate=approximate
    )
    reading.node_guessed = guessed
    return reading
