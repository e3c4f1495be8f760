"""Links and adapters that fail under a job, and those that only happen to be near one that fails."""

import random
from datetime import timedelta

import pytest

from gpusleuth.queries.tenancy import Tenancy
from gpusleuth.simulator import NCCL_TIMEOUT, PYTHON_EXCEPTION
from gpusleuth.simulator.log_tails import RDMA_RETRIES_EXCEEDED
from schemas.correlation import Correlation
from schemas.events.actions import Resolution
from schemas.events.kernel import KernelError
from schemas.events.ports import PortChanged
from streams.runners.in_process import InProcessRunner
from tests.scenarios import LONG_AFTER, as_they_come, correlate, verdict, verdicts


@pytest.fixture
def nodes(fleet):
    return [fleet.node(f"gpu-{number}", gpus=2) for number in range(4)]


@pytest.fixture
def ranks(fleet, nodes):
    job = fleet.pytorch_job("research", "pretrain")
    return [job.pod(on=node.gpus[0], at="1m") for node in nodes]


def fail(pods, at=635, log=RDMA_RETRIES_EXCEEDED):
    for place, pod in enumerate(pods):
        pod.exits(1, at=at + place, log=log)


def in_any_order(events):
    """The incidents, once it is checked that a live runner and a shuffled one reach the same."""
    runner, shuffled = InProcessRunner(Correlation()), {}
    for event in random.Random(1).sample(events, len(events)):
        shuffled |= {each.id: each for each in runner.add([event], LONG_AFTER)}
    expected = correlate(events)
    for found in ([each for each in shuffled.values() if each.visible], as_they_come(events)):
        assert {each.id: (each.pods, each.state) for each in found} == {
            each.id: (each.pods, each.state) for each in expected
        }
    return expected


def test_the_pod_behind_the_link_is_the_origin_and_the_incident_stays_open(nodes, ranks, evidence):
    nodes[1].loses_link(at="10m")
    fail(ranks)

    [incident] = in_any_order(evidence(step="30m"))
    assert verdicts([incident]) == [verdict("network", ranks[1], victims=[ranks[0], *ranks[2:]])]
    assert (incident.node, incident.state) == ("gpu-1", "open")
    assert "link go down (ibp94s0 at 0000:5e:00.0)" in incident.summary


def no_answer_from(pod):
    return RDMA_RETRIES_EXCEEDED.replace("10.0.4.17", pod.ip)


@pytest.mark.parametrize(
    ("named", "apart", "origin"),
    [
        ([2, 2, 1, 2], 1, 2),
        ([1, 0, 3, 2], 1, None),  # two pairs
        ([2, 2, 1, 0], 1, None),  # one transfer failed elsewhere
        ([1, 0, 0, 0], 35, None),  # the first pod had exited by then
    ],
)
def test_with_no_word_from_a_node_the_peer_of_every_failed_transfer_is_the_origin(
    ranks, evidence, named, apart, origin
):
    for place, (pod, peer) in enumerate(zip(ranks, named, strict=True)):
        pod.exits(1, at=635 + place * apart, log=no_answer_from(ranks[peer]))
    [incident] = in_any_order(evidence(step="30m"))
    assert (incident.cause, incident.node) == ("network", origin and f"gpu-{origin}")
    if origin:
        assert verdicts([incident]) == [verdict("network", ranks[2], victims=[*ranks[:2], ranks[3]])]


def test_a_peer_that_gave_no_answer_is_the_origin_while_it_still_runs(ranks, incidents):
    others = [*ranks[:2], ranks[3]]
    fail(others, log=no_answer_from(ranks[2]))
    assert verdicts(incidents(until="13m")) == [verdict("network", ranks[2], victims=others)]


def test_a_peer_that_died_of_its_own_bug_was_not_cut_off(ranks, incidents):
    others = [*ranks[:2], ranks[3]]
    ranks[2].exits(1, at="10m", log=PYTHON_EXCEPTION)
    fail(others, log=no_answer_from(ranks[2]))
    assert verdicts(incidents()) == [verdict("application", ranks[2], victims=others)]


def test_the_pod_that_logs_its_own_port_error_is_the_origin_though_it_fails_later(ranks, evidence):
    port_error = "NCCL WARN NET/IB : mlx5_2:1 Got async event : port error"
    fail(ranks[:1])
    fail(ranks[1:2], at=645, log=f"{port_error}\n{RDMA_RETRIES_EXCEEDED}")
    fail(ranks[2:], at=1200, log=NCCL_TIMEOUT)
    [incident] = in_any_order(evidence(step="30m"))
    assert verdicts([incident]) == [verdict("network", ranks[1], victims=[ranks[0], *ranks[2:]])]
    assert incident.node == "gpu-1"
    assert port_error in incident.summary


def test_it_resolves_when_that_link_is_back(nodes, ranks, incidents):
    nodes[1].loses_link(at="10m", back_at="50m")
    nodes[1].logs("mlx5_core 0000:9a:00.0 ibp154s0: Link up", at="20m")
    fail(ranks)
    [incident] = incidents()
    assert incident.resolved_at - incident.started_at == timedelta(minutes=40)


def test_a_rank_that_hangs_behind_the_link_is_still_the_origin(nodes, ranks, incidents):
    nodes[0].loses_link(at="10m")
    fail(ranks[1:], at=1200, log=NCCL_TIMEOUT)
    assert verdicts(incidents()) == [verdict("network", ranks[0], victims=ranks[1:])]


def test_ranks_that_spin_on_a_dead_link_are_its_incident(nodes, ranks, incidents):
    nodes[0].loses_link(at="20m")
    for rank in ranks:
        rank.spins(at="20m")
    [incident] = incidents(until="45m")
    assert (incident.cause, incident.node, incident.severity, incident.state) == (
        "network",
        "gpu-0",
        "warning",
        "open",
    )


def test_sysfs_and_the_kernel_log_show_one_fault(nodes, ranks, evidence):
    nodes[1].logs("mlx5_core 0000:5e:00.0: Port module event: module 0, Cable unplugged", at="10m")
    fail(ranks)
    events = evidence()
    [line] = [each for each in events if isinstance(each, KernelError)]
    port = {"node": "gpu-1", "adapter": "mlx5_2", "address": "0000:5e:00.0", "since": line.time}
    down = PortChanged(id="down", time=line.time + timedelta(seconds=8), state="down", **port)
    up = PortChanged(id="up", time=line.time + timedelta(hours=1), state="up", **port)

    [logged], [both] = correlate(events), correlate([*events, down, up])
    assert (both.id, both.pods, both.resolved_at) == (logged.id, logged.pods, up.time)
    assert "(mlx5_2 at 0000:5e:00.0)" in both.summary


def test_a_link_that_flaps_for_longer_than_the_horizon_is_one_incident(node, evidence):
    for minute in range(10, 5 * 60, 12):
        node.loses_link(at=minute * 60, back_at=minute * 60 + 9)
    [incident] = in_any_order(evidence(until="5h", step="1h"))
    assert (incident.severity, incident.state) == ("warning", "resolved")
    assert "keeps going down and up" in incident.summary


def test_flaps_after_a_persons_resolution_are_another_incident(node, evidence):
    for minute in range(10, 40, 5):
        node.loses_link(at=minute * 60, back_at=minute * 60 + 9)
    events = evidence()
    [first] = correlate(events)
    resolution = Resolution(
        id="r", time=first.started_at + timedelta(minutes=12), incident=first.id, about=first.subject
    )
    assert [each.recurrence_of for each in correlate([*events, resolution])] == [None, first.id]


@pytest.mark.parametrize("cut_off", [2, 4])
def test_links_that_fail_together_are_one_incident_of_their_switch(nodes, ranks, evidence, cut_off):
    for place, node in enumerate(nodes[:cut_off]):
        node.loses_link(at=600 + place, back_at=1800 + place)
    fail(ranks)

    [incident] = in_any_order(evidence(step="30m"))
    assert verdicts([incident]) == [verdict("network", *ranks[:cut_off], victims=ranks[cut_off:])]
    assert (incident.node, incident.state) == (None, "resolved")
    assert "switch" in incident.action
    assert "pretrain" not in repr(Tenancy(frozenset({"vision"})).part_of(incident))


def test_a_job_that_restarts_on_the_dead_link_continues_the_incident(fleet, nodes, ranks, incidents):
    nodes[1].loses_link(at="10m")
    for rank in ranks:
        rank.crashes(at="11m", log=RDMA_RETRIES_EXCEEDED, times=3, every="20m")
    assert verdicts(incidents()) == [verdict("network", ranks[1], victims=[ranks[0], *ranks[2:]])]


@pytest.mark.parametrize("back_at", [None, "10m5s"])
def test_a_link_that_goes_down_once_and_harms_nobody_raises_nothing(nodes, ranks, incidents, back_at):
    for node in nodes:
        node.loses_link(at="10m", back_at=back_at)
    assert incidents() == []


def test_links_that_train_at_a_boot_raise_nothing(node, incidents):
    node.reboots(at="10m")
    for second in range(790, 900, 25):
        node.loses_link(at=second, back_at=second + 5)
    assert [each for each in incidents() if each.cause == "network"] == []


def test_transport_errors_after_a_peers_own_bug_do_not_blame_a_flap(nodes, ranks, evidence):
    nodes[1].loses_link(at="9m", back_at="9m4s")
    ranks[0].exits(1, at="10m", log=PYTHON_EXCEPTION)
    fail(ranks[1:])
    found = in_any_order(evidence(step="30m"))
    assert (len(found), verdicts(found)) == (1, [verdict("application", ranks[0], victims=ranks[1:])])


def test_peers_that_get_a_plain_network_error_are_victims(nodes, ranks, evidence):
    nodes[1].loses_link(at="10m")
    fail(ranks, at=1500, log="Traceback (most recent call last):\nOSError: [Errno 113] No route to host")
    found = in_any_order(evidence(step="30m"))
    assert verdicts(found) == [verdict("network", ranks[1], victims=[ranks[0], *ranks[2:]])]


def test_an_unknown_error_that_comes_with_the_timeouts_does_not_clear_the_link(nodes, ranks, incidents):
    nodes[1].loses_link(at="10m")
    fail(ranks[:3], at=1205, log=NCCL_TIMEOUT)
    ranks[3].exits(1, at=1215, log="Traceback (most recent call last):\nRuntimeError: step gave up")
    [of_the_link] = [each for each in verdicts(incidents()) if each.cause == "network"]
    assert of_the_link.origins == {ranks[1].key}


def test_a_peer_that_is_killed_long_after_a_flap_outranks_it(nodes, ranks, incidents):
    nodes[1].loses_link(at="5m", back_at="5m3s")
    ranks[0].exits(137, at="22m")
    fail(ranks[1:], at=1360)
    assert verdicts(incidents()) == [verdict("unknown", ranks[0], victims=ranks[1:])]


def test_a_peers_dead_gpu_outranks_a_flap(nodes, ranks, incidents):
    nodes[1].loses_link(at="9m50s", back_at="9m53s")
    nodes[0].gpus[0].falls_off_bus(at="10m")
    fail(ranks[1:], at=1205, log=NCCL_TIMEOUT)
    assert verdicts(incidents()) == [verdict("gpu_hardware", ranks[0], victims=ranks[1:])]


def test_a_job_on_one_node_needs_no_link(node, pod, incidents):
    node.loses_link(at="10m")
    pod.exits(134, at="20m", log=NCCL_TIMEOUT)
    assert [each.cause for each in incidents()] == ["stalled"]


@pytest.mark.parametrize(("at", "back_at"), [("30s", None), ("5m", None), ("22m", "22m3s"), ("36m", "36m3s")])
def test_a_link_that_was_unused_or_that_the_job_outlived_explains_no_timeout(
    nodes, ranks, incidents, at, back_at
):
    nodes[1].loses_link(at=at, back_at=back_at)
    fail(ranks, at=40 * 60, log=NCCL_TIMEOUT)
    assert [each.cause for each in incidents()] == ["stalled"]
