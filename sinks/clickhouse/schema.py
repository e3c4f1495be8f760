"""Brings a store's tables and views up to date with this release and with the retention settings.

1. The migrations that the store lacks change its tables.
2. The views are created, or replaced, with the text in `views/`.
3. Those migrations' backfills run. The materialized views exist by then, so no row falls between the two.

ClickHouse has no transactions for schema changes, so nothing is locked. Every statement can be repeated, and
a step is recorded after its last one: a process that follows one that was killed only repeats work. One that
races another skips the migrations that the other has recorded, and stops if the other is a newer release.
"""

import re
from importlib.resources import files
from typing import NamedTuple

import msgspec

from schemas.settings import Retention
from sinks.clickhouse import views
from sinks.clickhouse.errors import StoreError, StoreUnavailableError
from sinks.clickhouse.operations import Command, Connection, Insert, Query, fetch
from sinks.clickhouse.retention import days_kept, lengthen

_LEDGER = """
CREATE TABLE IF NOT EXISTS schema_migrations (
    number UInt32, name String, applied_at DateTime('UTC') DEFAULT now()
) ENGINE = ReplacingMergeTree ORDER BY number
"""
_AWAITS_BACKFILL = " (awaits its backfill)"  # It follows the migration's name in the ledger.
_STATE = """
SELECT
    groupArray((number, name)),
    (SELECT groupArray((name, comment)) FROM system.tables WHERE database = currentDatabase())
FROM schema_migrations
"""
_STATE_OF_MIGRATIONS = "SELECT groupArray((number, name)), [] FROM schema_migrations"
_KEYWORD = re.compile(r"^[A-Z]+", re.MULTILINE)
_OVERWRITES = re.compile(r"\bMODIFY\b")


class Migration(NamedTuple):
    """A numbered change to the tables. Its `INSERT`s are its backfill, and see the newest tables."""

    number: int
    name: str
    statements: list[str]

    @property
    def backfill(self) -> list[str]:
        return [each for each in self.statements if _KEYWORD.findall(each)[0] == "INSERT"]

    @property
    def table_changes(self) -> list[str]:
        return [each for each in self.statements if each not in self.backfill]


class _SchemaState(NamedTuple):
    """The migrations that changed the tables, those that are also backfilled, and each view's comment."""

    applied: set[int]
    complete: set[int]
    comments: dict[str, str]


def migrations() -> list[Migration]:
    """Reads `migrations/NUMBER_what_it_does.sql`. A semicolon and a blank line end a statement."""
    found = []
    for file in (files(__package__) / "migrations").iterdir():
        if file.name.endswith(".sql"):
            number, _, name = file.name.removesuffix(".sql").partition("_")
            statements = filter(_KEYWORD.search, file.read_text(encoding="utf-8").split(";\n\n"))
            found.append(Migration(int(number), name, list(statements)))
    return sorted(found)


def prepare(connection: Connection, retention: Retention) -> None:
    """Creates or migrates the store, and deletes no row. It takes two queries when there is nothing to do."""
    known = migrations()
    before = after = days_kept(connection)
    if "schema_migrations" not in before:
        connection.run(Command(_LEDGER))
    if not _is_current(state := _read_state(connection, known), known):
        _change_tables(connection, known, state)
        if not _create_views(connection, known):
            _replace_views(connection, known)
        _backfill(connection, known)
        after = days_kept(connection)
    lengthen(connection, retention, after, new=after.keys() - before.keys())


def require_current(connection: Connection, place: str) -> None:
    """Raises unless the store is up to date. A role may wait, since another may be about to prepare it."""
    if not fetch(connection, Query("EXISTS TABLE schema_migrations")).rows[0][0]:
        raise no_store(place)
    known = migrations()
    if not _is_current(_read_state(connection, known), known):
        raise StoreUnavailableError(
            f"The store {place} is from an earlier release. Bring it up to date with `gpusleuth migrate` "
            "and the same --store. Earlier releases cannot open it after that."
        )


def no_store(place: str) -> StoreUnavailableError:
    return StoreUnavailableError(
        f"There is no store {place}. Check --store and GPUSLEUTH_STORE, "
        "or make one with `gpusleuth import`, `up` or `migrate`."
    )


def _read_state(connection: Connection, known: list[Migration], sql: str = _STATE) -> _SchemaState:
    """Raises if a newer release has begun to migrate the store."""
    [(records, comments)] = fetch(connection, Query(sql)).rows
    state = _SchemaState(
        applied={number for number, _ in records},
        complete={number for number, name in records if not name.endswith(_AWAITS_BACKFILL)},
        comments=dict(comments),
    )
    for what, stored, ours in (
        ("migration", max(state.applied, default=0), known[-1].number),
        ("views of version", max(map(views.version_in, state.comments.values()), default=0), views.VERSION),
    ):
        if stored > ours:
            raise StoreError(
                f"The store was written by a newer gpusleuth: it has {what} {stored}, and this release "
                f"knows them up to {ours}. Upgrade gpusleuth, or choose another store with --store."
            )
    return state


def _applied(connection: Connection, known: list[Migration]) -> set[int]:
    """It leaves out the views, which take most of the time to read."""
    return _read_state(connection, known, _STATE_OF_MIGRATIONS).applied


def _is_current(state: _SchemaState, known: list[Migration]) -> bool:
    return all(migration.number in state.complete for migration in known) and _has_our_views(state, known)


def _has_our_views(state: _SchemaState, known: list[Migration]) -> bool:
    stamps = {state.comments.get(view.name) for view in views.definitions()}
    return stamps == {views.stamp(known[-1].number)} and state.comments.keys().isdisjoint(views.RETIRED)


def _change_tables(connection: Connection, known: list[Migration], state: _SchemaState) -> None:
    """Runs the migrations that `state` lacks, except for their backfills.

    A `MODIFY` undoes what later migrations made of the same column, so no statement is run once another
    process has recorded its migration. If that process gets ahead even so, between the check and the
    statement, all that follows is done again.
    """
    is_repairing = False
    for migration in (each for each in known if each.number not in state.applied):
        for statement in migration.table_changes:
            if not is_repairing and migration.number in _applied(connection, known):
                break
            connection.run(Command(statement))
            if _OVERWRITES.search(statement):
                is_repairing |= max(_applied(connection, known), default=0) > migration.number
        else:
            # A second record could replace the one that says that its backfill is done.
            if not is_repairing or migration.number not in _applied(connection, known):
                _record(connection, migration, _AWAITS_BACKFILL if migration.backfill else "")


def _create_views(connection: Connection, known: list[Migration]) -> bool:
    """Gives a store that has no views its first, and says whether that was all it needed.

    This overwrites nothing, so it need not look for a newer release before each view.
    """
    if _read_state(connection, known).comments.keys() & {view.name for view in views.definitions()}:
        return False
    stamp = views.stamp(known[-1].number)
    for view in views.definitions():
        connection.run(Command(view.creation(stamp)))
    return _has_our_views(_read_state(connection, known), known)


def _replace_views(connection: Connection, known: list[Migration]) -> None:
    """Stops as soon as a newer release shows in the store.

    If that release gets ahead between the check and the statement, one view gets the older text. It gets the
    older stamp with it, so the newer release replaces it again when it next prepares the store.
    """
    stamp = views.stamp(known[-1].number)
    drops = [f"DROP VIEW IF EXISTS {name}" for name in views.RETIRED]
    for statements in (*(view.statements(stamp) for view in views.definitions()), drops):
        _read_state(connection, known)
        for statement in statements:
            connection.run(Command(statement))


def _backfill(connection: Connection, known: list[Migration]) -> None:
    for migration in known:
        if migration.backfill and migration.number not in _read_state(connection, known).complete:
            for statement in migration.backfill:
                connection.run(Command(statement))
            _record(connection, migration)


def _record(connection: Connection, migration: Migration, remark: str = "") -> None:
    record = {"number": migration.number, "name": migration.name + remark}
    connection.run(Insert("schema_migrations", msgspec.json.encode(record)))
