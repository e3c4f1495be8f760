"""Takes an import out of the tables that are derived from the events and samples, once it is out of those.

A derived row can mix several sources. So each one that the import can have changed is deleted, and the
rows that remain are stored once more, which derives it again. Every step can be repeated.
"""

from collections.abc import Sequence
from datetime import datetime

from sinks.clickhouse import rollups
from sinks.clickhouse.copies import delete
from sinks.clickhouse.operations import Command, Connection, Query, fetch

_IDS_AT_ONCE = 1000  # A server limits the length of a parameter.
_SINCE_IT_BEGAN = "stored_at >= {began:DateTime64(6, 'UTC')}"


def _of_its_events(columns: str, kind: str = "%") -> str:
    return f"""(
        SELECT {columns} FROM event_copies
        WHERE import_id = {{import_id:String}} AND JSONExtractString(row, 'kind') LIKE '{kind}'
    )"""


_PODS = "(cluster, pod_uid) IN " + _of_its_events("cluster, JSONExtractString(row, 'pod_uid')")
_SUBJECTS = "(cluster, subject) IN " + _of_its_events("cluster, JSONExtractString(row, 'subject')")
_NODE_AND_TIME = """
    cluster, JSONExtractString(row, 'short_node'),
    parseDateTime64BestEffort(JSONExtractString(row, 'time'), 6, 'UTC')
"""
_FROM_EVENTS = {
    "pod_rows": _PODS,
    "node_rows": f"(cluster, node, created_at) IN {_of_its_events(_NODE_AND_TIME, 'node_seen')}",
    "node_exit_rows": f"(cluster, node, deleted_at) IN {_of_its_events(_NODE_AND_TIME, 'node_deleted')}",
    "capacity_rows": f"(cluster, id) IN {_of_its_events('cluster, id')}",
    "health_rows": f"(cluster, id) IN {_of_its_events('cluster, id')}",
    "bill_rows": "concat('bill/', statement) IN "
    + _of_its_events("JSONExtractString(row, 'subject')", "billed"),
}
_BILLS = "subject IN " + _of_its_events("JSONExtractString(row, 'subject')", "billed")

_ITS_SAMPLES = "sample_copies WHERE import_id = {import_id:String}"
_CARD_HOURS = f"(SELECT cluster, gpu, toStartOfHour(time) FROM {_ITS_SAMPLES})"
# A sample changes what its neighbours stand for, as far as one and a half of the longest step.
_REACH_S = f"""
SELECT toUInt32(ceil(1.5 * max(step_s))) + 1 FROM sample_hours
WHERE (cluster, hour) IN (SELECT cluster, toStartOfHour(time) FROM {_ITS_SAMPLES})
"""
_CARD_HOURS_IN_REACH = f"""(
    SELECT DISTINCT cluster, gpu, toDateTime(3600 * arrayJoin(range(
        intDiv(greatest(toInt64(time) - {{reach_s:UInt32}}, 0), 3600),
        intDiv(toInt64(time) + {{reach_s:UInt32}}, 3600) + 1
    )), 'UTC') AS hour
    FROM {_ITS_SAMPLES}
)"""
_UNUSED_HOURS = f"""
(cluster, hour) IN (SELECT cluster, hour FROM {_CARD_HOURS_IN_REACH})
AND (cluster, hour) NOT IN (
    SELECT DISTINCT cluster, toStartOfHour(time) + arrayJoin([-3600, 0, 3600]) FROM sample_rows
)
AND (cluster, hour) NOT IN (SELECT DISTINCT cluster, hour FROM usage_rows)
"""


def erase_events(connection: Connection, import_id: str, began: datetime) -> None:
    given = _parameters(import_id, began)
    for table, changed in _FROM_EVENTS.items():
        delete(connection, table, f"{_SINCE_IT_BEGAN} AND {changed}", given)
    again = f"{_SUBJECTS} OR {_BILLS} OR (pod_uid != '' AND {_PODS})"
    connection.run(Command(f"INSERT INTO event_rows SELECT * FROM event_rows WHERE {again}", given))


def erase_samples(connection: Connection, import_id: str, began: datetime) -> None:
    given = _parameters(import_id, began)
    delete(connection, "wear_rows", f"{_SINCE_IT_BEGAN} AND (cluster, gpu, hour) IN {_CARD_HOURS}", given)
    delete(connection, "step_rows", f"(cluster, gpu, toStartOfHour(step)) IN {_CARD_HOURS}", given)
    again = f"(cluster, gpu, toStartOfHour(time)) IN {_CARD_HOURS}"
    connection.run(Command(f"INSERT INTO sample_rows SELECT * FROM sample_rows FINAL WHERE {again}", given))

    [(given["reach_s"],)] = fetch(connection, Query(_REACH_S, given)).rows
    delete(
        connection,
        "usage_rows",
        f"{_SINCE_IT_BEGAN} AND (cluster, gpu, hour) IN {_CARD_HOURS_IN_REACH}",
        given,
    )
    stale = f"SELECT DISTINCT cluster, hour, 1 FROM {_CARD_HOURS_IN_REACH}"
    connection.run(Command(f"INSERT INTO sample_hours (cluster, hour, arrived) {stale}", given))
    rollups.roll_up(connection)
    delete(connection, "sample_hours", _UNUSED_HOURS, given)


def erase_conditions(connection: Connection, cluster: str, ids: Sequence[str]) -> None:
    which = "cluster = {cluster:String} AND kind = 'condition' AND id IN {ids:Array(String)}"
    for at in range(0, len(ids), _IDS_AT_ONCE):
        delete(
            connection, "event_rows", which, {"cluster": cluster, "ids": list(ids[at : at + _IDS_AT_ONCE])}
        )


def _parameters(import_id: str, began: datetime) -> dict[str, object]:
    return {"import_id": import_id, "began": f"{began:%Y-%m-%d %H:%M:%S.%f}"}
