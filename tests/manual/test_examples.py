"""The manual's SQL and commands, run on the demo's store."""

import re
import shlex
import shutil

import pytest

from benchmarks.rig import ROOT
from gpusleuth.queries.incidents import find_incidents
from gpusleuth.queries.sql import run_sql
from tests.manual.pages import blocks, mentioned_commands, typed_commands
from tests.manual.transcripts import assert_prints, transcript
from tests.sinks.clickhouse.remembering import remember_answers
from tests.sinks.clickhouse.saved_views import save_views

# The others keep running, or need a receiver, files or a cluster. The tests of each start them.
ON_THE_STORE = {"incidents", "timeline", "events", "cost", "idle", "capacity", "advise", "sharing", "health"}
ON_THE_STORE |= {"goodput", "ack", "silence", "migrate"}
# An example that names a store of its own would open that folder on this machine.
ON_OURS = (each for each in [*typed_commands(), *mentioned_commands()] if "--store" not in each)
COMMANDS = sorted({tuple(each) for each in ON_OURS if each[0] in ON_THE_STORE})
WITH_OUTPUT = ("why", "catalog", "cost", "goodput", "checkpoints", "idle", "capacity", "health", "recipes")


@pytest.fixture(scope="module")
def store_folder(tmp_path_factory, demo_store):
    return shutil.copytree(demo_store, tmp_path_factory.mktemp("copy") / "store", symlinks=True)


@pytest.fixture(scope="module")
def incident(shared_store):
    return next(each for each in find_incidents(shared_store, states=["open"]) if each.spark)


@pytest.fixture(scope="module")
def saved_views(shared_store, tmp_path_factory):
    """The demo's own test runs each report on the views themselves."""
    save_views(shared_store)
    remember_answers(shared_store, tmp_path_factory.mktemp("answers"))


@pytest.mark.parametrize("sql", [text for _, text in blocks("sql")], ids=lambda sql: sql[3:40])
def test_a_recipe_finds_something(incident, shared_store, sql):
    assert run_sql(shared_store, sql).rows


@pytest.mark.parametrize(
    "command", [each for each in COMMANDS if each not in {("timeline",), ("silence",)}], ids=" ".join
)
def test_a_command_works(incident, saved_views, served, run, command):
    [app] = incident.spark
    ran = run(
        *(
            re.sub(r"^(ID|[0-9a-f]{8})$", incident.id, each.replace("app/ID", f"app/{app.app_id}"))
            for each in command
        )
    )
    assert not ran.failed, ran.err
    assert ran.out or ran.err


@pytest.mark.parametrize("name", WITH_OUTPUT)
def test_a_page_shows_what_its_commands_print(incident, saved_views, served, run, monkeypatch, name):
    monkeypatch.setenv("COLUMNS", "110")
    monkeypatch.chdir(ROOT)
    steps = transcript(f"docs/how-to/{name}.md")
    assert steps
    for command, shown in steps:
        assert_prints(shown, run(*shlex.split(command)[1:]).out)
