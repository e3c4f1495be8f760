"""What `up` makes of events, restarts and other commands, on a real store."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace
from prometheus_client import REGISTRY

from gpusleuth.actions import resolve_incident
from gpusleuth.queries.incidents import find_incidents
from gpusleuth.replay.ingest import ingest
from gpusleuth.replay.live_incidents import LiveIncidents
from schemas.settings import load_settings
from streams.runners.in_process import InProcessRunner
from tests.gpusleuth.roles.toy import xid


def ago(**span):
    return datetime.now(UTC) - timedelta(**span)


class Up:
    def __init__(self, store):
        self._store = store
        self.restart()

    def restart(self):
        self._live = LiveIncidents(self._store, load_settings(), ago())

    def receives(self, *events):
        self._store.add_events(events)
        self._live.add(events, ago())

    def ticks(self, **later):
        self._live.tick(ago() + timedelta(**later))

    @property
    def incidents(self):
        return find_incidents(self._store)[::-1]

    @property
    def states(self):
        return [each.state for each in self.incidents]


@pytest.fixture
def up(store):
    return Up(store)


def test_an_incident_is_revised_without_a_reload_and_a_tick_resolves_it(up):
    up.receives(xid("first", 13, time=ago(minutes=1)))
    reloads = REGISTRY.get_sample_value("gpusleuth_reloads_total")
    up.receives(xid("second", 13, time=ago()))
    up.ticks(minutes=1)
    assert [(each.state, len(each.evidence)) for each in up.incidents] == [("open", 2)]
    up.ticks(minutes=31)
    assert up.states == ["resolved"]
    assert REGISTRY.get_sample_value("gpusleuth_reloads_total") == reloads


def test_a_restart_changes_nothing_and_an_old_incident_goes_on(up):
    fault = xid("first", time=ago(days=9))
    up.receives(fault)
    [before] = up.incidents
    up.restart()
    up.receives(fault)
    assert up.incidents == [before]
    up.restart()
    up.receives(xid("again", time=ago()))
    assert [(each.id, len(each.evidence)) for each in up.incidents] == [(before.id, 2)]


def test_what_went_quiet_while_nothing_ran_is_resolved_at_the_start(store):
    fault = xid("first", 13, time=ago(days=2))
    store.add_events([fault])
    store.add_incidents(InProcessRunner(load_settings().correlation).add([fault], fault.time))
    assert [each.state for each in find_incidents(store)] == ["open"]
    assert Up(store).states == ["resolved"]


def test_a_resolution_stands_and_the_next_fault_is_a_recurrence(up):
    fault = xid("first", time=ago(minutes=1))
    up.receives(fault)
    [first] = up.incidents
    resolve_incident(load_settings(), first.id, None, by="ada", note="reseated", force=True)
    up.receives(xid("first", time=fault.time, count=2))
    assert up.states == ["resolved"]
    up.receives(xid("again", time=ago()))
    assert [(each.state, each.recurrence_of) for each in up.incidents] == [
        ("resolved", None),
        ("open", first.id),
    ]


def test_imported_evidence_is_kept_when_more_arrives(up):
    up.receives(xid("live", time=ago(minutes=1)))
    ingest([xid("imported", 48, time=ago(minutes=2))], load_settings())
    up.receives(xid("later", time=ago()))
    [incident] = up.incidents
    assert [each.event for each in incident.evidence] == ["imported", "live", "later"]


def test_only_a_node_with_a_past_that_is_not_in_memory_causes_a_reload(store):
    ingest([xid("old", 13, time=ago(days=2))], load_settings())
    up = Up(store)
    reloads = REGISTRY.get_sample_value("gpusleuth_reloads_total")
    up.receives(replace(xid("elsewhere", 13, time=ago()), node="gpu-new"))
    assert REGISTRY.get_sample_value("gpusleuth_reloads_total") == reloads
    up.receives(xid("again", 13, time=ago()))
    assert REGISTRY.get_sample_value("gpusleuth_reloads_total") == reloads + 1
    old, _, again = up.incidents
    assert again.recurrence_of == old.id
