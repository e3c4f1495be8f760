"""Packed memories give the outputs that open ones give, and a restart from their pieces changes nothing."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from benchmarks.fleet import Fleet
from schemas.correlation import Correlation
from schemas.wire import MAX_RECORD_BYTES
from streams.engine.conclusions import Impact
from streams.engine.correlator import Correlator
from streams.engine.packing import PackedMemories
from streams.engine.stage import Findings
from streams.engine.state import Key, Revision
from streams.runners.in_process import InProcessRunner
from streams.runners.kafka.changelog import decoded, encoded
from tests.streams.runners.toy import event

NOON = datetime(2026, 11, 3, 12, tzinfo=UTC)
RULES = Correlation(horizon=timedelta(minutes=40))
A = Key("default", "pod/ml/a")


class Topic(dict):
    """The latest records, and memories that start from them."""

    memories = None

    def restarted(self, rules="first"):
        if self.memories is not None:
            self.update(encoded(self.memories.unsaved))
        pieces = decoded({name: value for name, value in self.items() if value}).pieces
        self.memories = PackedMemories(RULES.horizon, rules, pieces)
        return self.memories


def echoing(runs):
    def stage(facts):
        runs.append(len(facts.all))
        return Findings([Impact(id=each.id, to="incident/a", time=each.time) for each in facts.all])

    return {"pod": stage}


def notices(count, pod="a"):
    return [Revision.of(event(pod, str(number))) for number in range(count)]


def test_restarts_and_packing_change_no_incident_and_no_entry():
    fleet, topic = Fleet(2, NOON, haste=4, job_size=2, distributed=True), Topic()
    plain, packed, incidents = InProcessRunner(RULES), None, 0
    for second in range(0, 7200, 200):
        if second % 600 == 0:
            packed = InProcessRunner(RULES, memories=topic.restarted())
        now = NOON + timedelta(seconds=second)
        events = [each for load in fleet.run_until(second) for each in load.events]
        expected, found = (
            {(each.id, each.version): each for each in (*runner.add(events, now), *runner.tick(now))}
            for runner in (plain, packed)
        )
        assert found == expected
        incidents += len(found)

    assert incidents > 50
    expected, found = (
        {slot: entry for key in each.correlator for slot, entry in each.correlator.entries(key)}
        for each in (plain, packed)
    )
    assert found == expected


@pytest.mark.parametrize(("rules", "reruns"), [("first", []), ("second", [3])])
def test_a_restart_runs_a_key_again_only_under_other_rules_and_only_once(rules, reruns):
    runs, topic = [], Topic()
    Correlator(RULES, echoing([]), memories=topic.restarted()).add(notices(3), NOON)
    for _ in range(2):
        assert Correlator(RULES, echoing(runs), memories=topic.restarted(rules)).tick(NOON).outputs == []
    assert runs == reruns


def test_a_doubt_about_an_output_outlasts_another_restart():
    topic = Topic()
    doubted, _ = Correlator(RULES, echoing([]), memories=topic.restarted()).add(notices(2), NOON).sent
    Correlator(RULES, echoing([]), memories=topic.restarted()).doubt([doubted])
    assert list(Correlator(RULES, echoing([]), memories=topic.restarted()).tick(NOON).sent) == [doubted]


def test_a_fact_that_waited_for_its_keys_cooldown_gives_its_output_after_a_restart():
    topic, review_at, second = Topic(), NOON + RULES.horizon, timedelta(seconds=1)
    *first, busy, last = notices(700)
    correlator = Correlator(RULES, echoing([]), second / 100, topic.restarted())
    correlator.add(first, NOON)
    correlator.add([busy], review_at - second)
    assert correlator.add([last], review_at - second).outputs == []

    correlator = Correlator(RULES, echoing([]), second / 100, topic.restarted())
    outputs = [each.fact.id for n in range(10) for each in correlator.tick(review_at + n * second).outputs]
    assert outputs == [last.fact.id]


def test_a_large_key_is_stored_in_pieces_and_a_change_to_it_costs_little():
    chance, topic = random.Random(0), Topic()
    noisy = [Revision.of(replace(each.fact, raw=chance.randbytes(5000).hex())) for each in notices(200)]
    Correlator(RULES, echoing([]), memories=topic.restarted()).add(noisy, NOON)
    correlator = Correlator(RULES, echoing([]), memories=topic.restarted())
    assert len(topic) > 2
    assert max(map(len, topic.values())) < MAX_RECORD_BYTES

    correlator.add([Revision.of(event("a", "more"))], NOON)
    assert sum(map(len, topic.memories.unsaved.values())) < 500
    assert len(Correlator(RULES, echoing([]), memories=topic.restarted()).entries(A)) == 402


def test_a_fact_that_keeps_changing_does_not_grow_its_key():
    topic = Topic()
    correlator = Correlator(RULES, echoing([]), memories=topic.restarted())
    correlator.add(notices(10), NOON)
    for count in range(2, 200):
        correlator.add([Revision.of(event("a", "0", count=count))], NOON)
    assert len(topic.memories.pieces_of([A])) <= 11


def test_an_entry_that_cannot_be_read_back_costs_only_itself(caplog):
    topic = Topic()
    endless = Impact(id="endless", to=A.subject, time=NOON, gpu_hours_lost=float("inf"))
    stages = {"pod": lambda _: Findings()}
    Correlator(RULES, stages, memories=topic.restarted()).add([Revision(endless, 1), *notices(2)], NOON)

    entries = Correlator(RULES, stages, memories=topic.restarted()).entries(A)
    assert [slot.id for slot, _ in entries] == ["a-0", "a-1"]
    assert "Passed over an entry of pod/ml/a" in caplog.text
    caplog.clear()
