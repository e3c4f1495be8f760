"""Runs SQL over `priced_usage` and `priced_losses`, at the prices in the settings."""

import re

from gpusleuth.queries.sql import run_sql
from gpusleuth.sql_files import load_sql
from schemas.settings import Settings
from sinks.clickhouse import PriceList, Result, Store
from sinks.clickhouse.views import query_of

_VIEWS = ("_listed_rates", "_billed_rates", "_offers", "priced_usage", "priced_losses")
_OWN_WITH = re.compile(r"\A(?:\s|--.*\n)*+WITH\b", re.IGNORECASE)


def query_priced(
    store: Store, settings: Settings, sql: str, usage: str = "", /, **parameters: object
) -> Result:
    """Runs SQL that may read `priced_usage` and `priced_losses`, and may begin with its own WITH.

    They have the SQL of the store's views of those names, but the prices of `settings` in place of the stored
    ones. Never add up costs in different currencies. A query in `usage` is priced in place of that view.
    """
    ((models, has_bills, has_losses),) = store.query(load_sql("reports/cost/stored")).rows
    # ClickHouse takes a fifth of a second to plan each of these, even where it would find nothing.
    sources = ["_billed_rates"] * has_bills + ["_listed_rates"] * bool(settings.billing.node_prices)
    offers = " UNION ALL ".join(f"({query_of(name)})" for name in sources)
    tables = {"usage": usage} if usage else {}
    tables |= {
        "_offers": offers or load_sql("reports/cost/no_node_rates"),
        "priced_usage": query_of("priced_usage"),
        "priced_losses": query_of("priced_losses") if has_losses else load_sql("reports/cost/no_losses"),
    }
    rest, has_own = _OWN_WITH.subn("", sql)
    prices = PriceList.of(settings).parameters(models)
    return store.query(f"{_with(tables)}{',' * has_own}\n{rest}", **prices, **parameters)


def run_priced_sql(store: Store, settings: Settings, query: str) -> tuple[Result, list[str]]:
    """Runs a user's SQL as if `migrate` had stored the prices of `settings`, and returns any notes too."""
    stored = store.prices() or PriceList()
    notes = stale_price_notes(stored, settings) if "priced_" in query else []
    if not (notes and stored.is_replaced_by(settings)):
        return run_sql(store, query), notes
    ((models, *_),) = store.query(load_sql("reports/cost/stored")).rows
    views = _with({name: query_of(name) for name in _VIEWS})
    return run_sql(store, query, views, **PriceList.of(settings).parameters(models)), notes


def _with(tables: dict[str, str]) -> str:
    return "WITH " + ",\n".join(f"{name} AS ({query})" for name, query in tables.items())


def stale_price_notes(stored: PriceList | None, settings: Settings) -> list[str]:
    """Returns a note if other clients of the store's views would get other figures than `query_priced`."""
    if stored is None or not PriceList.of(settings).differs_from(stored):
        return []
    if not stored.is_replaced_by(settings):
        return ["The view priced_usage has prices that these settings lack, so it differs from `cost`."]
    return [
        "The store has other prices than these settings, so Grafana and BI tools show other figures. "
        "`gpusleuth migrate` stores these."
    ]
