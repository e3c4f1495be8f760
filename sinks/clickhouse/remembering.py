"""Answers a repeated query from memory. Reports that share a page ask many of the same."""

import msgspec

from sinks.clickhouse.operations import Connection, Operation, Query


class Remembering:
    """A connection for one request. It misses what others write after it has answered a query."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._answers: dict[bytes, bytes] = {}

    def run(self, operation: Operation) -> bytes:
        if not isinstance(operation, Query):
            self._answers.clear()
            return self._connection.run(operation)
        if (key := msgspec.json.encode(operation)) not in self._answers:
            self._answers[key] = self._connection.run(operation)
        return self._answers[key]

    def close(self) -> None:
        """Leaves the connection open for its owner."""
