"""Works out what one incident cost: the work that it destroyed, or the GPUs that it kept from work."""

from collections import defaultdict

from gpusleuth.detectors.states import CONDITION_OF
from gpusleuth.reports.cost.losses import find_losses
from gpusleuth.reports.idle.idle import find_wasteful
from gpusleuth.reports.report import Scope
from schemas.incidents import Incident
from schemas.settings import Settings
from sinks.clickhouse import Store


def has_a_cost(incident: Incident) -> bool:
    return _is_waste(incident) or incident.gpu_hours_lost >= 0.005


def find_incident_cost(store: Store, settings: Settings, incident: Incident) -> dict[str, float]:
    """Returns the incident's cost by currency. Waste is counted in whole hours, as `idle` counts it."""
    if not _is_waste(incident):
        return find_losses(store, settings, incident)
    pods = {(pod.namespace, pod.name) for pod in incident.pods}
    until = incident.resolved_at and max(incident.started_at, incident.last_seen_at)
    costs = defaultdict[str, float](float)
    for namespace in {namespace for namespace, _ in pods}:
        scope = Scope(incident.started_at, until, incident.cluster, namespace)
        for holder in find_wasteful(store, settings, scope):
            if (namespace, holder.pod) in pods and holder.cost is not None:
                costs[holder.currency] += holder.cost
    return dict(costs)


def _is_waste(incident: Incident) -> bool:
    return incident.cause in CONDITION_OF.values()
