"""Keeps the means of each five minutes of an hour, so that only those with new samples are read again.

The means are in the table `step_rows`, under an id that only this process knows. Pods and thresholds are
joined to them afterwards, so what is learnt late about a pod needs no sample.
"""

import time
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from itertools import groupby
from uuid import uuid4

from gpusleuth.detectors.observed import CoverageRow, joined, read_coverage
from gpusleuth.detectors.states import with_states
from gpusleuth.detectors.thresholds import Thresholds
from gpusleuth.sql_files import load_sql
from sinks.clickhouse import Store

_STEP = timedelta(minutes=5)
_TRUSTED_FOR_S = 12 * 3600  # The table keeps its rows for twice as long.
_KEEP = "INSERT INTO step_rows $steps SELECT {read_id:String}, {cluster:String}, *, now() FROM steps"


@dataclass
class _Step:
    """What was read of five minutes. `arrived` counts their samples, and the hour's that name no step."""

    arrived: tuple[int, int] = (0, 0)
    observed: list[CoverageRow] = field(default_factory=list)
    read_id: str = ""
    read_at: float = field(default_factory=time.time)

    def is_current(self, arrived: tuple[int, int]) -> bool:
        return self.arrived == arrived and time.time() < self.read_at + _TRUSTED_FOR_S


class KeptSteps:
    def __init__(self, store: Store, cluster: str, thresholds: Thresholds, hour: datetime) -> None:
        self._store, self._cluster, self._thresholds, self._hour = store, cluster, thresholds, hour
        self._steps = [_Step() for _ in range(12)]

    @property
    def observed(self) -> list[CoverageRow]:
        return joined(row for step in self._steps for row in step.observed)

    @property
    def read_ids(self) -> list[str]:
        """The parameter of kept_steps.sql."""
        return [step.read_id for step in self._steps]

    def catch_up(self) -> None:
        """Reads the steps that have new samples, and consecutive ones together."""
        sql = load_sql("detectors/step_arrivals")
        [(counts, others)] = self._store.query(sql, cluster=self._cluster, hour=self._hour).rows
        arrived = [(count, others) for count in counts]
        for is_current, numbers in groupby(range(12), lambda at: self._steps[at].is_current(arrived[at])):
            if not is_current:
                self._read({number: _Step(arrived[number]) for number in numbers})

    def _read(self, steps: dict[int, _Step]) -> None:
        since, until = self._hour + min(steps) * _STEP, self._hour + (max(steps) + 1) * _STEP
        for row in read_coverage(self._store, self._cluster, since, until, _STEP):
            steps[(row.since - self._hour) // _STEP].observed.append(row)
        ended = [at for at, step in steps.items() if any(row.ends_a_step for row in step.observed)]
        if ended:
            read_id = uuid4().hex
            self._store.execute(
                _KEEP.replace("$steps", with_states("detectors/sampled_steps")),
                read_id=read_id,
                cluster=self._cluster,
                thresholds=self._thresholds.parameter,
                since=self._hour + ended[0] * _STEP,
                until=self._hour + (ended[-1] + 1) * _STEP,
            )
            for number in ended:
                steps[number].read_id = read_id
        for number, step in steps.items():
            self._steps[number] = step
