"""Reads the times for which each node sent readings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta

import msgspec

from gpusleuth.sql_files import load_sql
from sinks.clickhouse import Store


class CoverageRow(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """A row of coverage.sql: a time for which one node sent readings in every minute.

    The minutes count from 1970. `arrivals` are some of the moments at which readings were stored soon after
    they were taken. `most_holders` is that of any one device. It `ends_a_step` if a reading is the last
    that is due in its five minutes.
    """

    node: str
    since: datetime
    until: datetime
    first_minute: int
    last_minute: int
    arrivals: tuple[int, ...]
    most_holders: int
    ends_a_step: bool

    @property
    def streamed(self) -> bool:
        """Whether the readings were stored bit by bit as they were taken, and not imported."""
        return len(self.arrivals) >= 3


def read_coverage(
    store: Store, cluster: str, since: datetime, until: datetime, cut: timedelta
) -> list[CoverageRow]:
    sql, cut_s = load_sql("detectors/coverage"), int(cut.total_seconds())
    found = store.query(sql, cluster=cluster, since=since, until=until, cut_s=cut_s)
    return msgspec.convert(found.rows, list[CoverageRow])


def joined(rows: Iterable[CoverageRow]) -> list[CoverageRow]:
    """Joins the rows that were only cut apart. Each node's must be in order of time."""
    runs: defaultdict[str, list[list[CoverageRow]]] = defaultdict(list)
    for row in rows:
        its_own = runs[row.node]
        if its_own and its_own[-1][-1].last_minute + 1 == row.first_minute:
            its_own[-1].append(row)
        else:
            its_own.append([row])
    return [_as_one(run) for its_own in runs.values() for run in its_own]


def _as_one(run: Sequence[CoverageRow]) -> CoverageRow:
    first, last = run[0], run[-1]
    return msgspec.structs.replace(
        first,
        until=max([each.until for each in run]),
        last_minute=last.last_minute,
        arrivals=first.arrivals if first.streamed else tuple({at for each in run for at in each.arrivals}),
        most_holders=max([each.most_holders for each in run]),
        ends_a_step=any(each.ends_a_step for each in run),
    )
