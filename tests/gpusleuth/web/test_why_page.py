"""The page that says why a job failed, from a log that is pasted or sent as a file."""

import gzip
import tempfile

import pytest

from benchmarks.rig import ROOT
from gpusleuth.web.pages.why import LARGEST_UPLOAD
from tests.gpusleuth.web.rig import words
from tests.gpusleuth.web.scenario import HOSTILE_LOG, MARKUP

LOG = ROOT / "docs/examples/train.log"


def test_it_answers_as_the_command_does_and_keeps_nothing(tenant, operator, run, tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    [verdict] = run("why", LOG, "--format", "json").rows
    said = words(tenant.post("/why", files={"files": (f"../{LOG.name}", LOG.read_bytes())}))
    assert [name for name in ("summary", "action", "diagnosis") if verdict[name] not in said] == []
    assert "return cls._new_using_fd_cpu(size)" in said
    assert (list(scratch.iterdir()), operator.get("/api/v1/events?kind=job_log").json()) == ([], [])


def test_a_pasted_log_may_be_long_and_stays_text(viewer):
    log = "step 1 loss 2.5\r\n" * 70_000 + f"Traceback (most recent call last):\r\n{HOSTILE_LOG}</textarea>"
    answer = viewer.post("/why", files={"log": (None, log)})
    assert "application" in words(answer)
    assert (MARKUP in words(answer), "<img src=x" in answer.text, answer.text.count("</textarea>")) == (
        True,
        False,
        1,
    )


@pytest.mark.parametrize(
    ("content", "status", "said"),
    [
        (b"2026-11-03 09:00:00 INFO epoch 1 loss 0.5\n" * 9, 200, "No failure was found."),
        (b"", 400, "Skipped a.log: it is empty"),
        (gzip.compress(LOG.read_bytes()), 400, "unpack it first"),
        (b"x" * (LARGEST_UPLOAD + 2**16), 413, "8 MiB at most"),
    ],
    ids=["healthy", "empty", "compressed", "too large"],
)
def test_it_says_why_it_has_no_verdict(viewer, content, status, said):
    answer = viewer.post("/why", files={"files": ("a.log", content)})
    assert (answer.status_code, said in words(answer)) == (status, True)


def test_a_file_of_the_greatest_size_is_taken(viewer):
    answer = viewer.post("/why", files={"files": ("a.gz", gzip.compress(b"").ljust(LARGEST_UPLOAD))})
    assert "unpack it first" in answer.text


def test_an_expired_login_leads_back_to_the_page(stranger):
    assert 'name="then" value="/why"' in stranger.post("/why", files={"log": (None, "Killed")}).text
