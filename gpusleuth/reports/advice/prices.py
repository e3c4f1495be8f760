"""Works out what it would save to have fewer GPUs."""

from collections import defaultdict
from collections.abc import Iterable
from typing import TypedDict

from gpusleuth.reports.advice.advice import HOURS_A_MONTH
from gpusleuth.reports.capacity.fleet import NodeSnapshot
from gpusleuth.reports.capacity.loading import SampledCards
from gpusleuth.reports.capacity.query import FleetQuery, with_prelude
from gpusleuth.reports.cost.pricing import query_priced
from gpusleuth.sql_files import load_sql
from schemas.settings.gpu_models import names_for

Freed = tuple[str, str, float]  # a node, a model, and so many GPUs


class Saving(TypedDict):
    gpus: float
    monthly_saving: float | None
    currency: str


class Prices:
    """Prices the GPUs that advice frees, and keeps any from being counted twice.

    A node's rate is the last that `cost` charged, or with no samples its model's in the settings.
    """

    def __init__(self, query: FleetQuery) -> None:
        self._query = query
        sql, usage = with_prelude("reports/advice/rates"), load_sql("reports/advice/sampled_cards")
        rows = query_priced(query.store, query.settings, sql, usage, **query.parameters).rows
        self.cards = {(cluster, node): SampledCards(model, mib) for cluster, node, model, mib, _ in rows}
        self._rates = {(cluster, node): tuple(price) for cluster, node, _, _, price in rows}
        self._claimed = defaultdict[tuple[str, str], float](float)

    def claim(self, cluster: str, freed: Iterable[Freed]) -> Saving:
        """Returns the saving on GPUs that pods give up, which `unclaimed` then leaves out."""
        freed = list(freed)
        for node, _, count in freed:
            self._claimed[cluster, node] += count
        return self.saving(cluster, freed)

    def unclaimed(self, node: NodeSnapshot) -> float:
        """Counts the node's GPUs that no saving has counted yet."""
        return max(0, node.gpus - self._claimed[node.cluster, node.name])

    def model_of(self, cluster: str, node: str) -> str:
        """The model that the node's samples name, if there are any."""
        cards = self.cards.get((cluster, node))
        return cards.model if cards else ""

    def saving(self, cluster: str, freed: Iterable[Freed]) -> Saving:
        """Returns the monthly price of the GPUs. It is unknown unless all have a price, in one currency."""
        parts = [(count, *self._rate(cluster, node, model)) for node, model, count in freed]
        currencies = {currency for _, _, currency in parts}
        amounts = [count * rate * HOURS_A_MONTH for count, rate, _ in parts if rate is not None]
        is_known = len(amounts) == len(parts) and len(currencies) == 1
        return {
            "gpus": float(sum(count for count, _, _ in parts)),
            "monthly_saving": float(sum(amounts)) if is_known else None,
            "currency": min(currencies) if is_known else "",
        }

    def _rate(self, cluster: str, node: str, model: str) -> tuple[float | None, str]:
        rate, currency = self._rates.get((cluster, node), (None, ""))
        if rate is not None:
            return rate, currency
        settings, moment = self._query.settings, self._query.moments[cluster]
        prices = (each for name in names_for(model, settings.prices) for each in settings.prices[name])
        holding = (each.price for each in prices if each.since <= moment < each.until)
        return next(holding, None), settings.billing.currency
