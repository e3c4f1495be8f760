"""A page takes what a person types or pastes into its filters."""

import re
from datetime import UTC, datetime, timedelta

import pytest
from starlette.datastructures import QueryParams

from gpusleuth.views.notation import read_time, zoned
from gpusleuth.web.access import Viewer
from gpusleuth.web.command_links import with_links
from gpusleuth.web.typed import Typed
from gpusleuth.web.typed_times import exact_time
from schemas.settings.web import Grant
from tests.gpusleuth.web.rig import incident_of, links


def understood(name, text):
    [exact] = Typed(QueryParams({name: text})).for_the_api[name]
    return zoned(read_time(exact))


@pytest.mark.parametrize(
    ("typed", "since", "until"),
    [
        ("2024-02-29", "2024-02-29", "2024-03-01"),
        ("2024-12", "2024-12-01", "2025-01-01"),
        (" ~2024-11-03 09:37:31 UTC", "2024-11-03T09:37:31", "2024-11-03T09:37:31.999999"),
        ("2024-11-03T09:37:00 01:00", "2024-11-03T08:37", "2024-11-03T08:37"),
        ("2024-11-03T08:45:58,070646+00:00", "2024-11-03T08:45:58.070646", "2024-11-03T08:45:58.070646"),
        ("2024/11/3\u00a09:00 -0800", "2024-11-03T17:00", "2024-11-03T17:00"),
        ("Nov 3, 2024, 9:14", "2024-11-03T09:14", "2024-11-03T09:14"),
        ("3 november 2024", "2024-11-03", "2024-11-04"),
        ("20241103", "2024-11-03", "2024-11-04"),
        ("1730625240000", "2024-11-03T09:14", "2024-11-03T09:14"),
    ],
)
def test_a_day_or_a_month_is_included_at_both_ends(typed, since, until):
    assert [understood(name, typed) for name in ("since", "until")] == [
        zoned(read_time(each)) for each in (since, until)
    ]


@pytest.mark.parametrize(
    ("typed", "hours"),
    [
        ("Now", 0),
        ("today", 0),
        ("3h ago", 3),
        ("now-2h", 2),
        ("1 day 2 hours ago", 26),
        ("last 2 weeks", 336),
    ],
)
def test_a_time_may_count_from_now(typed, hours):
    assert abs(datetime.now(UTC) - timedelta(hours=hours) - understood("until", typed)) < timedelta(minutes=1)


@pytest.mark.parametrize(
    ("typed", "since", "until"),
    [
        ("last month", "2024-02-01T00:00", "2024-03-01T00:00"),
        ("9:14", "2024-03-31T09:14", "2024-03-31T09:14"),
    ],
)
def test_a_time_may_leave_out_the_date(typed, since, until):
    now = datetime(2024, 3, 31, 12, tzinfo=UTC)
    assert [exact_time(typed, now, is_end)[:16] for is_end in (False, True)] == [since, until]


@pytest.mark.parametrize(
    "typed", ["03/11/2024", "2024-11-03 9:14 PM", "2024-11-03 09:14 PST", "202411", "2 months"]
)
def test_a_time_that_could_be_misread_is_refused(typed):
    with pytest.raises(ValueError, match="neither like"):
        understood("since", typed)


def test_spaces_around_a_pasted_name_do_not_count():
    assert Typed(QueryParams({"node": " gpu-3\t", "cluster": " "})).valid == {"node": ["gpu-3"]}


def test_the_same_day_at_both_ends_is_that_day_on_the_page_and_in_its_csv(viewer):
    incident = incident_of(viewer, "gpu_hardware")
    day = incident["started_at"][:10]
    page = viewer.get(f"/incidents?since={day}&until={day}&utm_source=chat")
    [csv] = (each for each in links(page) if "format=csv" in each)
    assert [incident["id"] in each.text for each in (page, viewer.get(csv))] == [True, True]
    assert (f'name="until" value="{day}"' in page.text, "utm_source" in page.text) == (True, False)
    assert "no such parameter" in viewer.get("/api/v1/incidents?utm_source=chat").json()["detail"]


def test_a_mistake_stands_beside_its_field_and_the_other_filters_hold(viewer):
    text = viewer.get("/incidents?since=soonish&until=9999-12-31&cause=node_lost&node=gpu-3").text
    assert re.search(r'aria-describedby="mistake-since" value="soonish".*\s*<small id="mistake-since"', text)
    assert ('id="mistake-until"' in text, 'value="gpu-3"' in text) == (True, True)
    assert re.findall(r"<code>(\w+)</code>", text) == ["node_lost"]


@pytest.mark.parametrize(
    ("note", "namespaces", "shown"),
    [
        (
            "Left out 2. --all lists them.",
            None,
            'Left out 2. <a href="?all=true&amp;cluster=east">List them</a>.',
        ),
        ("See `gpusleuth health`.", None, 'See <a href="/fleet?cluster=east#troubled">the Fleet page</a>.'),
        ("See `gpusleuth health`.", ["vision"], "See <code>gpusleuth health</code>."),
        ("(`gpusleuth health GPU-1`)", None, '(<a href="/health/dossier?gpu=GPU-1">its evidence</a>)'),
        ("<i> `gpusleuth import <b>`", None, "&lt;i&gt; <code>gpusleuth import &lt;b&gt;</code>"),
    ],
)
def test_a_note_links_to_a_page_that_the_viewer_may_see(note, namespaces, shown):
    viewer = Viewer.granted("a", [Grant(name="a", namespaces=namespaces)])
    assert with_links(note, {"cluster": ["east"], "by": ["pod"]}, viewer) == shown
