"""The walk-throughs, typed into a shell. The one that needs a cluster is run by the chart's tests."""

import csv
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from benchmarks.rig import ROOT
from collectors.gpu.dcgm_fields import field_of
from tests.manual.pages import PAGES
from tests.manual.transcripts import assert_prints, transcript


@pytest.mark.parametrize("page", ["docs/start/job-died.md", "docs/start/last-month.md"])
def test_each_command_prints_what_the_page_shows(page, after_demo, tmp_path):
    (first, shown), *steps = transcript(page)
    assert first == "gpusleuth demo --files evidence"
    assert_prints(shown, (after_demo / "printed.txt").read_text())
    shutil.copytree(after_demo / "evidence", tmp_path / "evidence")
    script = [
        "set -e; exec 2>&1",
        f'gpusleuth() {{ {shlex.quote(sys.executable)} -m gpusleuth "$@"; }}',
        *(f"{command}\nprintf '\\0'" for command, _ in steps),
    ]
    ran = subprocess.run(
        ["bash", "-c", "\n".join(script)],
        cwd=tmp_path,
        env=os.environ | {"COLUMNS": "100"},
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stdout
    for (_, shown), printed in zip(steps, ran.stdout.split("\0")[:-1], strict=True):
        assert_prints(shown, printed)


def test_the_counters_to_turn_on_are_in_the_list_and_are_read():
    lines = (ROOT / "deploy/dcgm-metrics.csv").read_text().splitlines()
    listed = [name for name, _type, _help in csv.reader(each for each in lines if each and each[0] != "#")]
    named = re.findall(r"`((?:DEV|PROF)_\w+)`", PAGES["docs/start/cluster.md"])
    assert named
    assert {f"DCGM_FI_{each}" for each in named} <= set(listed)
    assert [each for each in listed if not field_of(each)] == []
