"""Defines what one pod's log says of the ranks in it. The pod stage sends it on with the pod's end.

Field names and the values of `did` are stored data.
"""

from typing import Literal

from msgspec import Struct


class RankState(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Global ranks that did the same.

    Attributes:
        did: They `timed_out`, `lost_peer`, or `failed` with an error of their own. `idle` ranks knew of a
            timeout while in no collective. The rest logged nothing: their launcher saw that they had `ended`,
            or `stopped` them itself.
        call, number, size: The collective that they were in. For `idle` ranks, the last completed.
        in_world: Whether `number` counts the default group's collectives, if that is known.
        code: The program's own last frame, as FILE:LINE.
        exit_code: How ranks that logged nothing ended, where that is known. A signal is negative.
    """

    ranks: tuple[int, ...] = ()
    did: Literal["timed_out", "lost_peer", "failed", "idle", "ended", "stopped"]
    call: str = ""
    number: int | None = None
    size: str = ""
    in_world: bool | None = None
    code: str = ""
    exit_code: int = 0

    @property
    def waited(self) -> bool:
        return self.did in ("timed_out", "lost_peer")


class RankLog(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """The ranks in one log.

    Attributes:
        accused, accusation: The ranks that these say they waited for, and what those did.
        first_rank, size: The lowest rank of the launcher, and how many it had at least.
        ranks_ended: How many of them torchrun saw fail or stopped, if its whole report is there.
        failed_second: When the first of them failed by torchrun's clock, in seconds past the hour.
        stopped_after_s: How long after the last rank's timeout torchrun stopped the rest, if both are dated.
        starts_ranks: A launcher ran in the pod, so that the pod may be more than one rank.
        all_succeeded: Its torchrun saw all its ranks exit with 0, and then waited for the other pods.
        hosts: Where ranks ran, in a log of several hosts.
        is_local: The ranks are numbered within their host.
        is_partial: Some ranks' errors may be missing, so that silence shows nothing.
    """

    states: tuple[RankState, ...] = ()
    accused: tuple[int, ...] = ()
    accusation: str = ""
    first_rank: int | None = None
    size: int = 0
    ranks_ended: int = 0
    failed_second: int | None = None
    stopped_after_s: float | None = None
    starts_ranks: bool = False
    all_succeeded: bool = False
    hosts: dict[int, str] = {}
    is_local: bool = False
    is_partial: bool = False

    @property
    def by_rank(self) -> dict[int, RankState]:
        return {rank: state for state in self.states for rank in state.ranks}
