"""Faults of disks, memory and the kernel under a job of several ranks, and problem detectors' reports."""

import random
from datetime import timedelta

import pytest

from gpusleuth.queries.tenancy import Tenancy
from gpusleuth.simulator.log_tails import (
    CUDA_LAUNCH_FAILURE,
    DISK_FULL,
    NCCL_LOST_PEER,
    NCCL_TIMEOUT,
    PYTHON_EXCEPTION,
    RDMA_RETRIES_EXCEEDED,
)
from schemas.correlation import Correlation
from streams.runners.in_process import InProcessRunner
from tests.scenarios import as_if_watched, as_they_come, correlate, verdict, verdicts

IO_ERROR = "OSError: [Errno 5] Input/output error: '/scratch/shard-3.tar'"
READ_ONLY = "OSError: [Errno 30] Read-only file system: '/scratch/step-40'"
BUS_ERROR = "RuntimeError: DataLoader worker (pid 125) is killed by signal: Bus error."
BLAMES_SHM = "It is possible that dataloader's workers are out of shared memory."
NO_MODULE = "ModuleNotFoundError: No module named 'torch._inductor.codegen'"
NO_TEMPORARY_FOLDER = "FileNotFoundError: [Errno 2] No usable temporary directory found in ['/tmp', '/app']"
REMOUNTED = "EXT4-fs (nvme1n1): Remounting filesystem read-only"
FAILED_WRITE = "I/O error, dev sdd, sector 4096 op 0x1:(WRITE) flags 0x0 phys_seg 1 prio class 0"
DEAD_DISK = "nvme nvme2: Disabling device after reset failure: -19"
HARD_MOUNT = "nfs: server filer-2 not responding, still trying"
SOFT_MOUNT = "nfs: server filer-2 not responding, timed out"
HUNG_TASK = "INFO: task docker:2071 blocked for more than 120 seconds."
READ_ONLY_CONDITION = ("ReadonlyFilesystem", "FilesystemIsReadOnly", REMOUNTED)


@pytest.fixture
def nodes(fleet):
    return [fleet.node(f"gpu-{number}", gpus=2, dcgm=None) for number in range(2)]


@pytest.fixture
def node(nodes):
    return nodes[0]


@pytest.fixture
def ranks(fleet, nodes):
    job = fleet.pytorch_job("vision", "pretrain")
    return [job.pod(on=node.gpus[0], at="1m") for node in nodes]


@pytest.fixture
def rank(ranks):
    """The rank on `node`. Its peer on the other node times out."""
    ranks[1].exits(134, at="21m", log=NCCL_TIMEOUT)
    return ranks[0]


@pytest.mark.parametrize(
    ("line", "log", "cause", "named"),
    [
        (FAILED_WRITE, IO_ERROR, "storage", "sdd"),
        (REMOUNTED, READ_ONLY, "storage", "nvme1n1"),
        (REMOUNTED, NO_TEMPORARY_FOLDER, "storage", "nvme1n1"),
        ("nvme nvme3: Device not ready; aborting reset", f"{BUS_ERROR} {BLAMES_SHM}", "storage", "nvme3"),
        ("XFS (md0): Filesystem has been shut down due to log error", NO_MODULE, "storage", "md0"),
        ("critical medium error, dev nvme2n1, sector 9 op 0x0:(READ)", IO_ERROR, "storage", "nvme2n1"),
        ("Memory failure: 0x7a11c: recovery action for dirty LRU page: Recovered", BUS_ERROR, "host_hardware", "memory"),
        ("ceph: mds0 reconnect denied", "PermissionError: [Errno 13] Permission denied: '/data/a'", "storage", "mds0"),
        (r"CIFS: VFS: \\filer-2 has not responded in 180 seconds. Reconnecting...", IO_ERROR, "storage", "filer-2"),
    ],
)  # fmt: skip
def test_the_rank_that_met_the_fault_is_the_origin(node, rank, ranks, incidents, line, log, cause, named):
    node.logs(line, at="10m")
    rank.exits(1, at="10m5s", log=log)

    [incident] = incidents()
    assert verdicts([incident]) == [verdict(cause, rank, victims=ranks[1:])]
    assert named in incident.summary


@pytest.mark.parametrize("is_repaired", [False, True])
def test_a_later_pod_cannot_write_for_as_long_as_the_disk_is_read_only(fleet, node, incidents, is_repaired):
    node.has_problem(*READ_ONLY_CONDITION, at="5m")
    if is_repaired:
        node.recovers_from("ReadonlyFilesystem", at="15m")
    pod = fleet.job("speech", "eval").pod(on=node.gpus[1], at="25m")
    pod.exits(1, at="26m", log=NO_TEMPORARY_FOLDER)
    expected = [verdict("storage"), verdict("environment", pod)] if is_repaired else [verdict("storage", pod)]
    assert verdicts(incidents()) == expected


@pytest.mark.parametrize(
    ("line", "log", "is_the_faults"),
    [
        (DEAD_DISK, "av.error.InvalidDataError: Could not open '/scratch/a.mp4'", True),
        (DEAD_DISK, "sqlite3.OperationalError: unable to open database file", True),
        (DEAD_DISK, "ImportError: libnvJitLink.so.12: cannot open shared object file", True),
        (FAILED_WRITE, "PIL.UnidentifiedImageError: cannot identify image file '/scratch/a.png'", True),
        (SOFT_MOUNT, "RuntimeError: Failed to load audio from /data/a.wav", True),
        (SOFT_MOUNT, "cv2.error: error: (-215:Assertion failed) !_src.empty() in function 'cvtColor'", True),
        (SOFT_MOUNT, NO_MODULE, False),
        (FAILED_WRITE, NO_MODULE, False),
        (HARD_MOUNT, "RuntimeError: Failed to load audio from /data/a.wav", False),
        ("md/raid1:md0: Disk failure on sdb1, disabling device.", "RuntimeError: Failed to load audio from /a.wav", False),
        (DEAD_DISK, "ValueError: the prompt was truncated and lost its image tokens", False),
        (DEAD_DISK, "KeyError: 'cannot open file'", False),
        (DEAD_DISK, "RuntimeError: the reward model returned no scores", False),
        (DEAD_DISK, "ValueError: the file /etc/job.yaml names two optimisers", False),
        (DEAD_DISK, "RuntimeError: unable to allocate shared memory(shm) for file </torch_1_2_6>: No space left on device (28)", False),
    ],
)  # fmt: skip
def test_a_failed_read_counts_in_any_words_and_a_bug_in_none(
    fleet, node, incidents, line, log, is_the_faults
):
    pod = fleet.job("speech", "eval").pod(on=node.gpus[1], at="1m")
    node.logs(line, at="10m")
    pod.exits(1, at="10m20s", log=log)
    assert (verdict("storage", pod) in verdicts(incidents())) is is_the_faults


@pytest.mark.parametrize(("log", "is_the_faults"), [(NO_TEMPORARY_FOLDER, True), (NO_MODULE, False)])
@pytest.mark.parametrize("is_logged", [False, True])
def test_a_later_pods_missing_module_is_its_own(fleet, node, incidents, is_logged, log, is_the_faults):
    if is_logged:
        node.logs(REMOUNTED, at="5m")
    else:
        node.has_problem(*READ_ONLY_CONDITION, at="5m")
    pod = fleet.job("speech", "eval").pod(on=node.gpus[1], at="20m")
    pod.exits(1, at="21m", log=log)
    assert (verdict("storage", pod) in verdicts(incidents())) is is_the_faults


@pytest.mark.parametrize(("at", "is_the_faults"), [("2m", False), ("20m", True)])
def test_a_deadlocked_kernel_explains_a_runtime_that_then_hangs(fleet, node, incidents, at, is_the_faults):
    node.has_problem("KernelDeadlock", "DockerHung", HUNG_TASK, at="15m")
    pod = fleet.job("speech", "eval").pending_pod(at=at)
    message = "Failed to create pod sandbox: rpc error: code = DeadlineExceeded"
    pod.cannot_start(
        on=node,
        at=at,
        until="40m",
        reason="ContainerCreating",
        event="FailedCreatePodSandBox",
        message=message,
    )
    assert (verdicts(incidents()) == [verdict("host_hardware", pod)]) is is_the_faults


@pytest.mark.parametrize(
    ("lines", "event", "message", "is_the_faults"),
    [
        ([REMOUNTED], "FailedMount", "mkdir /var/lib/kubelet/pods/50f6/volumes: read-only file system", True),
        ([REMOUNTED], "FailedMount", "MountVolume.SetUp failed: mount.nfs: access denied by server", False),
        ([HARD_MOUNT], "Failed", "Error: context deadline exceeded", True),
        ([HARD_MOUNT, "nfs: server filer-2 OK"], "Failed", "Error: context deadline exceeded", False),
    ],
)
def test_failed_storage_explains_the_starts_that_need_it(
    fleet, node, incidents, lines, event, message, is_the_faults
):
    for number, line in enumerate(lines):
        node.logs(line, at=600 + 180 * number)
    pod = fleet.job("speech", "eval").pending_pod(at="12m")
    pod.cannot_start(on=node, at="12m", until="30m", reason="ContainerCreating", event=event, message=message)
    found = incidents()
    is_joined = verdicts(found) == [verdict("storage", pod)] and found[0].diagnosis.startswith("kernel.")
    assert is_joined is is_the_faults


def test_a_disk_that_takes_minutes_to_die_is_one_incident(node, rank, ranks, incidents):
    node.logs("nvme nvme2: I/O 7 QID 3 timeout, reset controller", at="9m")
    node.logs("nvme nvme2: Disabling device after reset failure: -19", at="10m30s")
    node.logs("XFS (dm-0): Filesystem has been shut down due to log error (0x2).", at="13m")
    rank.exits(1, at="13m5s", log=IO_ERROR)

    [incident] = incidents()
    assert verdicts([incident]) == [verdict("storage", rank, victims=ranks[1:])]
    assert incident.diagnosis == "kernel.disk-failed"


@pytest.mark.parametrize(
    "lines",
    [
        [FAILED_WRITE, "Buffer I/O error on dev sdd, logical block 512, lost async page write"],
        ["Buffer I/O error on dev loop7, logical block 8", "EXT4-fs (loop7): Remounting filesystem read-only"],
        [REMOUNTED, "EXT4-fs (nvme1n1): unmounting filesystem 6f1c2a90-11d2-4c57-9e0b-3a5d7c81f2e4."],
        ["nvme nvme0: I/O 9 QID 2 timeout, reset controller", "nvme nvme0: 8/0/0 default/read/poll queues"],
        ["{1}[Hardware Error]: event severity: recoverable", "Memory failure: 0x7a11c: recovery action for free buddy page: Recovered"],
    ],
)  # fmt: skip
def test_look_alikes_raise_nothing(node, incidents, lines):
    node.logs(*lines, at="10m")
    assert incidents() == []


def test_another_disks_unmount_ends_nothing(node, incidents):
    node.logs(REMOUNTED, "EXT4-fs (nvme1n10): unmounting filesystem.", at="10m")
    assert verdicts(incidents()) == [verdict("storage")]


def test_a_stopped_file_system_resolves_when_it_is_unmounted(node, incidents):
    node.logs(REMOUNTED, at="10m")
    node.logs("EXT4-fs (nvme1n1): unmounting filesystem.", at="25m")
    [incident] = incidents()
    assert incident.resolved_at - incident.started_at == timedelta(minutes=15)


def test_io_errors_that_go_on_need_no_victim(node, evidence):
    for minute in range(10, 25):
        node.logs(FAILED_WRITE, at=minute * 60)
    assert verdicts(as_they_come(evidence())) == [verdict("storage")]


def test_what_a_reboot_logs_raises_nothing(node, evidence):
    node.logs(REMOUNTED, at="9m30s")
    node.reboots(at="10m")
    node.logs("[Hardware Error]: event severity: fatal", at="12m32s")
    assert as_they_come(evidence()) == []


def test_a_failed_disk_does_not_explain_a_full_one(node, rank, ranks, incidents):
    node.logs(FAILED_WRITE, at="10m")
    rank.exits(1, at="10m5s", log=DISK_FULL)
    assert [each.diagnosis for each in incidents()] == ["disk.full"]


def test_bad_memory_explains_a_hang_if_nobody_died_of_it(node, rank, ranks, incidents):
    node.logs("MCE: Killing pt_data_worker:4250 due to hardware memory corruption fault at 7f00", at="10m")
    rank.exits(134, at="21m", log=NCCL_TIMEOUT)
    assert verdicts(incidents()) == [verdict("host_hardware", rank, victims=ranks[1:])]


def test_bad_memory_takes_only_the_process_that_met_it(fleet, node, rank, ranks, incidents):
    neighbour = fleet.job("speech", "eval").pod(on=node.gpus[1])
    node.logs("MCE: Killing python3:4242 due to hardware memory corruption fault at 7f00", at="10m")
    rank.exits(135, at="10m1s")
    neighbour.exits(139, at="10m40s")
    assert verdicts(incidents())[0] == verdict("host_hardware", rank, victims=ranks[1:])


@pytest.mark.parametrize(("line", "alone"), [(HUNG_TASK, []), (REMOUNTED, [verdict("storage")])])
@pytest.mark.parametrize(
    ("log", "at"), [(NCCL_TIMEOUT, "20m"), (NCCL_LOST_PEER, "10m1s")], ids=["late", "at once"]
)
def test_a_rank_that_waited_for_a_peer_with_a_bug_is_its_victim(node, ranks, incidents, line, alone, log, at):
    node.logs(line, at="7m")
    ranks[1].exits(1, at="10m", log=PYTHON_EXCEPTION)
    ranks[0].exits(1, at=at, log=log)
    assert verdicts(incidents()) == [*alone, verdict("application", ranks[1], victims=ranks[:1])]


@pytest.mark.parametrize(
    ("problem", "log", "cause"),
    [
        (READ_ONLY_CONDITION, READ_ONLY, "storage"),
        (("IBLinkFlapping", "IBLinkFlapping", "IB link flapping detected"), RDMA_RETRIES_EXCEEDED, "network"),
        (("GPUMissing", "GPUMissing", "Expected to see 2 GPUs but found 1"), CUDA_LAUNCH_FAILURE, "gpu_hardware"),
        (("OurDiskCheck", "Dead", "nvme nvme1: Disabling device after reset failure: -19"), IO_ERROR, "storage"),
    ],
    ids=["disk", "link", "gpu", "a site's own"],
)  # fmt: skip
def test_a_condition_explains_a_rank_and_stays_open(node, rank, ranks, incidents, problem, log, cause):
    rank.exits(1, at="10m", log=log)
    node.has_problem(*problem, at="13m")

    [incident] = incidents()
    assert (verdicts([incident]), incident.state) == ([verdict(cause, rank, victims=ranks[1:])], "open")


@pytest.mark.parametrize("times_out_too", [False, True])
def test_a_rank_that_hangs_in_a_deadlocked_kernel_is_the_origin(node, rank, ranks, incidents, times_out_too):
    if times_out_too:
        rank.exits(134, at="21m", log=NCCL_TIMEOUT)
    node.gets_event("TaskHung", HUNG_TASK, at="12m", source="kernel-monitor")
    node.has_problem("KernelDeadlock", "DockerHung", HUNG_TASK, at="12m")
    assert verdicts(incidents()) == [verdict("host_hardware", rank, victims=ranks[1:])]


@pytest.mark.parametrize(
    "problem", [("SysctlChanged", "Changed", "a=1"), ("FrequentKubeletRestart", "Often", "")]
)
def test_a_condition_that_harms_no_work_raises_nothing(node, incidents, problem):
    node.has_problem(*problem, at="10m")
    assert incidents() == []


def test_a_condition_that_soon_clears_raises_nothing(node, incidents):
    node.has_problem("GPUMissing", "GPUMissing", "Expected to see 2 GPUs but found 0", at="10m")
    node.recovers_from("GPUMissing", at="12m")
    assert incidents() == []


def test_a_detector_that_quotes_an_xid_adds_to_the_gpus_incident(fleet, incidents):
    node = fleet.node("gpu-9", gpus=2)
    fleet.job("speech", "eval").pod(on=node.gpus[1]).exits(139, at="12m")
    node.gpus[0].falls_off_bus(at="10m")
    quoted = f"NVRM: Xid (PCI:{node.gpus[0].pci}): 79, GPU has fallen off the bus."
    node.gets_event("XidError", quoted, at="10m1s")
    node.has_problem("XIDErrors", "XIDErrors", "XID errors found", at="14m")
    assert verdicts(incidents())[0] == verdict("gpu_hardware")
    assert [each.cause for each in incidents()] == ["gpu_hardware", "application"]


def test_errors_that_both_sources_give_count_once(node, incidents):
    line = "EDAC MC0: 60 CE memory read error on CPU_SrcID#0_MC#0_Chan#1_DIMM#0"
    node.logs(line, at="10m")
    node.gets_event("MemoryReadError", line, at="10m")
    assert incidents() == []


def test_a_line_its_event_and_its_condition_are_one_incident_until_that_clears(node, rank, ranks, evidence):
    node.logs(REMOUNTED, at="10m")
    node.gets_event("Ext4Error", "EXT4-fs error (device nvme1n1): Detected aborted journal", at="10m")
    node.has_problem(*READ_ONLY_CONDITION, at="10m")
    rank.exits(1, at="10m5s", log=READ_ONLY)
    node.recovers_from("ReadonlyFilesystem", at="5h10m")
    events = evidence(until="6h")

    [incident] = correlate(events)
    assert verdicts([incident]) == [verdict("storage", rank, victims=ranks[1:])]
    assert incident.resolved_at - incident.started_at == timedelta(hours=5)
    assert "nvme1n1" not in repr(Tenancy(frozenset({"speech"})).part_of(incident))

    def essence(incidents):
        return [(each.id, each.resolved_at, verdicts([each])) for each in incidents if each.visible]

    assert essence(as_they_come(as_if_watched(events))) == essence([incident])
    runner, latest = InProcessRunner(Correlation()), {}
    for event in random.Random(0).sample(events * 2, len(events) * 2):
        latest |= {each.id: each for each in runner.add([event], incident.started_at)}
    assert essence(latest.values()) == essence([incident])
