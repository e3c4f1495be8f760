"""The verdict is a function of the set of evidence, and expiry retracts nothing."""

import random
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from benchmarks.fleet import Fleet as BusyFleet
from gpusleuth.simulator import CUDA_ECC_ERROR, CUDA_LAUNCH_FAILURE, NCCL_TIMEOUT, write_fleet
from schemas.correlation import Correlation
from schemas.events import Event
from schemas.events.actions import Resolution
from schemas.events.kernel import KernelEvent
from schemas.events.pods import PodEvent, PodFact
from schemas.incidents import Incident, join, split
from schemas.wire import MAX_RECORD_BYTES, pack
from streams.engine.correlator import Correlator
from streams.engine.stage import Findings
from streams.engine.state import Revision
from streams.runners.in_process import InProcessRunner
from streams.stages.pipeline import STAGES
from tests.scenarios import LONG_AFTER, as_if_watched, correlate, pods, read

END = datetime(2026, 11, 3, 10, tzinfo=UTC)


class LatestIncidents(dict):
    """What a sink would hold: the latest revision of every incident ever published."""

    def __init__(self):
        self.runner = InProcessRunner(Correlation())

    def add(self, events, now=LONG_AFTER):
        self.record(self.runner.add(events, now))

    def record(self, incidents):
        for incident in incidents:
            if incident.version > getattr(self.get(incident.id), "version", 0):
                self[incident.id] = incident

    def visible(self):
        return unversioned(each for each in self.values() if each.visible)

    def replay(self, events, until):
        """The events arrive as they happen, with a tick every ten minutes."""
        events = sorted(events, key=lambda event: event.time)
        now = until - timedelta(minutes=10) * (
            (until - events[-1].time + timedelta(hours=12)) // timedelta(minutes=10)
        )
        while now <= until:
            self.add([event for event in events if event.time <= now], now)
            events = [event for event in events if event.time > now]
            self.record(self.runner.tick(now))
            now += timedelta(minutes=10)


def unversioned(incidents):
    return {each.id: replace(each, version=0) for each in incidents}


@pytest.fixture(scope="module")
def day(tmp_path_factory):
    folder = tmp_path_factory.mktemp("day")
    planted = write_fleet(folder, seed=3, end=END)
    return folder, planted, [item for item in read(folder)[0] if isinstance(item, Event)]


@pytest.mark.slow
def test_the_simulated_day_gives_what_was_planted_and_nothing_else(day):
    _, planted, events = day
    found = [
        (
            each.cause,
            each.node,
            each.gpus[0] if each.gpus else None,
            pods(each, "origin"),
            pods(each, "victim"),
        )
        for each in correlate(events)
        if each.severity != "info"
    ]
    truth = [(each.cause, each.node, each.gpu, set(each.origins), set(each.victims)) for each in planted]
    assert [each for each in truth if each not in found] == []
    assert len(found) == len(truth)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(5))
def test_any_order_batching_and_duplication_gives_the_same_incidents(day, seed):
    _, _, events = day
    chance = random.Random(seed)
    shuffled = [*events, *chance.choices(events, k=len(events) // 3)]
    chance.shuffle(shuffled)
    latest = LatestIncidents()
    while shuffled:
        size = chance.choice([1, 5, 50])
        latest.add(shuffled[:size])
        del shuffled[:size]

    assert latest.visible() == unversioned(correlate(events))
    assert len(latest) > len(latest.visible())  # some were spoken early and taken back


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_conclusions_may_also_overtake_each_other_between_stages(day, seed):
    _, _, events = day
    chance, correlator, latest = random.Random(seed), Correlator(Correlation(), STAGES), LatestIncidents()
    in_flight = [Revision.of(event) for event in events]
    while in_flight:
        chance.shuffle(in_flight)
        batch, in_flight = in_flight[:40], in_flight[40:]
        for output in correlator.add(batch, LONG_AFTER).outputs:
            if isinstance(output.fact, Incident):
                latest.record([replace(output.fact, version=output.version)])
            else:
                in_flight += [output] * chance.choice([1, 1, 2])
    assert latest.visible() == unversioned(correlate(events))


@pytest.mark.slow
def test_two_clusters_with_the_same_names_never_mix(day):
    folder, _, events = day
    twin = [item for item in read(folder, cluster="twin")[0] if isinstance(item, Event)]
    kernel_only = [event for event in twin if isinstance(event, KernelEvent)]
    cooldown = [event for event in events if not isinstance(event, KernelEvent)]

    assert unversioned(correlate(kernel_only + cooldown)) == unversioned(
        correlate(kernel_only) + correlate(cooldown)
    )
    assert (
        len(correlate(events + twin))
        == len(unversioned(correlate(events + twin)))
        == 2 * len(correlate(events))
    )


@pytest.fixture
def late_cause(fleet, evidence):
    gpu = fleet.node("gpu-7", dcgm="pod-labels").gpus[0]
    pod = fleet.job("vision", "finetune").pod(on=gpu)
    gpu.falls_off_bus(at="10m", xid=False)
    pod.exits(1, at="10m5s", log=CUDA_LAUNCH_FAILURE)
    return evidence()


def test_an_incident_whose_real_cause_comes_late_is_merged(late_cause):
    latest = LatestIncidents()
    latest.add(event for event in late_cause if isinstance(event, PodFact))
    [early] = latest.values()
    latest.add(late_cause)

    [right] = latest.visible().values()
    assert (early.cause, right.cause) == ("gpu_app_fault", "gpu_hardware")
    assert (latest[early.id].state, latest[early.id].merged_into) == ("merged", right.id)


def test_an_incident_that_proves_harmless_is_withdrawn(fleet, evidence):
    fleet.job("vision", "finetune").pod(on=fleet.node("gpu-7").gpus[0]).is_deleted(at="10m")
    events, latest = evidence(), LatestIncidents()
    latest.add(event for event in events if event.kind != "pod_deleted")
    assert [each.cause for each in latest.values()] == ["unknown"]
    latest.add(events)
    assert [each.state for each in latest.values()] == ["withdrawn"]


def test_a_person_resolves_it_and_what_follows_is_a_recurrence(fleet, evidence):
    gpu = fleet.node("gpu-7").gpus[0]
    gpu.logs_xid(63, at="10m")
    [first] = correlate(evidence())
    resolution = Resolution(
        id="r", time=fleet.clock.wall("20m"), incident=first.id, about=first.subject, by="sre"
    )
    gpu.logs_xid(63, at="15m")
    gpu.logs_xid(63, at="60m")

    resolved, again = correlate([*evidence(), resolution])
    assert (resolved.id, resolved.state, resolved.last_seen_at) == (
        first.id,
        "resolved",
        fleet.clock.wall("15m"),
    )
    assert (again.state, again.recurrence_of) == ("open", first.id)


def test_a_tick_resolves_what_has_gone_quiet(fleet, evidence):
    fleet.job("vision", "finetune").pod(on=fleet.node("gpu-7").gpus[0]).exits(1, at="10m")
    latest = LatestIncidents()
    latest.add(evidence(), now=fleet.clock.wall("11m"))
    assert latest.runner.tick(fleet.clock.wall("39m")) == []
    assert [each.state for each in latest.runner.tick(fleet.clock.wall("41m"))] == ["resolved"]


@pytest.mark.slow
def test_expiry_retracts_nothing_and_keeps_only_pinned_facts(day):
    _, _, events = day
    latest = LatestIncidents()
    latest.replay(as_if_watched(events), until=END + timedelta(hours=1))
    known, remembered = latest.visible(), len(latest.runner.correlator)
    assert known.keys() == unversioned(correlate(events)).keys()

    for hours in range(2, 12):
        assert latest.runner.tick(END + timedelta(hours=hours)) == []
    assert len(latest.runner.correlator) < 0.8 * remembered


def test_a_pod_that_has_run_for_longer_than_the_horizon_is_still_known(fleet, evidence):
    gpus = [fleet.node(name, gpus=1).gpus[0] for name in ("gpu-1", "gpu-2")]
    job = fleet.pytorch_job("research", "pretrain")
    first, peer = (job.pod(on=gpu) for gpu in gpus)
    gpus[0].logs_xid(48, at="8h")
    first.exits(1, at="8h2s", log=CUDA_ECC_ERROR)
    peer.exits(134, at="8h10m", log=NCCL_TIMEOUT)
    latest = LatestIncidents()
    latest.replay(as_if_watched(evidence(until="9h", step="10m")), until=fleet.clock.wall("20h"))

    [incident] = latest.visible().values()
    assert (pods(incident, "origin"), pods(incident, "victim")) == ({first.key}, {peer.key})


def test_an_expired_incident_leaves_a_stub_for_its_recurrence_and_then_nothing(fleet, evidence):
    gpu, job = (
        fleet.node("gpu-7", gpus=1, dcgm=None, kernel_log=None).gpus[0],
        fleet.job("vision", "finetune"),
    )
    job.pod(on=gpu).exits(1, at="10m")
    job.pod(on=gpu, at="9h").exits(1, at="9h10m")
    latest = LatestIncidents()
    events = [event for event in evidence(until="10h") if isinstance(event, PodFact)]
    latest.replay(as_if_watched(events), until=fleet.clock.wall("20h"))

    first, second = sorted(latest.values(), key=lambda each: each.started_at)
    assert (first.state, second.recurrence_of) == ("resolved", first.id)
    assert len(latest.runner.correlator) == 2
    latest.runner.tick(fleet.clock.wall("750h"))
    assert len(latest.runner.correlator) == 0


def test_of_many_expired_incidents_alike_only_the_last_leaves_a_stub(fleet, evidence):
    gpu = fleet.node("gpu-7", gpus=1, dcgm=None, kernel_log=None).gpus[0]
    job = fleet.job("vision", "finetune")
    for hour in (0, 9, 18, 27):
        job.pod(on=gpu, at=f"{hour}h").exits(1, at=f"{hour}h10m")
    latest = LatestIncidents()
    events = [event for event in evidence(until="28h") if isinstance(event, PodFact)]
    for hour in range(40):
        now = fleet.clock.wall(f"{hour}h30m")
        latest.add(
            as_if_watched(each for each in events if timedelta(0) <= now - each.time < timedelta(hours=1)),
            now,
        )
        latest.record(latest.runner.tick(now))

    incidents = sorted(latest.values(), key=lambda each: each.started_at)
    assert [each.recurrence_of for each in incidents] == [None, *(each.id for each in incidents[:3])]
    assert len(latest.runner.correlator) <= 2


def test_nothing_of_a_busy_fleets_past_is_kept_but_stubs():
    """Its agents keep renewing the readings by which old faults were resolved."""
    fleet, runner = BusyFleet(1, END), InProcessRunner(Correlation())
    for second in range(0, 12 * 3600, 1200):
        now = END + timedelta(seconds=second)
        runner.add([event for load in fleet.run_until(second) for event in load.events], now)
        runner.tick(now)

    assert sum(each.cause == "gpu_hardware" and each.second < 3 * 3600 for each in fleet.faults) >= 2
    kept = [entry for key in runner.correlator for slot, entry in runner.correlator.entries(key)]
    old = {type(each.revision.fact).__name__ for each in kept if now - each.at > timedelta(hours=8)}
    assert old - {"Stub"} == {"NodeSeen", "NodeReadiness", "GpusAllocatable"}


def test_an_outage_longer_than_the_horizon_still_explains_the_pod_that_is_refused_after_it(fleet, evidence):
    node = fleet.node("gpu-7", gpus=1, dcgm=None, kernel_log=None)
    fleet.job("vision", "finetune").pod(on=node.gpus[0])
    node.goes_silent(at="10m")
    node.comes_back(at="4h28m")
    fleet.job("speech", "align").rejected_pod(by=node, at="4h31m")
    latest = (
        LatestIncidents()
    )  # Kubernetes may drop an Event, and then only the node's condition tells of its return.
    events = [each for each in as_if_watched(evidence(until="5h")) if each.kind != "node_event"]
    for minute in range(300):
        now = fleet.clock.wall(f"{minute}m")
        latest.add([each for each in events if timedelta(0) <= now - each.time < timedelta(minutes=1)], now)
        latest.record(latest.runner.tick(now))

    assert [each.cause for each in latest.values() if each.visible] == ["node_lost"]


def test_an_old_crash_is_not_taken_back_when_its_pod_crashes_again(fleet, evidence):
    server = fleet.deployment("search", "ranker").pod(on=fleet.node("gpu-7", gpus=1).gpus[0])
    server.crashes(at="10m", times=2, every="8h")
    latest = LatestIncidents()
    latest.replay(as_if_watched(evidence(until="9h", step="10m")), until=fleet.clock.wall("12h"))
    assert [(each.state, each.pods[0].failures) for each in latest.values()] == [("resolved", 1)] * 2


def test_a_large_incident_travels_in_parts(late_cause):
    [incident] = correlate(late_cause)
    longest = replace(incident.pods[0], namespace="n" * 63, workload="w" * 253, node="h" * 253)
    large = replace(incident, pods=tuple(replace(longest, name=f"{n:0253}") for n in range(10_000)))

    assert max(len(value) for value in pack(split(large))) <= MAX_RECORD_BYTES
    assert join(split(large)[::-1]) == large


def test_an_incident_that_is_open_for_longer_than_the_horizon_still_resolves(fleet, evidence):
    node = fleet.node("gpu-7", gpus=1)
    pod = fleet.job("vision", "finetune").pod(on=node.gpus[0])
    node.goes_silent(at="10m")
    pod.is_evicted(at="16m", by="taint")
    node.comes_back(at="8h")
    latest = LatestIncidents()
    latest.replay(as_if_watched(evidence(until="9h", step="10m")), until=fleet.clock.wall("20h"))
    assert [(each.cause, each.state, len(each.pods)) for each in latest.values()] == [
        ("node_lost", "resolved", 1)
    ]


def test_a_rule_that_raises_costs_only_its_key(late_cause, caplog):
    def picky(facts):
        assert facts.cluster == "default"
        return STAGES["pod"](facts)

    twins = [replace(event, cluster="twin") for event in late_cause]
    step = Correlator(Correlation(), {"pod": picky}).add(map(Revision.of, twins + late_cause), LONG_AFTER)
    assert {output.fact.cluster for output in step.outputs} == {"default"}
    assert [key.cluster for key in step.failed] == ["twin"]
    caplog.clear()


def counting(runs):
    """A pod stage that notes how many facts it saw, and raises at a Kubernetes Event called Poison."""

    def stage(facts):
        assert not any(each.reason == "Poison" for each in facts.all)
        runs.append(len(facts.all))
        return Findings()

    return {"pod": stage}


def notices(*reasons, pod="a"):
    about = {"time": END, "namespace": "ml", "pod": pod}
    return [
        Revision.of(PodEvent(id=str(id), reason=str(reason), **about)) for id, reason in enumerate(reasons)
    ]


def test_only_the_facts_that_make_a_rule_raise_are_rejected(caplog):
    runs = []
    correlator = Correlator(Correlation(), counting(runs))
    step = correlator.add(notices(*range(40), "Poison", *range(40), "Poison"), END)

    assert [revision.fact.id for revision, _ in step.rejected] == ["40", "81"]
    assert (runs[-1], len(correlator)) == (80, 80)
    caplog.clear()


def test_a_large_key_rests_between_runs_and_a_small_one_does_not():
    runs = []
    correlator = Correlator(Correlation(), counting(runs), cooldown=timedelta(milliseconds=10))
    large, small = notices(*range(100)), notices(*range(3), pod="b")
    correlator.add([*large[:98], small[0]], END)
    correlator.add([large[98], small[1]], END)
    correlator.add([large[99], small[2]], END)
    assert runs == [98, 1, 2, 3]

    correlator.tick(END + timedelta(seconds=1))
    assert runs == [98, 1, 2, 3, 100]


def test_a_tick_that_is_cut_short_leaves_the_rest_due():
    runs = []
    before, after = (Correlator(Correlation(), counting(runs)) for _ in range(2))
    before.add([*notices(1, 2), *notices(1, 2, pod="b")], END)
    after.restore(each for key in before for each in before.entries(key))
    runs.clear()

    after.tick(END, most_facts=2)
    assert (len(runs), after.next_tick <= END) == (1, True)
    after.tick(END, most_facts=2)
    assert (len(runs), after.next_tick <= END) == (2, False)


def test_each_fault_of_a_busy_simulated_fleet_is_found():
    fleet = BusyFleet(16, END, haste=10)
    events = [event for load in fleet.run_until(200) for event in load.events]
    found = {(each.cause, pod.uid) for each in correlate(events) for pod in each.pods if pod.role == "origin"}
    planted = {(fault.cause, fault.pod_uid) for fault in fleet.faults if fault.second < 195}
    assert len(planted) > 20
    assert planted <= found


def test_a_distributed_simulated_fleet_also_has_hangs_dead_links_and_lost_file_servers():
    fleet = BusyFleet(0, END, distributed=True)
    [events] = fleet.grow(16, 7200)
    found = {(each.cause, pod.uid) for each in correlate(events) for pod in each.pods if pod.role == "origin"}
    causes = {each.cause for each in fleet.faults if (each.cause, each.pod_uid) in found}
    assert causes >= {"stalled", "network", "storage"}
