"""The programs that each marker's tests need, and what happens to those tests when one is missing."""

import os
import shutil
from functools import cache
from importlib.util import find_spec

import pytest

from benchmarks.rig import ROOT

PROGRAMS = {
    "kafka": ("java", "mvn"),
    "kubernetes": ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl", "openssl"),
    "spark": ("java", "mvn"),
    "alertmanager": ("prometheus-alertmanager",),
    "browser": ("chromium",),
    "nginx": ("nginx",),
    "helm": ("helm", "docker-compose"),
    "prometheus": ("prometheus", "promtool"),
    "systemd": ("systemd-analyze",),
    "torch": ("torchrun",),
    "nvml": ("cc",),
}  # fmt: skip
PACKAGES = {"spark": ("pyspark",), "browser": ("playwright",)}

_OTHER_NAMES = {"prometheus-alertmanager": "alertmanager"}  # Only Debian adds the prefix.
_INSTALLED = [str(ROOT / ".services" / each / "bin") for each in ("kubernetes", "kubectl", "helm", "torch")]


@cache
def find(program):
    """The program's path, among those that `.ci/run` installs or else on the PATH or in /usr/sbin."""
    path = os.pathsep.join([*_INSTALLED, os.environ["PATH"], "/usr/sbin"])
    return shutil.which(program, path=path) or shutil.which(_OTHER_NAMES.get(program, program), path=path)


def missing(marker):
    programs = [each for each in PROGRAMS.get(marker, ()) if not find(each)]
    return programs + [each for each in PACKAGES.get(marker, ()) if not find_spec(each)]


def require(marker):
    """Skips the test if it lacks a program. CI has installed everything, so there the test fails."""
    if names := missing(marker):
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"The {marker} tests need {', '.join(names)}: see docs/development.md")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    for marker in item.iter_markers():
        require(marker.name)


def pytest_report_header():
    outcome = "Will fail" if os.environ.get("CI") else "Will skip"
    lines = [
        f"{outcome} the {marker} tests: {', '.join(names)} not found."
        for marker in PROGRAMS
        if (names := missing(marker))
    ] or ["Every service that the tests start is installed."]
    if not os.environ.get("CLICKHOUSE_TEST_URL"):
        lines.append("Will skip the tests on a ClickHouse server: CLICKHOUSE_TEST_URL is not set.")
    if not find("nvidia-smi"):
        lines.append("Will skip the tests on a real GPU: nvidia-smi not found.")
    return lines
