"""Works out when each node of a cluster was observed, and when Kubernetes or its agent said it was down."""

import json
from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import Protocol, TypeVar

from gpusleuth.detectors.intervals import GIVE_UP, JITTER, Observability
from gpusleuth.detectors.observed import CoverageRow
from gpusleuth.periods import Periods
from gpusleuth.sql_files import load_sql
from schemas.events import Event
from schemas.events.agent import Blind
from schemas.events.conditions import Condition
from schemas.events.nodes import KubeNodeFact, NodeDeleted, NodeReadiness
from schemas.incidents import Cause
from sinks.clickhouse import Store, short_node

ANY_NODE = ""
NODE_SILENCES = ("silent", "unheard")
SILENCES = (*NODE_SILENCES, "all_silent")
# An agent repeats every five minutes that it is still blind, and says nothing when it is restarted.
REPEATED_WITHIN = timedelta(minutes=7)


class _OnANode(Protocol):
    @property
    def node(self) -> str | None: ...


T = TypeVar("T", bound=_OnANode)


class Coverage:
    """When each node sent readings in one period, by the node's short name.

    `clock` is the time of the latest reading, since the store may be behind. If it `is_live`, `watched` says
    from when Kubernetes has had GPUs on each node.
    """

    def __init__(
        self,
        store: Store,
        cluster: str,
        since: datetime,
        until: datetime,
        observed: Iterable[CoverageRow],
        known: Sequence[Condition],
        is_live: bool,
    ) -> None:
        self.cluster, self.since, self.until, self.is_live = cluster, since, until, is_live
        self.watched = _watched_nodes(store, cluster, since) if is_live else {}
        self.names = {node: node for node in self.watched}
        self.names |= {node_of(each): each.node for each in known if each.node}
        self.observed: defaultdict[str, Periods] = defaultdict(lambda: Periods(JITTER))
        self.streamed: set[str] = set()
        for each in sorted((each for each in observed if each.since < until), key=lambda each: each.since):
            self.names[node := short_node(each.node)] = each.node
            for key in (node, ANY_NODE):
                self.observed[key].add(each.since, min(each.until, until))
                self.streamed.update([key] * each.streamed)
        events = store.events(
            load_sql("detectors/node_events"),
            cluster=cluster,
            nodes=json.dumps(list(self.names)),
            since=since - REPEATED_WITHIN,
            until=until,
        )
        self.blind = [each for each in events if isinstance(each, Blind)]
        self.blind_on = by_node(self.blind)
        self.node_events = by_node(each for each in events if isinstance(each, KubeNodeFact))
        times = [time for span in self.observed[ANY_NODE] for time in span]
        self.first_observed = min(times, default=until)
        self.clock = max([*times, *(each.until for each in self.blind)]) if times else until

    def has_given_up(self, interval: Condition) -> bool:
        """Says whether a node that Kubernetes does not know has been silent so long that it is gone."""
        return (
            interval.form == "silent"
            and node_of(interval) not in self.node_events
            and interval.until - interval.time >= GIVE_UP
        )

    def observability(self, segment: Condition) -> Observability:
        node = node_of(segment)
        # A node that is not Ready is `node_lost`, and no longer merely silent.
        ends = [
            each.time
            for each in self.node_events.get(node, ())
            if isinstance(each, NodeDeleted) or (segment.form in NODE_SILENCES and is_down(each))
        ]
        if segment.cause is not Cause.COLLECTOR_BLIND or segment.form in SILENCES:
            return Observability(self.observed[node], self.clock, ends)
        always, awaited = Periods(), Periods()
        always.add(min(segment.time, self.since), self.clock)
        for blind in self.blind_on.get(node, ()):
            if blind.sense == segment.form and not blind.ended:
                awaited.add(blind.until, blind.until + REPEATED_WITHIN)
        return Observability(always, self.clock, ends, awaited)


def _watched_nodes(store: Store, cluster: str, since: datetime) -> dict[str, datetime]:
    found = store.query(load_sql("detectors/watched_nodes"), cluster=cluster, since=since)
    return {node: datetime.fromisoformat(time) for node, time in found.rows}


def node_of(thing: _OnANode) -> str:
    return short_node(thing.node) if thing.node else ANY_NODE


def by_node(things: Iterable[T]) -> dict[str, list[T]]:
    grouped: dict[str, list[T]] = {}
    for each in things:
        grouped.setdefault(node_of(each), []).append(each)
    return grouped


def is_down(event: Event) -> bool:
    return isinstance(event, NodeDeleted) or (isinstance(event, NodeReadiness) and not event.ready)
