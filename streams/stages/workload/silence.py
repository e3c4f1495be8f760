"""Decides whether a rank that logged no timeout had the time to log one.

A launcher stops a pod's other ranks when the first one fails, so a rank that only waited can be silent too.
"""

from collections.abc import Iterable
from signal import SIGKILL

from streams.engine.rank_logs import RankLog, RankState

# The stages of a pipeline wait in these by design.
POINT_TO_POINT = ("send", "recv", "isend", "irecv", "coalesced", "batch_isend_irecv")
# Ranks in one collective time out together. One that waits in another group may be a step later.
_IN_ONE_COLLECTIVE_S, _IN_ANY_COLLECTIVE_S = 1, 10


def are_in_one_collective(states: Iterable[RankState]) -> bool:
    """Whether all that waited name the same call, and nothing says that it is a smaller group's."""
    waited = [each for each in states if each.waited]
    calls = {each.call for each in waited} - {""}
    numbers = {each.number for each in waited} - {None}
    frames = {each.code for each in waited} - {""}
    return (
        len(calls) == 1
        and calls.isdisjoint(POINT_TO_POINT)
        and len(numbers) <= 1
        and len(frames) <= 1
        and all(each.in_world is not False for each in waited)
    )


def had_time(state: RankState | None, log: RankLog, in_one_collective: bool) -> bool:
    """Whether it logged another's timeout, outlived SIGTERM by 30 seconds, or was stopped only later."""
    if state and (state.did == "idle" or state.exit_code == -SIGKILL):
        return True
    needed = _IN_ONE_COLLECTIVE_S if in_one_collective else _IN_ANY_COLLECTIVE_S
    return log.stopped_after_s is not None and log.stopped_after_s >= needed


def two_ranks_logged(log: RankLog) -> bool:
    """Whether this pod shows that a rank which waited gets to log, even if it is not the first."""
    return sum(len(state.ranks) for state in log.states if state.waited) > 1
