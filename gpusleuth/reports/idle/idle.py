"""Finds the pods that hold GPUs without using them."""

from collections.abc import Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import msgspec
from msgspec import Struct

from gpusleuth.detectors.states import CONDITION_OF, State, with_states
from gpusleuth.detectors.thresholds import Thresholds
from gpusleuth.reports.cost.pricing import query_priced
from gpusleuth.reports.report import Report, Scope, rollup_notes
from gpusleuth.sql_files import load_sql
from schemas.settings import Settings
from sinks.clickhouse import Store


class IdleHolder(Struct, frozen=True, kw_only=True):
    """A pod that wasted a tenth of what it held, or is wasting it when the data ends.

    Its states are judged on the means of the busy and of the idle part of each hour.

    Attributes:
        owner: The person that the pod's metadata names, as a notebook's does.
        state: The wasteful state that it was in most.
        gpus, hours, gpu_hours, cost, utilization, memory_mib, cpu_cores: These cover only its time in a
            wasteful state. So `cost` is not the cost report's `idle_cost`, which is all time under 5% busy.
        share: `gpu_hours` as a part of `held_gpu_hours`.
        holding: It still had a GPU when the data ends.
        latest_state: Its busiest state in its last hour. A gap of up to ten minutes does not count.
        last_worked_at, last_active_at, last_unknown_at: The last hour in which it was `working`, did anything
            at all, or was `unknown`.
        estimated: Its share of the GPU is a guess.
        exempt: A row of thresholds exempts it, so only `--all` lists it.
    """

    cluster: str
    namespace: str
    pod: str
    pod_uid: str
    workload: str
    workload_kind: str
    owner: str
    node: str
    model: str
    gpus: list[str]
    state: State
    hours: float
    gpu_hours: float
    share: float
    cost: float | None
    currency: str
    holding: bool
    latest_state: State
    last_worked_at: datetime | None
    last_active_at: datetime | None
    last_unknown_at: datetime | None
    idle_gpu_hours: float
    zombie_gpu_hours: float
    starved_gpu_hours: float
    underused_gpu_hours: float
    hollow_gpu_hours: float
    unknown_gpu_hours: float
    held_gpu_hours: float
    utilization: float | None
    memory_mib: float | None
    cpu_cores: float | None
    estimated: bool
    exempt: bool

    @property
    def could_be_stopped(self) -> bool:
        """Whether it still has its GPUs, and in its last hour did nothing with any of them."""
        return self.holding and self.latest_state in ("idle", "zombie") and not self.exempt


class _HeldUsage(NamedTuple):
    """The wasteful `holders`, and the GPU-hours of all pods, of which some had no reading."""

    holders: list[IdleHolder]
    gpu_hours: float
    unread_gpu_hours: float


def find_idle(
    store: Store, settings: Settings, scope: Scope, states: Sequence[str] = (), with_exempt: bool = False
) -> Report[IdleHolder]:
    """Lists the pods that wasted GPUs, the costliest first."""
    notes, usage = rollup_notes(store, scope), _read_usage(store, settings, scope)
    holders = usage.holders
    wanted = [each for each in holders if not states or each.state in states]
    rows = [each for each in wanted if with_exempt or not each.exempt]
    if len(rows) < len(wanted):
        notes.append(f"Left out {len(wanted) - len(rows):,} that the thresholds exempt. --all lists them.")
    notes += _notes_on_coverage(store, scope, usage)
    return Report(IdleHolder, rows, [*notes, *_notes_on_rows(rows)])


def find_wasteful(store: Store, settings: Settings, scope: Scope) -> list[IdleHolder]:
    """Lists the pods that wasted GPUs, the exempt ones too, without working out the report's notes."""
    return _read_usage(store, settings, scope).holders


def _read_usage(store: Store, settings: Settings, scope: Scope) -> _HeldUsage:
    thresholds = Thresholds(settings.thresholds)
    sql = with_states("reports/idle/at_the_end", "reports/idle/idle")
    rows = query_priced(store, settings, sql, thresholds=thresholds.parameter, **scope.parameters).dicts()
    held, unread = (rows[0]["all_held"], rows[0]["all_unread"]) if rows else (0, 0)
    listed = [row for row in rows if row["is_listed"]]
    for row in listed:
        row["exempt"] = thresholds.settings_for(CONDITION_OF[row["state"]], row["matching"]).exempt
    return _HeldUsage(msgspec.convert(listed, list[IdleHolder], strict=False), held, unread)


def _notes_on_coverage(store: Store, scope: Scope, usage: _HeldUsage) -> Iterator[str]:
    is_empty, held, unread = not usage.holders, usage.gpu_hours, usage.unread_gpu_hours
    if not held and not store.query(load_sql("reports/idle/billed"), **scope.parameters).rows[0][0]:
        yield "No GPU readings match. `gpusleuth import PATH` reads DCGM metrics, and `up` takes its own."
    elif not held:
        yield "No reading names a pod. Give the node agent --pod-resources, or run dcgm-exporter with -k."
    elif is_empty and not unread:
        yield f"No pod wasted a tenth of what it held. Pods held {held:,.2f} GPU-hours."
    elif is_empty and held > unread:
        yield "The readings show no pod that wasted a tenth of what it held."
    if unread:
        yield (
            f"{unread:,.2f} of the {held:,.2f} GPU-hours that pods held had no reading, "
            "so whether they were idle is unknown."
        )


def _notes_on_rows(rows: Sequence[IdleHolder]) -> Iterator[str]:
    if any(each.state in ("idle", "zombie") and each.cpu_cores is None for each in rows):
        yield "Only the node agent reads pods' CPU and I/O. Without them a starved pod looks idle or zombie."
    if unpriced := sorted({each.model or "an unnamed model" for each in rows if each.cost is None}):
        yield f"There is no cost where {', '.join(unpriced)} has no price. Set one under [prices]."
    if any(each.estimated for each in rows):
        yield "Some shares are estimated: a shared GPU was split equally, or a reading had no time."
