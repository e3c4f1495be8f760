"""Tracks which GPU is which on a node, and which pod held each one when."""

import re
from collections import defaultdict
from collections.abc import Iterator, Set
from datetime import datetime, timedelta
from functools import cached_property

from msgspec.structs import replace

from schemas.events.event import NodeFact
from schemas.events.gpu import GpuHeld, GpuSeen
from schemas.events.kernel import AmdgpuError, Xid
from schemas.events.nodes import DeviceOffered, NodeSeen
from schemas.events.pods import Workload
from schemas.facts import Fact
from schemas.partitions import partitions_per_card
from schemas.vendors import Vendor, is_uuid, vendor_of
from streams.engine.conclusions import Placement, PodIdentity
from streams.engine.stage import SubjectFacts
from streams.stages.node.amd_addresses import inferred_addresses, unlocated_cards

# An exporter goes on naming a pod for up to a couple of scrapes after the pod has gone.
_STALE_LABEL = timedelta(minutes=2)
_SEVENTHS = re.compile(r"(\d)g")

# A card, and its MIG slice if any.
Device = tuple[str, str | None]


class Holders:
    """A node's GPUs and their holders. `placements` are by pod UID, with their GPUs where those are known."""

    def __init__(self, facts: SubjectFacts) -> None:
        self._addresses: defaultdict[str, dict[str, datetime]] = defaultdict(dict)
        for fact in facts.of(NodeFact):
            pci, gpu = getattr(fact, "pci", None), getattr(fact, "gpu", None)
            if pci and gpu and gpu != pci:
                self._addresses[pci].setdefault(gpu, fact.time)
        unlocated = unlocated_cards(facts, {gpu for cards in self._addresses.values() for gpu in cards})
        for pci, gpu in (
            list(inferred_addresses(facts, unlocated, self._addresses.keys())) if unlocated else ()
        ):
            self._addresses[pci][gpu] = next(each.time for each in facts.of(GpuSeen) if each.gpu == gpu)
        self._names = {gpu: pci for pci, cards in self._addresses.items() for gpu in cards}
        self._unlocated = set(unlocated) - self._names.keys()
        self._names |= {seen.gpu: str(seen.index) for seen in facts.of(GpuSeen) if seen.index is not None}
        self._joint_names: dict[tuple[str, ...], str] = {}
        self._offered = {
            each.device: replace(each, gpu=self.gpu_of(each)) for each in facts.of(DeviceOffered)
        }
        self.node = next(reversed(facts.of(NodeSeen)), None)
        self._seen = facts.of(GpuSeen)
        self._devices: dict[str, dict[Device, float]] = {}
        self.holds = facts.of(GpuHeld)
        self._holds_by_name: defaultdict[tuple[str, str], list[GpuHeld]] = defaultdict(list)
        self._holds_by_gpu: defaultdict[str, list[GpuHeld]] = defaultdict(list)
        for hold in self.holds:
            self._holds_by_gpu[hold.gpu].append(hold)
            self._holds_by_name[hold.namespace, hold.pod].append(hold)
        self._beside_another = {
            hold.id for holds in self._holds_by_gpu.values() for hold in _side_by_side(holds)
        }
        self._holds_by_uid = {each.pod.uid: self._find_holds(each) for each in facts.of(Placement)}
        self._placed_holds = {hold.id for holds in self._holds_by_uid.values() for hold in holds}
        self.placements = {each.pod.uid: self._with_gpus(each) for each in facts.of(Placement)}
        self._on_all = {uid for uid, each in self.placements.items() if self._asked_for_all(each)}
        self._on_gpu: defaultdict[str, dict[str, Placement]] = defaultdict(dict)
        for uid, each in self.placements.items():
            for gpu in each.gpus:
                self._on_gpu[gpu][uid] = each
        self.vendor = self._find_vendor(facts)

    def gpu_of(self, event: NodeFact) -> str:
        """Returns the UUID of the card last seen at the address, else of the next one, else the address."""
        pci, gpu = getattr(event, "pci", None) or "", getattr(event, "gpu", None)
        if gpu and gpu != pci:
            return str(gpu)
        cards = self._addresses.get(pci, {})
        earlier = [gpu for gpu, since in cards.items() if since <= event.time]
        return earlier[-1] if earlier else next(iter(cards), pci)

    def first_seen(self, event: NodeFact) -> datetime | None:
        """Returns when a card was first known to be at the event's address."""
        return next(iter(self._addresses.get(getattr(event, "pci", None) or "", {}).values()), None)

    def name(self, gpus: tuple[str, ...]) -> str:
        """Names GPUs as `GPU 3` or `GPUs 0, 1`, by index where it is known."""
        if gpus not in self._joint_names:
            names = sorted([self._names.get(gpu) or gpu.removeprefix("GPU-")[:13] for gpu in gpus])
            self._joint_names[gpus] = f"GPU{'s' * (len(names) > 1)} {', '.join(names)}" if names else ""
        return self._joint_names[gpus]

    def holds_of(self, placement: Placement) -> list[GpuHeld]:
        return self._holds_by_uid.get(placement.pod.uid) or self._find_holds(placement)

    def devices_of(self, placement: Placement) -> dict[Device, float]:
        """Returns the pod's devices, by the readings or else its claims, each with its share of a card."""
        if placement.id not in self._devices:
            offers = (self._offered[each] for each in placement.devices if each in self._offered)
            held = {(each.gpu, each.instance): each.share for each in self.holds_of(placement)}
            self._devices[placement.id] = held or {
                (each.gpu, each.device if each.profile else None): self._share_of(each) for each in offers
            }
        return self._devices[placement.id]

    def shares_a_claim(self, placement: Placement) -> bool:
        """Whether DRA gave one of the pod's devices to another pod at the same time."""
        return bool(placement.devices) and any(
            each.id != placement.id
            and device in each.devices
            and (each.was_running(placement.time) or placement.was_running(each.time))
            for device in placement.devices
            for each in self.placements.values()
        )

    @cached_property
    def card_mib(self) -> float:
        """The memory of the node's cards, or 0 if no reading gave it."""
        return max((each.memory_mib for each in self._seen), default=0)

    def unplaced_holds(self, gpu: str) -> list[GpuHeld]:
        """Returns the holds of pods that Kubernetes never reported, such as one deleted before a dump."""
        return [hold for hold in self._holds_by_gpu.get(gpu, ()) if hold.id not in self._placed_holds]

    def basis(self, placement: Placement) -> list[Fact]:
        return [placement, *self.holds_of(placement)]

    def at(self, gpu: str, time: datetime) -> list[Placement]:
        return [each for each in self._on_gpu[gpu].values() if each.was_running(time)]

    @property
    def know_any(self) -> bool:
        return bool(self.holds) or any(each.gpus for each in self.placements.values())

    def is_sure_of(self, placement: Placement) -> bool:
        """Whether its GPUs are certain. Names are reused, so a reading with no UID must be dated."""
        if not self._unlocated.isdisjoint(placement.gpus):
            return False
        return bool(placement.devices) or any(
            each.pod_uid or each.is_dated for each in self.holds_of(placement)
        )

    def has(self, placement: Placement, gpu: str) -> bool:
        """Whether the pod is known to hold the GPU, or asked for all that the node has."""
        return gpu in placement.gpus or placement.pod.uid in self._on_all

    def has_all(self, placement: Placement) -> bool:
        return placement.pod.uid in self._on_all

    def only_on_others(self, gpus: Set[str | None]) -> set[str]:
        """Returns the UIDs of the pods for which neither `has` nor `may_hold` can be true of these GPUs."""
        return self._located.difference(*(self._on_gpu.get(gpu or "", ()) for gpu in gpus))

    def may_hold(self, placement: Placement, gpu: str, time: datetime) -> bool:
        """Whether a pod with unknown GPUs may have held this one, which nobody else is known to have had."""
        if not is_uuid(gpu) and not self._unlocated.isdisjoint(placement.gpus):
            return not self.at(gpu, time)  # Its cards are known, but not which of them has this address.
        if placement.gpus or not placement.has_gpus:
            return False
        taken = self.at(gpu, time) or any(
            hold.gpu == gpu and hold.time <= time <= hold.until for hold in self.holds
        )
        return not taken or bool(self.node and self.node.shared)

    @cached_property
    def _located(self) -> set[str]:
        """The UIDs of the pods that hold only some of the GPUs, all at known addresses."""
        placed = self.placements.items()
        return {
            uid for uid, each in placed if each.gpus and self._unlocated.isdisjoint(each.gpus)
        } - self._on_all

    def _find_vendor(self, facts: SubjectFacts) -> Vendor:
        """Goes by the readings, else by Kubernetes, and only then by the kernel log."""
        if facts.of(GpuSeen, Xid):
            return vendor_of(each.model for each in self._seen)
        is_labelled = self.node and "amd.com/gpu.product-name" in self.node.labels
        is_asked_for = any(each.pod.vendor == "amd" for each in self.placements.values())
        return "amd" if is_labelled or is_asked_for or facts.of(AmdgpuError) else vendor_of(self._offered)

    def _share_of(self, offer: DeviceOffered) -> float:
        if (partitions := partitions_per_card(offer.profile, offer.model)) > 1:
            return 1 / partitions
        sevenths = _SEVENTHS.search(offer.profile)
        read = (each.slices[offer.profile] for each in self._seen if offer.profile in each.slices)
        return next(read, int(sevenths[1]) / 7 if sevenths else 1)

    def _asked_for_all(self, placement: Placement) -> bool:
        node, asked = self.node, placement.pod.gpus
        return bool(node and asked and (node.gpus == 1 or (not node.shared and 0 < node.gpus <= asked)))

    def _find_holds(self, placement: Placement) -> list[GpuHeld]:
        named = self._holds_by_name.get((placement.pod.namespace, placement.pod.name), [])
        return [hold for hold in named if _is_of(hold, placement)]

    def _with_gpus(self, placement: Placement) -> Placement:
        """Fills in the pod's GPUs. A pod keeps them for life, so any reading from its life names them."""
        known = {self._offered[device].gpu for device in placement.devices if device in self._offered}
        shares = bool(self.node and self.node.shared)
        for hold in self._holds_by_uid[placement.pod.uid]:
            known.add(hold.gpu)
            shares |= hold.id in self._beside_another
        gpus = tuple(sorted(known))
        return replace(placement, gpus=gpus, device=self.name(gpus), shares=shares)


def placement_by_name(hold: GpuHeld, node: str) -> Placement:
    """Makes a placement for a pod that only the readings name. A Spark executor's is PREFIX-exec-ID."""
    prefix = re.sub(r"-exec-\d+$", "", hold.pod)
    pod = PodIdentity(
        namespace=hold.namespace,
        name=hold.pod,
        uid=hold.pod_uid or "",
        workload=Workload("Pod", prefix),
        node=node,
    )
    return Placement(
        id=hold.id, cluster=hold.cluster, to=hold.subject, pod=pod, time=hold.time, gpus=(hold.gpu,)
    )


def _side_by_side(holds: list[GpuHeld]) -> Iterator[GpuHeld]:
    """Takes one GPU's holds, oldest first, and yields those that overlap another pod's on that device."""
    going_on: list[GpuHeld] = []
    for hold in holds:
        going_on = [each for each in going_on if hold.time <= each.until]
        for other in going_on:
            if hold.instance == other.instance and (hold.namespace, hold.pod) != (other.namespace, other.pod):
                yield from (hold, other)
        going_on.append(hold)


def _is_of(hold: GpuHeld, placement: Placement) -> bool:
    # A name can pass to a new pod, on another GPU, while the exporter still shows the old one.
    if hold.pod_uid:
        return hold.pod_uid == placement.pod.uid
    if hold.approximate:
        return placement.ended is None
    is_leftover = hold.time < placement.time and hold.until <= placement.time + _STALE_LABEL
    return not is_leftover and (placement.ended is None or hold.time <= placement.ended)
