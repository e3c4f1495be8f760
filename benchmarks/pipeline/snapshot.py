"""Encodes a key's whole state as one value, and loads the state that the other runners start from."""

import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from streams.engine.state import Key, Slot, StoredRevision

BROKERS = os.environ.get("GPUSLEUTH_KAFKA", "")
PREFIX = os.environ.get("GPUSLEUTH_TOPICS__PREFIX", "")
FACTS, INCIDENTS = "facts", "incidents"

decode_state = msgspec.json.Decoder(list[tuple[Slot, StoredRevision]]).decode


def encode_state(entries: Iterable[tuple[Slot, StoredRevision]]) -> bytes:
    return msgspec.json.encode(list(entries))


def name_of(key: Key) -> str:
    return "/".join(key)


def load_snapshot(path: str) -> dict[str, bytes]:
    return msgspec.msgpack.decode(Path(path).read_bytes(), type=dict[str, bytes])
