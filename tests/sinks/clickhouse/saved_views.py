"""Spares the tests of a finished store the planning of its dearest views, which is most of a report's time."""

from sinks.clickhouse import schema, views
from sinks.clickhouse.operations import Command

# None depends on prices. Each comes after those that it reads.
_DEAREST = ("usage", "_node_hours", "_billed_hours", "_losses")


def save_views(store):
    """Runs each once, and makes it give those rows from now on, whatever is written later."""
    stamp = views.stamp(schema.migrations()[-1].number)
    for name in _DEAREST:
        saved = views.ViewDefinition(name, None, f"SELECT * FROM saved_{name}")
        for sql in (
            f"CREATE TABLE saved_{name} ENGINE = StripeLog AS SELECT * FROM {name}",
            *saved.statements(stamp),
        ):
            store._connection.run(Command(sql))
