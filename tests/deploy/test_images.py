"""Each image's own files, run as processes: the Compose file's services, and the roles that it lacks."""

import json
import re
import shutil
import zipfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pytest
import requests
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.rig import ROOT, free_ports, until
from gpusleuth.queries.incidents import find_incidents
from tests.collectors.node.rig import Kubelet, Machine
from tests.deploy.dockerfiles import Image, dependencies
from tests.deploy.grafana import DASHBOARDS, View, empty
from tests.deploy.programs import output
from tests.deploy.prometheus import rules, running_prometheus, selectors
from tests.deploy.stack import Stack
from tests.services.roles import ready, said

pytestmark = [pytest.mark.install, pytest.mark.kafka, pytest.mark.helm, pytest.mark.prometheus]


def built(name, tmp_path_factory, linked=()):
    folder = tmp_path_factory.mktemp(name)
    yield Image(name, folder, linked)
    shutil.rmtree(folder)


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    yield from built("agent", tmp_path_factory)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    yield from built("gpusleuth", tmp_path_factory, linked=dependencies("gpusleuth"))


@pytest.fixture(scope="module")
def stack(image, tmp_path_factory):
    with ExitStack() as leaving:
        stack = Stack(image, tmp_path_factory.mktemp("compose"), leaving)
        for name, process in stack.processes.items():
            if name != "simulate":
                ready(process)
        yield stack


def in_image(image, *arguments, **environment):
    return output(*image.entrypoint, *arguments, env=image.environment | environment, cwd=image.prefix)


def assert_becomes(look, expected):
    """Unlike `until`, it shows what differs."""
    seen = []
    with suppress(AssertionError):
        until(lambda: seen.append(look()) or seen[-1] == expected)
    assert seen[-1] == expected


def versions(image):
    return {canonicalize_name(each.name): each.version for each in image.packages if each.name != "gpusleuth"}


def verdicts(store):
    return {(each.id, each.cause) for each in find_incidents(store, cluster="simulated")}


def test_every_package_is_pinned_and_the_agent_has_only_its_own(agent, image):
    pins = re.findall(r"^(\S+)==(\S+)", (ROOT / "constraints.txt").read_text(), re.MULTILINE)
    pinned = {canonicalize_name(name): version for name, version in pins}
    of_agent, of_the_rest = versions(agent), versions(image)
    assert of_agent.items() - pinned.items() == of_the_rest.items() - pinned.items() == set()
    heavy = {"chdb", "clickhouse-connect", "faust-streaming", "kubernetes", "pyarrow", "aiohttp"}
    assert (heavy & of_agent.keys(), heavy - of_the_rest.keys()) == (set(), set())
    assert (agent.user, image.user) == ("root", "65532:65532")


def test_the_agents_list_has_all_that_its_packages_require(agent):
    required = (
        Requirement(text)
        for each in agent.packages
        if each.name != "gpusleuth"
        for text in each.requires or ()
    )
    names = {each.name for each in required if not each.marker or each.marker.evaluate({"extra": ""})}
    assert set(map(canonicalize_name, names)) - versions(agent).keys() == set()


def test_the_listeners_jar_is_in_the_image(image):
    with zipfile.ZipFile(image.prefix / "share/gpusleuth-spark-listener.jar") as jar:
        assert "gpusleuth/spark/Listener.class" in jar.namelist()
    assert "correlate" in in_image(image, *image.command)


def test_compose_finds_what_the_demo_does_and_writes_nothing_outside_tmp(stack, image):
    scratch = stack.folder / "simulate-scratch"
    listed = json.loads(in_image(image, "incidents", "--store", scratch, "--format", "json"))
    assert len(listed) == 28
    assert_becomes(lambda: verdicts(stack.store), {(each["id"], each["cause"]) for each in listed})
    assert [
        each
        for name in stack.services
        if name in stack.processes
        for each in stack.processes[name].folder.iterdir()
    ] == []
    assert not Path(image.environment["XDG_STATE_HOME"]).exists()


def test_the_web_of_compose_wants_a_token_and_its_own_name(stack):
    def status(**headers):
        return requests.get(
            f"http://{stack.addresses['web:8790']}/incidents", headers=headers, timeout=60
        ).status_code

    visitor = {"Authorization": "Bearer simulated-visitor"}
    assert [status(), status(**visitor), status(**visitor, Host="web:8790")] == [401, 200, 200]
    assert status(**visitor, Host="elsewhere.invalid") == 400


def start_the_other_roles(stack, agent, machine, kubelet, nobody):
    """Whatever they would call, beside Kafka, is at the address `nobody`."""
    (kubeconfig := machine.folder / "kubeconfig").write_text(
        f"{{current-context: c, contexts: [{{name: c, context: {{cluster: c}}}}], clusters: [{{name: c, cluster: {{server: 'http://{nobody}'}}}}]}}"
    )
    common = {
        "GPUSLEUTH_KAFKA": stack.kafka,
        "GPUSLEUTH_TOPICS__PARTITIONS": 2,
        "GPUSLEUTH_CLUSTER": "live",
        "GPUSLEUTH_HEALTH": "127.0.0.1:0",
        "GPUSLEUTH_STATE": machine.folder / "state",
    }
    receivers = json.dumps([{"name": "pager", "kind": "alertmanager", "url": f"http://{nobody}"}])
    others = {
        "collect cluster": {"GPUSLEUTH_WATCHER__KUBECONFIG": kubeconfig},
        "control": {"GPUSLEUTH_WATCHER__KUBECONFIG": kubeconfig, "GPUSLEUTH_STORE": stack.url},
        "collect spark": {"GPUSLEUTH_SPARK__LISTEN": "127.0.0.1:0", "GPUSLEUTH_SPARK__TOKEN": "t" * 32},
        "sink alerts": {"GPUSLEUTH_RECEIVERS": receivers, "GPUSLEUTH_ALERTS__CANARY": "5s"},
        "sink traces": {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{nobody}"},
    }
    for role, own in others.items():
        yield stack.start(role, stack.image, *stack.image.entrypoint, *role.split(), **common | own)
    sources = machine.environment(pod_resources=kubelet.socket, interval="1s")
    yield stack.start("agent", agent, *agent.entrypoint, *agent.command, **common | sources)


def test_the_agent_reports_a_fault_and_prometheus_sees_every_role(stack, agent, tmp_path, request):
    machine, kubelet = Machine(tmp_path / "machine"), Kubelet()
    request.addfinalizer(kubelet.close)
    kubelet.give("ml", "train-0", machine.gpus[0].uuid)
    others = list(start_the_other_roles(stack, agent, machine, kubelet, f"127.0.0.1:{free_ports(1)[0]}"))
    targets = [said(each, r"Serving health and metrics on (\S+)\n")[1] for each in others]
    jobs = [
        *stack.scrape_configs(),
        {"job_name": "gpusleuth-others", "static_configs": [{"targets": targets}]},
    ]

    with running_prometheus(tmp_path, jobs) as prometheus:
        ready(stack.processes["agent"])
        machine.kmsg.xid(79, machine.gpus[0].pci)
        [fault] = until(
            lambda: [each for each in find_incidents(stack.store) if each.node == machine.name and each.gpus]
        )
        assert (fault.cause, fault.gpus) == ("gpu_hardware", (machine.gpus[0].uuid,))

        views = [View(name, stack.store, clusters=["simulated"]) for name in DASHBOARDS]
        watched = {each for rule in rules() for each in selectors(rule["expr"])}
        assert_becomes(lambda: [key for each in views for key in empty(each.series(prometheus))], [])
        assert_becomes(lambda: [each for each in watched if not prometheus.query(each)], [])
        assert [key for each in views for key in empty(each.tables())] == []
        # The simulated day is long past, and neither the API server nor the receiver answers.
        expected = ("ReadingsStale", "WatchBroken", "ControlFailing", "PagesUndelivered")
        assert_becomes(prometheus.alerts, {f"Gpusleuth{each}" for each in expected})
    assert [name for name, each in stack.processes.items() if not each.running] == ["simulate"]


def test_doctor_works_in_the_agents_image(agent, tmp_path):
    sources = Machine(tmp_path / "machine").environment()
    findings = json.loads(in_image(agent, "doctor", "--format", "json", **sources))
    assert {each["check"] for each in findings} == {"settings", "state", "store", "node"}
    assert any("2 GPUs" in each["finding"] for each in findings)
