"""The workers lose their state, and get it back from the store."""

from datetime import UTC, datetime, timedelta

import pytest
from confluent_kafka.admin import AdminClient

from benchmarks.fleet import Fleet
from benchmarks.pipeline.scenario import timeless
from benchmarks.rig import until
from schemas.topics import EVENT_TOPICS, STORE_SINK, WORKERS, Layout, Topic
from sinks.kafka import Publisher
from sinks.kafka.groups import Group
from streams.runners.in_process import InProcessRunner
from tests.services.roles import GPUSLEUTH
from tests.services.topics import DOOMED, is_correlated, lag
from tests.streams.runners import toy

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("topics", "migrated")]


def verdicts(incidents):
    return {each.id: timeless(each) for each in incidents if each.visible}


def test_an_emptied_changelog_stops_the_workers_until_a_rebuild(settings, start):
    fleet = Fleet(8, datetime.now(UTC) - timedelta(minutes=10), haste=20)
    events = []

    def publish_until(second):
        news = [event for load in fleet.run_until(second) for event in load.events]
        events.extend(news)
        with Publisher(settings) as publisher:
            publisher.add_events(news)
        until(lambda: not worker.running or is_correlated(settings))

    sink, worker = start(*GPUSLEUTH, "sink", "clickhouse"), start(*GPUSLEUTH, "correlate")
    publish_until(60)
    until(lambda: lag(settings, STORE_SINK, (*EVENT_TOPICS, Topic.INCIDENTS)) == 0)
    assert sink.stop() == 0
    publish_until(90)  # which the store never gets
    assert worker.stop() == 0

    admin, state = AdminClient({"bootstrap.servers": settings.kafka}), Layout(settings).name(Topic.STATE)
    admin.delete_topics([state])[state].result()
    until(lambda: state not in admin.list_topics(timeout=60).topics)
    worker = start(*GPUSLEUTH, "correlate", **DOOMED)
    assert worker.status() == 1
    assert "state is missing" in worker.log
    assert "Traceback" not in worker.log

    until(lambda: not Group(Layout(settings), WORKERS).members())
    rebuild = start(*GPUSLEUTH, "correlate", "--rebuild")
    assert rebuild.status() == 0, rebuild.log
    worker = start(*GPUSLEUTH, "correlate")
    publish_until(150)

    expected = verdicts(InProcessRunner(settings.correlation).add(events, datetime.now(UTC)))
    assert len(expected) > 10
    until(lambda: verdicts(toy.incidents(settings).values()) == expected)
