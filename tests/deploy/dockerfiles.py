"""Builds an image's files by its Dockerfile's own steps, with a folder in place of each stage's root."""

import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from importlib.metadata import Distribution, distribution
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from benchmarks.rig import ROOT
from tests.deploy.programs import output

_PREFIX = "/opt/gpusleuth"


class Image:
    """The last stage's RUN steps are left out, since they would add a user to this machine.

    The packages in `linked` are taken from this environment, already unpacked and compiled. pip must ask for each.
    """

    def __init__(self, name, folder, linked=()):
        self.prefix, self.environment, self.user = folder / _PREFIX[1:], {}, "root"
        self._folder, self._build_log = folder, ""
        for package in linked:
            _link(package, Path(sysconfig.get_path("purelib", "venv", {"base": self.prefix})))
        _copy_context(folder / "context")
        text = (ROOT / f"deploy/images/{name}.Dockerfile").read_text().replace("\\\n", "")
        for step, rest in re.findall(r"^(\w+) (.*)", text, re.MULTILINE):
            getattr(self, f"_{step.lower()}")(rest)
        asked_for = map(canonicalize_name, re.findall(r"already satisfied: ([\w.-]+)", self._build_log))
        assert set(linked) - set(asked_for) == set()

    @property
    def packages(self):
        return list(map(Distribution.at, self.prefix.glob("lib/*/site-packages/*.dist-info")))

    def _from(self, rest):
        self._stage = rest.partition(" AS ")[2]

    def _workdir(self, path):
        self._here = self._inside(self._stage, path)
        self._here.mkdir(parents=True)

    def _copy(self, rest):
        *sources, target = rest.split()
        if stage := re.fullmatch(r"--from=(\w+)", sources[0]):
            sources, target = [self._inside(stage[1], each) for each in sources[1:]], self._inside("", target)
        else:
            sources, target = [self._folder / "context" / each for each in sources], self._here / target
        target.mkdir(parents=True, exist_ok=True)
        for source in sources:
            if source.is_file():
                shutil.copy(source, target)
            elif source != target:
                shutil.copytree(source, target, dirs_exist_ok=True)

    def _run(self, script):
        if self._stage:
            script = script.replace(_PREFIX, str(self.prefix)).replace(" install ", " install --no-compile ")
            path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
            environment = os.environ | {"PATH": path, "PYTHONPATH": ""}
            self._build_log += output("sh", "-c", script, cwd=self._here, env=environment)

    def _env(self, rest):
        for name, value in (each.split("=", 1) for each in shlex.split(rest)):
            value = re.sub(r"^/", f"{self._folder}/", value)
            self.environment[name] = value.replace("$PATH", os.defpath)

    def _user(self, user):
        self.user = user

    def _entrypoint(self, rest):
        self.entrypoint = json.loads(rest)

    def _cmd(self, rest):
        self.command = json.loads(rest)

    def _inside(self, stage, path):
        """A virtual environment cannot be moved, so all stages have theirs in one place."""
        return self._folder / ("" if path.startswith(_PREFIX) else f"stage-{stage}") / path.lstrip("/")


def dependencies(package, extras=()):
    """The names of all that a package in this environment needs, directly or not."""
    found = set()
    for each in map(Requirement, distribution(package).requires or ()):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            found |= {canonicalize_name(each.name), *dependencies(each.name, each.extras)}
    return found


def _link(package, site_packages):
    for file in distribution(package).files:
        source, target = file.locate(), site_packages / file
        if file.parts[0] != ".." and source.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                target.hardlink_to(source)
            except OSError:  # They are on different file systems.
                shutil.copy2(source, target)


def _copy_context(target):
    """What .dockerignore lets through. It has `*`, then exceptions, then what to leave out of those."""
    everything, *lines = re.findall(r"^[^#\n].*", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert everything == "*"
    for line in lines:
        source, copy = ROOT / line.removeprefix("!"), target / line.removeprefix("!")
        if not line.startswith("!"):
            for each in list(target.glob(line)):
                shutil.rmtree(each)
        elif source.is_dir():
            shutil.copytree(source, copy)
        else:
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(source, copy)
