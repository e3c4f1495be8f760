"""Runs chDB in this process, and lets it write only while its disk has room.

When it cannot write a file it may still report success. Rows are then gone at the next start, and with a
table's definition left empty there is no next start.
"""

import sys
from contextlib import suppress
from errno import EDQUOT, EFBIG, ENOSPC
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryFile

import clickhouse_connect

from sinks.clickhouse.engine import DATABASE, Engine
from sinks.clickhouse.errors import StoreError, no_room
from sinks.clickhouse.operations import Operation, Query

_LEAST_ROOM_BYTES = 256 * 1024


class Embedded:
    def __init__(self, path: Path) -> None:
        self._folder = path.parent
        if "?" in str(path.resolve()):  # chDB would take the rest for options, and open another folder
            raise StoreError(f"Cannot keep the store in {self._folder}: chDB cannot open a path with ? in it")
        if not (path / f"metadata/{DATABASE}.sql").exists():
            self._require_room()
        _load_chdb()
        try:
            self._engine = Engine(partial(clickhouse_connect.get_client, interface="chdb", path=str(path)))
        except StoreError as error:
            raise type(error)(f"Cannot open the store in {self._folder}: {error}") from None

    def run(self, operation: Operation) -> bytes:
        if isinstance(operation, Query):
            return self._engine.run(operation)
        self._require_room()
        answer = self._engine.run(operation)
        self._require_room()  # If the disk filled up meanwhile, the caller must not count on what it wrote.
        return answer

    def close(self) -> None:
        self._engine.close()

    def _require_room(self) -> None:
        """Raises unless a trial file can be written. Free space says nothing of quotas and limits."""
        try:
            with TemporaryFile(dir=self._folder) as trial:
                trial.write(bytes(_LEAST_ROOM_BYTES))
        except OSError as error:
            reason = f"{self._folder}: {error.strerror}"
            if error.errno in (ENOSPC, EDQUOT, EFBIG):
                raise no_room(reason) from None
            raise StoreError(f"Cannot keep the store in {reason}") from None


def _load_chdb() -> None:
    """Imports chDB without pyarrow, which takes a sixth of a second and serves formats that we never use.

    If chDB cannot do without it, the driver imports both in the usual way.
    """
    if "pyarrow" in sys.modules:
        return
    sys.modules["pyarrow"] = None  # type: ignore[assignment]
    try:
        with suppress(ImportError):
            import_module("chdb.state")
    finally:
        del sys.modules["pyarrow"]
