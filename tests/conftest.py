import gc
import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from gpusleuth.simulator import Fleet
from schemas.settings import Settings
from sinks.clickhouse import existing_store, open_store
from tests.scenarios import correlate, events_in
from tests.services.roles import GPUSLEUTH
from tests.services.sharing import built_once

pytest_plugins = [
    "tests.command_line",
    "tests.services.programs",
    "tests.services.kafka",
    "tests.services.kubernetes",
    "tests.services.progress",
    "tests.services.scheduling",
    "tests.sinks.alerts.servers",
    "tests.sinks.traces.backend",
]


def pytest_configure():
    """Saves CPU in the runtimes. No JVM here lives long enough to gain from its last compiler."""
    quick = "-XX:TieredStopAtLevel=1 -XX:+UnlockDiagnosticVMOptions -XX:-BytecodeVerificationRemote"
    os.environ.setdefault("JAVA_TOOL_OPTIONS", f"{quick} -XX:-UsePerfData")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Its threads spin in each process that loads numpy.
    os.environ.setdefault("GOGC", "400")
    gc.set_threshold(20_000)


def pytest_collection_finish():
    gc.freeze()  # Or each full collection searches every module and test again.


@pytest.fixture(scope="session")
def proc_with_no_sysfs(tmp_path_factory):
    """A /proc that gives only the boot. The agent takes the folder `sys` beside it for sysfs."""
    proc = tmp_path_factory.mktemp("host") / "proc"
    (proc / "sys/kernel/random").mkdir(parents=True)
    (proc / "sys/kernel/random/boot_id").write_text("first\n")
    (proc / "stat").write_text(f"btime {int(time.time()) - 3600}\n")
    return proc


@pytest.fixture(autouse=True)
def own_surroundings(monkeypatch, tmp_path, proc_with_no_sysfs):
    """No test sees this machine's settings, store, kernel log, sysfs, cluster or trace backend."""
    for name in [name for name in os.environ if name.startswith(("GPUSLEUTH_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("GPUSLEUTH_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("GPUSLEUTH_NODE__KMSG", str(tmp_path / "kmsg"))
    monkeypatch.setenv("GPUSLEUTH_NODE__PROC", str(proc_with_no_sysfs))
    monkeypatch.setenv("GPUSLEUTH_WEB__PORT", "0")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))


@pytest.fixture(autouse=True)
def no_contained_bug(caplog):
    """A reader or rule that raises is only logged, so a test could pass over it."""
    yield
    assert [
        record.getMessage() for record in caplog.get_records("call") if "is a bug" in record.getMessage()
    ] == []


@pytest.fixture(scope="session")
def blank_store(tmp_path_factory):
    """The folder of a store that has been migrated. To copy it is a second quicker than to make one."""

    def migrate(folder):
        with open_store(Settings.model_construct(store=str(folder))):
            pass

    return built_once(tmp_path_factory, "blank-store", migrate)


@pytest.fixture(scope="session")
def after_demo(tmp_path_factory):
    """A folder in which `gpusleuth demo --files evidence` has run. What it printed is in `printed.txt`."""

    def run_demo(folder):
        folder.mkdir()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("GPUSLEUTH_")}
        environment |= {"XDG_DATA_HOME": str(folder), "GPUSLEUTH_STORE": f"{folder}/store", "COLUMNS": "100"}
        command = [*GPUSLEUTH, "demo", "--files", "evidence"]
        ran = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert ran.returncode == 0, ran.stderr
        (folder / "printed.txt").write_text(ran.stderr + ran.stdout)

    return built_once(tmp_path_factory, "demo", run_demo)


@pytest.fixture(scope="session")
def demo_store(after_demo):
    """The folder of a store that the command `demo` has filled."""
    [folder] = after_demo.glob("gpusleuth/demo-*")
    return folder


@pytest.fixture
def migrated(own_surroundings, blank_store):
    """Puts an empty store in `GPUSLEUTH_STORE`, and leaves it for any process to open."""
    shutil.copytree(blank_store, Settings().store, symlinks=True)


@pytest.fixture
def store(migrated):
    """An empty store in `GPUSLEUTH_STORE`, served, so that commands which the test runs share it.

    It is closed after each test, because chDB opens only one folder at a time in a process.
    `open_store` would roll it up first, for nobody.
    """
    with existing_store(Settings(), serve=True) as opened:
        yield opened


@pytest.fixture(scope="module")
def store_folder(tmp_path_factory, blank_store):
    return shutil.copytree(blank_store, tmp_path_factory.mktemp("copy") / "store", symlinks=True)


@pytest.fixture(scope="module")
def shared_store(store_folder):
    """One store for a whole file, whose tests cannot also use `store`."""
    with existing_store(Settings.model_construct(store=str(store_folder)), serve=True) as opened:
        yield opened


@pytest.fixture
def served(shared_store, store_folder, own_surroundings, monkeypatch):
    """Points commands at the shared store."""
    monkeypatch.setenv("GPUSLEUTH_STORE", str(store_folder))


@pytest.fixture
def fleet():
    return Fleet()


@pytest.fixture
def evidence(fleet, tmp_path):
    """The events in what the fleet's logs and monitors kept of the scenario so far."""

    def write_and_read(until="90m", **options):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        fleet.write(folder, until=until, **{"step": "1m"} | options)
        return events_in(folder)

    return write_and_read


@pytest.fixture
def incidents(evidence):
    return lambda rules=None, **options: correlate(evidence(**options), **rules or {})
