"""Which global rank the others waited for, and where it ran, by the logs of all the pods."""

import pytest

from collectors.logs.excerpt import EXCERPT_CHARS, excerpt
from gpusleuth.queries.tenancy import Tenancy
from gpusleuth.simulator import NCCL_TIMEOUT
from tests.scenarios import as_they_come, correlate, events_in, verdict, verdicts
from tests.torch_logs import (
    MISMATCH,
    STEPS,
    dump_signal,
    each,
    gloo_timeout,
    lost_peer,
    raised,
    timeout,
    torchrun,
)

SUBGROUP = "PG ID 2 PG GUID 7"
OUT_OF_MEMORY = "torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB."
DEEPSPEED = (
    "[ERROR] [launch.py:321:sigkill_handler] ['python', '--local_rank=3'] exits with return code = {}\n"
)
JAX = "XlaRuntimeError: DEADLINE_EXCEEDED: Barrier timed out. Timed out task names:\n"
RENDEZVOUS = (
    "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients. 2/3 clients joined."
)
EXIT_BARRIER = (
    "E1103 09:14:09.188000 7 torch/distributed/elastic/agent/server/api.py:1008] Error waiting on exit barrier.\n"
    "torch.distributed.DistNetworkError: Failed to recv, got 0 bytes. Connection was likely closed.\n"
)
OTHER_MODEL = (
    "RuntimeError: [3]: params[0] in this process with sizes [8, 16] appears not to match sizes "
    "of the same param in process 0."
)
STUCK_WATCHDOG = (
    "[rank3]:[E1103 09:12:07.120000 ProcessGroupNCCL.cpp:1484] [PG ID 0 PG GUID 0(default_pg) Rank 3] "
    "ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress.\n"
)
STORE_BARRIER = "DistStoreError: Timed out waiting on barrier on rank 0 (world_size=8, missing_ranks=[6])"


def but(ranks, *left_out):
    return [rank for rank in ranks if rank not in left_out]


def timed_out(first_rank):
    return each(timeout, (first_rank, first_rank + 1)) + torchrun(first_rank, [-6, -15])


def lost(first_rank):
    return each(lost_peer, (first_rank, first_rank + 1)) + torchrun(first_rank, [1, 1])


def stops(*silent, time):
    return torchrun(0, [-15 if rank in silent else -6 for rank in range(8)], time=time)


def tasks(*numbers):
    return "".join(f"/job:jax_worker/replica:0/task:{number}\n" for number in numbers)


@pytest.fixture
def judge(tmp_path):
    def of(logs):
        for number, log in enumerate(logs):
            (tmp_path / f"worker-{number}.log").write_text(STEPS + log)
        [incident] = correlate(events_in(tmp_path))
        return incident

    return of


BLAMED = {
    "silent": ([timed_out(0), timeout(2) + torchrun(2, [-6, -15])], "stalled", 3, "logged no timeout"),
    "silent, and not in an older table": (
        [timed_out(0), timeout(2) + torchrun(2, [-6, -15], lists_stopped=False)],
        *("stalled", 3, "logged no timeout"),
    ),
    "silent among long tracebacks": (
        [each(gloo_timeout, but(range(8), 4), depth=90) + torchrun(0, [1] + [-15] * 7)],
        *("stalled", 4, "logged no timeout"),
    ),
    "silent under DeepSpeed": ([each(timeout, range(3)) + DEEPSPEED.format(-6)], "stalled", 3, "no timeout"),
    "silent in subgroups": (
        ["".join(timeout(rank, group=SUBGROUP, within=rank % 2) for rank in but(range(8), 5))],
        *("stalled", 5, "logged no timeout"),
    ),
    "behind": (
        [timed_out(0), timeout(3) + dump_signal(3, 12, 11) + dump_signal(2, 11, 11) + torchrun(2, [-6, -6])],
        *("stalled", 2, "never entered allreduce #12"),
    ),
    "in another collective": (
        [timed_out(0), timeout(2) + timeout(3, call="BROADCAST") + torchrun(2, [-6, -6])],
        *("stalled", 3, "called broadcast #12"),
    ),
    "in another collective on Gloo": (
        [each(gloo_timeout, (0, 1, 3)) + gloo_timeout(2, call="barrier") + torchrun(0, [1] * 4)],
        *("stalled", 2, "called barrier"),
    ),
    "still in the last collective": (
        [timed_out(0), timeout(2, number=11) + timeout(3) + torchrun(2, [-6, -6])],
        *("stalled", 2, "never completed allreduce #11"),
    ),
    "its watchdog is stuck": (
        [timed_out(0), STUCK_WATCHDOG + timeout(2) + torchrun(2, [-6, -15])],
        *("stalled", 3, "timed out outside any collective"),
    ),
    "monitored_barrier": (
        [raised(0, "RuntimeError: [Rank 0]: Rank 5 failed to pass monitoredBarrier in 2000 ms")],
        *("stalled", 5, "never reached monitored_barrier"),
    ),
    "desync report": (
        [
            timeout(0)
            + " - [0] Timeout at collective: ALLREDUCE, #3\n [6] finished collective #2, but didn't join collective #3"
        ],
        *("stalled", 6, "never entered collective #3"),
    ),
    "a store's barrier": (
        [raised(0, STORE_BARRIER)],
        *("stalled", 6, "never reached a barrier"),
    ),
    "JAX": ([JAX + tasks(2)], "stalled", 2, "never reached a barrier"),
    "left with 0": ([lost(0), lost_peer(2) + torchrun(2, [1, 0])], "application", 3, "exited early"),
    "left with 0, and its launcher waited": (
        [lost_peer(0) + torchrun(0, [1]), EXIT_BARRIER, lost_peer(2) + torchrun(2, [1])],
        *("application", 1, "exited early"),
    ),
    "its log just stops": (
        [lost_peer(0) + torchrun(0, [1]), "", lost_peer(2) + torchrun(2, [1])],
        *("unknown", 1, "logged nothing more"),
    ),
    "frozen, beside one that was stopped": (
        [
            gloo_timeout(0) + torchrun(0, [1, -15]).replace(": -15 (", ": -9 ("),
            gloo_timeout(2) + torchrun(2, [1, -15]),
        ],
        *("stalled", 1, "did not answer SIGTERM"),
    ),
    "another model than rank 0's": (
        [lost(0), lost_peer(2) + raised(3, OTHER_MODEL) + torchrun(2, [1, 1], root=1)],
        *("application", 3, "mismatch"),
    ),
    "left with 3": ([lost(0), lost_peer(2) + torchrun(2, [1, 3])], "application", 3, "exited with code 3"),
    "aborted": ([lost(0), lost_peer(3) + torchrun(2, [-6, 1])], "application", 2, "aborted"),
    "killed, but not the root cause": (
        [lost(0), lost_peer(2) + torchrun(2, [1, -9])],
        "unknown",
        3,
        "SIGKILL",
    ),
    "mpirun": (
        ["mpirun noticed that process rank 7 with PID 0 on node gpu-8 exited on signal 9 (Killed).\n"],
        *("unknown", 7, "on node gpu-8"),
    ),
    "srun": (["srun: error: gpu-8: task 3: Segmentation fault\n"], "application", 3, "on node gpu-8"),
    "torchrun under srun": (
        ["".join(f"1: {line}\n" for line in torchrun(8, [-15, -11]).splitlines())],
        *("application", 9, "SIGSEGV"),
    ),
    "vLLM": ([f"(Worker_TP2 pid=91) {OUT_OF_MEMORY}\n"], "gpu_oom", 2, "rank 2"),
    "Ray Train": (
        [
            "- (ip=10.0.0.8, pid=71) world_rank=5, local_rank=1, node_rank=2\n"
            "ray.exceptions.RayTaskError(KeyError): ray::_RayTrainWorker__execute.get_next() (pid=71, ip=10.0.0.8)\n"
            "KeyError: 'label'\n"
        ],
        *("application", 5, "KeyError"),
    ),
}
NOT_BLAMED = {
    "all timed out": [timed_out(0), timed_out(2)],
    "most were stopped before they could say": [timeout(0) + torchrun(0, [-6] + [-15] * 7)],
    "one of two silent ranks may only have been stopped": [
        each(gloo_timeout, range(3)) + torchrun(0, [1, -15, -15]),
        gloo_timeout(5, line=65) + torchrun(3, [-15, -15, 1]),
    ],
    "two silent ranks were stopped at once": [
        each(timeout, but(range(8), 2, 5)) + stops(2, 5, time="09:14:07")
    ],
    "two silent ranks may wait in later subgroups": [
        each(timeout, but(range(8), 2, 5), group=SUBGROUP) + stops(2, 5, time="09:14:10")
    ],
    "no pod had a second rank log": [gloo_timeout(first) + torchrun(first, [1, -15]) for first in (0, 2)],
    "most ranks are silent": [each(timeout, range(3)) + stops(3, 4, 5, 6, 7, time="09:15:07")],
    "most logs just stop": [timed_out(0), "", ""],
    "it only noticed a mismatch": [raised(1, MISMATCH) + torchrun(0, [-15, 1]), lost(2)],
    "rank 0 may have the other model": [raised(3, OTHER_MODEL) + torchrun(0, [-15, -15, -15, 1])],
    "pods that finished wait for one that saves": [EXIT_BARRIER, EXIT_BARRIER, "Saving the model\n"],
    "a pod's log was not given": [timed_out(0), timed_out(4)],
    "stopped before it noticed a lost peer": [lost(0), lost_peer(2) + torchrun(2, [1, -15])],
    "a timeout on the line of a progress bar": [
        " 33%|███ | 5/15 [3:03<6:06, 19.11s/it"
        + timeout(3, group=SUBGROUP, within=1)
        + timeout(2)
        + torchrun(2, [-6, -15])
    ],
    "the others may wait in a subgroup": [
        timeout(1, group=SUBGROUP) + each(dump_signal, (0, 2, 3), enqueued=9, completed=9)
    ],
    "only dump signals": [dump_signal(1, 9, 8) + dump_signal(0, 9, 9) + torchrun(0, [-15, -6])],
    "stages of a pipeline": [each(timeout, range(3), call="RECV") + timeout(3, call="SEND")],
    "monitored_barrier in a subgroup": [
        raised(4, "RuntimeError: [Rank 0]: Rank 1 failed to pass monitoredBarrier in 2000 ms")
    ],
    "Ray left out like lines": [
        each(timeout, but(range(8), 3)) + "NCCL timeout [repeated 2x across cluster]\n"
    ],
    "JAX with nobody else there": [JAX + tasks(*range(1, 8))],
    "all ran out of memory": [each(raised, range(8), error=OUT_OF_MEMORY, depth=90) + torchrun(0, [1] * 8)],
    "every pod lacks a module": [
        raised(None, "ModuleNotFoundError: No module named 'apex'") + torchrun(first, [1, -15])
        for first in (0, 2)
    ],
    "DeepSpeed names its last rank": [DEEPSPEED.format(-9)],
}
HUNG_TOGETHER = {
    "stopped seconds later": ([each(timeout, but(range(8), 2, 5)) + stops(2, 5, time="09:14:10")], (2, 5)),
    "in subgroups, stopped a minute later in another zone": (
        [each(timeout, but(range(8), 2, 5, 6), group=SUBGROUP) + stops(2, 5, 6, time="10:15:07")],
        (2, 5, 6),
    ),
    "one behind and one silent": (
        [each(timeout, but(range(8), 2, 5)) + dump_signal(2, 11, 11) + stops(5, time="09:15:07")],
        (2, 5),
    ),
    "both behind": (
        [timed_out(0), each(dump_signal, (2, 3), enqueued=11, completed=11) + torchrun(2, [-6, -6])],
        (2, 3),
    ),
    "both needed SIGKILL": (
        [gloo_timeout(first) + torchrun(first, [1, -15]).replace(": -15 (", ": -9 (") for first in (0, 2)],
        (1, 3),
    ),
    "the rest are in one call on Gloo": (
        [
            gloo_timeout(0) + torchrun(0, [1, -15]),
            each(gloo_timeout, (2, 3)) + torchrun(2, [1, 1]),
            gloo_timeout(5) + torchrun(4, [-15, 1]),
        ],
        (1, 4),
    ),
    "two logs just stop": ([timed_out(0), "", timed_out(4), "", timed_out(8)], (2, 3, 6, 7)),
    "a whole log and a rank of another": (
        [timed_out(0), "", timeout(4) + torchrun(4, [-6, -15], time="09:15:07")],
        (2, 3, 5),
    ),
}


@pytest.mark.parametrize(("logs", "ranks"), HUNG_TOGETHER.values(), ids=HUNG_TOGETHER)
def test_ranks_that_hang_together_are_all_named(judge, logs, ranks):
    incident = judge(logs)
    assert (incident.cause, incident.origin_ranks) == ("stalled", ranks)


@pytest.mark.parametrize(("logs", "cause", "rank", "words"), BLAMED.values(), ids=BLAMED)
def test_the_rank_that_differs_is_the_origin(judge, logs, cause, rank, words):
    incident = judge(logs)
    assert (incident.cause, incident.origin_ranks) == (cause, (rank,))
    assert words in incident.summary
    assert [group.ranks for group in incident.ranks if group.role == "origin"] == [str(rank)]


@pytest.mark.parametrize("logs", NOT_BLAMED.values(), ids=NOT_BLAMED)
def test_no_rank_is_blamed(judge, logs):
    assert judge(logs).origin_ranks == ()


def test_a_few_ranks_that_fail_together_are_all_named(judge):
    log = each(raised, (2, 5), error=OUT_OF_MEMORY) + torchrun(0, [-15, -15, 1, -15, -15, 1, -15, -15])
    assert judge([log]).origin_ranks == (2, 5)


def test_a_few_ranks_that_fail_alike_in_several_pods_are_all_named(judge):
    logs = [raised(first + 1, OUT_OF_MEMORY) + torchrun(first, [-15, 1, -15, -15]) for first in (0, 4)]
    assert judge(logs).origin_ranks == (1, 5)


def test_a_log_that_just_stops_has_the_ranks_that_are_left(judge):
    assert judge([timed_out(0), timed_out(2), "Starting the run\n"]).origin_ranks == (4, 5)


def test_an_excerpt_accounts_for_hundreds_of_ranks(judge):
    log = each(timeout, but(range(400), 300))
    assert len(excerpt([log.encode()]).text) <= EXCERPT_CHARS
    assert [(group.ranks, group.state) for group in judge([log]).ranks] == [
        ("300", "logged no timeout"),
        ("0-299,301-399", "waited in allreduce #12"),
    ]


@pytest.fixture
def nodes(fleet):
    return [fleet.node(f"gpu-{number}", gpus=4) for number in range(3)]


@pytest.fixture
def job(fleet):
    return fleet.pytorch_job("research", "pretrain")


def test_the_rank_is_named_with_its_pod_node_and_gpu_to_its_tenant_alone(job, nodes, incidents):
    first, hung, last = (job.pod(on=node.gpus[2:]) for node in nodes)
    first.exits(1, at="20m", log=timed_out(0))
    last.exits(1, at="20m1s", log=timed_out(4))
    hung.exits(1, at="20m30s", log=timeout(2) + torchrun(2, [-6, -15]))

    [incident] = incidents()
    assert (verdicts([incident]), incident.node) == (
        [verdict("stalled", hung, victims=[first, last])],
        "gpu-1",
    )
    origin, waiting = incident.ranks
    assert (origin.ranks, origin.pod, origin.node, origin.gpu) == ("3", hung.name, "gpu-1", "GPU 3")
    assert all(each in incident.summary for each in ("rank 3 ", hung.name, "gpu-1", "GPU 3"))
    assert waiting.ranks == "0-2,4-5"
    assert Tenancy(frozenset({"research"})).part_of(incident).ranks == incident.ranks
    assert Tenancy(frozenset({"vision"})).part_of(incident).ranks == ()


@pytest.mark.parametrize(("ends", "cause"), [("completes", "application"), ("is_deleted", "stalled")])
def test_a_pod_that_left_or_ran_on_is_the_origin_in_any_order(job, nodes, evidence, ends, cause):
    first, absent, last = (job.pod(on=node.gpus[0]) for node in nodes)
    getattr(absent, ends)(at="10m" if ends == "completes" else "40m")
    first.exits(134, at="20m", log=timeout(0))
    last.exits(134, at="20m", log=timeout(2))
    events = evidence()

    [incident] = correlate(events)
    assert (verdicts([incident]), incident.origin_ranks) == (
        [verdict(cause, absent, victims=[first, last])],
        (1,),
    )
    [live] = as_they_come(events)
    assert (live.id, live.pods, live.ranks) == (incident.id, incident.pods, incident.ranks)


@pytest.mark.parametrize(("deleted", "ranks"), [("40m", (1, 3)), ("20m5s", ())])
def test_two_silent_pods_are_the_origin_unless_their_job_stopped_them(job, nodes, evidence, deleted, ranks):
    pods = [job.pod(on=gpu) for gpu in nodes[0].gpus]
    for rank in (0, 2):
        pods[rank].exits(134, at="20m", log=timeout(rank))
        pods[rank + 1].is_deleted(at=deleted)
    events = evidence()

    [incident] = correlate(events)
    assert incident.origin_ranks == ranks
    assert [(each.id, each.pods) for each in as_they_come(events)] == [(incident.id, incident.pods)]


def test_independent_pods_of_a_job_are_not_waited_for(fleet, nodes, incidents):
    sweep = fleet.job("research", "sweep")
    done, stuck = (sweep.pod(on=node.gpus[0]) for node in nodes[:2])
    done.completes(at="10m")
    stuck.exits(134, at="20m", log=NCCL_TIMEOUT)
    assert verdicts(incidents()) == [verdict("stalled", stuck)]


def test_the_only_rank_of_a_killed_pod_is_known_by_its_index(job, nodes, incidents):
    first, killed, last = (job.pod(on=node.gpus[0]) for node in nodes)
    killed.is_oom_killed(at="10m")
    for pod in (first, last):
        pod.exits(1, at="10m5s", log=lost_peer(None))
    assert [each.origin_ranks for each in incidents()] == [(1,)]


@pytest.mark.parametrize(("log", "is_why"), [(RENDEZVOUS, True), (NCCL_TIMEOUT, False)])
def test_a_pending_pod_explains_only_a_job_that_could_not_begin(job, nodes, incidents, log, is_why):
    waiting = [job.pod(on=node.gpus[0]) for node in nodes[:2]]
    pending = job.pending_pod()
    for pod in waiting:
        pod.exits(1, at="15m", log=log)
    apart = [verdict("unschedulable", pending), verdict("stalled", *waiting)]
    assert verdicts(incidents()) == (
        [verdict("unschedulable", pending, victims=waiting)] if is_why else apart
    )


def test_torchruns_clocks_say_which_pod_was_first_and_not_their_exits(fleet, job, nodes, incidents):
    slow, quick = (job.pod(on=node.gpus[:2]) for node in nodes[:2])
    clock = fleet.clock.wall
    slow.exits(1, at="10m31s", log=torchrun(0, [-15, -11], time=f"{clock('10m'):%T}"))
    quick.exits(1, at="10m9s", log=torchrun(2, [-6, -15], time=f"{clock('10m8s'):%T}"))

    [incident] = incidents()
    assert (verdicts([incident]), incident.origin_ranks) == (
        [verdict("application", slow, victims=[quick])],
        (1,),
    )


@pytest.mark.parametrize("deleted", ["20m10s", "30m"])
def test_readings_and_logs_add_up_to_the_rank_of_an_idle_pod(job, nodes, evidence, deleted):
    first, last, stuck = (job.pod(on=node.gpus[0]) for node in nodes)
    stuck.uses(busy_percent=0, at="11m")
    for pod in (first, last):
        pod.spins(at="10m")
    [hang] = correlate(evidence(until="19m"))
    first.exits(134, at="20m", log=timeout(0))
    last.exits(134, at="20m", log=timeout(1))
    stuck.is_deleted(at=deleted)
    events = evidence(until="35m")

    [incident] = correlate(events)
    assert (incident.id, incident.origin_ranks) == (hang.id, (2,))
    assert verdicts([incident]) == [verdict("stalled", stuck, victims=[first, last])]
    assert [(each.ranks, each.pod, each.gpu) for each in incident.ranks] == [
        ("2", stuck.name, "GPU 0"),
        ("0-1", None, None),
    ]
    assert [(each.id, each.ranks) for each in as_they_come(events)] == [(hang.id, incident.ranks)]


@pytest.mark.parametrize("heard", [0, 1])
def test_one_rank_in_the_log_of_a_pod_with_eight_gpus_numbers_no_other_pod(fleet, incidents, heard):
    job = fleet.pytorch_job("research", "train")
    waiting, origin = (job.pod(on=fleet.node(f"gpu-{number}", gpus=8).gpus) for number in range(2))
    origin.gpus[3].falls_off_bus(at="10m")
    origin.exits(137, at="10m5s")
    waiting.exits(134, at="20m", log=timeout(heard))
    [incident] = incidents()
    assert (verdicts([incident]), incident.origin_ranks) == (
        [verdict("gpu_hardware", origin, victims=[waiting])],
        (),
    )
