"""Finds stored incidents."""

from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from string import Template
from typing import NamedTuple, get_args

from gpusleuth.sql_files import load_sql, without_unset_filters
from schemas.errors import NotFoundError, UserError
from schemas.incidents import Incident, State
from sinks.clickhouse import Store, short_node

ALL_STATES: tuple[State, ...] = get_args(State)

# How far back to look for each incident that is wanted, in turn. A filter may let few pass.
_REACHES = (2, 64)
_GLOB_AS_LIKE = str.maketrans({"*": "%", "?": "_", "%": r"\%", "_": r"\_", "\\": r"\\"})


class IncidentCursor(NamedTuple):
    """A place in the order of a listing."""

    started_at: datetime
    cluster: str
    id: str


def find_incidents(
    store: Store,
    *,
    since: datetime | None = None,
    until: datetime | None = None,
    causes: Collection[str] | None = None,
    diagnoses: Collection[str] | None = None,
    owners: Collection[str] | None = None,
    retries: Collection[str] | None = None,
    severities: Collection[str] | None = None,
    states: Collection[str] | None = None,
    node: str | None = None,
    namespace: str | None = None,
    workload: str | None = None,
    pod: str | None = None,
    gpu: str | None = None,
    app_id: str | None = None,
    id_prefix: str | None = None,
    cluster: str | None = None,
    limit: int | None = None,
    after: IncidentCursor | None = None,
    tenants: Collection[str] | None = None,
) -> list[Incident]:
    """Returns the whole incidents that overlap the period and pass every filter, newest first.

    An open incident lasts until now. `node` is the cause's or any affected pod's. `workload` may also be a
    Spark application's name or id. A pod or workload may be written `NAMESPACE/NAME`. With `namespace` it
    must be in that namespace, and with `tenants` in one of those. `diagnoses` may have `*` and `?`.
    """
    if tenants is None:
        namespaces = None if namespace is None else [namespace]
    else:
        namespaces = [each for each in tenants if namespace in (None, each)]
    if namespaces == []:
        return []
    filters = {
        "since": since,
        "until": until,
        "causes": list(causes or ()),
        "diagnoses": [each.translate(_GLOB_AS_LIKE) for each in diagnoses or ()],
        "owners": list(owners or ()),
        "retries": list(retries or ()),
        "severities": list(severities or ()),
        "states": list(states or ("open", "resolved")),
        "node": node and short_node(node),
        "namespaces": namespaces or [],
        "workload": workload,
        "pod": pod,
        "gpu": gpu,
        "app_id": app_id,
        "id_prefix": id_prefix,
        "cluster": cluster,
        "limit": limit,
        "after_time": after and after.started_at,
        "after_place": list(after[1:]) if after else [],
    }
    ceiling = min(filter(None, (until, after and after.started_at)), default=None)
    has_an_index = id_prefix or filters["states"] == ["open"]
    for floor in _floors(store, ceiling, limit) if limit and not has_an_index else ():
        if len(found := _matching(store, "started", filters | {"floor": floor})) == limit:
            return found
    return _matching(store, "in_states", filters | {"floor": None})


def find_incident(
    store: Store, prefix: str, cluster: str | None, tenants: Collection[str] | None = None
) -> Incident:
    found = find_incidents(
        store, id_prefix=prefix.lower() or "-", cluster=cluster, states=ALL_STATES, limit=5, tenants=tenants
    )
    if not found:
        raise NotFoundError(f"No incident's id begins with {prefix!r}. `gpusleuth incidents` lists them.")
    if len(found) > 1:
        raise UserError(
            f"Several incidents' ids begin with {prefix!r}: {', '.join(each.id for each in found)}."
        )
    return found[0]


def find_survivor(
    store: Store, prefix: str, cluster: str | None, tenants: Collection[str] | None = None
) -> Incident:
    """Returns the incident, or the one that it was merged into. An alert may have the earlier id."""
    found, seen = find_incident(store, prefix, cluster, tenants), set()
    while found.merged_into and found.id not in seen:
        seen.add(found.id)
        found = find_incident(store, found.merged_into, found.cluster, tenants)
    return found


def count_open(store: Store, *by: str) -> list[tuple[list[str], int]]:
    """Counts open incidents by the fields `by`. Values may repeat, and an unknown one is empty."""
    rows = store.query(load_sql("queries/open_counts")).dicts()
    return [([row[field] or "" for field in by], row["incidents"]) for row in rows]


def _matching(store: Store, candidates: str, filters: Mapping[str, object]) -> list[Incident]:
    sql = Template(load_sql("queries/incidents")).substitute(candidates=candidates)
    return store.incidents(without_unset_filters(sql, filters), **filters)


def _floors(store: Store, ceiling: datetime | None, limit: int) -> Iterator[datetime]:
    """Yields ever earlier times, each with a known number of incidents between it and the ceiling."""
    for reach in _REACHES:
        rows = store.query(load_sql("queries/incident_floor"), ceiling=ceiling, skipped=reach * limit).rows
        if not rows:
            return
        yield datetime.fromisoformat(rows[0][0])
