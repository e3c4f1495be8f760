"""Declares a worker's Prometheus metrics."""

from prometheus_client import Counter, Gauge, Histogram

PARTITIONS = Gauge("gpusleuth_worker_partitions", "This worker's part of topics.partitions.")
FACTS = Counter("gpusleuth_worker_facts_total", "Events and conclusions that were correlated and committed.")
BATCH_SECONDS = Histogram("gpusleuth_worker_batch_seconds", "Time to correlate and commit a batch.")
UNREADABLE = Counter("gpusleuth_worker_unreadable_total", "Items and records that were passed over.")
RULE_FAILURES = Counter("gpusleuth_worker_rule_failures_total", "Times that a rule raised, which is a bug.")
DEAD_LETTERS = Counter("gpusleuth_worker_dead_letters_total", "Records that went to the dead-letter topic.")
OVERDUE = Gauge(
    "gpusleuth_worker_overdue_partitions", "Partitions that are late with resolving, as after an upgrade."
)
