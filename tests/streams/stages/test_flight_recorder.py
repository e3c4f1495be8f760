"""Who hung a job, by the dumps of its ranks. The dumps are simulated."""

import random
from datetime import timedelta

import pytest
from msgspec.structs import replace

from gpusleuth.simulator import NCCL_TIMEOUT, PYTHON_EXCEPTION
from gpusleuth.simulator.log_tails import RDMA_RETRIES_EXCEEDED
from schemas.correlation import Correlation
from schemas.wire import pack, unpack_events
from streams.runners.in_process import InProcessRunner
from tests.flight_recorder import Mesh, as_json, as_pickle, write
from tests.scenarios import LONG_AFTER, as_they_come, correlate, events_in, verdict, verdicts
from tests.torch_logs import MISMATCH, each, lost_peer, raised, torchrun

TP_REDUCE, TP_GATHER, DP_REDUCE, WORLD_REDUCE = 11, 15, 17, 18  # lines of the simulated program


@pytest.fixture
def judge(tmp_path):
    return lambda mesh, only_active=False, **how: correlate(
        events_in(write(tmp_path, mesh.dumps(only_active), **how))
    )


def stopping(rank, line=TP_REDUCE, **shape):
    mesh = Mesh(**shape)
    mesh.stops[rank] = mesh.place_of(rank, line)
    return mesh


@pytest.mark.parametrize("fault", ["behind", "missing", "lost file", "stuck", "size", "dtype", "name"])
@pytest.mark.parametrize("seed", range(4))
def test_the_culprit_of_a_random_hang_is_named(judge, fault, seed):
    chance = random.Random(f"{fault} {seed}")
    mesh = Mesh(
        chance.choice([3, 4]), chance.choice([1, 2, 3]), chance.choice([1, 2]), chance.choice([0, 3, 12])
    )
    culprit, other = chance.sample(range(mesh.size), 2)
    line = chance.choice([TP_REDUCE, TP_GATHER, WORLD_REDUCE])
    if fault == "stuck":
        mesh.faults[culprit] = mesh.place_of(culprit, line)
    elif change := {"size": 7, "dtype": "Half", "name": "broadcast"}.get(fault):
        mesh.change(culprit, line, **{fault: change})
    else:
        mesh.stops[culprit] = chance.randrange(len(mesh.programs[culprit]) // 3, len(mesh.programs[culprit]))
    without = {"missing": [culprit], "lost file": [other]}.get(fault, [])

    [incident] = judge(
        mesh, chance.random() < 0.5, encode=chance.choice([as_json, as_pickle]), without=without
    )
    assert (incident.cause, incident.severity, incident.origin_ranks) == ("stalled", "warning", (culprit,))
    waited = {rank for group in incident.ranks if group.role == "victim" for rank in group.numbers}
    assert set() < waited <= set(range(mesh.size)) - {culprit}


def test_waits_are_followed_across_groups_to_two_culprits(judge):
    mesh = stopping(5, tp=2, pp=2, dp=2, ahead=5)
    mesh.stops[6] = mesh.place_of(6, TP_REDUCE)
    [incident] = judge(mesh, only_active=True)
    assert (incident.origin_ranks, incident.confidence) == ((5, 6), "high")
    assert [each.state[:27] for each in incident.ranks if each.role == "origin"] == [
        "never entered all_reduce #4"
    ] * 2


def test_the_collective_and_the_users_line_are_named(judge):
    mesh = Mesh(tp=4, dp=1)
    mesh.change(2, TP_REDUCE, name="all_reduce_barrier", line=42)
    [incident] = judge(mesh)
    assert (
        "rank 2 called all_reduce_barrier #4 of group 1 (tp) instead of all_reduce, at /app/train.py:42"
        in incident.summary
    )
    assert [(each.role, each.ranks, each.code) for each in incident.ranks] == [
        ("origin", "2", "/app/train.py:42"),
        ("victim", "0-1,3", "/app/train.py:11"),
    ]


@pytest.mark.parametrize(("change", "origins"), [({"size": 7}, (1,)), ({"name": "broadcast"}, (0, 1))])
def test_of_two_ranks_that_disagree_only_one_that_changed_its_size_stands_out(judge, change, origins):
    mesh = Mesh(tp=2, dp=1)
    mesh.change(1, TP_REDUCE, **change)
    [incident] = judge(mesh)
    assert (incident.origin_ranks, incident.confidence) == (origins, "medium")


@pytest.mark.parametrize(("age_s", "origins"), [(0, []), (3, [(1,)])])
def test_on_gloo_ranks_that_stand_still_after_work_that_one_never_entered_lost_it(judge, age_s, origins):
    found = judge(stopping(1, tp=3, dp=1, backend="gloo"), age_s=age_s)
    assert [each.origin_ranks for each in found] == origins


def test_dumps_show_whose_mismatch_another_rank_noticed(tmp_path):
    mesh = Mesh(tp=4, dp=1, backend="gloo")
    mesh.change(2, TP_REDUCE, size=7)
    (tmp_path / "worker-0.log").write_text(raised(1, MISMATCH) + torchrun(0, [-15, 1]))
    (tmp_path / "worker-1.log").write_text(each(lost_peer, (2, 3)) + torchrun(2, [1, 1]))
    [incident] = correlate(events_in(write(tmp_path, mesh.dumps())))
    assert incident.origin_ranks == (2,)
    assert [pod.name for pod in incident.pods if pod.role == "origin"] == ["worker-1.log"]


def test_a_rank_with_no_dump_did_not_hang_if_its_peers_lost_it(tmp_path):
    (tmp_path / "worker.log").write_text(each(lost_peer, (0, 2)))
    dumps = stopping(1, tp=3, dp=1, backend="gloo").dumps()
    [incident] = correlate(events_in(write(tmp_path, dumps, without=[1], age_s=2)))
    assert (incident.cause, incident.origin_ranks) == ("unknown", (1,))
    assert "hung" not in incident.summary


def test_a_stage_that_never_sends_is_behind(judge):
    [incident] = judge(stopping(1, line=13, tp=1, pp=4, dp=1))
    assert incident.origin_ranks == (1,)
    assert "rank 1 never answered the recv from rank 1" in incident.summary


@pytest.mark.parametrize("tp", [2, 4])
def test_a_cycle_is_an_ordering_bug_of_the_rank_that_skipped_a_call(judge, tp):
    mesh = Mesh(tp=tp, dp=3)
    del mesh.programs[3][mesh.place_of(3, TP_GATHER)]
    [incident] = judge(mesh)
    assert (incident.origin_ranks, incident.remedy, incident.confidence) == ((3,), "rank_order", "medium")


def test_work_that_all_entered_blames_nobody_unless_one_never_started_it(tmp_path):
    dumps = Mesh(tp=3, dp=1).dumps()
    for dump in dumps.values():
        dump["entries"][-1] |= {"state": "scheduled", "retired": False}
        dump["pg_status"]["0"]["last_completed_collective"] -= 1
    [incident] = correlate(events_in(write(tmp_path, dumps)))
    assert (incident.origin_ranks, incident.remedy) == ((), "collective_unfinished")

    for rank in (0, 2):
        dumps[rank]["entries"][-1]["state"] = "started"
    [incident] = correlate(events_in(write(tmp_path, dumps)))
    assert incident.origin_ranks == (1,)


def test_a_few_dumps_do_not_blame_all_the_other_ranks(judge):
    [incident] = judge(stopping(7, tp=4, dp=2), without=range(2, 8))
    assert (incident.origin_ranks, incident.confidence) == ((), "low")
    assert "2 of 8 ranks" in incident.summary


@pytest.mark.parametrize(
    ("backend", "without", "age_s"),
    [
        ("nccl", [], 86400),
        ("nccl", [1], 86400),
        ("gloo", [], 86400),
        ("gloo", [1, 2], 86400),
        ("gloo", [1], 2),
    ],
)
def test_a_job_that_finished_raises_nothing(judge, backend, without, age_s):
    assert judge(Mesh(backend=backend), without=without, age_s=age_s) == []


@pytest.mark.parametrize(("age_s", "confidence"), [(680, "medium"), (86400, "low")])
def test_on_gloo_only_the_files_times_tell_a_timeout_from_a_lost_file(judge, age_s, confidence):
    [incident] = judge(stopping(1, backend="gloo"), without=[1], age_s=age_s)
    assert (incident.origin_ranks, incident.confidence) == ((1,), confidence)


def test_dumps_of_a_working_job_raise_nothing(tmp_path):
    assert correlate(events_in(write(tmp_path, stopping(1).dumps(), age_s=2))) == []

    # Copies, whose times say nothing, of dumps that were taken a moment apart.
    earlier, later = stopping(1, line=TP_REDUCE).dumps(), stopping(1, line=WORLD_REDUCE).dumps()
    assert correlate(events_in(write(tmp_path, later | {0: earlier[0]}, age_s=86400))) == []


@pytest.mark.parametrize(("culprit", "without"), [(2, []), (2, [2]), (5, [5])])
def test_gloo_lists_no_subgroup_and_retires_work_that_failed(judge, culprit, without):
    [incident] = judge(stopping(culprit, tp=3, dp=2, backend="gloo"), without=without)
    assert incident.origin_ranks == (culprit,)


def test_a_dump_of_an_earlier_run_does_not_hide_the_rank_that_left_none(tmp_path):
    write(tmp_path, stopping(0, last_work=Mesh.last_work - timedelta(hours=3)).dumps())
    [incident] = correlate(events_in(write(tmp_path, stopping(3).dumps(), without=[3])))
    assert incident.origin_ranks == (3,)


@pytest.fixture
def workers(fleet):
    job = fleet.pytorch_job("research", "train")
    return [job.pod(on=fleet.node(f"gpu-{number}", gpus=2).gpus) for number in range(3)]


@pytest.fixture
def hang(fleet, workers, tmp_path):
    """Dumps in which rank 3, of the second pod, stops at 10m. Each pod has a folder."""

    def dumps(live=False, at="10m", culprit=3, **how):
        mesh = stopping(culprit, tp=2, dp=3, last_work=fleet.clock.wall(at))
        names = [pod.key.partition("/")[2] for pod in workers]
        folder = write(
            tmp_path / f"dumps-{at}", mesh.dumps(), **{"place": lambda rank: names[rank // 2]} | how
        )
        events = events_in(folder)
        return [replace(each, namespace="research", pod=each.folder) for each in events] if live else events

    return dumps


def time_out(pods, log=NCCL_TIMEOUT):
    for pod in pods:
        pod.exits(134, at="20m10s", log=log)


@pytest.mark.parametrize(
    ("how", "log"),
    [
        ({}, NCCL_TIMEOUT),
        ({"without": [3]}, ""),
        ({"live": True}, ""),
        ({"live": True, "without": [2, 3]}, NCCL_TIMEOUT),
        ({"place": lambda _: ""}, ""),
    ],
    ids=["files", "a rank left none", "live", "a pod left none", "one folder"],
)
def test_dumps_make_the_culprits_pod_the_origin_of_the_jobs_one_incident(workers, evidence, hang, how, log):
    time_out(workers, log)
    [incident] = correlate([*evidence(), *hang(**how)])
    assert verdicts([incident]) == [verdict("stalled", workers[1], victims=[workers[0], workers[2]])]
    assert incident.node == "gpu-1"
    assert {(each.namespace, each.workload) for each in incident.ranks} == {("research", "train")}
    assert 3 in incident.origin_ranks


@pytest.mark.parametrize(("node", "cause"), [(1, "network"), (2, "stalled")])
def test_only_a_link_of_its_own_node_explains_a_rank_that_never_came(workers, evidence, hang, node, cause):
    workers[node].gpus[0].node.loses_link(at="9m50s", back_at="9m55s")
    time_out(workers)
    found = correlate([*evidence(), *hang(live=True)])
    assert verdicts(found) == [verdict(cause, workers[1], victims=[workers[0], workers[2]])]


def test_a_failed_transfer_stays_the_cause_if_its_rank_left_no_dump(workers, evidence, hang):
    workers[1].exits(1, at="10m35s", log=RDMA_RETRIES_EXCEEDED)
    time_out([workers[0], workers[2]])
    found = correlate([*evidence(), *hang(live=True, without=[3])])
    assert verdicts(found) == [verdict("network", workers[1], victims=[workers[0], workers[2]])]


def test_a_crash_stays_the_cause(workers, evidence, hang):
    workers[1].exits(1, at="10m1s", log=PYTHON_EXCEPTION)
    time_out([workers[0], workers[2]])
    found = correlate([*evidence(), *hang(live=True, without=[2, 3])])
    assert verdicts(found) == [verdict("application", workers[1], victims=[workers[0], workers[2]])]


def test_ranks_that_torchrun_restarts_inside_their_pods_are_an_incident(workers, evidence, hang):
    events = [*evidence(), *hang(live=True), *hang(live=True, at="70m", culprit=0)]
    assert verdicts(correlate(events)) == [verdict("stalled", workers[1]), verdict("stalled", workers[0])]


def test_dumps_of_no_known_job_are_not_given_to_one_of_two_that_waited(fleet, workers, evidence, hang):
    time_out([*workers, fleet.job("vision", "other").pod(on=fleet.node("gpu-9", gpus=1).gpus[0])])
    found = correlate([*evidence(), *hang()])
    assert [{pod.namespace for pod in each.pods} for each in found if each.origin_ranks == (3,)] == [{""}]


@pytest.mark.parametrize("live", [False, True])
def test_the_order_of_arrival_does_not_matter(workers, evidence, hang, live):
    time_out(workers)
    events = [*evidence(), *hang(live=live)]
    [whole] = correlate(events)
    wanted = [(whole.id, whole.summary, whole.ranks)]
    assert [(each.id, each.summary, each.ranks) for each in as_they_come(events)] == wanted

    runner, latest = InProcessRunner(Correlation()), {}
    for event in random.Random(1).sample(events * 2, 2 * len(events)):
        travelled = [each for record in pack([event]) for each in unpack_events(record).items]
        latest |= {each.id: each for each in runner.add(travelled, LONG_AFTER)}
    assert [(each.id, each.summary, each.ranks) for each in latest.values() if each.visible] == wanted
