"""What `cost` charges by the prices in the settings. Each node is one scenario."""

from datetime import date
from itertools import product

import pytest

from gpusleuth.reports.cost.cost import Day, find_cost
from gpusleuth.reports.cost.losses import find_losses
from gpusleuth.reports.cost.pricing import query_priced, run_priced_sql
from gpusleuth.reports.report import Scope
from schemas.errors import UserError
from schemas.events.pods import SparkRole
from schemas.incidents import AffectedApp
from schemas.settings import load_settings
from sinks.clickhouse import stored_prices
from tests import examples
from tests.history import CARD_MIB, at, holder, keep, node, pod, samples

PRICES = {
    "H100": [{"price": 4}, {"price": 2, "since": date(2026, 12, 1)}],
    "L4": {"price": 1, "since": date(2027, 1, 1)},
    "T4": 0,
    "H1000": 9,
}
BILLING = {
    "currency": "eur",
    "markup_percent": 10,
    "weights": {"gpu": 8, "cpu": 1.5, "memory": 0.5},
    "node_prices": {"p5.48xlarge": 40, "dear.example.org": 100, "p9.typo": 1},
}
DECEMBER = 28 * 1440
# One pod ran long before its first sample, another has none, and failed tasks lost the rest.
LONG = examples.incident(
    "long",
    gpu_hours_lost=12.5,
    pods=(
        examples.pod("late-0", uid="uid-ml/late-0--600", failed_at=at(60), gpu_hours_lost=11),
        examples.pod("blind-0", uid="uid-ml/blind-0-0", failed_at=at(60), gpu_hours_lost=1),
    ),
    spark=(AffectedApp(app_id="spark-2", name="hourly", namespace="tasks"),),
)


def scenarios():
    def hour(host, gpu, *holders, since=0, until=60, **fields):
        return samples(f"{host}-{gpu}", since, until, *holders, step=30, node=host, **fields)

    yield pod("ml/train-0", 0, 60, on="team", labels={"team": "vision"})
    yield pod("etl/nightly-1", 0, 60, on="team", spark=SparkRole(app_id="spark-1", executor="1"))
    yield hour("team", "a", "ml/train-0", power_w=600)
    yield hour("team", "a", "ml/train-0", since=60, until=90, utilization=0.01, power_w=100)
    yield hour("team", "b", holder("ml/train-0", 3000), holder("etl/nightly-1", 1000), power_w=400)
    yield hour("team", "c", power_w=50)

    yield pod("ml/quarter-0", 0, 60, on="quarter", limit_mib=CARD_MIB / 4)
    yield hour("quarter", "a", "ml/quarter-0")
    yield hour("sliced", "a", "a/one", "b/two", "c/three", "d/four")
    yield hour("repriced", "a", "ml/train-0", since=DECEMBER - 60, until=DECEMBER + 60)
    yield hour("unread", "a", "ml/train-0", utilization=None)
    yield hour("gap", "a", "ml/train-0") + hour("gap", "a", "ml/train-0", since=120, until=180)

    yield hour("unpriced", "a", "a/new", model="NVIDIA B200") + hour("unpriced", "b", "b/early", model="L4")
    yield hour("unpriced", "c", "c/free", model="Tesla T4")
    yield hour("unpriced", "d", "d/both", model="NVIDIA B200") + hour("unpriced", "e", "d/both")

    for name in ("usual", "dear", "silent"):
        yield node(name, gpus=2, labels={"node.kubernetes.io/instance-type": "p5.48xlarge"})
    for name in ("usual", "dear"):
        yield hour(name, "a", f"{name}/train-0") + hour(name, "b")

    yield pod("ml/dies-0", 0, 90, on="lost") + pod("web/lives-0", 0, 120, on="lost")
    yield hour("lost", "a", "ml/dies-0", "web/lives-0", until=90)
    yield hour("lost", "a", "web/lives-0", since=90, until=120)

    yield pod("ml/late-0", -600, 60, on="late") + hour("late", "a", "ml/late-0")
    yield pod("ml/blind-0", 0, 60, on="blind")
    yield hour("vacant", "a", utilization=None) + hour("bare", "a", utilization=0.9)


@pytest.fixture(scope="module")
def cost(shared_store):
    keep(shared_store, *scenarios())
    died = examples.pod("dies-0", uid="uid-ml/dies-0-0", failed_at=at(90), gpu_hours_lost=0.75)
    shared_store.add_incidents(
        [examples.incident(state, state=state, pods=(died,)) for state in ("open", "merged")]
    )
    shared_store.add_incidents([LONG])
    settings = load_settings(prices=PRICES, billing=BILLING)
    return lambda *by, **scope: find_cost(shared_store, settings, Scope(**scope), by)


@pytest.fixture(scope="module")
def report(cost):
    return cost("node", "namespace", "month")


@pytest.fixture
def figures(report):
    def of(host, *columns, by="namespace"):
        rows = (row for row in report.rows if row.node == host)
        found = {getattr(row, by): tuple(getattr(row, column) for column in columns) for row in rows}
        return {key: pytest.approx(each if each[1:] else each[0]) for key, each in found.items()}

    return of


def test_cost_idle_cost_and_energy_follow_the_shares(figures):
    assert figures("team", "gpu_hours", "cost", "idle_cost", "unallocated_cost", "energy_kwh") == {
        "ml": (2.25, 9, 2, 0, 0.6 + 0.05 + 0.3),
        "etl": (0.25, 1, 0, 0, 0.1),
        "(unallocated)": (1, 4, 4, 4, 0.05),
    }


def test_a_quarter_is_not_billed_as_a_whole_gpu(figures):
    assert figures("quarter", "cost") == {"ml": 1, "(unallocated)": 3}


def test_pods_that_each_show_the_cards_readings_together_pay_for_it_once(figures):
    assert figures("sliced", "cost", "estimated_gpu_hours") == dict.fromkeys("abcd", (1, 0.25))


def test_each_hour_has_the_price_of_its_date(figures):
    assert figures("repriced", "cost", by="month") == {"2026-11": 4, "2026-12": 2}


def test_what_was_not_seen_is_charged_and_not_called_idle(figures):
    assert figures("gap", "cost", "idle_cost", "unobserved_gpu_hours") == {"ml": (12, 0, 1)}
    assert figures("unread", "cost", "idle_cost", "energy_kwh") == {"ml": (4, None, None)}


def test_a_nodes_price_is_split_by_the_weights_and_outranks_the_models(figures):
    for name, each in {"usual": (16, 3, 1, 2, 22), "dear": (40, 7.5, 2.5, 5, 55)}.items():
        found = figures(name, "cost", "cpu_cost", "memory_cost", "markup", "total_cost")
        assert found == {name: each, "(unallocated)": each}
    assert figures("quarter", "cpu_cost", "total_cost", "currency")["ml"] == (None, 1.1, "EUR")


def test_a_failed_pod_loses_what_it_paid_for_the_time_thrown_away(figures):
    assert figures("lost", "cost", "lost_cost", "lost_gpu_hours") == {"ml": (3, 1.5, 0.75), "web": (5, 0, 0)}


def test_a_loss_is_the_incidents_own_figure_whatever_was_sampled(shared_store, report, figures):
    assert sum(row.lost_gpu_hours for row in report.rows) == pytest.approx(LONG.gpu_hours_lost + 0.75)
    assert figures("late", "gpu_hours", "lost_gpu_hours", "lost_cost") == {"ml": (1, 11, 44)}
    assert figures("blind", "cost", "lost_gpu_hours", "lost_cost") == {"ml": (None, 1, None)}
    assert [row.lost_gpu_hours for row in report.rows if row.namespace == "tasks"] == [0.5]
    assert find_losses(shared_store, load_settings(prices=PRICES), LONG) == {"USD": pytest.approx(44)}


def test_a_gpu_that_no_pod_holds_is_idle_only_if_a_reading_says_so(figures):
    assert figures("vacant", "unallocated_cost", "idle_cost") == {"(unallocated)": (4, None)}
    assert figures("bare", "unallocated_cost", "idle_cost") == {"(unallocated)": (4, 0)}


def test_no_cost_is_silently_zero(figures):
    assert figures("unpriced", "gpu_hours", "cost", "unpriced_gpu_hours") == {
        "a": (1, None, 1),
        "b": (1, None, 1),
        "c": (1, 0, 0),
        "d": (2, 4, 1),
    }


@pytest.mark.parametrize(
    "note",
    [
        'No price for NVIDIA B200. Add "NVIDIA B200" = PRICE_AN_HOUR under [prices]',
        'The dates of the price "L4" leave out some hours of L4.',
        "3.00 GPU-hours have no price",
        "1.00 GPU-hours have a price of 0.",
        "2.50 GPU-hours are estimated",
        "1.00 GPU-hours fell in gaps",
        "More hours were lost than billed",
        "1.50 GPU-hours were lost on nodes with no price or no samples",
        "2.00 GPU-hours have no reading of utilisation",
        "their GPUs have no samples: the nodes silent.",
        "No node has the name or instance type p9.typo,",
        "No GPU is of the model H1000,",
    ],
)
def test_the_notes_say_what_is_guessed_or_left_out(report, note):
    assert note in "\n".join(report.notes)


@pytest.mark.parametrize(
    ("scope", "hours"),
    [
        ({}, ["11.00"]),
        ({"node": "late", "since": at(-170), "until": at(-70)}, ["2.00"]),
        ({"namespace": "etl"}, []),
    ],
)
def test_hours_held_before_the_first_sample_are_counted_in_a_note(cost, scope, hours):
    assert [note.split()[2] for note in cost(**scope).notes if "before any sample" in note] == hours


def test_samples_that_stop_early_are_named_unless_kubernetes_knows_the_node(report):
    [note] = [each for each in report.notes if "stop hours before" in each]
    assert "bare, gap" in note
    assert "dear" not in note


def test_it_groups_by_anything_within_a_scope(cost):
    by = "workload", "spark", "pod", "node", "model", "day", "label:team", "label:it's"
    report = cost(*by, cluster="default", node="TEAM.example.org", since=at(10), until=at(60))
    assert [(row.workload, row.app, row.pod, row.labels["team"], row.cost) for row in report.rows] == [
        ("train", "(none)", "train-0", "vision", 7),
        (*["(unallocated)"] * 4, 4),
        ("nightly", "spark-1", "nightly-1", "(none)", 1),
    ]
    assert {(row.node, row.day, row.month) for row in report.rows} == {("team", "2026-11-03", None)}
    assert report.notes[:2] == [
        "Usage is kept by the hour, so the period's start takes in all of the hour from 2026-11-03 00:00 UTC.",
        "No pod that held a GPU has the label it's.",
    ]


def test_an_unknown_key_and_a_period_that_runs_backwards_are_named(cost):
    with pytest.raises(UserError, match="--until is before --since"):
        cost(since=at(60), until=at(0))
    with pytest.raises(UserError, match=r"by 'team'.*label:NAME"):
        cost("team")


def test_other_reports_may_bring_their_own_with(shared_store, report):
    sql = "-- One team.\nWITH {who:String} AS who SELECT sum(cost) FROM priced_usage WHERE namespace = who"
    assert query_priced(shared_store, load_settings(prices=PRICES), sql, who="etl").rows == [[1]]


def test_the_stores_views_agree_with_the_report(shared_store, report):
    stored_prices.update(shared_store._connection, load_settings(prices=PRICES, billing=BILLING))
    money = ("cost", "cpu_cost", "memory_cost", "markup", "total_cost")
    sums = ", ".join(f"sum({each})" for each in money)
    viewed = shared_store.query_readonly(
        f"SELECT node, namespace, formatDateTime(hour, '%Y-%m'), {sums} FROM priced_usage GROUP BY ALL"
    )
    assert {tuple(row[:3]): row[3:] for row in viewed.rows} == {
        (row.node, row.namespace, row.month): pytest.approx([getattr(row, each) for each in money])
        for row in report.rows
        if row.gpu_hours
    }
    lost = shared_store.query_readonly("SELECT currency, sum(lost_cost) FROM priced_losses GROUP BY ALL")
    assert lost.rows == [["EUR", pytest.approx(sum(row.lost_cost or 0 for row in report.rows))]]


def test_a_users_sql_has_the_prices_of_the_settings_before_they_are_stored(shared_store, report):
    settings = load_settings(prices={"H100": 8}, billing={"node_prices": {"dear": 10}})
    sql = "WITH 'dear' AS dear SELECT sum(total_cost) FROM priced_usage WHERE namespace IN (dear, 'etl') GROUP BY node ORDER BY 1"
    result, notes = run_priced_sql(shared_store, settings, sql)
    assert result.rows == [[2], [5]]
    assert "`gpusleuth migrate`" in notes[0]


def test_a_cause_takes_only_from_time_that_was_priced_as_its_own_was(cost, report):
    rows = cost("cause").rows
    [failed] = [row for row in rows if row.cause == "gpu_hardware"]
    assert (failed.cpu_cost, failed.total_cost) == (None, pytest.approx(1.1 * failed.cost))
    assert len(rows) == 3
    for column in ("gpu_hours", "unpriced_gpu_hours", "cost", "cpu_cost", "markup", "total_cost"):
        by_cause, by_node = (sum(getattr(row, column) or 0 for row in each) for each in (rows, report.rows))
        assert by_cause == pytest.approx(by_node), column


def test_the_days_of_any_rows_add_up_to_the_report_by_day(cost, report):
    by_day, figures = cost("day").rows, Day._fields[1:]
    for rows in (report.rows, cost("cause").rows):
        days = [each for row in rows for each in row.days]
        assert {each.day for each in days} == {row.day for row in by_day}
        for day, name in product({row.day for row in by_day}, figures):
            totals = [
                sum(getattr(each, name) or 0 for each in some if each.day == day) for some in (days, by_day)
            ]
            assert totals[0] == pytest.approx(totals[1]), (day, name)
