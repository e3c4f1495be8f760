"""Answers a query that a test's store has answered before. To plan a report takes ClickHouse a second."""

import os
from hashlib import sha256
from threading import Lock

import msgspec

from sinks.clickhouse.operations import Query


def remember_answers(store, folder):
    """Keeps the answers of an embedded store in `folder`, which copies of the same store may share.

    An answer is reused only for the same SQL and parameters after the same writes, by whichever process.
    A user's own SQL always runs, and so does SQL on the system's tables, which change without a write.
    It is only for a store of imported files, whose answers do not change as time passes.
    """
    owner = store._connection._claim()
    run, lock, writes = owner.run, Lock(), sha256()

    def run_or_recall(operation):
        if isinstance(operation, Query) and (operation.readonly or "system." in operation.sql):
            return run(operation)
        request = msgspec.json.encode(operation)
        with lock:
            if not isinstance(operation, Query):
                writes.update(request)
                return run(operation)
            answer = folder / sha256(writes.digest() + request).hexdigest()
            if not answer.exists():
                draft = answer.with_suffix(f".{os.getpid()}")
                draft.write_bytes(run(operation))
                draft.rename(answer)
            return answer.read_bytes()

    owner.run = run_or_recall
