"""Finds the labels that pods can be grouped by."""

from collections.abc import Collection

from gpusleuth.sql_files import load_sql
from sinks.clickhouse import Store


def find_label_names(store: Store, tenants: Collection[str] | None) -> list[str]:
    """Lists the labels that most pods with GPUs have. Among equals, those with few values come first."""
    namespaces = {"is_limited": tenants is not None, "tenants": sorted(tenants or ())}
    return [name for (name,) in store.query(load_sql("queries/labels"), **namespaces).rows]
