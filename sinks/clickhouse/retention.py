"""Reads and sets how long each table keeps its rows.

Only `apply` shortens that for a table that may hold any.
"""

import logging
import re
from collections.abc import Collection, Mapping
from typing import NamedTuple

from schemas.settings import Retention
from sinks.clickhouse.operations import Command, Connection, Query, fetch

log = logging.getLogger(__name__)

# The first table of each is the oldest, and says what the store keeps.
_TABLES = {
    "events_days": ["event_rows", "event_copies", "import_rows"],
    "samples_days": ["sample_rows", "sample_copies"],
    "incidents_days": ["incident_parts", "incident_starts", "health_rows", "wear_rows"],
    "usage_days": [
        "usage_rows",
        "pod_rows",
        "node_rows",
        "node_exit_rows",
        "bill_rows",
        "capacity_rows",
        "sample_hours",
    ],
}
# A TTL is a 32-bit time. One past 2106 would wrap around into the past, and delete everything.
_TTL = "toDateTime(least(stored_at + toIntervalDay({days}), toDateTime64('2106-01-01', 6, 'UTC')))"
# ClickHouse would format each view's whole query to give its `engine_full`.
_ENGINES = """
SELECT name, engine_full FROM system.tables WHERE database = currentDatabase() AND engine LIKE '%MergeTree'
"""


class Change(NamedTuple):
    """What applying one retention setting would do.

    `days` is None for ever. `deletes` counts the rows that are older than `wanted_days`, by table.
    """

    setting: str
    days: int | None
    wanted_days: int | None
    deletes: dict[str, int]

    @property
    def shortens(self) -> bool:
        return _is_shorter(self.wanted_days, self.days)


def days_kept(connection: Connection) -> dict[str, int | None]:
    """Returns the days in the TTL of every table, or None if it has no TTL."""
    query = Query(_ENGINES)
    return {
        name: int(days[1]) if (days := re.search(r"toIntervalDay\((\d+)\)", engine)) else None
        for name, engine in fetch(connection, query).rows
    }


def lengthen(
    connection: Connection, retention: Retention, kept: Mapping[str, int | None], new: Collection[str]
) -> None:
    """Applies what cannot delete a row: longer times, and any time to the tables that are `new`."""
    for setting, tables in _TABLES.items():
        days, wanted = kept[tables[0]], _wanted(retention, setting)
        if tables[0] not in new and _is_shorter(wanted, days):
            log.warning(
                "retention.%s is %d, but the store keeps more. `gpusleuth retention` shortens that.",
                setting,
                wanted,
            )
            wanted = None
        for table in tables:
            if table in new:
                _keep(connection, table, kept[table], wanted or days)
            elif not _is_shorter(wanted, kept[table]):
                _keep(connection, table, kept[table], wanted)


def changes(connection: Connection, retention: Retention) -> list[Change]:
    kept, found = days_kept(connection), []
    for setting, tables in _TABLES.items():
        wanted = _wanted(retention, setting)
        shortened = [table for table in tables if _is_shorter(wanted, kept[table])]
        deletes = {table: rows for table in shortened if (rows := _older(connection, table, wanted))}
        days = kept[(shortened or tables)[0]]
        found.append(Change(setting, days, wanted or days, deletes))
    return found


def apply(connection: Connection, retention: Retention) -> None:
    kept = days_kept(connection)
    for setting, tables in _TABLES.items():
        for table in tables:
            _keep(connection, table, kept[table], _wanted(retention, setting))


def _wanted(retention: Retention, setting: str) -> int | None:
    """Returns the days if somebody set them.

    A command run without the operator's settings changes nothing.
    """
    return getattr(retention, setting) if setting in retention.model_fields_set else None


def _is_shorter(wanted: int | None, days: int | None) -> bool:
    return wanted is not None and (days is None or wanted < days)


def _older(connection: Connection, table: str, days: int | None) -> int:
    query = Query(f"SELECT count() FROM {table} WHERE {_TTL.format(days=days)} <= now()")
    return int(fetch(connection, query).rows[0][0])


def _keep(connection: Connection, table: str, days: int | None, wanted: int | None) -> None:
    if wanted not in (None, days):
        log.info("Rows of %s are now kept for %d days", table, wanted)
        connection.run(Command(f"ALTER TABLE {table} MODIFY TTL {_TTL.format(days=wanted)}"))
