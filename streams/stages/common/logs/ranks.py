"""Reads what each rank in one log was doing when the job stopped."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from math import remainder

from msgspec.structs import replace

from schemas.lines import Line, lines_in_gap, rank_in, ranks_in_repeat
from streams.catalog import Catalog
from streams.catalog.failure_modes import WAITED, FailureMode
from streams.engine.rank_logs import RankLog, RankState
from streams.stages.common.logs.errors import Error
from streams.stages.common.logs.launchers import Launch, stops_a_rank
from streams.stages.common.logs.ranking import Exit, Weight, since_last_work, weigh
from streams.stages.common.logs.splitting import split_log
from streams.stages.common.logs.waits import WaitLine, accusations, wait_in

_RAYS_REPEAT = "x across cluster]"  # Ray prints only one of several workers' like lines.
# The watchdog and torchrun may write different zones, so only the time past the hour counts.
_CLOCK = re.compile(r".{0,40}?\b\d\d:(?P<minute>\d\d):(?P<second>\d\d)\b[.,]?(?P<fraction>\d{0,9})")
_HOUR_S = 3600


@lru_cache(maxsize=256)
def read_ranks(excerpt: str, exit: Exit, catalog: Catalog) -> RankLog:
    log = split_log(excerpt, catalog)
    errors = since_last_work(log.errors, exit)
    survived = log.errors[: len(log.errors) - len(errors)]
    lines = log.lines[survived[-1].line_number + 1 if survived else 0 :]
    launch = log.launch
    states = _by_launcher(launch) | _by_errors(errors, launch, catalog)
    for rank, wait in _waits(lines).items():
        if rank not in states or states[rank].did != "failed":
            states[rank] = _with_wait(states.get(rank), wait)
    accused = dict(accusations(lines))
    tables = launch.tables
    root_causes = [row for row in launch.rows if row.is_root_cause]
    first = min((table.first_rank for table in tables), default=None)
    end = max((table.first_rank + table.size for table in tables), default=0)
    return RankLog(
        states=_grouped(states),
        accused=tuple(sorted(accused)),
        accusation=next(iter(accused.values()), ""),
        first_rank=first,
        size=launch.size if first is None else end - first,
        ranks_ended=tables[0].ranks_ended if len(tables) == 1 and tables[0].signalled is not None else 0,
        failed_second=root_causes[0].second if len(root_causes) == 1 else None,
        stopped_after_s=_stopped_after_s(lines) if len(tables) == 1 else None,
        starts_ranks=launch.starts_ranks,
        all_succeeded=launch.all_succeeded and not tables,
        hosts=_hosts(launch),
        is_local=launch.is_local and all(rank == launch.first for rank in states),
        is_partial=_is_partial(lines, errors, log.lines)
        or any(_is_nobodys(each, catalog) for each in errors),
    )


def _by_launcher(launch: Launch) -> dict[int, RankState]:
    states = {
        row.rank: RankState(did="stopped" if row.was_stopped else "ended", exit_code=row.code)
        for row in launch.rows
    }
    return states if launch.first is None else {launch.first: RankState(did="ended"), **states}


def _by_errors(errors: Sequence[Error], launch: Launch, catalog: Catalog) -> dict[int, RankState]:
    """Takes each rank's first error. What it raises after it has waited in vain only follows from that."""
    labels = {table.label for table in launch.tables} - {row.rank for row in launch.rows}
    states: dict[int, RankState] = {}
    for error in errors:
        candidate = weigh(error, catalog)
        if candidate is None or error.rank is None or error.rank in labels:
            continue
        if candidate.mode in WAITED:
            state = RankState(did="timed_out" if candidate.mode is FailureMode.PEER_TIMEOUT else "lost_peer")
        elif error.raised and candidate.weight <= Weight.RAISED:
            state = RankState(did="failed")
        else:
            continue
        states.setdefault(error.rank, replace(state, call=error.call, code=error.code))
        for rank in error.repeated_by:
            states.setdefault(rank, state)
    return states


def _waits(lines: Sequence[Line]) -> dict[int, WaitLine]:
    """Joins each rank's lines. Its own timeout says more than the default group's status, which all print."""
    said: defaultdict[int, list[WaitLine]] = defaultdict(list)
    wait = None
    for line in lines:
        ranks = ranks_in_repeat(line.text)
        if ranks is None:
            wait = wait_in(line.text)
            ranks = [rank] if wait and (rank := rank_in(line)) is not None else []
        if wait:
            for each in ranks:
                said[each].append(wait)
    return {rank: _most_exact(waits) for rank, waits in said.items()}


def _stopped_after_s(lines: Sequence[Line]) -> float | None:
    """Measures from the last rank's first line about a timeout to torchrun's signal."""
    stop = next((at for at, line in enumerate(lines) if stops_a_rank(line.text)), None)
    if stop is None or (stopped := _past_the_hour(lines[stop])) is None:
        return None
    first_lines = {rank_in(line): line for line in reversed(lines) if wait_in(line.text)}
    times = (time for line in first_lines.values() if (time := _past_the_hour(line)) is not None)
    return min((round(remainder(stopped - time, _HOUR_S), 3) for time in times), default=None)


def _past_the_hour(line: Line) -> float | None:
    found = _CLOCK.match(line.text)
    return 60 * int(found["minute"]) + float(f"{found['second']}.{found['fraction']}") if found else None


def _most_exact(waits: list[WaitLine]) -> WaitLine:
    best = min(waits, key=lambda wait: (not wait.call, wait.is_idle, wait.number is None))
    statuses = (each for each in waits if each.number == best.number and not each.is_idle and not each.call)
    return best._replace(in_world=next(statuses, best).in_world) if best.call else best


def _with_wait(state: RankState | None, wait: WaitLine) -> RankState:
    # The dump signal is worded as a timeout, but a rank with nothing under way was only told of another's.
    if wait.is_idle and state and state.code:
        return state
    return RankState(
        did="idle" if wait.is_idle else "timed_out",
        call=wait.call,
        number=wait.number,
        size=wait.size,
        in_world=wait.in_world,
        code=state.code if state else "",
    )


def _grouped(states: dict[int, RankState]) -> tuple[RankState, ...]:
    alike: defaultdict[RankState, list[int]] = defaultdict(list)
    for rank, state in sorted(states.items()):
        alike[state].append(rank)
    return tuple(replace(state, ranks=tuple(ranks)) for state, ranks in alike.items())


def _hosts(launch: Launch) -> dict[int, str]:
    """The hosts of the ranks that failed, where they may differ from the log's own."""
    if launch.first is not None and launch.host:
        return {launch.first: launch.host}
    return {row.rank: row.host for row in launch.rows if row.is_root_cause and len(launch.tables) > 1}


def _is_nobodys(error: Error, catalog: Catalog) -> bool:
    """Whether a rank raised that it lost a peer, with no prefix to say which rank."""
    candidate = weigh(error, catalog) if error.raised and error.rank is None else None
    return candidate is not None and candidate.mode is FailureMode.PEER_LOST


def _is_partial(lines: Sequence[Line], errors: Sequence[Error], whole: Sequence[Line]) -> bool:
    """Whether lines were left out among the errors, with no note of the ranks that wrote them."""
    if any(_RAYS_REPEAT in line.text for line in lines):
        return True
    texts = [line.text for line in whole[errors[0].line_number :]] if errors else []
    has_gaps = any(lines_in_gap(text) is not None for text in texts)
    return has_gaps and not any(ranks_in_repeat(text) is not None for text in texts)
