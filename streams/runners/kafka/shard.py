"""Holds one partition's correlator, and its changes since they were last saved."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path

import schemas
import streams
from schemas.correlation import Correlation
from schemas.facts import digest
from streams.engine.correlator import COOLDOWN_PER_FACT, Correlator
from streams.engine.packing import PackedMemories
from streams.engine.stage import Stage
from streams.engine.state import Key, Revision, Slot, Step
from streams.runners.kafka import metrics
from streams.runners.kafka.changelog import Changelog

_FACTS_IN_A_TICK = 1000


class Shard:
    """One partition's state. It is committed in this order, and each step is acknowledged before the next:

    1. `save` writes the changes, and a list of the outputs. A successor sends those again, or retracts them
       if by then they no longer follow. A worker that has been fenced gets no further.
    2. The outputs are sent. The next `save` replaces the list.
    3. The offsets of the input are committed.
    """

    def __init__(self, changelog: Changelog, settings: Correlation, stages: Mapping[str, Stage]) -> None:
        """Blocks while it reads the partition's state."""
        saved = changelog.read()
        self.memories = PackedMemories(settings.horizon, name_of_rules(settings), saved.pieces)
        self.correlator = Correlator(settings, stages, COOLDOWN_PER_FACT, self.memories)
        self.correlator.doubt(saved.unsent)
        self._changelog = changelog
        self._unsent: dict[Slot, Revision] = {}
        self._has_saved_a_list = bool(saved.unsent)

    @property
    def has_outputs(self) -> bool:
        return bool(self._unsent)

    @property
    def has_changes(self) -> bool:
        return bool(self.memories.unsaved) or self._has_saved_a_list

    def add(self, batch: Mapping[Key, Sequence[Revision]], now: datetime) -> Step:
        return self._note(self.correlator.add_by_key(batch, now))

    def tick(self, now: datetime) -> Step:
        return self._note(self.correlator.tick(now, _FACTS_IN_A_TICK))

    def save(self) -> list[Revision]:
        """Writes the changes, blocking, and returns the outputs. They must be sent before the next call."""
        sent, self._unsent = self._unsent, {}
        self._changelog.write(self.memories.unsaved, list(sent))
        self.memories.unsaved, self._has_saved_a_list = {}, bool(sent)
        return list(sent.values())

    def _note(self, step: Step) -> Step:
        metrics.RULE_FAILURES.inc(len(step.failed))
        self._unsent |= step.sent
        return step


def name_of_rules(settings: Correlation) -> str:
    """Returns a name that changes with the settings and the code, since either can change a key's outputs."""
    return digest(settings.model_dump_json(), _name_of_code(), size=4)


@cache
def _name_of_code() -> str:
    folders = (Path(package.__path__[0]) for package in (schemas, streams))
    files = (file for folder in folders for kind in ("*.py", "*.toml") for file in sorted(folder.rglob(kind)))
    return digest(*(file.read_text(encoding="utf-8") for file in files))
