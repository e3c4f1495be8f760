"""A worker with two toy stages: a pod's Event puts it in the incident that the Event's reason names.

The reason `pardon` takes the pod out again, `crowd` brings 10,000 pods, and `bug` makes the stage raise.
`smoke` stays open for a second after the worker first sees it.
"""

import logging
import os
import signal
import sys
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from threading import Lock

from schemas.events.pods import PodEvent
from schemas.incidents import AffectedPod, Cause, Incident, join
from schemas.settings import load_settings
from schemas.topics import Topic
from schemas.wire import unpack_incidents
from sinks.kafka import Publisher
from sinks.kafka.fencing import state_writer
from streams.engine.conclusions import Impact
from streams.engine.stage import Findings
from streams.runners import kafka
from streams.runners.kafka import batcher, waiting
from streams.runners.kafka.faust_internals import Consumer
from streams.runners.kafka.outbox import Outbox
from streams.runners.kafka.shard import Shard
from tests.services.topics import records

COMMAND = (sys.executable, "-m", "tests.streams.runners.toy")
CROWD = 10_000

_first_seen = {}


def event(pod, reason, **fields):
    fields = {"id": f"{pod}-{reason}", "time": datetime(2026, 11, 3, tzinfo=UTC), **fields}
    return PodEvent(namespace="ml", pod=pod, reason=reason, **fields)


def publish(settings, events):
    """Each event in a record of its own."""
    with Publisher(settings) as publisher:
        for each in events:
            publisher.add_events([each])


def incidents(settings):
    """The newest complete revision of each incident."""
    revisions = defaultdict(dict)
    for record in records(settings, Topic.INCIDENTS):
        for part in unpack_incidents(record.value()).items:
            revisions[part.incident.version, part.incident.id, part.parts][part.part] = part
    return {
        id: join(list(parts.values()))
        for (_, id, count), parts in sorted(revisions.items())
        if len(parts) == count
    }


def pods(settings):
    """The names of the pods in each visible incident."""
    return {id: {pod.name for pod in each.pods} for id, each in incidents(settings).items() if each.visible}


def pod_stage(facts):
    time.sleep(float(os.environ.get("TOY_DELAY_S", 0)))
    events = facts.of(PodEvent)
    reasons = {each.reason for each in events}
    if "bug" in reasons:
        raise ZeroDivisionError("the toy stage has a bug")
    return Findings([] if "pardon" in reasons else [_impact(each) for each in events])


def _impact(event):
    pod = AffectedPod(namespace=event.namespace, name=event.pod, uid="", role="origin")
    return Impact(id=event.id, to=f"incident/{event.reason}", time=event.time, pods=(pod,))


def incident_stage(facts):
    impacts = facts.of(Impact)
    if not impacts:
        return Findings()
    name = facts.subject.removeprefix("incident/")
    pods = [pod for impact in impacts for pod in impact.pods]
    if name == "crowd":
        pods += [
            AffectedPod(namespace="ml", name=f"rank-{each}", uid="", role="victim") for each in range(CROWD)
        ]
    last_news = _first_seen.setdefault(name, facts.tick.time) if name == "smoke" else impacts[-1].time
    quiet_at = last_news + timedelta(seconds=1)
    is_quiet = quiet_at <= facts.tick.time
    incident = Incident(
        id=name,
        cluster=facts.cluster,
        cause=Cause.UNKNOWN,
        severity="warning",
        confidence="low",
        state="resolved" if is_quiet else "open",
        started_at=impacts[0].time,
        last_seen_at=impacts[-1].time,
        pods=tuple(pods),
        trace_id="0" * 32,
        subject=facts.subject,
        root=impacts[0].id,
    )
    return Findings([incident], wake_at=None if is_quiet else quiet_at)


def _be_killed(moment):
    """Kills the process just `before` or `after` its first outputs are acknowledged.

    `midway` is after the first that follow a commit of some events.
    """
    send_outputs, commit, committed = Outbox.publish, Consumer.commit_offsets, set()

    async def commit_offsets(self, offsets):
        await commit(self, offsets)
        committed.update(each for each in offsets if each.topic.endswith(Topic.POD_EVENTS))

    async def publish(self, revisions):
        if moment != "before":
            await send_outputs(self, revisions)
        if revisions and (committed or moment != "midway"):
            os.kill(os.getpid(), signal.SIGKILL)

    Outbox.publish, Consumer.commit_offsets = publish, commit_offsets


def _freeze():
    """Stops the process with its first outputs in hand, until it gets SIGCONT."""
    save, first = Shard.save, Lock()

    def frozen_save(self):
        if first.acquire(blocking=False):
            logging.info("Freezing")
            os.kill(os.getpid(), signal.SIGSTOP)
        time.sleep(1)  # The signal may go to another thread first.
        return save(self)

    Shard.save = frozen_save


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(name)s %(message)s", level=logging.INFO)
    if moment := os.environ.get("TOY_KILLED"):
        _be_killed(moment)
    if os.environ.get("TOY_FROZEN"):
        _freeze()
    if os.environ.get("TOY_WAITING"):  # Every conclusion waits for good.
        waiting.BUSY_FACTS, waiting.ROUTINE_WAIT_S = 0, 3600
        waiting.is_routine = lambda fact: isinstance(fact, Impact)
    batcher._MOST_BYTES = 20_000  # so that a small backlog takes many batches
    kafka.run(load_settings(), {"pod": pod_stage, "incident": incident_stage}, state_writer)
