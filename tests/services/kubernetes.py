"""Fixtures for a real control plane, and for a namespace and a node of a test's own in it."""

import re
from contextlib import closing, contextmanager
from uuid import uuid4

import pytest
import yaml

from benchmarks.rig import ROOT
from tests.services.control_plane import ControlPlane
from tests.services.kubelet import Kubelet


@contextmanager
def running_plane(folder):
    """A control plane whose user `watcher` has exactly the rights that the manual lists."""
    manual = (ROOT / "docs/how-to/cluster-watcher.md").read_text()
    role = yaml.safe_load(re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1])
    plane = ControlPlane(folder)
    try:
        plane.start()
        plane.allow("watcher", *role["rules"])
        yield plane
    finally:
        plane.stop()


@pytest.fixture(scope="session")
def shared_plane(tmp_path_factory):
    with running_plane(tmp_path_factory.mktemp("kubernetes")) as plane:
        yield plane


@pytest.fixture(scope="module")
def plane(shared_plane, request):
    """A watcher sees the whole cluster, so files take turns, and each clears away what it would see."""
    yield shared_plane
    users = [each for each in request.session.items if "shared_plane" in each.fixturenames]
    if request.path == users[-1].path:
        shared_plane.stop()  # It takes a fortieth of a core while it idles.
        return
    for namespace in shared_plane.call("GET", "/api/v1/namespaces")["items"]:
        path = f"/api/v1/namespaces/{namespace['metadata']['name']}"
        shared_plane.call("DELETE", f"{path}/pods?gracePeriodSeconds=0")
        shared_plane.call("DELETE", f"{path}/events")
    shared_plane.call("DELETE", "/api/v1/nodes")


@pytest.fixture
def namespace(plane):
    name = f"team-{uuid4().hex[:8]}"
    plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
    yield name
    plane.call("DELETE", f"/api/v1/namespaces/{name}/pods?gracePeriodSeconds=0")


@pytest.fixture
def kubelet(plane):
    """Of a new node with two GPUs."""
    with closing(Kubelet(plane, f"gpu-{uuid4().hex[:8]}", gpus=2)) as kubelet:
        yield kubelet
