"""The long-running roles as processes, with a real broker that goes away and comes back."""

import sys

import pytest

from benchmarks.rig import until
from collectors.registry import COLLECTORS
from gpusleuth.doctor import examine
from schemas.settings import load_settings
from schemas.topics import Topic
from schemas.wire import unpack_events, unpack_samples
from sinks.kafka import ensure_topics, missing_topics
from tests.gpusleuth.roles import toy
from tests.services.roles import ANY_PORT, GPUSLEUTH, metric, ready, status
from tests.services.topics import records

pytestmark = pytest.mark.kafka

STUCK_WORKER = """
import threading
from gpusleuth.cli import main
from gpusleuth.roles import correlate
from streams.stages.pipeline import STAGES

STAGES["node"] = lambda _: threading.Event().wait()
correlate.stuck_after_s = lambda _: 2
main()
"""


def published(settings, topic, unpack):
    return [each for record in records(settings, topic) for each in unpack(record.value()).items]


def test_nothing_is_lost_while_the_broker_is_away(settings, own_broker, start):
    veteran = ready(start(*toy.COMMAND, "3", GPUSLEUTH_NODE__NAME="veteran"))
    until(lambda: metric(veteran, "gpusleuth_spool_items") == 0)
    own_broker.process.kill()
    try:
        assert veteran.stop() == 0, "its last words go unacknowledged"
        ready(start(*toy.COMMAND, "50", GPUSLEUTH_NODE__NAME="killed")).kill()
        heir = ready(start(*toy.COMMAND, "2", GPUSLEUTH_NODE__NAME="heir"))
        assert metric(heir, "gpusleuth_spool_items") == 1 + 100 + 4
    finally:
        own_broker.start()
    until(lambda: metric(heir, "gpusleuth_spool_items") == 0)
    assert metric(heir, "gpusleuth_kafka_up") == 1
    assert heir.stop() == 0

    counts = {"veteran": 3, "killed": 50, "heir": 2}
    names = {f"{name}-{number}" for name, count in counts.items() for number in range(count)}
    events = published(settings, Topic.GPU_EVENTS, unpack_events)
    assert {each.id for each in events} == names | {"veteran-goodbye", "heir-goodbye"}
    assert {each.gpu for each in published(settings, Topic.GPU_SAMPLES, unpack_samples)} == names
    assert len(records(settings, Topic.GPU_EVENTS)) < 10, "the backlog travels packed"


def test_the_worker_and_the_sink_say_how_they_are(settings, migrated, start):
    worker = start(*GPUSLEUTH, "correlate", "--health", ANY_PORT)
    sink = start(*GPUSLEUTH, "sink", "clickhouse", "--health", ANY_PORT)
    start(*toy.COMMAND, "1")
    until(lambda: metric(sink, "gpusleuth_stored_total", kind="incident_part"))
    until(lambda: metric(worker, "gpusleuth_worker_facts_total"))
    until(lambda: metric(worker, "gpusleuth_worker_partitions") == settings.topics.partitions)
    for role in (worker, sink):
        assert (status(role, "/healthz"), status(role, "/readyz"), role.stop()) == (200, 200, 0)


def test_a_worker_that_is_stuck_in_a_rule_is_not_alive(settings, start):
    worker = ready(start(sys.executable, "-c", STUCK_WORKER, "correlate", "--health", ANY_PORT))
    start(*toy.COMMAND, "1")
    until(lambda: status(worker, "/healthz") == 503)


def test_the_doctor_checks_the_topics_and_creates_none(settings, monkeypatch):
    def outcome(**flags):
        return dict(examine(lambda: load_settings(**flags)).findings)["kafka"].outcome

    monkeypatch.setitem(COLLECTORS, "node", lambda settings: toy.Toy(settings, []))
    assert outcome() == "warning"
    assert len(missing_topics(settings)) == len(Topic)
    ensure_topics(settings)
    assert (outcome(), outcome(topics={"partitions": 5})) == ("ok", "failure")
