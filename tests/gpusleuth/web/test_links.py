"""A link that somebody was sent still leads to the answer."""

import re

import pytest
from msgspec.structs import replace

from streams.stages.common.evidence import cite
from tests.examples import at, incident, xid
from tests.gpusleuth.reports.cards import Scenario
from tests.gpusleuth.web.rig import client, links, serving, words
from tests.history import keep, samples


@pytest.fixture
def asker(store, tmp_path):
    with serving(tmp_path / "store") as site, client(site) as opened:
        yield opened


def test_a_link_to_a_merged_incident_shows_and_silences_its_survivor(store, asker):
    store.add_incidents([incident("aa", summary="The survivor."), incident("bb").retracted("aa")])

    assert asker.post("/api/v1/incidents/bb/silence", json={"until": "1h"}).json()["matcher"]["incident"] == [
        "aa"
    ]
    text = asker.get("/incidents/bb/?utm_source=chat", follow_redirects=True).text
    assert "bb was merged into this incident" in text
    assert re.search(r"Silenced</b> until <time.*?by a local user.*?The survivor", text, re.DOTALL)


def test_a_withdrawn_incident_says_so_and_has_no_buttons(store, asker):
    store.add_incidents([incident("aa").retracted(None)])
    text = asker.get("/incidents/aa").text
    assert ("<b>Withdrawn</b>" in text, "Acknowledge</button>" in text) == (True, False)


def test_a_name_in_two_clusters_offers_both(store, asker):
    store.add_events([xid(cluster="east"), xid(cluster="west")])
    choices = re.findall(r'href="(/node/[^"]*)"', asker.get("/node/gpu-7").text)
    assert choices == ["/node/gpu-7?cluster=east", "/node/gpu-7?cluster=west"]
    assert "Xid 79" in asker.get(choices[1]).text


def test_a_nodes_page_leads_with_its_open_incidents_the_gravest_first(store, asker):
    kinds = {
        "aa": ("warning", "open"),
        "bb": ("critical", "open"),
        "cc": ("info", "open"),
        "dd": ("critical", "resolved"),
    }
    store.add_events([xid()])
    store.add_incidents(
        [
            incident(
                id, severity=severity, state=state, node="gpu-7", summary=f"About {id}", started_at=at(minute)
            )
            for minute, (id, (severity, state)) in enumerate(kinds.items())
        ]
    )
    assert re.findall(r"About (\w+)", asker.get("/node/gpu-7").text) == ["bb", "aa", "cc", "bb", "dd"]


def test_drilling_down_in_the_cost_keeps_the_cluster(store, asker):
    for cluster in ("east", "west"):
        keep(
            store,
            [replace(each, cluster=cluster) for each in samples(cluster, 0, 10, "ml/a")],
            rolls_up=False,
        )
    store.roll_up()
    assert "/cost?by=workload&cluster=west&namespace=ml" in links(asker.get("/cost?by=cluster,namespace"))


def test_the_postmortem_marks_the_times_that_are_approximate(store, asker):
    store.add_incidents(
        [incident("aa", approximate=True, evidence=(cite(xid(approximate=True, raw="NVRM")),))]
    )
    text = asker.get("/incidents/aa/postmortem.md").text
    assert set(re.findall(r"(.)\d{4}-\d\d-\d\d ", text)) == {"~"}


def test_a_cards_evidence_has_its_counters(store, asker):
    (cards := Scenario("default")).reads("a", 0, 1, rows_remapped_uncorrectable=8)
    keep(store, cards.items(), rolls_up=False)
    assert "rows_remapped_uncorrectable 8 0 512, or the" in words(asker.get("/health/dossier?gpu=GPU-a"))
