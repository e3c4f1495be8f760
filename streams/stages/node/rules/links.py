"""Finds the faults of network links and adapters, and the pods that they cut off from their peers.

A node cannot tell whether a rank's peers ran elsewhere, or died first. So a pod is only provisionally
explained, and an incident with nothing else against the link shows only if its workload confirms that.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from msgspec.structs import replace

from schemas.events import Event
from schemas.events.kernel import KernelError
from schemas.events.nodes import NodeReadiness
from schemas.events.ports import BOOTING, STAYS_DOWN
from schemas.incidents import Cause
from streams.catalog.failure_modes import HARMLESS
from streams.engine.conclusions import Termination
from streams.stages.common.incident_ids import incident_id
from streams.stages.common.links import FABRIC
from streams.stages.common.windows import ROUNDING, FaultWindow
from streams.stages.common.workloads import may_be_a_rank
from streams.stages.node.cut_off_pods import cut_off_pods, stopped
from streams.stages.node.faults import CASCADE
from streams.stages.node.link_outages import LinkFault, LinkOutage, outages_by_link
from streams.stages.node.recovery import reboots
from streams.stages.node.state import NodeIncident, NodeState

_FLAPS, _FLAPS_WITHIN = 3, timedelta(hours=1)
# The catalogue's entries for what a hung adapter does to its host.
_HUNG_TASK = "kernel.task-hung"
_SIDE_EFFECTS = ("kernel.lockup", "kernel.pcie", _HUNG_TASK)
_MOST_NAMED = 3


@dataclass(eq=False)
class _Episode:
    """Outages that are one incident, and what makes them one: `flaps`, or the pods that each `harmed`."""

    outages: list[LinkOutage]
    flaps: list[LinkOutage] = field(default_factory=list)
    harmed: dict[str, tuple[Termination, LinkOutage]] = field(default_factory=dict)

    @property
    def time(self) -> datetime:
        return self.outages[0].time

    @property
    def faults(self) -> list[LinkFault]:
        return [fault for each in self.outages for fault in each.faults]

    @property
    def needs_repair(self) -> bool:
        return bool(self.flaps) or any(each.needs_repair for each in self.outages)

    @property
    def is_read_as_down(self) -> bool:
        return any(each.reading and not each.ended_at for each in self.outages)

    def take(self, other: "_Episode") -> None:
        self.outages = sorted([*self.outages, *other.outages], key=lambda each: each.time)
        self.flaps, self.harmed = self.flaps or other.flaps, other.harmed | self.harmed


def apply(node: NodeState) -> None:
    episodes: list[_Episode] = []
    found = (episode for outages in outages_by_link(node) for episode in _episodes(outages, node))
    for episode in sorted(found, key=lambda each: (each.time, each.faults[0].event.id)):
        episode.flaps = _flaps(episode.outages, node)
        _find_harmed(episode, node)
        matters = episode.needs_repair or episode.is_read_as_down or episode.harmed
        if not (matters or any(_may_hang_pods(each, node) for each in episode.outages)):
            continue
        if same := next((each for each in reversed(episodes) if _are_one(each, episode)), None):
            same.take(episode)
        else:
            episodes.append(episode)
    for episode in episodes:
        if not _joins_a_gpus_failure(episode, node):
            _open(episode, node)


def _episodes(outages: list[LinkOutage], node: NodeState) -> Iterator[_Episode]:
    """Splits a link's outages at each quiet time, and where a person resolved their incident."""
    episode = _Episode(outages[:1])
    for outage in outages[1:]:
        resolution = node.resolutions.get(incident_id(node.facts, episode.outages[0].faults[0].event.id))
        was_quiet = outage.time - (episode.outages[-1].ended_at or outage.time) > node.settings.quiet
        if was_quiet or (resolution and outage.time > resolution.time):
            yield episode
            episode = _Episode([])
        episode.outages.append(outage)
    yield episode


def _are_one(earlier: _Episode, later: _Episode) -> bool:
    return later.time - earlier.time <= CASCADE or not earlier.harmed.keys().isdisjoint(later.harmed)


def _flaps(outages: list[LinkOutage], node: NodeState) -> list[LinkOutage]:
    """Returns the first outages that show the link to be flapping, if any do."""
    recent: list[LinkOutage] = []
    for outage in (each for each in outages if each.drops and not _is_routine(each, node)):
        recent = [*(each for each in recent if outage.time - each.time <= _FLAPS_WITHIN), outage]
        if sum(each.drops if each.ended_at else 1 for each in recent) >= _FLAPS:
            return recent
    return []


def _is_routine(outage: LinkOutage, node: NodeState) -> bool:
    """Links go down and up at a boot, and when they are moved into or out of a pod."""
    moves = (time for each in node.holders.placements.values() for time in (each.time, each.ended) if time)
    return (
        any(each.link.is_a_pods for each in outage.faults)
        or any(abs(outage.time - each.time) <= BOOTING for each in reboots(node))
        or any(abs(outage.time - time) <= STAYS_DOWN for time in moves)
    )


def _find_harmed(episode: _Episode, node: NodeState) -> None:
    resolution = node.resolutions.get(incident_id(node.facts, episode.outages[0].faults[0].event.id))
    workloads: set[str] = set()
    for termination in cut_off_pods(episode.outages, node):
        if resolution and (termination.run_started or termination.time) > resolution.time:
            continue
        is_retry = termination.pod.workload_subject in workloads
        if outage := next(
            (each for each in episode.outages if stopped(each, termination, is_retry, node)), None
        ):
            episode.harmed[termination.id] = termination, outage
            workloads.add(termination.pod.workload_subject)


def _may_hang_pods(outage: LinkOutage, node: NodeState) -> bool:
    """Whether pods that still run may be the ones that their peers wait for."""
    is_brief = outage.ended_at is not None and outage.ended_at - outage.time < STAYS_DOWN
    is_serious = any(each.needs_no_victim for each in outage.faults) or (outage.drops and not is_brief)
    lost = (each for each in node.of(NodeReadiness) if not each.ready)
    return (
        bool(is_serious)
        and any(each.was_running(outage.time) for each in node.holders.placements.values())
        and not _is_routine(outage, node)
        and not any(abs(each.time - outage.time) <= BOOTING for each in lost)
    )


def _joins_a_gpus_failure(episode: _Episode, node: NodeState) -> bool:
    """A PCIe switch that fails takes a GPU and its adapter together."""
    for incident in node.incidents:
        is_fatal = incident.cause is Cause.GPU_HARDWARE and not incident.auto_resolves
        if (
            is_fatal
            and abs(episode.time - incident.time) <= CASCADE
            and incident.is_open(episode.outages[-1].time)
        ):
            incident.events += (event for each in episode.outages for event in each.events)
            for termination, _ in episode.harmed.values():
                node.explain(termination, incident, "medium")
            return True
    return False


def _open(episode: _Episode, node: NodeState) -> None:
    incident = node.open(Cause.NETWORK, episode.faults[0].event)
    for event in sorted((event for each in episode.outages for event in each.events), key=_in_order)[1:]:
        incident.add(event)
    incident.basis += (event for each in _worth_keeping(episode, node) for event in each.key_events)
    _describe(episode, incident, node)
    for termination, outage in episode.harmed.values():
        if node.terminations[termination.id].incident is None:
            node.explain(replace(termination, provisional_cause=Cause.NETWORK), incident, incident.confidence)
            hit = min(max(outage.time, termination.run_started or outage.time), termination.time)
            node.terminations[termination.id] = replace(node.terminations[termination.id], cause_time=hit)
    _expose_running_pods(episode, incident, node)
    _take_side_effects(episode, incident, node)
    _resolve(episode, incident)
    node.reports += (
        replace(each, to=FABRIC) for each in node.terminations.values() if each.incident == incident.id
    )


def _in_order(event: Event) -> tuple[datetime, str]:
    return event.time, event.id


def _worth_keeping(episode: _Episode, node: NodeState) -> list[LinkOutage]:
    """A link can flap for days. Picks enough outages for its incident to begin, go on and end as it did."""
    periods = {(each.time - episode.time) // (node.settings.quiet / 2): each for each in episode.outages}
    telling = (each for each in episode.outages if each.ended_at is None or each is episode.outages[0])
    first_repair = next((each for each in episode.outages if each.needs_repair), episode.outages[0])
    harmful = (outage for _, outage in episode.harmed.values())
    return [*periods.values(), *telling, first_repair, *episode.flaps, *harmful]


def _describe(episode: _Episode, incident: NodeIncident, node: NodeState) -> None:
    faults = episode.faults
    headline = min(faults, key=lambda each: node.catalog.place(each.entry))
    entry, flaps = headline.entry, episode.flaps and headline.drops
    finding = "has a network link that keeps going down and up" if flaps else headline.finding
    incident.finding = f"{finding} ({names})" if (names := _names(faults)) else finding
    incident.quote = headline.event.text if isinstance(headline.event, KernelError) else ""
    incident.diagnosis, incident.remedy = entry.id, entry.advice or entry.id
    is_confirmed = len({type(each.event) for each in faults}) > 1 or episode.is_read_as_down
    incident.confidence = "high" if is_confirmed and not episode.harmed else entry.confidence
    incident.needs_harm = not (episode.needs_repair or episode.is_read_as_down)
    may_yet_come_back = episode.is_read_as_down and not episode.needs_repair
    incident.severity = "info" if may_yet_come_back else "warning"


def _names(faults: list[LinkFault]) -> str:
    """Names the links, as in `mlx5_2/ibp94s0 at 0000:5e:00.0`."""
    by_address: dict[str, dict[str, None]] = {}
    for link in sorted({each.link for each in faults}, reverse=True):
        if link.address or not any(name in known for known in by_address.values() for name in link.names):
            by_address.setdefault(link.address, {}).update(dict.fromkeys(link.names))
    named = [" at ".join(filter(None, ("/".join(names), at))) for at, names in sorted(by_address.items())]
    more = f" and {len(named) - _MOST_NAMED} more" if len(named) > _MOST_NAMED else ""
    return ", ".join(filter(None, named[:_MOST_NAMED])) + more


def _expose_running_pods(episode: _Episode, incident: NodeIncident, node: NodeState) -> None:
    """A rank that is cut off may hang for longer than its peers wait, and is still where the job broke."""
    failed = {each.pod.uid: each.time for each in node.terminations.values() if each.mode not in HARMLESS}
    for outage in [each for each in episode.outages if _may_hang_pods(each, node)][-1:]:
        for placement in node.holders.placements.values():
            has_failed = placement.pod.uid in failed and failed[placement.pod.uid] >= incident.time - ROUNDING
            if may_be_a_rank(placement) and placement.was_running(outage.time) and not has_failed:
                node.expose(
                    placement, incident, FaultWindow(outage.time, outage.until, fatal=False), kills=True
                )


def _take_side_effects(episode: _Episode, incident: NodeIncident, node: NodeState) -> None:
    """A hung adapter can lock up a CPU and raise PCIe errors, and tasks hang on a link that is down."""
    down = [each.time for each in episode.outages if each.drops and not each.ended_at]
    times = [each.event.time for each in episode.faults if each.entry.role == "cause"]
    for other in [each for each in node.incidents if (each.diagnosis or "").startswith(_SIDE_EFFECTS)]:
        hung_on_it = other.diagnosis == _HUNG_TASK and any(
            time <= other.time <= time + node.settings.cause_before for time in down
        )
        if hung_on_it or any(abs(other.time - time) <= CASCADE for time in times):
            node.incidents.remove(other)
            incident.events += other.events
            incident.basis += other.basis
            for termination in [each for each in node.terminations.values() if each.incident == other.id]:
                node.explain(termination, incident, "medium")


def _resolve(episode: _Episode, incident: NodeIncident) -> None:
    """One outage resolves when the link is back. Flaps, and pods that fail after that, need a quiet time."""
    ends = [each.ended_at for each in episode.outages]
    if None in ends:
        incident.auto_resolves = not (episode.is_read_as_down or episode.harmed or episode.flaps)
        return
    back = max(filter(None, ends))
    was_down = [each for each in episode.outages if any(fault.lasts for fault in each.faults)]
    is_one_outage = bool(was_down) and max(each.time for each in episode.outages) < min(filter(None, ends))
    if is_one_outage and not episode.flaps and all(each.time <= back for each, _ in episode.harmed.values()):
        incident.resolve(back)
    else:
        incident.auto_resolves = True
