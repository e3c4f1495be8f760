"""Holds the state of one key: its facts, and the outputs that were last sent for them."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime, timedelta

from msgspec import Struct
from msgspec.structs import replace

from schemas.facts import Fact
from schemas.incidents import Incident
from streams.engine.conclusions import Retraction, Stub
from streams.engine.stage import Findings
from streams.engine.state import Key, Place, Revision, Slot, Step, StoredRevision

STUB_LIFE = timedelta(days=30)
EPOCH = datetime.fromtimestamp(0, UTC)
SOON = EPOCH + timedelta(seconds=1)
NEVER = datetime.max.replace(tzinfo=UTC)

_MICROSECOND = timedelta(microseconds=1)

Output = Fact | Incident


class KeyMemory(Struct, gc=False):
    """One key's `facts` by id, and its `sent` outputs by id and receiver.

    `unevaluated` has the ids of the facts that the stage has not seen yet, with the entries that they
    replaced. Facts of the `irrelevant` kinds can wait there until another makes the stage run. `changes`
    has the entries that are new since it was last kept, and None for those that are gone.
    """

    key: Key
    facts: dict[str, StoredRevision] = {}
    sent: dict[Place, StoredRevision] = {}
    changes: dict[Place, StoredRevision | None] = {}
    unevaluated: dict[str, StoredRevision | None] = {}
    irrelevant: tuple[type[Fact], ...] = ()
    evaluated_at: datetime = EPOCH
    wake_at: datetime = NEVER
    review_at: datetime = NEVER

    @property
    def due_at(self) -> datetime:
        return min(self.wake_at, self.review_at)

    def by_place(self) -> list[tuple[Place, StoredRevision]]:
        return [*[((id, ""), entry) for id, entry in self.facts.items()], *self.sent.items()]

    def load(self, entries: Iterable[tuple[Place, StoredRevision | None]]) -> None:
        """Takes entries that are saved already. A later one replaces an earlier one, and None deletes it."""
        for place, entry in dict(entries).items():
            if entry and place[1]:
                self.sent[place] = entry
            elif entry:
                self.facts[place[0]] = entry

    def run_again(self, horizon: timedelta) -> None:
        """Has the next ticks run the stage: first if some output may not have left."""
        entries = [*self.facts.values(), *self.sent.values()]
        self.wake_at = EPOCH if any(each.unsure for each in entries) else SOON
        self.review_at = min((expiry(each, horizon) for each in entries), default=NEVER)

    def bare_facts(self) -> list[Fact]:
        return [entry.revision.fact for entry in self.facts.values()]  # type: ignore[misc]

    def add(self, revision: Revision, now: datetime) -> bool:
        """Stores the revision unless it is known or outdated, and returns whether it did."""
        id = revision.fact.id
        known = self.facts.get(id)
        if known and (revision.version < known.revision.version or revision == known.revision):
            return False
        self.unevaluated.setdefault(id, known)
        self.put(id, StoredRevision(revision, now))
        return True

    def can_wait(self, fact: Output) -> bool:
        """Whether neither the fact that was just added nor the one that it replaced bears on the outputs."""
        if not self.irrelevant:
            return False
        replaced = self.unevaluated[fact.id]
        changed = (fact, replaced.revision.fact) if replaced else (fact,)
        return all(isinstance(each, (Retraction, *self.irrelevant)) for each in changed)

    def put(self, id: str, entry: StoredRevision | None) -> None:
        if entry:
            self.facts[id] = entry
        else:
            del self.facts[id]
        self.changes[id, ""] = entry

    def doubt(self, place: Place) -> None:
        """Notes that an output may not have left, so that the next run repeats or retracts it."""
        if last := self.sent.get(place):
            self.sent[place] = self.changes[place] = replace(last, unsure=True)
            self.wake_at = EPOCH

    def send(self, findings: Findings, now: datetime, step: Step) -> None:
        """Replaces the outputs that changed, and retracts those that are gone."""
        wanted, sent = _by_place(findings), self.sent
        for place in sent.keys() - wanted.keys():
            wanted[place] = _retract(sent[place].revision.fact, findings.successors)
        for place, fact in wanted.items():
            last = sent.get(place)
            if last is None or last.unsure or last.revision.fact != fact:
                version = next_version(last.revision.version if last else 0, now)
                step.sent[Slot(*self.key, *place)] = revision = Revision(fact, version)  # type: ignore[arg-type]
                sent[place] = self.changes[place] = StoredRevision(revision, now)

    def accept(self, findings: Findings, now: datetime, horizon: timedelta) -> None:
        """Records the outputs as sent, without sending them."""
        wanted = _by_place(findings)
        for place in self.sent.keys() - wanted.keys():
            entry = self.sent[place]
            if not (_is_retraction(entry.revision.fact) and now - entry.at < horizon):
                del self.sent[place]
                self.changes[place] = None
        for place, fact in wanted.items():
            last = self.sent.get(place)
            if last is None or last.revision.fact != fact:
                revision = Revision(fact, last.revision.version if last else 0)  # type: ignore[arg-type]
                self.sent[place] = self.changes[place] = StoredRevision(revision, now)


class Memories:
    """The memories of a correlator's keys, all of them open. See `PackedMemories` for a large state."""

    def __init__(self) -> None:
        self._open: dict[Key, KeyMemory] = {}

    def __len__(self) -> int:
        return len(self._open)

    def __iter__(self) -> Iterator[Key]:
        return iter(self._open)

    def due_times(self) -> Iterator[tuple[Key, datetime]]:
        return ((key, memory.due_at) for key, memory in self._open.items())

    def open(self, key: Key) -> KeyMemory:
        """Returns the key's memory, which may be new. It must be given to `keep` before another is opened."""
        if (memory := self._open.get(key)) is None:
            memory = self._open[key] = KeyMemory(key)
        return memory

    def keep(self, memory: KeyMemory) -> None:
        """Takes the memory's changes, and forgets it if it is empty."""
        memory.changes = {}
        if not (memory.facts or memory.sent):
            del self._open[memory.key]


def expiry(entry: StoredRevision, horizon: timedelta) -> datetime:
    """Returns when an entry expires. That counts from its arrival, so no source's clock can age it."""
    return entry.at + (STUB_LIFE if isinstance(entry.revision.fact, Stub) else horizon)


def next_version(last: int, now: datetime) -> int:
    """Returns a version above `last`. It follows the clock, so it rises even after state is lost."""
    return max(last + 1, (now - EPOCH) // _MICROSECOND)


def _by_place(findings: Findings) -> dict[Place, Output]:
    return {
        (output.id, "incidents" if isinstance(output, Incident) else output.subject): output
        for output in findings.outputs
    }


def _is_retraction(fact: Output) -> bool:
    return isinstance(fact, Retraction) or (isinstance(fact, Incident) and not fact.visible)


def _retract(fact: Output, successors: Mapping[str, str]) -> Output:
    successor = successors.get(fact.id)
    if isinstance(fact, Incident):
        return fact.retracted(successor)
    return Retraction(id=fact.id, cluster=fact.cluster, to=fact.subject, successor=successor)
