"""One worker at a time, on a real broker, with toy stages."""

import signal

import msgspec
import pytest

from benchmarks.rig import until
from schemas.topics import WORKERS, Layout, Topic
from schemas.wire import MAX_RECORD_BYTES, pack, unpack_events, unpack_incidents
from sinks.kafka.groups import Group
from streams.runners.kafka.changelog import BEGINNING
from tests.services.topics import DOOMED, is_correlated, produce, records
from tests.streams.runners import toy
from tests.streams.runners.toy import event, incidents, pods, publish

pytestmark = [pytest.mark.kafka, pytest.mark.usefixtures("topics")]


def pieces_written(settings):
    return sorted(record.key() for record in records(settings, Topic.STATE) if b'"pod/' in record.key())


def dead_letters(settings):
    return [(each.value(), dict(each.headers())) for each in records(settings, Topic.DEAD_LETTERS)]


def test_events_become_incidents_which_a_tick_resolves(settings, start):
    publish(settings, [event("a", "fire"), event("b", "fire"), event("c", "flood")])
    worker = start(*toy.COMMAND)
    until(lambda: pods(settings) == {"fire": {"a", "b"}, "flood": {"c"}})

    publish(settings, [event("d", "smoke")])
    until(lambda: (smoke := incidents(settings).get("smoke")) and smoke.state == "resolved")
    parts = (
        part for each in records(settings, Topic.INCIDENTS) for part in unpack_incidents(each.value()).items
    )
    opened, resolved = (part.incident for part in parts if part.incident.id == "smoke")
    assert opened.state == "open"
    assert 0 < opened.version < resolved.version
    places = {record.partition() for record in records(settings, Topic.INCIDENTS)}
    assert places == {Layout(settings).incident_partition("default")}

    until(lambda: is_correlated(settings))
    written = pieces_written(settings)
    publish(settings, [event("a", "fire")])
    until(lambda: is_correlated(settings))
    assert pieces_written(settings) == written != [], "a repeated event changes no state"

    assert worker.stop() == 0
    assert "Traceback" not in worker.log
    assert list(worker.folder.iterdir()) == []


def test_bad_and_misplaced_records_cost_only_themselves(settings, start):
    good = [msgspec.to_builtins(event(pod, "fire")) | {"field_of_the_future": 1} for pod in "ab"]
    mixed = {"v": 1, "items": [good[0], {"kind": "of_the_future"}, {"kind": "pod_event"}, good[1]]}
    for value in (b"\xff{", None, b'{"v": 2, "items": []}', msgspec.json.encode(mixed)):
        produce(settings, Topic.POD_EVENTS, value, partition=0)
    produce(settings, Topic.CONCLUSIONS, b"[]", partition=0)
    stray = event("stray", "fire")
    wrong = (Layout(settings).partition("default", stray.subject) + 1) % 4
    produce(settings, Topic.POD_EVENTS, *pack([stray]), partition=wrong)
    produce(
        settings, Topic.POD_EVENTS, *pack([event("big", "fire", raw="x" * MAX_RECORD_BYTES)]), partition=0
    )

    worker = start(*toy.COMMAND)
    until(lambda: pods(settings) == {"fire": {"a", "b", "stray"}})
    publish(settings, [event("stray", "pardon")])  # It only works where the stray's first event is.
    until(lambda: pods(settings) == {"fire": {"a", "b"}} and is_correlated(settings))
    letters = dict(dead_letters(settings))
    assert len(letters) == worker.log.count("as a dead letter") == 6
    assert b"version 2" in letters[b'{"v": 2, "items": []}']["reason"]
    assert letters[msgspec.json.encode(mixed)]["from"].endswith(b"pod-events[0] at offset 3")


def test_state_survives_a_kill(settings, start):
    publish(settings, [event("a", "fire"), event("b", "flood"), event("c", "crowd")])
    first = start(*toy.COMMAND, **DOOMED)
    until(lambda: len(pods(settings)) == 3 and is_correlated(settings))
    first.kill()
    assert max(len(record) for record in records(settings, Topic.INCIDENTS)) <= MAX_RECORD_BYTES

    publish(settings, [event("d", "fire"), event("b", "pardon"), event("e", "crowd")])
    start(*toy.COMMAND)
    crowd = {"c", "e", *(f"rank-{each}" for each in range(toy.CROWD))}
    until(lambda: pods(settings) == {"fire": {"a", "d"}, "crowd": crowd})
    assert incidents(settings)["flood"].state == "withdrawn"


def test_outputs_that_never_left_are_sent_by_the_replay(settings, start):
    publish(settings, [event("a", "fire")])
    assert start(*toy.COMMAND, TOY_KILLED="before", **DOOMED).status() == -signal.SIGKILL
    start(*toy.COMMAND)
    until(lambda: pods(settings) == {"fire": {"a"}})


def test_an_output_that_left_is_taken_back_though_the_replay_never_repeats_it(settings, start):
    publish(settings, [event("a", "fire"), event("b", "fire")])
    assert start(*toy.COMMAND, TOY_KILLED="after", **DOOMED).status() == -signal.SIGKILL
    publish(settings, [event("a", "pardon")])
    start(*toy.COMMAND)
    until(lambda: is_correlated(settings) and pods(settings) == {"fire": {"b"}})


def test_a_conclusion_that_was_still_waiting_reaches_the_next_worker(settings, start):
    first, group = start(*toy.COMMAND, TOY_WAITING="1"), Group(Layout(settings), WORKERS)
    publish(settings, [event("a", "fire")])
    until(lambda: group.lag([Topic.POD_EVENTS]) == 0)
    assert (first.stop(), pods(settings)) == (0, {})
    start(*toy.COMMAND)
    until(lambda: pods(settings) == {"fire": {"a"}})


def test_old_facts_leave_the_changelog_and_retract_nothing(settings, start):
    publish(settings, [event("a", "fire")])
    start(*toy.COMMAND, GPUSLEUTH_CORRELATION__HORIZON="2s")
    until(lambda: pods(settings))

    def remembered():
        last = {record.key(): record.value() for record in records(settings, Topic.STATE)}
        return {key for key, value in last.items() if value}

    until(lambda: remembered() == {BEGINNING})
    assert pods(settings) == {"fire": {"a"}}


def test_an_event_that_makes_a_stage_raise_costs_only_itself(settings, start):
    publish(settings, [event("a", "flood"), event("a", "bug"), event("a", "fire"), event("b", "fire")])
    worker = start(*toy.COMMAND)
    until(lambda: pods(settings) == {"fire": {"a", "b"}, "flood": {"a"}} and is_correlated(settings))
    [(value, headers)] = dead_letters(settings)
    assert unpack_events(value).items == [event("a", "bug")]
    assert b"ZeroDivisionError" in headers["reason"]
    assert "the toy stage has a bug" in worker.log
    assert worker.stop() == 0
