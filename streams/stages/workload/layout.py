"""Works out which pod, node and GPU ran each global rank, in one attempt of a job."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from schemas.ranks import RankGroup
from streams.engine.conclusions import Placement, PodIdentity
from streams.engine.rank_logs import RankLog

_REPLICA_TYPE = "training.kubeflow.org/replica-type"
_INDEX_LABELS = (
    "training.kubeflow.org/replica-index",
    "jobset.sigs.k8s.io/job-global-index",
    "batch.kubernetes.io/job-completion-index",
    "leaderworkerset.sigs.k8s.io/worker-index",
    "volcano.sh/task-index",
    "apps.kubernetes.io/pod-index",
)
# A log with no launcher's report names only the ranks that wrote to it. So few may lie between them.
_MOST_UNSEEN = 16


class RankPlace(NamedTuple):
    """Where a rank ran, as far as that is known."""

    pod: str | None = None
    node: str | None = None
    gpu: str | None = None


class RankLayout:
    """The `ranks` of each pod for which they are known. Launchers number a pod's ranks in a row.

    `is_one_world` is false if two pods claim a rank, so that they cannot be ranks of each other.
    `ranks_left` are those of all the `pods_left` together, if only their order is unknown.
    """

    def __init__(self, pods: Sequence[PodIdentity], logs: Mapping[PodIdentity, RankLog]) -> None:
        logs = {pod: log for pod, log in logs.items() if not log.is_local or len(pods) == 1}
        self.ranks = {pod: ranks for pod, log in logs.items() if (ranks := _ranks_of(pod, log))}
        self.ranks_left = frozenset[int]()
        self.pods_left = frozenset[PodIdentity]()
        size = max(map(len, self.ranks.values()), default=1)
        # A log that shows one rank of a pod with eight GPUs does not say how many ranks each pod has.
        is_sized = any(log.size for log in logs.values()) or all(pod.gpus <= size for pod in pods)
        if is_sized and all(each[0] // size == each[-1] // size for each in self.ranks.values()):
            is_one_rank_each = bool(logs) and not any(log.starts_ranks for log in logs.values())
            self._fill(pods, size, is_one_rank_each and all(pod.gpus == 1 for pod in pods))
        self.pods = {rank: pod for pod, ranks in self.ranks.items() for rank in ranks}
        self.is_one_world = len(self.pods) == sum(map(len, self.ranks.values()))
        self._logs = logs

    def places(self, pod: PodIdentity, placements: Mapping[str, Placement]) -> dict[int, RankPlace]:
        """Says where each rank in the pod's log ran. A launcher's log can have ranks of other pods."""
        ranks, log = self.ranks.get(pod, range(0)), self._logs.get(pod, RankLog())
        gpus = _gpus_of(len(ranks), placements.get(pod.uid))
        places = {rank: RankPlace(pod.name, pod.node, gpu) for rank, gpu in zip(ranks, gpus, strict=True)}
        if log.hosts or is_a_launcher(pod) or pod.workload.kind == "Ray":
            nodes = {each.pod.name: each.pod.node for each in placements.values()} if log.hosts else {}
            places = dict.fromkeys(ranks, RankPlace())
            for rank, host in log.hosts.items():
                name = host.partition(".")[0]
                places[rank] = RankPlace(name, nodes[name]) if name in nodes else RankPlace(node=host)
        return places

    def _fill(self, pods: Sequence[PodIdentity], size: int, is_one_rank_each: bool) -> None:
        """Gives each pod a whole row, and those with no ranks in a log the row that is left for them."""
        rows = {pod: ranks[0] // size for pod, ranks in self.ranks.items()}
        indexes = numbered_by_labels(pods)
        free = set(range(len(pods))) - set(rows.values())
        unknown = [pod for pod in pods if pod not in rows]
        if (
            indexes
            and (rows or is_one_rank_each)
            and all(indexes.get(pod) == row for pod, row in rows.items())
        ):
            rows = indexes
        elif rows and len(unknown) == len(free) == 1:
            rows[unknown[0]] = free.pop()
        elif rows and len(unknown) == len(free):
            self.pods_left = frozenset(unknown)
            self.ranks_left = frozenset(rank for row in free for rank in range(row * size, (row + 1) * size))
        self.ranks = {pod: range(row * size, (row + 1) * size) for pod, row in rows.items()}


def placed(groups: Iterable[RankGroup], places: Mapping[int, RankPlace]) -> Iterator[RankGroup]:
    """Splits the origin's groups by pod, and adds where each ran."""
    for group in groups:
        by_pod: defaultdict[RankPlace, list[int]] = defaultdict(list)
        for rank in group.numbers if group.role == "origin" else ():
            by_pod[places.get(rank, RankPlace(group.pod, group.node))._replace(gpu=None)].append(rank)
        for place, ranks in by_pod.items():
            gpus = {places[rank].gpu if rank in places else group.gpu for rank in ranks}
            gpu = gpus.pop() if len(gpus) == 1 else None
            node = place.node or group.node
            yield replace(group, pod=place.pod or group.pod, node=node, gpu=gpu or group.gpu).with_ranks(
                ranks
            )
        if not by_pod:
            yield group


def index_of(pod: PodIdentity) -> int | None:
    """The pod's number among its workload's pods of the same role."""
    values = (pod.labels.get(label, "") for label in _INDEX_LABELS)
    return next((int(each) for each in values if each.isdecimal() and len(each) < 8), None)


def is_a_launcher(pod: PodIdentity) -> bool:
    return pod.labels.get(_REPLICA_TYPE, "").lower() == "launcher"


def numbered_by_labels(pods: Sequence[PodIdentity]) -> dict[PodIdentity, int]:
    """Numbers the pods by their labels, if those give each a number of its own. A master is first."""
    roles = {pod: pod.labels.get(_REPLICA_TYPE, "").lower() for pod in pods}
    masters = Counter(roles.values())["master"]
    found = {pod: index for pod in pods if (index := index_of(pod)) is not None}
    indexes = {pod: index + masters * (roles[pod] == "worker") for pod, index in found.items()}
    return indexes if len(pods) > 1 and sorted(indexes.values()) == list(range(len(pods))) else {}


def _ranks_of(pod: PodIdentity, log: RankLog) -> range:
    if log.first_rank is not None:
        return range(log.first_rank, log.first_rank + log.size)
    seen = log.by_rank
    if not seen or max(seen) - min(seen) > 2 * len(seen) + _MOST_UNSEEN:
        return range(0)
    low, high = min(seen), max(seen)
    size = log.size or int(pod.gpus) * (len(seen) > 1)
    if size and low // size == high // size:
        return range(low - low % size, low - low % size + size)
    return range(0 if low == 1 and len(seen) > 2 else low, high + 1)


def _gpus_of(ranks: int, placement: Placement | None) -> Sequence[str | None]:
    """Names each rank's GPU if the pod has one, or one for each rank, which take them in order."""
    if placement and len(placement.gpus) == 1 and placement.pod.gpus <= 1:
        return [placement.device or None] * ranks
    indexes = placement.device.removeprefix("GPUs ").split(", ") if placement else []
    if len(indexes) != ranks or not all(each.isdecimal() for each in indexes):
        return [None] * ranks
    return [f"GPU {index}" for index in sorted(indexes, key=int)]
