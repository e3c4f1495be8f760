"""Migrations, retention, and what happens to rows as they age."""

import re
from contextlib import closing
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from gpusleuth.queries.events import find_events
from schemas.samples import Sample
from schemas.settings import Retention, Settings, load_settings
from sinks.clickhouse import Store, StoreError, open_store, schema
from sinks.clickhouse.copies import delete
from sinks.clickhouse.folder import Folder
from sinks.clickhouse.operations import Command, Insert
from sinks.clickhouse.rows import event_row
from tests.examples import NOON, xid
from tests.history import holder, samples
from tests.sinks.clickhouse.relayed import Relayed, dying_before

pytestmark = pytest.mark.clickhouse

EVENT_TABLES = ["event_rows", "event_copies", "import_rows"]
UNSET = (
    dict.fromkeys(EVENT_TABLES, 90)
    | dict.fromkeys(["sample_rows", "sample_copies"], 35)
    | dict.fromkeys(["incident_parts", "incident_starts", "health_rows", "wear_rows"], 400)
    | dict.fromkeys(
        [
            "usage_rows",
            "pod_rows",
            "node_rows",
            "node_exit_rows",
            "bill_rows",
            "capacity_rows",
            "sample_hours",
        ],
        800,
    )
)


def days_kept(store):
    tables = store.query(
        "SELECT name, engine_full FROM system.tables WHERE database = currentDatabase()"
    ).rows
    return {name: int(days[1]) for name, engine in tables if (days := re.search(r"Day\((\d+)\)", engine))}


def add_days_ago(store, days, event, **columns):
    row = event_row(event) | {"stored_at": datetime.now(UTC) - timedelta(days=days)} | columns
    store._connection.run(Insert("event_rows", msgspec.json.encode(row)))


def test_migrations_are_numbered_without_gaps():
    numbers = [migration.number for migration in schema.migrations()]
    assert numbers == list(range(1, len(numbers) + 1))


@pytest.mark.parametrize(
    "statement", ["", "MODIFY COLUMN", "EXISTS gpu_holders", "EXISTS pod_rows_from_events"]
)
def test_migrating_survives_being_killed_and_then_overtaken(tmp_path, statement):
    def overtake(operation):
        if isinstance(operation, Command) and statement in operation.sql:
            schema.prepare(connection, Retention())

    with closing(Folder(tmp_path, serve=False)) as connection:
        with pytest.raises(KeyboardInterrupt):
            schema.prepare(dying_before("EXISTS incident_parts", connection), Retention())
        schema.prepare(Relayed(connection, overtake), Retention())
        store = Store(connection)
        assert store.query("SELECT countIf(unallocated) FROM gpu_holders").rows == [[0]]
        assert store.query("SELECT count() FROM schema_migrations FINAL").rows == [[len(schema.migrations())]]


def test_a_process_that_falls_behind_in_migrating_takes_nothing_from_the_one_ahead(tmp_path):
    """Migration 4 gives holders a type that lacks `unallocated`."""

    def overtake(operation):
        if "event_rows" in getattr(operation, "sql", "") and not ahead:
            schema.prepare(connection, Retention())
            ahead.append(Store(connection))
            ahead[0].add_samples(samples("g", 0, 1, holder("ml/stray", unallocated=True)))

    with closing(Folder(tmp_path, serve=False)) as connection:
        ahead = []
        schema.prepare(Relayed(connection, overtake), Retention())
        assert ahead[0].query("SELECT pod, unallocated FROM gpu_holders").rows == [["stray", True]]


def test_an_up_to_date_store_opens_in_two_queries_and_a_newer_one_is_refused(store):
    operations = []
    schema.prepare(Relayed(store._connection, operations.append), Retention(**Retention().model_dump()))
    assert len(operations) == 2

    store._connection.run(Insert("schema_migrations", b'{"number": 999, "name": "from_the_future"}'))
    with pytest.raises(StoreError, match="newer gpusleuth: it has migration 999"), open_store(Settings()):
        pass


def test_opening_lengthens_a_retention_that_somebody_set_and_shortens_none(
    store, monkeypatch, tmp_path, caplog
):
    (tmp_path / "gpusleuth.toml").write_text("[retention]\nevents_days = 36500\nsamples_days = 7\n")
    with monkeypatch.context() as configured:
        configured.setenv("GPUSLEUTH_CONFIG", str(tmp_path / "gpusleuth.toml"))
        with open_store(load_settings()):
            add_days_ago(store, 200, xid())
    with open_store(load_settings()):
        store._connection.run(Command("OPTIMIZE TABLE event_rows FINAL"))
    assert days_kept(store) == UNSET | dict.fromkeys(EVENT_TABLES, 36500)
    assert find_events(store) == [xid()]
    assert "retention.samples_days is 7, but the store keeps more" in caplog.text


def test_a_new_store_takes_the_retention_in_the_settings():
    with open_store(Settings(retention=Retention(incidents_days=7))) as store:
        shorter = dict.fromkeys(["incident_parts", "incident_starts", "health_rows", "wear_rows"], 7)
        assert days_kept(store) == UNSET | shorter


def test_a_table_that_a_migration_adds_keeps_its_rows_as_long_as_the_others_of_its_setting(store):
    store.retain(Retention(events_days=7))
    store._connection.run(Command("DROP TABLE event_copies SYNC"))
    delete(store._connection, "schema_migrations", "name = 'record_imports'", {})
    with open_store(Settings()):
        assert days_kept(store) == UNSET | dict.fromkeys(EVENT_TABLES, 7)


def test_retention_counts_from_storing_so_years_of_old_history_can_be_imported(store):
    times = [NOON.replace(year=2015) + timedelta(days=20 * step) for step in range(110)]
    store.add_samples([Sample(time=time, node="n", gpu="g") for time in times])
    store.add_events([xid("from 2015", time=times[0])])
    add_days_ago(store, 91, xid("stored long ago"))
    store._connection.run(Command("OPTIMIZE TABLE event_rows FINAL"))
    assert [event.id for event in find_events(store)] == ["from 2015"]
    assert store.query("SELECT count() FROM gpu_samples").rows == [[110]]


def test_versions_stored_weeks_apart_still_give_one_row(store):
    corrected = xid("tie", time=NOON.replace(month=1))
    add_days_ago(store, 0, corrected)
    add_days_ago(store, 30, xid("tie"))
    add_days_ago(store, 30, xid("storm", count=9))
    add_days_ago(store, 0, xid("storm", count=1))
    assert find_events(store) == [corrected, xid("storm", count=9)]
    assert find_events(store, since=NOON) == [xid("storm", count=9)]


def test_a_kind_from_a_newer_release_costs_only_itself(store, caplog):
    add_days_ago(store, 0, xid("new"), body='{"kind": "not_invented_yet"}')
    store.add_events([xid()])
    assert find_events(store) == [xid()]
    assert "Left out 1 stored rows" in caplog.text
