"""What people do about pages, and the commands that check the settings."""

import csv
import getpass

import pytest

from tests import examples
from tests.sinks.alerts import servers

CONFIG = """
[[receivers]]
name = "platform"
kind = "pagerduty"
url = "{url}"
secret = "{key}"

[[receivers]]
name = "vision"
kind = "slack"
url = "{url}"

[[routes]]
receivers = "platform"
cause = ["gpu_hardware", "node_lost"]

[[routes]]
receivers = "vision"
namespace = "vision"
cause = "gpu_oom"
"""


@pytest.fixture
def server(serve, tmp_path, monkeypatch):
    server = serve(servers.pagerduty)
    (tmp_path / "settings.toml").write_text(CONFIG.format(url=server.url, key=servers.ROUTING_KEY))
    monkeypatch.setenv("GPUSLEUTH_CONFIG", str(tmp_path / "settings.toml"))
    return server


@pytest.fixture
def id(store, run, fleet, tmp_path, server):
    gpu = fleet.node("gpu-7", gpus=1).gpus[0]
    gpu.falls_off_bus(at="2m")
    fleet.job("vision", "finetune").pod(on=gpu).exits(1, at="2m5s")
    fleet.write(tmp_path / "evidence", until="5m")
    [incident] = run("import", tmp_path / "evidence", "--format", "json").rows
    return incident["id"]


def test_acks_silences_and_resolutions_are_in_the_timeline_with_who_and_why(run, id):
    def paged():
        return {
            each["receiver"]: each["paged"]
            for each in run("alerts", "route", id[:6], "--format", "json").rows
        }

    assert paged() == {"platform": True, "vision": False}
    run("ack", id[:6], "--by", "on-call", "--note", "[bold]looking")
    run("silence", "--node", "gpu-8", "--for", "2h", "--note", "about another node")
    silence = run(
        "silence", "--incident", id[:6], "--for", "2h", "--by", "on-call", "--note", "RMA filed"
    ).out.strip()
    assert paged() == {"platform": False, "vision": False}
    assert run("incidents", "--format", "json").rows[0]["acknowledged_by"] == "on-call"

    run("unsilence", silence, "--by", "lead", "--note", "card is back")
    assert paged()["platform"]
    assert [each["note"] for each in run("alerts", "silences", "--format", "json").rows] == [
        "about another node"
    ]
    run("resolve", id, "--by", "lead", "--note", "replaced")
    for target in (id, "pod/vision/" + run("incidents", "--format", "json").rows[0]["pods"][0]["name"]):
        timeline = " ".join(run("timeline", target).out.split())
        assert "Acknowledged by on-call: [bold]looking" in timeline
        assert "Resolved by lead: replaced" in timeline
        assert "by on-call until" in timeline
        assert ("Silence lifted by lead" in timeline, "card is back" in timeline) == (True, True)
        assert ("RMA filed" in timeline, "about another node" in timeline) == (True, False)
    assert "already resolved" in run("ack", id).err


def test_incidents_are_listed_and_silenced_by_diagnosis_owner_and_retry(run, store, server):
    shm = examples.incident("aa", diagnosis="nccl.shm", owner="job", retry="no", origin_ranks=(0, 8))
    store.add_incidents([shm, examples.incident("bb")])
    flags = ("--diagnosis", "nccl.*", "--owner", "Job", "--retry", "yes,no")
    [row] = csv.DictReader(run("incidents", *flags, "--format", "csv").out.splitlines())
    assert (row["diagnosis"], row["owner"], row["retry"], row["origin_ranks"]) == (
        "nccl.shm",
        "job",
        "no",
        "0 8",
    )
    assert row["loss_is_upper_bound"].lower() == "false"
    assert "diagnosis nccl.shm, owner job, retry no" in run("timeline", "aa").out
    assert "diagnosis=nccl.* owner=job retry=yes,no" in run("silence", *flags, "--for", "1h").err
    paged = [run("alerts", "route", id, "--format", "json").rows[0]["paged"] for id in ("aa", "bb")]
    assert paged == [False, True]


def test_one_wrong_id_among_several_stops_no_other_and_a_nameless_user_can_act(run, id, monkeypatch):
    monkeypatch.setattr(getpass, "getuser", {}.popitem)
    ran = run("ack", "0000000000", id)
    assert (ran.failed, "0000000000" in ran.err) == (True, True)
    assert run("incidents", "--format", "json").rows[0]["acknowledged_by"].startswith("uid ")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("--for 2h", "Say what to silence"),
        ("--node a --until 2020-01-01", "must end in the future"),
        ("--node a --for 91d", "within 90 days"),
        ("--cause oom --for 2h", "'oom' is not one of"),
        ("--owner sre --for 2h", "'sre' is not one of job, platform"),
        ("--label team --for 2h", "not KEY=VALUE"),
        ("--node a --receiver nobody --for 2h", "There are: platform, vision"),
    ],
)
def test_a_wrong_silence_is_refused(run, server, flags, complaint):
    ran = run("silence", *flags.split())
    assert ran.failed
    assert complaint in ran.err


def test_a_sample_opens_and_ends_a_page_or_says_why_not(run, server):
    assert not run("alerts", "test", "platform").failed
    assert [each["event_action"] for each in server.accepted] == ["trigger", "resolve"]
    server.script = [(404, {}, "no_service")]
    assert (
        "vision did not take the sample (opened): HTTP 404 no_service" in run("alerts", "test", "vision").err
    )
