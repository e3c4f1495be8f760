"""The private names of Faust and aiokafka that the worker relies on. These tests need no broker."""

import ast
import asyncio
import inspect
from importlib.metadata import version
from pathlib import Path

import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher
from faust.tables.recovery import Recovery
from faust.transport import consumer
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread

from schemas.settings import load_settings
from streams.runners.kafka import faust_internals
from streams.runners.kafka.app import App

# For each name, the library's classes and the code in them that the worker counts on.
RELIED_ON = {
    "_commit": [(consumer.ThreadDelegateConsumer, "async def _commit(self, offsets")],
    "_wait_next_records": [(consumer.Consumer, "records, active_partitions = await self._wait_next_records(timeout)")],
    "_to_message": [(consumer.Consumer, "to_message = self._to_message"), (consumer.Consumer, "to_message(tp, record)")],
    "_thread": [(consumer.ThreadDelegateConsumer, "self._thread = self._new_consumer_thread()")],
    "_ensure_consumer": [(AIOKafkaConsumerThread, "def _ensure_consumer(self) -> aiokafka.AIOKafkaConsumer")],
    "_fetcher": [(AIOKafkaConsumer, "self._fetcher = Fetcher(")],
    "_fetch_max_wait_ms": [(Fetcher, "self._fetch_max_wait_ms = "), (Fetcher, "self._fetch_max_wait_ms,")],
    "_fetch_min_bytes": [(Fetcher, "self._fetch_min_bytes = "), (Fetcher, "self._fetch_min_bytes,")],
    "_generation_id": [(Recovery, "self._generation_id = generation_id")],
}  # fmt: skip


@pytest.mark.parametrize("name", RELIED_ON)
def test_the_libraries_still_have_the_private_name(name):
    for owner, code in RELIED_ON[name]:
        is_there = code in inspect.getsource(owner)
        assert is_there, (
            f"{owner.__module__}.{owner.__name__} no longer has `{code}` (faust-streaming "
            f"{version('faust-streaming')}, aiokafka {version('aiokafka')}). Adapt the use of {name} in "
            "streams/runners/kafka/faust_internals.py, and then run the tests marked kafka."
        )


def test_only_one_file_uses_private_names_and_all_are_listed():
    folder = Path(faust_internals.__file__).parent
    found = {path.name: names for path in folder.glob("*.py") if (names := foreign_private_names(path))}
    assert found == {"faust_internals.py": set(RELIED_ON)}


def foreign_private_names(path):
    """The private attributes that the file uses but never sets on `self`, and the methods that it never calls."""
    nodes = list(ast.walk(ast.parse(path.read_text())))
    attributes = [each for each in nodes if isinstance(each, ast.Attribute)]
    public = ("KafkaError", "os")  # KafkaError._TIMED_OUT and os._exit are documented.
    used = {each.attr for each in attributes if ast.unparse(each.value) not in public}
    on_self = [each for each in attributes if ast.unparse(each.value) == "self"]
    classes = [each for each in nodes if isinstance(each, ast.ClassDef)]
    methods = {each.name for owner in classes for each in owner.body if hasattr(each, "name")}
    own = {each.attr for each in on_self if isinstance(each.ctx, ast.Store) or each.attr in methods}
    return {name for name in (used | methods) - own if name.startswith("_") and not name.endswith("__")}


def test_the_app_uses_our_consumer_and_makes_no_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    async def first_start():
        app = App(load_settings(kafka="127.0.0.1:1"))  # It is never started, so nothing connects.
        await app.on_first_start()
        return app.consumer

    assert isinstance(asyncio.run(first_start()), faust_internals.Consumer)
    assert list(tmp_path.iterdir()) == []
