"""Runs the stages in this process, and passes their outputs on in memory."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime, timedelta

from msgspec.structs import replace

from schemas.correlation import Correlation
from schemas.events import Event
from schemas.events.alerts import Canary
from schemas.incidents import Incident
from streams.engine.conclusions import Stub
from streams.engine.correlator import Correlator
from streams.engine.memory import Memories
from streams.engine.state import Key, Revision
from streams.stages.pipeline import STAGES


class InProcessRunner:
    """Turns events into incidents without Kafka.

    `successors` maps an id that an incident had, or could have had, to the one that explains it now. It and
    `failed` are reset at each tick, so that a runner can go on for ever. `canaries` are those that came out
    of the last call.
    """

    def __init__(
        self, settings: Correlation, cooldown: timedelta = timedelta(0), memories: Memories | None = None
    ) -> None:
        self.correlator = Correlator(settings, STAGES, cooldown, memories)
        self.successors: dict[str, str] = {}
        self.failed: list[Key] = []
        self.canaries: list[Canary] = []

    def add(self, facts: Iterable[Event | Stub], now: datetime) -> list[Incident]:
        """Returns the incidents that the facts opened, revised or retracted."""
        return self._settle([Revision(f, 0) if isinstance(f, Stub) else Revision.of(f) for f in facts], now)

    def tick(self, now: datetime) -> list[Incident]:
        step = self.correlator.tick(now)
        self.successors, self.failed = step.successors, step.failed
        return self._settle(step.outputs, now)

    def _settle(self, revisions: list[Revision], now: datetime) -> list[Incident]:
        """Runs the stages in order. Nothing flows backwards, so one runs again only if it wrote to itself."""
        waiting: defaultdict[str, list[Revision]] = defaultdict(list)
        incidents = []
        while True:
            for revision in revisions:
                if isinstance(revision.fact, Incident):
                    incidents.append(replace(revision.fact, version=revision.version))
                else:
                    waiting[revision.fact.subject.partition("/")[0]].append(revision)
            stage = next((each for each in STAGES if each in waiting), None)
            if stage is None:
                break
            step = self.correlator.add(waiting.pop(stage), now)
            self.successors.update(step.successors)
            self.failed += step.failed
            revisions = step.outputs
        self.canaries = [each.fact for each in waiting[Canary.HOME] if isinstance(each.fact, Canary)]
        return incidents
