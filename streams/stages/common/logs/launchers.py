"""Reads what a launcher says of its ranks: which failed first, how each ended, and which it stopped."""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from schemas.lines import Line

_SIGTERM = -15
# With these a rank only follows its own error message. Any other signal is news.
_AFTER_AN_ERROR = (-6, -2, -1, _SIGTERM)

_STOPPING = re.compile(r"Sending process (\d{1,9}) closing signal")
_NOTICED = re.compile(r"failed \(exitcode: -?\d{1,4}\) local_rank: ")
_ALL_SUCCEEDED = re.compile(r"Error waiting on exit barrier|Local worker group finished \(\S{0,12}SUCCEEDED")
_FIELD = re.compile(
    r"""\s{0,8}(?:time\ {1,8}:\ \d{4}-\d\d-\d\d_\d\d:(?P<minute>\d\d):(?P<second>\d\d)
      | host\ {1,8}:\ (?P<host>\S{1,253})
      | rank\ {1,8}:\ (?P<rank>\d{1,7})\ \(local_rank:\ (?P<local>\d{1,4})\)
      | exitcode\ {1,8}:\ (?P<code>-?\d{1,4})\ \(pid:\ (?P<pid>\d{1,9})\))""",
    re.VERBOSE,
)
# Each names the first rank to fail. Later ones in a log only followed it.
_FIRST_FAILED = [
    re.compile(each)
    for each in (
        # mpirun noticed that process rank 3 with PID 0 on node worker-1 exited on signal 9 (Killed).
        r"process rank (?P<rank>\d{1,7}) with PID (?:\d{1,9} on node (?P<host>[\w.-]{1,253}))?",
        #   Process name: [[40521,1],3], or since Open MPI 5 [prterun-launcher-17@1,3]
        r"^\s{0,8}Process name: \[(?:\[\d{1,9},1\]|[\w.-]{1,300}@1),(?P<rank>\d{1,7})\]",
        r"MPI_ABORT was invoked on rank (?P<rank>\d{1,7}) in communicator MPI_COMM_WORLD",
        # Ray Train lists each error once, under its ranks.
        r"^\[Rank (?P<rank>\d{1,7})(?: Error Snippet)?\]:?$",
    )
]
# srun: error: gpu-7: task 3: Killed. Its tasks are ranks only if they start no ranks of their own.
_SRUN = re.compile(r"srun: error: (?P<host>[\w.-]{1,253}): task (?P<rank>\d{1,7}): (?!Terminated|Force)")
# These count the processes of one host: multiprocessing's spawn, Lightning and vLLM.
_FIRST_ON_THE_HOST = re.compile(
    r"\b[Pp]rocess (\d{1,4}) terminated with (?:the following error|exit code|signal SIG(?!TERM))"
    r"|\[rank: (\d{1,4})\] Child process with PID|Worker proc VllmWorker-(\d{1,4}) died"
)
# DeepSpeed prints the command of the last rank that it started, whichever rank failed.
_DEEPSPEED = re.compile(r"'--local_rank=(\d{1,3})'.{0,4000} exits with return code")
_OF_ONE_HOST = ("distributed/elastic/", "distributed.elastic.", "closing signal", "[launch.py:", "/spawn.py")
_RAY_WORKER = re.compile(r"ip=([\w.:]{1,45}), pid=(\d{1,9})\) world_rank=(\d{1,7})")
_RAY_FAILED = re.compile(
    r"RayTrainWorker\S{0,80}\(\) \(pid=(?P<pid>\d{1,9}), ip=(?P<ip>[\w.:]{1,45})"
    r"|Worker IP address: (?P<dead_ip>[\w.:]{1,45}) Worker port: \d{1,5} Worker PID: (?P<dead_pid>\d{1,9})"
)


@dataclass
class RankExit:
    """A row of torchrun's table. `second` counts from the start of the hour, since its zone is not known."""

    rank: int = 0
    local_rank: int = 0
    code: int = 0
    pid: int = 0
    host: str = ""
    second: int | None = None
    is_root_cause: bool = False
    was_signalled: bool = False

    @property
    def was_stopped(self) -> bool:
        """Whether torchrun ended it. It may have been on its way out when the signal came."""
        return not self.is_root_cause and (self.code == _SIGTERM or (self.was_signalled and self.code == -9))

    @property
    def crashed(self) -> bool:
        return self.code < 0 and self.code not in _AFTER_AN_ERROR and not self.was_signalled


@dataclass
class FailureTable:
    """What one torchrun printed as it ended. `label` is the task that srun wrote before its lines.

    `signalled` are the pids that it stopped, if the log has those lines. Older releases list none of them.
    """

    label: int | None
    signalled: set[int] | None
    rows: list[RankExit] = field(default_factory=list)

    @property
    def first_rank(self) -> int:
        return self.rows[0].rank - self.rows[0].local_rank

    @property
    def ranks_ended(self) -> int:
        """How many ranks failed or were stopped. Any others had exited with 0."""
        return len({row.pid for row in self.rows} | (self.signalled or set()))

    @property
    def size(self) -> int:
        """How many ranks it had at least."""
        return max(self.ranks_ended, *(row.local_rank + 1 for row in self.rows))


@dataclass
class Launch:
    """What the launchers in one log say. `first` is the rank that failed first, if torchrun has no table.

    `is_local` says that `first` counts only the ranks of its host, and `size` how many one host has.
    `starts_ranks` says that a launcher of one host's ranks is in the log, whatever it says.
    """

    tables: list[FailureTable] = field(default_factory=list)
    first: int | None = None
    host: str = ""
    is_local: bool = False
    size: int = 0
    starts_ranks: bool = False
    all_succeeded: bool = False

    @property
    def rows(self) -> list[RankExit]:
        return [row for table in self.tables for row in table.rows]


def read_launchers(lines: Iterable[Line]) -> Launch:
    launch = Launch()
    torchruns: defaultdict[int | None, _Torchrun] = defaultdict(_Torchrun)
    ray_ranks: dict[tuple[str, str], int] = {}
    named: list[re.Match[str]] = []
    on_the_host: list[int] = []
    for line in lines:
        text = line.text
        if table := torchruns[line.rank].read(text, line.rank):
            launch.tables.append(table)
        if "ank" in text or "srun" in text or "Process name" in text:
            named += filter(None, (each.search(text) for each in (*_FIRST_FAILED, _SRUN)))
            if deepspeed := _DEEPSPEED.search(text):
                launch.size = int(deepspeed[1]) + 1
            ray_ranks |= {(ip, pid): int(rank) for ip, pid, rank in _RAY_WORKER.findall(text)}
        launch.starts_ranks |= any(each in text for each in _OF_ONE_HOST)
        launch.all_succeeded |= bool(_ALL_SUCCEEDED.search(text))
        if ray_ranks and launch.first is None and (ray := _RAY_FAILED.search(text)):
            launch.first = ray_ranks.get((ray["ip"] or ray["dead_ip"], ray["pid"] or ray["dead_pid"]))
        if "roc" in text and (local := _FIRST_ON_THE_HOST.search(text)):
            on_the_host.append(int(local[local.lastindex or 0]))
    launch.tables = [table for table in launch.tables if table.rows]
    launch.starts_ranks |= bool(launch.size or on_the_host or launch.tables)
    if named and not launch.starts_ranks:
        launch.first, launch.host = int(named[0]["rank"]), named[0].groupdict().get("host") or ""
    elif on_the_host and not launch.tables:
        launch.first, launch.is_local = on_the_host[0], True
    return launch


def stops_a_rank(text: str) -> bool:
    return bool(_STOPPING.search(text))


def row_in(text: str) -> int | None:
    """Returns the pid in the line of torchrun's table that has a rank's exit code."""
    found = _FIELD.match(text)
    return int(found["pid"]) if found and found["pid"] else None


class _Torchrun:
    """Follows the lines of one torchrun, which may restart its ranks several times before its table."""

    def __init__(self) -> None:
        self._stopping: set[int] = set()
        self._signalled: set[int] | None = None
        self._table: FailureTable | None = None
        self._row = RankExit()
        self._in_root_cause = False

    def read(self, text: str, label: int | None) -> FailureTable | None:
        """Returns a table when one begins. Later lines fill it."""
        if stopping := _STOPPING.search(text):
            self._stopping.add(int(stopping[1]))
        elif _NOTICED.search(text):
            self._signalled, self._stopping, self._table = self._stopping, set(), None
        elif text.strip() in ("Failures:", "Other Failures:") or text.startswith("Root Cause"):
            has_ended = self._table is None or (self._in_root_cause and text.strip() != "Other Failures:")
            self._in_root_cause = text.startswith("Root Cause")
            if has_ended:
                is_whole = self._table is None and not self._in_root_cause
                self._table = FailureTable(label, self._signalled if is_whole else None)
                return self._table
        elif self._table and (found := _FIELD.match(text)):
            self._read_field(found, self._table)
        return None

    def _read_field(self, found: re.Match[str], table: FailureTable) -> None:
        row = self._row
        if found["minute"]:
            row.second = 60 * int(found["minute"]) + int(found["second"])
        elif found["host"]:
            row.host = found["host"]
        elif found["rank"]:
            row.rank, row.local_rank = int(found["rank"]), int(found["local"])
            row.is_root_cause = self._in_root_cause
            table.rows.append(row)
        else:
            row.code, row.pid = int(found["code"]), int(found["pid"])
            row.was_signalled = row.pid in (table.signalled or ())
            self._row = RankExit()
