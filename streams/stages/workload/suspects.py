"""Finds in the ranks' logs whom they waited for, when no crash and no fault explains their timeouts.

A rank that hangs logs nothing, so it is known by what all the others say. Each rule blames a few ranks that
differ from the rest. If many differ, or none, nobody is blamed.
"""

from collections import Counter
from collections.abc import Callable, Hashable
from signal import SIGKILL
from typing import NamedTuple

from streams.catalog.failure_modes import FailureMode
from streams.engine.conclusions import Placement, PodIdentity
from streams.engine.rank_logs import RankLog, RankState
from streams.engine.stage import SubjectFacts
from streams.stages.workload.attempts import JobAttempt, collective
from streams.stages.workload.layout import index_of
from streams.stages.workload.losses import Loss
from streams.stages.workload.ranks import GANGS
from streams.stages.workload.silence import POINT_TO_POINT, are_in_one_collective, had_time, two_ranks_logged

# A healthy rank, too, may have been stopped before it could log. In a log with no launcher's report, its
# lines may also have been cut off.
_MOST_STOPPED, _MOST_UNMENTIONED = 1 / 3, 1 / 7
_MOST_ODD = 1 / 3
_SILENT = "logged no timeout"
_NEVER_CAME = "ranks.never-came"


class Suspects(NamedTuple):
    """Ranks, or pods whose ranks are not known. `state` is what they did.

    `entry` is the catalogue's id for it. With none, their `exit_code` says what happened. `is_any`
    says that only one of the ranks need be at fault, and the logs do not show which. `quote` is the line
    that shows it, if the first error does not. It `is_own_doing` if they are known not to have waited.
    """

    entry: str
    state: str
    ranks: frozenset[int] = frozenset()
    pods: tuple[PodIdentity, ...] = ()
    is_a_guess: bool = False
    is_any: bool = False
    exit_code: int = 0
    quote: str = ""
    is_own_doing: bool = False

    @property
    def only_kept_silent(self) -> bool:
        return self.entry == _NEVER_CAME and not self.is_own_doing


class LoggedWait:
    """An attempt in which the first pod to fail only says that it waited. `losses` are its pods' last."""

    def __init__(self, attempt: JobAttempt, losses: list[Loss], facts: SubjectFacts) -> None:
        self._attempt, self._layout, self._losses, self._facts = attempt, attempt.layout, losses, facts
        self._states = attempt.states
        self._timeouts = {rank: each for rank, each in self._states.items() if each.did == "timed_out"}
        self._has_watchdog_lines = any(each.call for each in self._timeouts.values())
        # Peers that are lost, or cannot be reached, say nothing of a rank that hangs.
        self._timed_out = any(loss.mode is FailureMode.PEER_TIMEOUT for loss in attempt.waiting)

    def suspects(self) -> Suspects | None:
        found = self._ended_with_no_error() or self._exited_early() or self._completed_pods()
        if found or not self._layout.is_one_world:
            return found
        accused = self._accused()
        if not self._timed_out:
            return accused or self._vanished()
        absent = self._absent()
        # monitored_barrier names only the first rank that is missing.
        if accused and absent and accused.ranks < absent.ranks and not absent.is_any:
            return absent
        if accused and not all(rank in self._timeouts for rank in accused.ranks):
            return accused._replace(pods=absent.pods) if absent and not absent.ranks else accused
        odd = self._in_another_collective() or self._never_completed() or self._in_no_collective()
        return absent or accused or odd

    def _absent(self) -> Suspects | None:
        """Finds the ranks that never came. A closer description stands unless it leaves some of them out."""
        described, several = self._behind() or self._frozen(), self._several_silent()
        if described and several and described.ranks < several.ranks and not several.is_a_guess:
            return several
        return described or several or self._silent() or self._silent_pod()

    def _ended_with_no_error(self) -> Suspects | None:
        """Finds the one rank that failed with no error in its log, where all that logged one lost a peer."""
        logs = [log for log in self._attempt.logs.values() if not log.is_partial]
        ended = [state for log in logs for state in log.states if state.did == "ended" and state.exit_code]
        if (
            self._timed_out
            or not self._ranks_that("lost_peer")
            or len(ended) != 1
            or len(ended[0].ranks) != 1
        ):
            return None
        code = ended[0].exit_code
        state = "ended with no error in its log"
        return Suspects("", state, frozenset(ended[0].ranks), exit_code=code if code > 0 else 128 - code)

    def _exited_early(self) -> Suspects | None:
        """Finds the ranks that torchrun neither saw fail nor had to stop. They had exited with 0."""
        gone: set[int] = set()
        for pod, log in self._attempt.logs.items() if self._layout.is_one_world else ():
            ranks = self._layout.ranks.get(pod, range(0))
            unmentioned = {rank for rank in ranks if rank not in self._states}
            if log.ranks_ended and len(unmentioned) == len(ranks) - log.ranks_ended:
                gone |= unmentioned
        is_few = 0 < 2 * len(gone) <= len(self._layout.pods)
        return Suspects("ranks.exited-early", "exited early with code 0", frozenset(gone)) if is_few else None

    def _completed_pods(self) -> Suspects | None:
        """Finds the pods that completed while the others still needed them."""
        first, settings = self._attempt.first, self._facts.settings
        since, until = first.time - settings.cause_before, first.time + settings.cause_after
        pods = tuple(each.pod for each in self._unharmed() if each.ended and since <= each.ended <= until)
        pods = tuple(pod for pod in pods if not pod.is_only_a_log)
        if any(state.waited for state in self._states.values()):
            pods += tuple(pod for pod, log in self._attempt.logs.items() if log.all_succeeded)
        if not 0 < 2 * len(pods) <= len(self._attempt.peers):
            return None
        return Suspects("ranks.exited-early", "exited early with code 0", self._ranks_in(pods), pods)

    def _accused(self) -> Suspects | None:
        logs = [log for log in self._attempt.logs.values() if log.accused]
        ranks = frozenset(rank for log in logs for rank in log.accused)
        is_few = len(ranks) == 1 or 0 < 2 * len(ranks) <= len(ranks | self._layout.pods.keys())
        return Suspects(_NEVER_CAME, logs[0].accusation, ranks) if is_few else None

    def _behind(self) -> Suspects | None:
        """Finds the ranks that had completed all their collectives, while the others were in the next."""
        in_world = [each for each in self._timeouts.values() if each.in_world and each.number is not None]
        if len(in_world) < len(self._timeouts) or not in_world:
            return None  # a rank with nothing to do in the default group may be waiting in another
        awaited = min(in_world, key=lambda each: (each.number, not each.call))
        idle = {rank: each.number or 0 for rank, each in self._states.items() if each.did == "idle"}
        behind = frozenset(rank for rank, done in idle.items() if done < (awaited.number or 0))
        if not 0 < len(behind) <= len(self._timeouts):
            return None
        return Suspects(_NEVER_CAME, f"never entered {collective(awaited)}", behind, is_own_doing=True)

    def _several_silent(self) -> Suspects | None:
        """Finds the ranks and whole pods that hung together, if each had the time to log a timeout."""
        quiet, pods, logs = self._quiet_ranks(), self._silent_pods(), self._attempt.logs
        whole = tuple(each.pod for each in pods)
        quiet = {rank: log for rank, log in quiet.items() if self._layout.pods[rank] not in whole}
        in_one = are_in_one_collective(self._states.values())
        unsure = [log for rank, log in quiet.items() if not had_time(self._states.get(rank), log, in_one)]
        is_undated = all(log.stopped_after_s is None for log in unsure)
        is_likely = is_undated and in_one and any(map(two_ranks_logged, logs.values()))
        ranks = self._ranks_in(whole).union(quiet)
        waited = sum(each.waited for each in self._states.values())
        most = waited if self._is_confirmed(quiet) else (waited + len(ranks)) * _MOST_UNMENTIONED
        if (
            len(quiet) + len(pods) < 2
            or len(ranks) > most
            or not self._are_numbered(whole)
            or any(log.is_partial for log in quiet.values())
            or (unsure and not is_likely)
            or not all(self._ran_on(each) or (in_one and each.pod.is_only_a_log) for each in pods)
        ):
            return None
        holders = tuple(dict.fromkeys((*whole, *(self._layout.pods[rank] for rank in quiet))))
        is_a_guess = bool(unsure) or not self._is_confirmed(quiet) or any(pod not in logs for pod in whole)
        return Suspects(_NEVER_CAME, _SILENT, ranks, holders, is_a_guess=is_a_guess)

    def _silent(self) -> Suspects | None:
        """Finds the few ranks with no timeout, in pods whose other ranks have one. One of them hung."""
        quiet = self._quiet_ranks()
        is_confirmed = self._is_confirmed(quiet)
        waited = sum(each.waited for each in self._states.values())
        most = (waited + len(quiet)) * (_MOST_STOPPED if is_confirmed else _MOST_UNMENTIONED)
        is_few = 0 < len(quiet) <= max(most, 1) and waited >= (1 if is_confirmed else 2)
        is_partial = any(log.is_partial for log in quiet.values())
        if is_partial or not is_few or not self._timeouts or self._silent_pods():
            return None
        return Suspects(
            _NEVER_CAME, _SILENT, frozenset(quiet), is_a_guess=not is_confirmed, is_any=len(quiet) > 1
        )

    def _frozen(self) -> Suspects | None:
        """Finds the one silent rank that needed SIGKILL, in a job whose other ranks die of SIGTERM."""
        codes = {rank: self._states[rank].exit_code for rank in self._ranks_that("stopped")}
        frozen = frozenset(rank for rank, code in codes.items() if code == -SIGKILL)
        is_alone = len(frozen) == 1 and len(codes) > 1 and not self._silent_pods()
        return Suspects(_NEVER_CAME, f"{_SILENT} and did not answer SIGTERM", frozen) if is_alone else None

    def _silent_pod(self) -> Suspects | None:
        """Finds the one pod with no timeout, by its log or because it ran on long after all the others'."""
        pods = self._silent_pods()
        if len(pods) != 1:
            return None
        [silent] = pods
        pod = silent.pod
        last = max(loss.time for loss in self._attempt.waiting)
        log = self._attempt.logs.get(pod)
        has_outlived = self._ran_on(silent) if silent.ended else (silent.last_seen or last) >= last
        if not (log or pod.is_only_a_log or has_outlived):
            return None
        return Suspects(_NEVER_CAME, _SILENT, self._ranks_in((pod,)), (pod,), is_a_guess=log is None)

    def _vanished(self) -> Suspects | None:
        """Finds the one bare log that just stops, where all the others lose a peer."""
        pods = tuple(each.pod for each in self._silent_pods())
        if len(pods) != 1 or not pods[0].is_only_a_log or not self._ranks_that("lost_peer"):
            return None
        return Suspects("ranks.vanished", "logged nothing more", self._ranks_in(pods), pods)

    def _in_another_collective(self) -> Suspects | None:
        """Finds the few ranks that were in another call than all the rest, at the same point."""
        states = self._timeouts.values()
        is_one_point = len({each.number for each in states}) == 1 and all(
            each.call and each.call not in POINT_TO_POINT and each.in_world is not False for each in states
        )
        odd = self._odd(lambda each: (each.call, each.size)) if is_one_point else frozenset[int]()
        if not odd:
            return None
        own, usual = self._timeouts[min(odd)], self._timeouts[min(self._timeouts.keys() - odd)]
        sizes = f" with {own.size} elements and not {usual.size}" if own.call == usual.call else ""
        return Suspects("ranks.other-collective", f"called {collective(own)}{sizes}", odd, is_own_doing=True)

    def _never_completed(self) -> Suspects | None:
        """Finds the few ranks that were still in a collective which all the rest had completed."""
        states = self._timeouts.values()
        if not all(each.in_world and each.number and each.call not in POINT_TO_POINT for each in states):
            return None
        lowest = min((each.number or 0 for each in states), default=0)
        odd = self._odd(lambda each: each.number == lowest)
        if not odd or self._timeouts[min(odd)].number != lowest:
            return None
        state = f"never completed {collective(self._timeouts[min(odd)])}"
        return Suspects("ranks.never-completed", state, odd, is_a_guess=True)

    def _in_no_collective(self) -> Suspects | None:
        """Finds the few ranks that gave up elsewhere, as when their watchdog itself is stuck."""
        odd = self._odd(lambda each: each.number is None and not each.call)
        in_one = any(self._timeouts[rank].number is not None or self._timeouts[rank].call for rank in odd)
        if not odd or in_one or any(log.is_partial for log in self._attempt.logs.values()):
            return None
        return Suspects(_NEVER_CAME, "timed out outside any collective", odd, is_a_guess=True)

    def _odd(self, key: Callable[[RankState], Hashable]) -> frozenset[int]:
        """The few ranks that timed out in another way than most, provided that every rank waited."""
        usual = Counter(map(key, self._timeouts.values())).most_common(1)
        odd = frozenset(rank for rank, state in self._timeouts.items() if key(state) != usual[0][0])
        all_waited = all(rank in self._states and self._states[rank].waited for rank in self._layout.pods)
        return odd if all_waited and len(odd) <= _MOST_ODD * len(self._timeouts) else frozenset()

    def _ranks_that(self, did: str) -> set[int]:
        return {rank for rank, state in self._states.items() if state.did == did}

    def _quiet_ranks(self) -> dict[int, RankLog]:
        """The ranks with no timeout in the logs that tell of ranks, each with its pod's log."""
        logs = ((pod, log) for pod, log in self._attempt.logs.items() if log.states)
        ranks = ((rank, log) for pod, log in logs for rank in self._layout.ranks.get(pod, ()))
        return {rank: log for rank, log in ranks if self._is_quiet(rank)}

    def _is_confirmed(self, quiet: dict[int, RankLog]) -> bool:
        """Whether a launcher or their own lines show that the log covers these ranks."""
        return all(log.first_rank is not None or rank in self._states for rank, log in quiet.items())

    def _ran_on(self, pod: Placement) -> bool:
        """Whether it was still there well after the others' timeouts, so that its job did not stop it."""
        until = pod.ended or pod.last_seen
        last = max(loss.time for loss in self._attempt.waiting)
        return until is not None and until > last + self._facts.settings.cause_after

    def _is_quiet(self, rank: int) -> bool:
        did = self._states[rank].did if rank in self._states else "stopped"
        # The dump signal covers only the default group. Only the others' own timeouts show that it has none.
        return did == "stopped" or (did == "idle" and self._has_watchdog_lines)

    def _silent_pods(self) -> list[Placement]:
        """The peers that neither said that they waited nor failed of anything but being stopped."""
        stopped = {
            loss.pod
            for loss in self._attempt.losses
            if loss.mode in (FailureMode.DELETED, FailureMode.KILLED)
        }
        stopped -= {loss.pod for loss in self._attempt.waiting}
        stopped -= {pod for pod, log in self._attempt.logs.items() if any(each.waited for each in log.states)}
        later = self._attempt.first.time + self._facts.settings.cause_after
        ended_later = {loss.pod for loss in self._losses if loss.is_routine and loss.time > later}
        others = [each for each in self._peers() if each.pod in stopped or each.pod in ended_later]
        return list({each.id: each for each in (*others, *self._unharmed())}.values())

    def _unharmed(self) -> list[Placement]:
        """The peers that still run or have completed."""
        since = self._attempt.first.time - self._facts.settings.cause_before
        ended = {loss.pod for loss in self._losses if loss.until >= since}
        return [each for each in self._peers() if each.pod not in ended]

    def _peers(self) -> list[Placement]:
        """The attempt's pods, if they work in step. Those of a Job with no indexes may be independent."""
        return [
            each
            for each in self._attempt.peers
            if each.pod.workload.kind in GANGS
            or (
                index_of(each.pod) is not None
                and self._layout.is_one_world
                and each.pod in self._layout.ranks
            )
        ]

    def _ranks_in(self, pods: tuple[PodIdentity, ...]) -> frozenset[int]:
        if not self._layout.is_one_world:
            return frozenset()
        ranks = frozenset(rank for pod in pods for rank in self._layout.ranks.get(pod, ()))
        return ranks | self._layout.ranks_left if self._layout.pods_left.issubset(pods) else ranks

    def _are_numbered(self, pods: tuple[PodIdentity, ...]) -> bool:
        return set(pods) - self._layout.ranks.keys() in (set(), self._layout.pods_left)
