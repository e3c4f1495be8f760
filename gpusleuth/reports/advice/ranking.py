"""Gathers all the advice, and ranks it by the money saved."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from gpusleuth.detectors.thresholds import Thresholds
from gpusleuth.reports.advice.advice import HOURS_A_MONTH, Advice
from gpusleuth.reports.advice.checkpoints import advise_checkpoints
from gpusleuth.reports.advice.growing import advise_admitting, advise_growing, overdue
from gpusleuth.reports.advice.holders import HoldingWorkload, find_holders
from gpusleuth.reports.advice.packing import advise_packing, pack
from gpusleuth.reports.advice.prices import Prices
from gpusleuth.reports.advice.sizing import advise_size, could_shrink
from gpusleuth.reports.advice.stopping import advise_stopping, choose_pods, long_idle_pods
from gpusleuth.reports.advice.workloads import find_workloads
from gpusleuth.reports.capacity.fleet import FleetSnapshot, NodeSnapshot
from gpusleuth.reports.capacity.loading import load_fleet
from gpusleuth.reports.capacity.placement import TrialPlacement
from gpusleuth.reports.capacity.query import FleetQuery
from gpusleuth.reports.idle.idle import find_wasteful
from gpusleuth.reports.report import Report, Scope, rollup_notes
from schemas.facts import node_subject
from schemas.settings import Settings
from schemas.text import MOST_LISTED, counted, listed
from sinks.clickhouse import Store


def find_advice(store: Store, settings: Settings, scope: Scope, kinds: Sequence[str] = ()) -> Report[Advice]:
    """Finds the advice of these `kinds`, or of all.

    No GPU is counted in two savings. A scope with a namespace gets only the advice about its workloads.
    """
    notes, query = rollup_notes(store, scope), FleetQuery(store, settings, replace(scope, node=None))
    prices, holders = Prices(query), find_holders(query)
    found = list(_advise_workloads(query, holders, prices, notes))
    if not kinds or "checkpoint" in kinds:
        stopped = {(each.cluster, each.subject) for each in found if each.kind == "stop"}
        found += advise_checkpoints(query, prices, stopped, notes, is_asked_for=bool(kinds))
    if scope.namespace is None and set(kinds) != {"checkpoint"}:
        found += _advise_pools(query, holders, prices, notes)
    rows = sorted((each for each in found if not kinds or each.kind in kinds), key=rank)
    return Report(Advice, rows, [*notes, *_notes_on_rows(rows)])


def _advise_workloads(
    query: FleetQuery, holders: Sequence[HoldingWorkload], prices: Prices, notes: list[str]
) -> Iterator[Advice]:
    settings = query.settings.capacity
    if not holders:
        notes.append("No reading shows a pod on a GPU when the data ends, so no workload was judged.")
        return
    idle = defaultdict(list)
    for pod in find_wasteful(query.store, query.settings, query.scope):
        if pod.could_be_stopped:
            idle[pod.cluster, pod.namespace, pod.workload, pod.workload_kind].append(pod)
    left_running, unmeasured = defaultdict(list), []
    for workload in find_workloads(query, holders):
        its_idle = idle[workload.cluster, workload.namespace, workload.name, workload.kind]
        long_idle = long_idle_pods(
            workload, its_idle, settings.least_evidence, query.moments[workload.cluster]
        )
        to_stop, reason = choose_pods(workload, long_idle)
        if to_stop:
            yield advise_stopping(workload, to_stop, long_idle, prices)
        if reason:
            left_running[reason].append(str(workload))
        rest = workload.without(to_stop)
        if rest.pods and could_shrink(workload, settings):
            if rest.peak_memory_mib is None:
                unmeasured.append(str(workload))
            elif advice := advise_size(rest, settings, prices):
                yield advice
    notes += (
        f"An idle pod of {listed(names)} is left running: {reason}." for reason, names in left_running.items()
    )
    if unmeasured:
        notes.append(f"No smaller size was tried for {listed(unmeasured)}, whose GPU memory was not read.")


def _advise_pools(
    query: FleetQuery, holders: Sequence[HoldingWorkload], prices: Prices, notes: list[str]
) -> Iterator[Advice]:
    fleet, threshold = load_fleet(query, prices.cards), query.settings.correlation.pending
    notes += fleet.notes
    placement = TrialPlacement(fleet)
    held_back = [each for each in placement.assignments if each.is_queued]
    yield from advise_admitting(overdue(held_back, fleet, threshold), placement, prices)
    pinned: set[NodeSnapshot] = set()
    for reason, nodes in _nodes_with_unknown_work(query, fleet, holders).items():
        if nodes := nodes - pinned:
            notes.append(f"No packing was tried on {listed(sorted(each.name for each in nodes))}, {reason}.")
        pinned |= nodes
    if broken := _with_hardware_faults(query, fleet):
        names = listed(sorted(each.name for each in broken))
        notes.append(
            f"No pod is moved to {names}, where a GPU has failed or is failing. See `gpusleuth health`."
        )
    packing = pack(placement, pinned, broken)
    yield from advise_packing(packing, placement, prices)
    waiting = overdue(packing.still_waiting, fleet, threshold)
    yield from advise_growing(waiting, placement, prices)
    if fleet.nodes and (without_node := sum(each.count for each in waiting if not placement.home(each))):
        notes.append(f"No pool could hold {counted(without_node, 'waiting pod')}. See `capacity --waiting`.")


def _nodes_with_unknown_work(
    query: FleetQuery, fleet: FleetSnapshot, holders: Sequence[HoldingWorkload]
) -> dict[str, set[NodeSnapshot]]:
    """Finds the nodes that may run more than Kubernetes' data shows, grouped by the reason.

    Every GPU node runs a device plugin or the like, so whole data has a pod with no GPU on each.
    """
    thresholds = Thresholds(query.settings.thresholds).parameter
    rows = query.ask(
        "detectors/thresholds", "detectors/states", "reports/advice/outside", thresholds=thresholds
    )
    used = {(row["cluster"], row["node"]) for row in rows if row["is_used"]}
    read = {(row["cluster"], row["node"]): row["read_gpus"] for row in rows}
    return {
        "where readings show pods that Kubernetes' data lacks": _with_unknown_pods(fleet, holders),
        "where readings show GPUs in use and name no pod": {
            each for each in fleet.nodes if (each.cluster, each.name) in used
        },
        "where it is unknown what else runs. Import the pods of all namespaces": {
            each
            for each in fleet.nodes
            if each.cluster not in fleet.clusters_with_pods
            or not (each.has_system_pods or read.get((each.cluster, each.name), 0) >= each.gpus)
        },
    }


def _with_unknown_pods(fleet: FleetSnapshot, holders: Sequence[HoldingWorkload]) -> set[NodeSnapshot]:
    """Finds nodes with sampled pods that Kubernetes' data lacks, as after a dump of one namespace."""
    seen = {(each.cluster, pod.node, each.namespace, pod.pod) for each in holders for pod in each.pods}
    known = {
        (node.cluster, node.name, pod.namespace, pod.pod) for node in fleet.nodes for pod in node.tenants
    }
    unknown = {(cluster, node) for cluster, node, _, _ in seen - known}
    return {each for each in fleet.nodes if (each.cluster, each.name) in unknown}


def _with_hardware_faults(query: FleetQuery, fleet: FleetSnapshot) -> set[NodeSnapshot]:
    faulty = {(each["cluster"], node_subject(each["node"])) for each in query.ask("reports/advice/broken")}
    return {each for each in fleet.nodes if (each.cluster, node_subject(each.name)) in faulty}


def rank(advice: Advice) -> tuple[object, ...]:
    """Sorts savings first, then what is free to do, then growth. Amounts compare only within a currency."""
    direction = 0 if advice.monthly_gpu_hours else (advice.gpus <= 0) + (advice.gpus < 0)
    saving = advice.monthly_saving
    return (
        direction,
        saving is None,
        advice.currency,
        -(saving or 0),
        -advice.gpus,
        advice.cluster,
        advice.subject,
    )


def _notes_on_rows(rows: Sequence[Advice]) -> Iterator[str]:
    if not rows:
        yield "There is nothing to advise."
    if any(max(len(each.nodes), len(each.moves)) > MOST_LISTED for each in rows):
        yield "All the nodes and moves are in the JSON: --format json, or the API."
    if any(each.monthly_saving for each in rows):
        yield (
            f"Savings are estimates: the GPUs' latest price for {HOURS_A_MONTH} hours, if the load stays "
            "as it is and the freed GPUs are given up or put to other work."
        )
    if unpriced := sorted({each.model or "an unnamed model" for each in rows if each.monthly_saving is None}):
        yield f"Advice is ranked by GPUs where {', '.join(unpriced)} has no price. Set one under [prices]."
    if len({each.currency for each in rows if each.currency}) > 1:
        yield "Each currency is ranked by itself."
