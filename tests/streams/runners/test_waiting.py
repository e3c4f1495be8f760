"""Which facts wait for others, and that no offset passes one that does."""

from datetime import UTC, datetime

from schemas.events.kernel import KernelLogRead, Xid
from streams.engine.state import Key, Revision
from streams.runners.kafka.waiting import BACKLOG_KEYS, BUSY_FACTS, ROUTINE_WAIT_S, WaitingFacts
from tests.streams.runners.toy import event

NOON = datetime(2026, 11, 3, 12, tzinfo=UTC)
NODE, POD = Key("default", "node/a"), Key("default", "pod/ml/a")
ROUTINE = Revision.of(KernelLogRead(id="read", time=NOON, node="a"))
FAULT = Revision.of(Xid(id="xid", time=NOON, node="a", xid=79, pci="0000:19:00"))
NOTICE = Revision.of(event("a", "fire"))


def busy():
    waiting = WaitingFacts(["pod", "node"])
    waiting.add({POD: [NOTICE] * BUSY_FACTS}, 0, {"pods": 1})
    waiting.add({NODE: [ROUTINE]}, 1, {"nodes": 1})
    waiting.add({}, 2, {"pods": 2})
    assert [list(each) for each in waiting.rounds(2)] == [[POD]]
    return waiting


def test_nothing_waits_in_a_quiet_worker():
    waiting = WaitingFacts(["pod", "node"])
    waiting.add({NODE: [ROUTINE]}, 0, {"nodes": 1})
    assert (list(waiting.rounds(0)), waiting.finished_offsets()) == ([{NODE: [ROUTINE]}], {"nodes": 1})


def test_a_routine_fact_and_all_later_offsets_wait_in_a_busy_worker():
    waiting = busy()
    assert waiting.finished_offsets() == {"pods": 1}
    assert list(waiting.rounds(1 + ROUTINE_WAIT_S)) == [{NODE: [ROUTINE]}]
    assert waiting.finished_offsets() == {"pods": 2, "nodes": 1}


def test_a_fault_waits_for_nothing_and_brings_its_keys_other_facts():
    waiting = busy()
    waiting.add({NODE: [FAULT]}, 3)
    assert list(waiting.rounds(3)) == [{NODE: [ROUTINE, FAULT]}]


def test_in_a_backlog_a_node_waits_for_what_its_pods_conclude():
    waiting, pods = (
        WaitingFacts(["pod", "node"]),
        [Key("default", f"pod/ml/{n}") for n in range(BACKLOG_KEYS)],
    )
    waiting.add({NODE: [FAULT]} | {each: [NOTICE] for each in pods}, 0, {"pods": 1})
    rounds = waiting.rounds(0)
    assert list(next(rounds)) == pods
    assert waiting.finished_offsets() == {}

    waiting.add({NODE: [ROUTINE]}, 1)
    assert list(rounds) == [{NODE: [FAULT, ROUTINE]}]
    assert waiting.finished_offsets() == {"pods": 1}
