import csv
import json
from collections import Counter, defaultdict
from datetime import UTC, datetime, timedelta

import pytest

from gpusleuth.simulator import CUDA_LAUNCH_FAILURE, CUDA_OOM, Fleet, write_fleet

END = datetime(2026, 5, 4, 12, tzinfo=UTC)


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    return folder, write_fleet(folder, seed=3, end=END)


@pytest.fixture
def fleet():
    return Fleet(start=datetime(2026, 5, 4, 10, tzinfo=UTC))


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def records(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def watch(folder, kind):
    return records(folder / "cluster" / f"{kind}.watch.jsonl")


def last_seen(folder, pod):
    return [line for line in watch(folder, "pods") if line["object"]["metadata"]["uid"] == pod.uid][-1]


def series(folder, metric):
    result = json.loads((folder / "dcgm.json").read_text())["data"]["result"]
    return [one for one in result if one["metric"]["__name__"] == f"DCGM_FI_DEV_{metric}"]


def values(folder, metric):
    return [int(value) for _, value in sorted(p for one in series(folder, metric) for p in one["values"])]


def epoch(stamp):
    return datetime.fromisoformat(stamp).timestamp()


def test_the_same_seed_and_end_give_the_same_bytes(day, tmp_path):
    folder, planted = day
    assert write_fleet(tmp_path, seed=3, end=END) == planted
    assert contents(tmp_path) == contents(folder)
    assert sum(map(len, contents(folder).values())) < 15_000_000


def test_another_seed_gives_other_ids():
    assert Fleet(seed=1).node("a").gpus[0].uuid != Fleet(seed=2).node("a").gpus[0].uuid


def test_the_day_plants_every_cause_on_a_node_of_its_own(day):
    folder, planted = day
    causes = Counter(story.cause for story in planted)
    assert (len(causes), causes["gpu_hardware"], len(planted)) == (19, 2, 24)
    assert len({story.node for story in planted}) == 22
    pods = [line["object"] for line in watch(folder, "pods")]
    nodes = {"{namespace}/{name}".format_map(pod["metadata"]): pod["spec"].get("nodeName") for pod in pods}
    for story in planted:
        assert all(nodes[pod] == story.node for pod in story.origins)
        assert all(nodes[pod] != story.node for pod in story.victims)


@pytest.mark.parametrize("kind", ["pods", "nodes", "events"])
def test_a_watch_adds_each_object_once_and_says_nothing_after_its_deletion(day, kind):
    histories = defaultdict(list)
    for line in watch(day[0], kind):
        histories[line["object"]["metadata"]["uid"]].append(line["type"])
    assert histories
    for history in histories.values():
        assert history[0] == "ADDED"
        assert "ADDED" not in history[1:]
        assert "DELETED" not in history[:-1]


def test_the_last_heartbeat_is_at_the_end_of_the_day(day):
    [ready] = watch(day[0], "nodes")[-1]["object"]["status"]["conditions"]
    assert epoch(ready["lastHeartbeatTime"]) == END.timestamp()


def test_holder_labels_agree_with_the_pods_lifetimes(day):
    folder, _ = day
    pods = {line["object"]["metadata"]["name"]: line["object"] for line in watch(folder, "pods")}
    held = [one for one in series(folder, "FB_USED") if "pod" in one["metric"]]
    assert {one["metric"]["pod"] for one in held} == {
        name
        for name, pod in pods.items()
        if "startTime" in pod["status"]
        and not name.startswith("lexicon-build")  # It ended days before the readings.
        and any("nvidia.com/" in each for each in pod["spec"]["containers"][0]["resources"]["limits"])
    }
    for one in held:
        pod = pods[one["metric"]["pod"]]
        ended = pod["status"]["containerStatuses"][0]["state"].get("terminated")
        assert one["metric"]["Hostname"] == pod["spec"]["nodeName"]
        assert one["values"][0][0] >= epoch(pod["status"]["startTime"])
        assert one["values"][-1][0] <= (epoch(ended["finishedAt"]) if ended else END.timestamp())


def test_a_gpu_off_the_bus_is_logged_stops_reading_and_returns_with_a_reboot(fleet, tmp_path):
    node = fleet.node("gpu-7.example", gpus=1, short_hostname=True)
    pod = fleet.job("vision", "finetune").pod(on=node.gpus[0], at="1m")
    node.gpus[0].falls_off_bus(at="2m")
    pod.exits(1, at="2m5s", log=CUDA_LAUNCH_FAILURE)
    node.reboots(at="4m", down_for="2m")
    fleet.write(tmp_path, until="6m", step="1m")

    log = (tmp_path / "nodes/gpu-7.example/kernel.log").read_text().splitlines()
    assert (
        "2026-05-04T10:02:00+0000 gpu-7 kernel: NVRM: Xid (PCI:0000:19:00): 79, GPU has fallen off the bus."
        in log
    )
    assert values(tmp_path, "XID_ERRORS") == [0, 0, 79, 79, 0]
    assert values(tmp_path, "FB_USED") == [0, 48 * 1024, 0]
    assert CUDA_LAUNCH_FAILURE in (tmp_path / "cluster" / pod.key / "logs.txt").read_text()
    assert len({line["object"]["status"]["nodeInfo"]["bootID"] for line in watch(tmp_path, "nodes")}) == 2


@pytest.mark.parametrize(
    ("form", "prefix"),
    [
        ("journal-short", "May 04 10:01:00 gpu-1 kernel: "),
        ("rsyslog", "2026-05-04T10:01:00.250000+00:00 gpu-1 kernel: ["),
        ("dmesg-iso", "2026-05-04T10:01:00,250000+00:00 "),
        ("dmesg-ctime", "[Mon May  4 10:01:00 2026] "),
        ("journal-json", '{"__REALTIME_TIMESTAMP": "1777888860250000"'),
    ],
)
def test_each_kernel_format_carries_wall_time(fleet, tmp_path, form, prefix):
    fleet.node("gpu-1", kernel_log=form).logs("mlx5_core: link down", at=60.25)
    fleet.write(tmp_path, until="2m")
    assert (tmp_path / "nodes/gpu-1/kernel.log").read_text().splitlines()[-1].startswith(prefix)


def test_an_oom_kill_names_the_pods_cgroup_and_a_server_restarts(fleet, tmp_path):
    pod = fleet.deployment("ads", "bidder").pod(on=fleet.node("gpu-1").gpus[0])
    pod.is_oom_killed(at="1m")
    fleet.write(tmp_path, until="2m")

    [container] = last_seen(tmp_path, pod)["object"]["status"]["containerStatuses"]
    assert (container["restartCount"], container["lastState"]["terminated"]["reason"]) == (1, "OOMKilled")
    assert f"pod{pod.uid.replace('-', '_')}.slice" in (tmp_path / "nodes/gpu-1/kernel.log").read_text()


@pytest.mark.parametrize(
    ("befalls", "reason", "last_line"),
    [
        (lambda pod: pod.is_preempted(at="1m"), "PreemptionByScheduler", "DELETED"),
        (lambda pod: pod.is_evicted(at="1m"), "EvictionByEvictionAPI", "DELETED"),
        (lambda pod: pod.is_evicted(at="1m", by="taint"), "DeletionByTaintManager", "DELETED"),
        (lambda pod: pod.is_evicted(at="1m", by="kubelet"), "TerminationByKubelet", "MODIFIED"),
        (lambda pod: pod.node.is_deleted(at="1m"), "DeletionByPodGC", "DELETED"),
    ],
)
def test_a_disrupted_pod_says_by_whom(fleet, tmp_path, befalls, reason, last_line):
    pod = fleet.pod("ads", "bare", on=fleet.node("gpu-1").gpus[:2])
    befalls(pod)
    fleet.write(tmp_path, until="3m")

    line = last_seen(tmp_path, pod)
    status = line["object"]["status"]
    assert (line["type"], status["phase"], status["conditions"][-1]["reason"]) == (
        last_line,
        "Failed",
        reason,
    )


def test_a_rejected_pod_has_no_container_and_a_failed_probe_restarts_one(fleet, tmp_path):
    node = fleet.node("gpu-1")
    rejected = fleet.job("ads", "train").rejected_pod(by=node, at="1m")
    probed = fleet.job("ads", "serve").pod(on=node.gpus[0])
    probed.fails_probe(at="1m")
    fleet.write(tmp_path, until="3m")

    status = last_seen(tmp_path, rejected)["object"]["status"]
    assert (status["reason"], status.get("containerStatuses")) == ("UnexpectedAdmissionError", None)
    assert last_seen(tmp_path, probed)["object"]["status"]["containerStatuses"][0]["restartCount"] == 1


def test_a_pod_cannot_end_twice(fleet):
    pod = fleet.pod("ads", "bare", on=fleet.node("gpu-1"))
    pod.completes(at="1m")
    with pytest.raises(ValueError, match="not running"):
        pod.exits(1, at="2m")


@pytest.mark.parametrize(
    ("kind", "names", "owner"),
    [
        ("stateful_set", ["w-0", "w-1"], "StatefulSet"),
        ("pytorch_job", ["w-master-0", "w-worker-0"], "PyTorchJob"),
        ("job_set", ["w-workers-0-0-", "w-workers-0-1-"], "Job"),
        ("ray_cluster", ["w-head-", "w-gpu-worker-"], "RayCluster"),
        ("leader_worker_set", ["w-0", "w-0-1"], "StatefulSet"),
        ("volcano_job", ["w-worker-0", "w-worker-1"], "Job"),
    ],
)
def test_each_controller_names_and_owns_its_pods(fleet, tmp_path, kind, names, owner):
    workload = getattr(fleet, kind)("ns", "w")
    pods = [workload.pod(on=gpu) for gpu in fleet.node("gpu-1", gpus=2).gpus]
    fleet.write(tmp_path, until=0)

    for pod, name in zip(pods, names, strict=True):
        metadata = last_seen(tmp_path, pod)["object"]["metadata"]
        assert metadata["name"].startswith(name)
        assert [reference["kind"] for reference in metadata["ownerReferences"]] == [owner]


def test_a_dump_has_only_the_last_pod_of_a_reused_name(fleet, tmp_path):
    gpu = fleet.node("gpu-1").gpus[0]
    database = fleet.stateful_set("search", "vectors")
    database.pod(on=gpu).is_deleted(at="1m")
    second = database.pod(on=gpu, at="2m", index=0)
    fleet.write(tmp_path, until="3m", dump=True)

    [pod] = json.loads((tmp_path / "cluster/search/pods.json").read_text())["items"]
    assert (pod["metadata"]["name"], pod["metadata"]["uid"]) == ("vectors-0", second.uid)
    assert json.loads((tmp_path / "cluster/nodes.json").read_text())["kind"] == "NodeList"


def test_a_claim_leads_to_the_gpu_until_its_pod_ends(fleet, tmp_path):
    gpu = fleet.node("gpu-1", dra=True, dcgm=None).gpus[3]
    pod = fleet.job("ads", "train").pod(on=gpu)
    pod.completes(at="1m")
    fleet.write(tmp_path, until="2m")

    _, allocated, wiped, _ = (line["object"]["status"] for line in watch(tmp_path, "resourceclaims"))
    [result] = allocated["allocation"]["devices"]["results"]
    [offered] = watch(tmp_path, "resourceslices")
    uuids = {d["name"]: d["attributes"]["uuid"]["string"] for d in offered["object"]["spec"]["devices"]}
    assert (uuids[result["device"]], allocated["reservedFor"][0]["uid"], wiped) == (gpu.uuid, pod.uid, {})
    assert not (tmp_path / "dcgm.json").exists()


def test_the_shares_of_a_time_sliced_gpu_sum_to_the_device(fleet, tmp_path):
    [gpu] = fleet.node("gpu-1", gpus=1, time_slicing=4, dcgm="exported-pod-labels").gpus
    fleet.pod("a", "small", on=gpu).uses(memory_gib=1, at=0)
    fleet.pod("b", "large", on=gpu).uses(memory_gib=3, at=0)
    fleet.write(tmp_path, until=0)

    used = {one["metric"].get("exported_pod"): one["values"][0][1] for one in series(tmp_path, "FB_USED")}
    assert used == {"small": "1024", "large": "3072", None: "4096"}


def test_a_slice_has_its_own_memory_and_holder_and_repeats_the_cards_power(fleet, tmp_path):
    [gpu] = fleet.node("gpu-1", gpus=1, mig=("3g.40gb", "1g.10gb")).gpus
    pod = fleet.pod("a", "small", on=gpu.slices[1])
    pod.uses(memory_gib=3, at=0)
    fleet.write(tmp_path, until=0)

    used = {
        (one["metric"]["GPU_I_PROFILE"], one["metric"].get("pod")): one["values"][0][1]
        for one in series(tmp_path, "FB_USED")
    }
    assert used == {("3g.40gb", None): "0", ("1g.10gb", "small"): "3072"}
    first, second = values(tmp_path, "POWER_USAGE")
    assert (first, series(tmp_path, "GPU_UTIL")) == (second, [])
    [container] = last_seen(tmp_path, pod)["object"]["spec"]["containers"]
    assert container["resources"]["limits"]["nvidia.com/mig-1g.10gb"] == "1"
    assert watch(tmp_path, "nodes")[-1]["object"]["status"]["allocatable"]["nvidia.com/mig-1g.10gb"] == "1"


def test_the_bill_has_each_clock_hour_of_a_rented_node_up_to_its_last_step(fleet, tmp_path):
    fleet.node("gpu-1", price=40)
    fleet.write(tmp_path, until="89m", step="1m")

    instance = watch(tmp_path, "nodes")[-1]["object"]["spec"]["providerID"].rpartition("/")[2]
    lines = csv.DictReader((tmp_path / "simulated-bill.csv").read_text().splitlines())
    assert [
        (line["ChargePeriodStart"], float(line["EffectiveCost"]))
        for line in lines
        if line["ResourceId"] == instance
    ] == [("2026-05-04T10:00:00Z", 40), ("2026-05-04T11:00:00Z", 20)]


def test_the_driver_records_each_executors_end_in_sparks_words(fleet, tmp_path):
    node = fleet.node("gpu-1")
    app = fleet.spark("etl", "nightly", driver_on=node)
    killed, preempted, released, frozen, healthy = (app.executor(on=gpu) for gpu in node.gpus[:5])
    stage = app.stage(at="10s")
    killed.is_oom_killed(at="1m")
    preempted.is_preempted(at="2m")
    released.is_released(at="3m")
    frozen.times_out(at="4m")
    stage.task_fails(CUDA_OOM, on=healthy, at="5m", times=4)
    stage.fails(at="6m")
    app.ends(at="7m", code=1)
    fleet.write(tmp_path, until="8m")

    log = records(tmp_path / "spark" / app.id)
    first, *others = (record["Removed Reason"] for record in log if "Removed Reason" in record)
    assert "exit code 137(SIGKILL, possible container OOM)" in first
    assert "termination reason: OOMKilled" in first
    assert others == [
        "The executor with id 2 was deleted by a user or the framework.",
        "Executor killed by driver.",
        "Executor killed by driver.",
        "Executor heartbeat timed out after 150000 ms",
    ]
    tasks = Counter(record["Task End Reason"]["Reason"] for record in log if "Task End Reason" in record)
    assert tasks == {"ExecutorLostFailure": 3, "ExceptionFailure": 4}
    assert "CUDA out of memory" in log[-2]["Job Result"]["Exception"]["Message"]
    assert log[-1]["Timestamp"] == (fleet.clock.start + timedelta(minutes=7)).timestamp() * 1000
    assert last_seen(tmp_path, killed)["type"] == "DELETED"
