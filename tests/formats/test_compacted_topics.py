"""The compacted topics of earlier releases, read from a real broker as a worker and a sink read them."""

import pytest
from confluent_kafka import Producer

from benchmarks.rig import until
from schemas.topics import Layout, Topic
from sinks.kafka import open_feed
from sinks.kafka.fencing import state_writer
from streams.runners.kafka.changelog import Changelog
from tests.formats.examples import as_known_to, meaning
from tests.formats.readers import (
    GENERATIONS,
    PAGER,
    TRACER,
    entries_of,
    recorded_meaning,
    records,
    remembered,
)

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("topics")]


def first_ledger(settings, reader):
    with open_feed(settings, reader, [Topic.INCIDENTS]) as feed:
        return next(each for each in until(lambda: feed.read(0.1)) if each.entries)


@pytest.mark.parametrize("generation", GENERATIONS, ids=lambda each: each.name)
def test_state_and_ledgers_are_opened_whole(settings, generation):
    producer = Producer({"bootstrap.servers": settings.kafka})
    for topic, key, value in records(generation):
        if key:
            producer.produce(Layout(settings).name(topic), value, key, partition=0)
    assert producer.flush(30) == 0

    state, converted = (entries_of(Changelog(settings, 0, state_writer).read()) for _ in range(2))
    assert converted == state
    ledgers = remembered(first_ledger(settings, PAGER), first_ledger(settings, TRACER))
    then = recorded_meaning(generation, "records")
    for name, now in (("state", state), ("ledgers", ledgers)):
        assert as_known_to(then[name], meaning(now)) == then[name]
