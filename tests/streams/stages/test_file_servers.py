"""One file server under many nodes."""

from datetime import timedelta

import pytest

from gpusleuth.queries.tenancy import Tenancy
from gpusleuth.simulator import NCCL_TIMEOUT, PYTHON_EXCEPTION
from schemas.events.actions import Resolution
from tests.scenarios import correlate, in_any_order, pods, verdict, verdicts

TEAMS = ("vision", "speech", "search")
WAITING, GAVE_UP = "nfs: server {} not responding, still trying", "nfs: server {} not responding, timed out"
ANSWER = "nfs: server {} OK"
IO_ERROR = "Traceback (most recent call last):\nOSError: [Errno 5] Input/output error: '{}/shard-7.tar'"
CLIENT = "scratch-{0}-osc-ffff9a3c1e2d8000: "
LOST = (
    f"Lustre: {CLIENT}Connection to scratch-{{0}} (at 10.2.0.{{1}}@o2ib) was lost; "
    "in progress operations using this service will wait for recovery to complete"
)
RESTORED = f"Lustre: {CLIENT}Connection restored to 10.2.0.{{1}}@o2ib (at 10.2.0.{{1}}@o2ib)"
EVICTED = (
    f"LustreError: 167-0: {CLIENT}This client was evicted by scratch-{{0}}; in progress operations will fail."
)
NO_MANAGER = (
    "LustreError: 166-1: MGC10.2.0.1@o2ib: Connection to MGS (at 10.2.0.1@o2ib) was lost; in progress"
)
MOUNT = (
    'MountVolume.SetUp failed for volume "data" : mount failed: exit status 32\nMounting command: mount\n'
    "Mounting arguments: -t {} /var/lib/kubelet/pods/5088f644/volumes/kubernetes.io~nfs/data\nOutput: {}"
)


@pytest.fixture
def nodes(fleet):
    return [fleet.node(f"gpu-{number}", gpus=2, dcgm=None) for number in range(3)]


@pytest.fixture
def jobs(fleet, nodes):
    return [
        fleet.job(team, "train").pod(on=node.gpus[0], at="1m")
        for team, node in zip(TEAMS, nodes, strict=True)
    ]


@pytest.mark.parametrize(
    ("folders", "apart", "together"),
    [
        (["/fsx/a", "/fsx/b", "/fsx/c"], 20, True),
        (["/mnt/shared/a", "/mnt/shared/b", "/mnt/shared/c"], 20, True),
        (["/mnt/a", "/mnt/b", "/mnt/c"], 20, False),
        (["/tmp/cache"] * 3, 20, False),
        (["/fsx/a"] * 3, 900, False),
    ],
)
def test_with_no_kernel_line_one_folder_that_fails_on_three_nodes_is_one_incident(
    jobs, evidence, folders, apart, together
):
    for number, (pod, folder) in enumerate(zip(jobs, folders, strict=True)):
        pod.exits(1, at=600 + apart * number, log=IO_ERROR.format(folder))
    expected = [verdict("storage", *jobs)] if together else [verdict("storage", pod) for pod in jobs]
    assert verdicts(in_any_order(evidence(until="45m"))) == expected


@pytest.mark.parametrize(
    ("teams", "folder", "together"),
    [(TEAMS, "/fsx/a", True), (TEAMS, "/tmp/a", False), (["vision"] * 3, "/fsx/a", False)],
)
def test_a_folder_that_three_teams_find_full_is_one_incident(fleet, nodes, evidence, teams, folder, together):
    jobs = [
        fleet.job(team, f"train-{node.name}").pod(on=node.gpus[0], at="1m")
        for team, node in zip(teams, nodes, strict=True)
    ]
    log = IO_ERROR.format(folder).replace("5] Input/output error", "28] No space left on device")
    for number, pod in enumerate(jobs):
        pod.exits(1, at=600 + 20 * number, log=log)
    found = in_any_order(evidence(until="45m"))
    assert [each.owner for each in found] == (["platform"] if together else ["job"] * 3)
    assert pods(found[0], "origin") <= {pod.key for pod in jobs}
    assert ("no space left on the shared" in found[0].summary) == together


def test_a_mount_whose_driver_ends_under_three_workloads_is_one_incident_of_that_node(fleet, evidence):
    node = fleet.node("gpu-7", gpus=3, dcgm=None)
    jobs = [fleet.job(team, "train").pod(on=gpu, at="1m") for team, gpu in zip(TEAMS, node.gpus, strict=True)]
    log = IO_ERROR.replace("5] Input/output error", "107] Transport endpoint is not connected")
    for number, pod in enumerate(jobs):
        pod.exits(1, at=600 + 20 * number, log=log.format("/mnt/s3"))
    [incident] = in_any_order(evidence(until="45m"))
    assert (verdicts([incident]), incident.node) == ([verdict("storage", *jobs)], "gpu-7")
    assert "driver on gpu-7" in incident.action


def test_a_bus_error_and_a_bare_exit_join_it_and_a_rank_that_waited_is_a_victim(
    fleet, nodes, jobs, incidents
):
    job = fleet.pytorch_job("research", "pretrain")
    reader, waiter = (job.pod(on=node.gpus[1], at="1m") for node in nodes[:2])
    for node in nodes:
        node.logs(GAVE_UP.format("filer-2"), at="10m")
    jobs[0].exits(
        1, at="10m5s", log="RuntimeError: DataLoader worker (pid 8) is killed by signal: Bus error."
    )
    jobs[1].exits(1, at="10m6s")
    reader.exits(1, at="10m7s", log=IO_ERROR.format("/data"))
    waiter.exits(134, at="20m10s", log=NCCL_TIMEOUT)
    assert verdicts(incidents()) == [verdict("storage", *jobs[:2], reader, victims=[waiter])]


def cannot_mount(fleet, team, node, source, output, until="30m"):
    pod = fleet.job(team, "eval").pending_pod(at="11m")
    message = MOUNT.format(source, output)
    pod.cannot_start(
        on=node, at="11m", until=until, reason="ContainerCreating", event="FailedMount", message=message
    )
    return pod


def all_fail(nodes, jobs, at=600, server="filer-2"):
    for number, (node, job) in enumerate(zip(nodes, jobs, strict=True)):
        node.logs(GAVE_UP.format(server), at=at + 20 * number)
        job.exits(1, at=at + 20 * number + 5, log=IO_ERROR.format("/data"))


def test_one_server_is_one_incident_and_a_neighbours_bug_another(fleet, nodes, jobs, evidence):
    neighbour = fleet.job("ads", "eval").pod(on=nodes[0].gpus[1])
    all_fail(nodes, jobs)
    neighbour.exits(1, at="12m", log=PYTHON_EXCEPTION)

    found = in_any_order(evidence())
    assert verdicts(found) == [verdict("storage", *jobs), verdict("application", neighbour)]
    assert (found[0].node, found[0].owner) == (None, "platform")
    assert "filer-2" in found[0].summary


def test_each_team_sees_only_its_own_pod(nodes, jobs, incidents):
    all_fail(nodes, jobs)
    [incident] = incidents()
    part = Tenancy(frozenset({"speech"})).part_of(incident)
    assert pods(part, "origin") == {jobs[1].key}
    assert [name for name in ("vision", "search", "filer-2") if name in repr(part)] == []


@pytest.mark.parametrize(
    ("names", "count"),
    [(["filer-2", "filer-3"], 2), (["nfs.a.svc", "nfs.b.svc"], 2), (["10.0.0.9", "10.0.0.90"], 2), (["filer-2", "Filer-2.example"], 1)],
)  # fmt: skip
def test_servers_are_told_apart_by_name(nodes, jobs, incidents, names, count):
    all_fail(nodes[:2], jobs[:2], server=names[0])
    all_fail(nodes[2:], jobs[2:], server=names[1])
    assert len(incidents()) == count


def test_it_is_open_until_the_last_node_has_its_answer_and_then_recurs(nodes, jobs, evidence, incidents):
    for node, answered in zip(nodes, ("20m", "21m", "80m"), strict=True):
        node.logs(WAITING.format("filer-2"), at="10m")
        node.logs(ANSWER.format("filer-2"), at=answered)
    jobs[0].exits(134, at="19m", log=NCCL_TIMEOUT)
    assert [each.state for each in incidents(until="75m")] == ["open"]

    for node in nodes:
        node.logs(WAITING.format("filer-2"), WAITING.format("filer-2"), at="6h")
    first, second = in_any_order(evidence(until="7h"))
    assert verdicts([first, second]) == [verdict("storage", jobs[0]), verdict("storage")]
    assert (first.resolved_at - first.started_at, second.state) == (timedelta(minutes=70), "open")
    assert second.recurrence_of == first.id


def test_a_server_that_answers_again_explains_no_later_timeout(nodes, jobs, incidents):
    for node in nodes:
        node.logs(WAITING.format("filer-2"), at="10m")
        node.logs(ANSWER.format("filer-2"), at="11m")
    jobs[0].exits(134, at="25m", log=NCCL_TIMEOUT)
    assert [each.cause for each in incidents()] == ["stalled"]


@pytest.mark.parametrize("is_deleted", [False, True])
@pytest.mark.parametrize(
    ("on", "answered", "cause"),
    [(1, None, "storage"), (1, "24m", "storage"), (1, "14m", "stalled"), (2, "24m", "stalled")],
)
def test_a_rank_that_never_came_hung_on_its_nodes_server_if_that_was_still_silent(
    fleet, nodes, jobs, evidence, is_deleted, on, answered, cause
):
    job = fleet.pytorch_job("research", "pretrain")
    waiter, reader = (job.pod(on=node.gpus[1], at="1m") for node in nodes[:2])
    nodes[on].logs(WAITING.format("filer-2"), at="13m")
    if answered:
        nodes[on].logs(ANSWER.format("filer-2"), at=answered)
    waiter.exits(134, at="20m", log=NCCL_TIMEOUT)
    if is_deleted:
        reader.is_deleted(at="23m", code=137)

    [incident] = in_any_order(evidence(until="40m"))
    assert verdicts([incident]) == [verdict(cause, reader, victims=[waiter])]
    assert not pods(incident, "exposed")


def test_lustres_targets_are_one_file_system(nodes, jobs, evidence):
    nodes[0].logs(NO_MANAGER, LOST.format("OST0001", 5), LOST.format("OST000a", 6), at="10m")
    nodes[1].logs(LOST.format("MDT0000", 1), at="10m30s")
    nodes[2].logs(NO_MANAGER, at="10m40s")
    nodes[0].logs(EVICTED.format("OST0001"), RESTORED.format("OST0001", 7), at="18m")
    nodes[1].logs(RESTORED.format("MDT0000", 1), at="19m")
    nodes[0].logs(RESTORED.format("OST000a", 6), at="25m")
    jobs[0].exits(
        1, at="18m2s", log="BrokenPipeError: [Errno 108] Cannot send after transport endpoint shutdown"
    )

    [incident] = in_any_order(evidence())
    assert (verdicts([incident]), incident.node) == ([verdict("storage", jobs[0])], None)
    assert "file server scratch." in incident.summary
    assert incident.resolved_at - incident.started_at > timedelta(minutes=14)


def test_lustre_may_log_the_return_of_only_another_target(nodes, incidents):
    for node in nodes:
        node.logs(LOST.format("OST0001", 5), at="10m")
        node.logs(RESTORED.format("OST0003", 5), at="13m")
    assert incidents() == []


def test_cephs_metadata_servers_are_one_file_system(nodes, jobs, incidents):
    nodes[0].logs("ceph: mds0 hung", at="10m")
    nodes[1].logs("ceph: mds1 rejected session", at="11m")
    jobs[1].exits(135, at="11m5s")
    assert verdicts(incidents()) == [verdict("storage", jobs[1])]


@pytest.mark.parametrize("monitors", ["mon-1.example", "10.0.0.1:6789,10.0.0.2:6789"])
def test_a_mount_that_names_cephs_monitors_joins_the_kernels_lines(fleet, nodes, jobs, incidents, monitors):
    nodes[0].logs("ceph: mds0 hung", at="10m")
    jobs[0].exits(1, at="10m5s", log=IO_ERROR.format("/data"))
    waiting = cannot_mount(
        fleet, "ads", nodes[1], f"ceph {monitors}:/", "mount error 110 = Connection timed out"
    )
    assert verdicts(incidents()) == [verdict("storage", jobs[0], waiting)]


@pytest.mark.parametrize(
    "line",
    [
        "beegfs: python(412): NodeConn (acquire stream): Connect failed on all available routes: stor02",
        "wekafsio: request failed: connection to the frontend was lost",
    ],
)
def test_a_file_system_whose_lines_name_no_host_is_one_server(nodes, jobs, incidents, line):
    for node in nodes:
        node.logs(line, at="10m")
    assert verdicts(incidents()) == []
    for job in jobs:
        job.exits(1, at="12m", log="OSError: [Errno 70] Communication error on send")
    assert verdicts(incidents()) == [verdict("storage", *jobs)]


def test_hung_tasks_and_lost_locks_are_its_symptoms(nodes, jobs, incidents):
    for node, job in zip(nodes, jobs, strict=True):
        node.logs("INFO: task python3:4242 blocked for more than 120 seconds.", at="9m")
        node.logs(WAITING.format("10.0.4.7"), at="10m")
        job.exits(134, at="17m", log=NCCL_TIMEOUT)
        node.logs(ANSWER.format("10.0.4.7"), "NFS: nfs4_reclaim_open_state: Lock reclaim failed!", at="30m")
    assert verdicts(incidents()) == [verdict("storage", *jobs)]


def test_pods_that_name_it_join_from_nodes_with_no_kernel_line(fleet, nodes, jobs, evidence):
    all_fail(nodes[:1], jobs[:1], server="filer-2.example")
    jobs[1].exits(1, at="11m", log=IO_ERROR.format("/mnt/filer-2"))
    waiting = cannot_mount(fleet, "ads", nodes[2], "nfs filer-2:/data", "mount.nfs: Connection timed out")
    refused = cannot_mount(fleet, "maps", nodes[2], "nfs filer-2:/x", "mount.nfs: access denied by server")
    assert verdicts(in_any_order(evidence())) == [
        verdict("storage", *jobs[:2], waiting),
        verdict("storage", refused),
    ]


@pytest.mark.parametrize(
    ("source", "output", "name"),
    [
        ("nfs -o vers=4.1 10.98.14.12:/claim", "mount.nfs: Connection refused", "10.98.14.12"),
        (
            "lustre 10.153.32.6@tcp:/lfs",
            "mount.lustre: failed: Input/output error\nIs the MGS running?",
            "lfs",
        ),
    ],
)
def test_failed_mounts_alone_show_it_if_they_are_of_two_workloads(
    fleet, nodes, incidents, source, output, name
):
    first = cannot_mount(fleet, "ads", nodes[0], source, output)
    assert [each.subject for each in incidents()] == ["workload/ads/eval"]
    second = cannot_mount(fleet, "maps", nodes[1], source, output)
    [incident] = incidents()
    assert (verdicts([incident]), incident.state) == ([verdict("storage", first, second)], "open")
    assert name in incident.summary


@pytest.mark.parametrize(
    ("lines", "cause"), [([], "storage"), (["ixgbe 0000:01:00.0 eth0: NIC Link is Down"], "network")]
)
def test_one_node_alone_is_that_nodes_trouble(nodes, jobs, evidence, lines, cause):
    nodes[0].logs(*lines, at="8m")
    all_fail(nodes[:1], jobs[:1])
    [incident] = in_any_order(evidence())
    assert (verdicts([incident]), incident.node) == ([verdict(cause, jobs[0])], nodes[0].name)
    assert "filer-2" in incident.summary


@pytest.mark.parametrize(
    "log",
    [
        "OSError: [Errno 28] No space left on device",
        "java.io.IOException: Failed to create local dir in /var/data/spark-1/blockmgr-2/0c.",
    ],
)
def test_a_full_disk_during_an_outage_is_the_jobs_own(nodes, jobs, incidents, log):
    all_fail(nodes[:2], jobs[:2])
    nodes[2].logs(GAVE_UP.format("filer-2"), at="10m")
    jobs[2].exits(1, at="12m", log=log)
    assert verdicts(incidents()) == [verdict("storage", *jobs[:2]), verdict("storage", jobs[2])]


@pytest.mark.parametrize("had_lost_it_before", [False, True])
def test_an_outage_after_a_persons_resolution_is_another_incident(nodes, jobs, evidence, had_lost_it_before):
    all_fail(nodes[:2], jobs[:2])
    nodes[2].logs(*[WAITING.format("filer-2")] * had_lost_it_before, at="11m")
    all_fail(nodes[2:], jobs[2:], at=1200)
    [first] = correlate(events := evidence())
    time = first.started_at + timedelta(minutes=5)
    resolution = Resolution(id="r", time=time, incident=first.id, about=first.subject)
    found = correlate([*events, resolution])
    assert [(each.state, each.recurrence_of) for each in found] == [("resolved", None), ("open", first.id)]
    assert pods(found[1], "origin") == {jobs[2].key}
