"""Jobs that are alive but do not work, and the pauses that look like them."""

from random import Random

import pytest
from msgspec.structs import replace

from gpusleuth.simulator.log_tails import NCCL_TIMEOUT, RDMA_RETRIES_EXCEEDED
from schemas.correlation import Correlation
from schemas.events.gpu import GpuQuiet, GpuWorking
from streams.runners.in_process import InProcessRunner
from tests.scenarios import as_they_come, correlate, pods, verdict, verdicts
from tests.streams.stages.test_diagnoses import STUCK


@pytest.fixture
def ranks(fleet):
    job = fleet.pytorch_job("research", "pretrain")
    return [job.pod(on=fleet.node(f"gpu-{number}", gpus=1).gpus) for number in range(3)]


def spin(pods, at="10m", until=None):
    for pod in pods:
        pod.spins(at=at)
        if until:
            pod.uses(at=until, busy_percent=90)


def idle(pods, at="10m", until=None):
    for pod in pods:
        pod.uses(at=at, busy_percent=0)
        if until:
            pod.uses(at=until, busy_percent=90)


def states(incidents):
    return [(each.cause, each.severity, each.state) for each in incidents]


@pytest.mark.parametrize(("stop", "severity"), [(spin, "warning"), (idle, "info")])
def test_a_hang_is_found_before_the_timeouts_and_is_their_incident(ranks, incidents, stop, severity):
    stop(ranks)
    assert incidents(until="16m") == []
    [hang] = incidents(until="18m")
    assert (states([hang]), hang.node) == ([("stalled", severity, "open")], None)

    for rank in ranks:
        rank.exits(134, at="20m", log=NCCL_TIMEOUT)
    [failure] = incidents(until="25m")
    assert (failure.id, failure.state) == (hang.id, "resolved")
    assert verdicts([failure]) == [verdict("stalled", *ranks)]


def test_the_idle_gpu_among_those_that_spin_is_the_origin(ranks, incidents):
    first, stuck, last = ranks
    spin([first, last])
    idle([stuck])
    [hang] = incidents(until="19m")
    assert hang.severity == "warning"
    assert (pods(hang, "origin"), hang.node, hang.gpus) == ({stuck.key}, "gpu-1", (stuck.gpus[0].uuid,))
    assert hang.summary.startswith(f"Pod {stuck.key}, on GPU 0 on gpu-1, stopped using the GPU, and 2 other")
    assert [(each.role, each.pod, each.gpu) for each in hang.ranks] == [
        ("origin", stuck.name, "GPU 0"),
        ("victim", None, None),
    ]

    for rank in (first, last):
        rank.exits(134, at="20m", log=NCCL_TIMEOUT)
    stuck.is_deleted(at="20m10s")
    [failure] = incidents(until="25m")
    assert (failure.id, failure.node) == (hang.id, "gpu-1")
    assert verdicts([failure]) == [verdict("stalled", stuck, victims=[first, last])]


def test_ranks_that_spin_after_a_transfer_failed_do_not_hide_the_network(ranks, incidents):
    first, *others = ranks
    spin(ranks)
    first.exits(1, at="10m35s", log=RDMA_RETRIES_EXCEEDED)
    for rank in others:
        rank.exits(134, at="20m", log=NCCL_TIMEOUT)
    assert verdicts(incidents(until="25m")) == [verdict("network", first, victims=others)]


def with_no_work(events):
    others = (each for each in events if not isinstance(each, GpuWorking))
    return [replace(each, after_work=False) if isinstance(each, GpuQuiet) else each for each in others]


def test_readings_that_begin_in_a_hang_show_it(ranks, evidence):
    first, stuck, last = ranks
    spin([first, last], at="4m")
    idle([stuck], at="4m")
    assert states(correlate(with_no_work(evidence(until="13m")))) == [("stalled", "info", "open")]
    [hang] = correlate(with_no_work(evidence(until="20m")))
    assert (hang.severity, pods(hang, "origin")) == ("warning", {stuck.key})


def test_a_first_rank_that_is_slow_to_start_is_no_hang(ranks, evidence):
    idle(ranks[:1], at="4m")
    spin(ranks[1:], at="4m")
    assert correlate(with_no_work(evidence(until="20m"))) == []


def test_a_hang_stays_open_past_the_horizon_in_any_order(ranks, evidence):
    spin(ranks)
    events = evidence(until="30m")
    [hang] = correlate(events)
    assert hang.state == "open"
    assert correlate(Random(1).sample(events * 2, 2 * len(events))) == [hang]
    assert [(each.id, each.state) for each in as_they_come(events)] == [(hang.id, "open")]


def test_a_hang_resolves_when_the_work_goes_on(fleet, ranks, evidence):
    spin(ranks, until="30m")
    now = fleet.clock.wall("33m")
    assert states(correlate(evidence(until="33m"), now)) == [("stalled", "warning", "resolved")]


def test_a_hang_of_many_hours_ends_as_the_incident_that_it_began_as(fleet, ranks, evidence):
    spin(ranks, until="8h")
    runner, wall = InProcessRunner(Correlation()), fleet.clock.wall
    [hang] = runner.add(evidence(until="30m", step="5m"), wall("30m"))
    assert [each for hour in range(1, 9) for each in runner.tick(wall(f"{hour}h"))] == []
    readings = [each for each in evidence(until="8h10m", step="5m") if each.source == "gpu"]
    assert [(each.id, each.state) for each in runner.add(readings, wall("8h10m"))] == [(hang.id, "resolved")]


def test_deleting_a_hung_job_ends_the_hang_and_loses_its_work(ranks, incidents):
    spin(ranks)
    for rank in ranks:
        rank.is_deleted(at="22m")
    [hang] = incidents(until="25m")
    assert (verdicts([hang]), hang.state) == ([verdict("stalled", *ranks)], "resolved")
    assert hang.gpu_hours_lost > 1


def test_a_checkpoint_is_withdrawn_and_the_next_as_long_raises_nothing(ranks, incidents):
    for at, until in (("5m", "16m"), ("22m", "34m")):
        idle(ranks[:1], at, until)
        spin(ranks[1:], at, until)
    assert incidents(until="33m") == []


@pytest.mark.parametrize("busy_on_the_cpu", [1, 3], ids=["the first rank", "every rank"])
def test_what_may_be_a_checkpoint_is_a_warning_only_while_it_is_overdue(ranks, incidents, busy_on_the_cpu):
    idle(ranks[:busy_on_the_cpu], until="28m")
    spin(ranks[busy_on_the_cpu:], until="28m")
    found = [each for until in ("23m", "26m", "31m") for each in incidents(until=until)]
    assert [(each.severity, each.state) for each in found] == [
        ("info", "open"),
        ("warning", "open"),
        ("info", "resolved"),
    ]
    assert len({each.id for each in found}) == 1


def test_a_job_that_saves_its_model_and_completes_did_not_hang(ranks, incidents):
    idle(ranks)
    for rank in ranks:
        rank.completes(at="21m")
    assert incidents(until="25m") == []


def test_ranks_that_wait_while_one_evaluates_do_not_hang(ranks, incidents):
    spin(ranks[1:])
    assert incidents(until="30m") == []


def test_the_gpus_of_one_pod_can_hang_but_not_those_of_a_server(fleet, node, incidents):
    trainer = fleet.job("vision", "finetune").pod(on=node.gpus[:2])
    spin([trainer, fleet.deployment("search", "ranker").pod(on=node.gpus[2:])])
    [hang] = incidents(until="20m")
    assert (hang.cause, hang.node, pods(hang, "exposed")) == ("stalled", node.name, {trainer.key})


@pytest.mark.parametrize("kind", ["stateful_set", "ray_cluster"])
def test_pods_that_may_be_servers_hang_unless_they_wait_for_the_first_rank(fleet, node, incidents, kind):
    trainer = getattr(fleet, kind)("vision", "train").pod(on=node.gpus[:2])
    server = getattr(fleet, kind)("search", "serve")
    first, second = sorted((server.pod(on=gpu) for gpu in node.gpus[2:4]), key=lambda pod: pod.name)
    idle([first])
    spin([trainer, second])
    assert [pods(each, "exposed") for each in incidents(until="20m")] == [{trainer.key}]


def test_a_dead_rank_is_the_incident_and_it_lasts_as_long_as_the_others_wait(ranks, incidents):
    first, *peers = ranks
    first.is_oom_killed(at="10m")
    spin(peers)
    [incident] = incidents(until="25m")
    assert states([incident]) == [("host_oom", "warning", "open")]
    assert pods(incident, "exposed") == {each.key for each in peers}


def test_a_gpus_fault_is_the_incident(ranks, incidents):
    ranks[0].gpus[0].logs_xid(119, at="10m")
    spin(ranks)
    [incident] = incidents(until="25m")
    assert (verdicts([incident]), len(incident.pods)) == ([verdict("gpu_hardware", ranks[0])], 3)


def test_a_link_that_went_down_is_the_incident(ranks, incidents):
    ranks[1].gpus[0].node.logs("mlx5_core 0000:5e:00.0 ibp94s0: Link down", at="10m")
    spin(ranks)
    found = incidents(until="25m")
    assert (verdicts(found), states(found)) == (
        [verdict("network", ranks[1])],
        [("network", "warning", "open")],
    )


def test_a_file_server_is_the_incident_until_the_job_goes_on(ranks, incidents):
    for rank in ranks:
        rank.gpus[0].node.logs("nfs: server filer-2 not responding, still trying", at="12m")
        rank.gpus[0].node.logs("nfs: server filer-2 OK", at="22m")
    idle(ranks[:1])
    spin(ranks[1:], until="27m")
    assert states(incidents(until="25m")) == [("storage", "warning", "open")]
    assert states(incidents(until="30m")) == [("storage", "warning", "resolved")]


def test_a_server_that_falls_idle_during_a_file_servers_pause_raises_nothing(fleet, gpu, incidents):
    gpu.node.logs("nfs: server filer-2 not responding, still trying", at="10m")
    gpu.node.logs("nfs: server filer-2 OK", at="14m")
    idle([fleet.deployment("search", "ranker").pod(on=gpu)])
    assert incidents(until="25m") == []


def test_a_rank_that_exits_early_is_the_origin(ranks, incidents):
    early, *peers = ranks
    early.completes(at="10m")
    spin(peers)
    [hang] = incidents(until="25m")
    assert (hang.state, pods(hang, "origin"), hang.node) == ("open", {early.key}, "gpu-0")


def test_a_restart_that_hangs_later_is_not_put_down_to_the_earlier_failure(fleet, ranks, incidents):
    ranks[0].is_oom_killed(at="2m")
    spin(ranks[1:], at="15m")
    assert [each.cause for each in incidents(until="25m")] == ["host_oom", "stalled"]


def test_a_gpu_far_below_its_peers_clock_is_throttled_until_it_recovers(ranks, evidence, incidents):
    gpu = ranks[1].gpus[0]
    gpu.slows_to(615, at="6m", until="24m")
    events = evidence(until="21m")
    [slow] = correlate(events)
    assert (states([slow]), slow.node, slow.gpus) == (
        [("gpu_throttled", "warning", "open")],
        "gpu-1",
        (gpu.uuid,),
    )
    assert ("615 MHz" in slow.summary, "1,980 MHz" in slow.summary) == (True, True)
    assert correlate(Random(1).sample(events * 2, 2 * len(events))) == [slow]
    assert [(each.id, each.state) for each in as_they_come(events)] == [(slow.id, "open")]
    assert [(each.id, each.state) for each in incidents(until="30m")] == [(slow.id, "resolved")]


def test_a_gpu_so_slow_that_its_peers_only_wait_is_throttled_and_no_hang(ranks, incidents):
    ranks[0].gpus[0].slows_to(60, at="6m")
    spin(ranks[1:], at="6m")
    assert [(each.cause, each.node) for each in incidents(until="21m")] == [("gpu_throttled", "gpu-0")]


def test_a_hot_gpu_with_a_low_clock_is_one_incident(ranks, incidents):
    gpu = ranks[1].gpus[0]
    gpu.throttles(at="6m")
    gpu.slows_to(615, at="6m")
    [incident] = incidents(until="21m")
    assert "thermal slowdown" in incident.summary
    assert any("615 MHz under load" in each.message for each in incident.evidence)


def test_a_dip_a_cap_on_all_an_idle_gpu_and_another_job_are_not_slow(fleet, ranks, node, incidents):
    ranks[0].gpus[0].slows_to(615, at="3m", until="8m")
    for rank in ranks:
        rank.gpus[0].slows_to(1100, at="12m")
    sweep = fleet.job("vision", "sweep")
    sweep.pod(on=node.gpus[0])
    idle([sweep.pod(on=node.gpus[1])], at="1m")
    fleet.job("vision", "other").pod(on=node.gpus[2])
    for gpu in node.gpus[1:3]:
        gpu.slows_to(345, at="1m")
    assert incidents(until="27m") == []


def test_a_log_that_says_it_is_stuck_hangs_until_its_pod_ends(pod, incidents):
    pod.logs(STUCK, at="5m")
    assert states(incidents(until="10m", dump=True)) == [("stalled", "warning", "open")]
    pod.exits(1, at="12m")
    assert {each.state for each in incidents(until="15m", dump=True)} == {"resolved"}
