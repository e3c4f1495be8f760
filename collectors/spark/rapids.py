"""Reads what the RAPIDS Accelerator adds to a stage: its GPU metrics, and the operators left on the CPU."""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

import msgspec

from collectors.spark.messages import Accumulable, Plan, PlanMetric, PlanNode
from schemas.stages import MOST_OPERATORS

_FIGURES = {
    "gpuTime": "gpu_ms",
    "gpuSemaphoreWait": "gpu_wait_ms",
    "gpuRetryCount": "gpu_retries",
    "gpuSplitAndRetryCount": "gpu_split_retries",
    "gpuRetryBlockTime": "gpu_retry_ms",
    "gpuRetryComputationTime": "gpu_retry_ms",
    "gpuSpillBlockTime": "gpu_spill_ms",  # These two are what older releases call the next four.
    "gpuReadSpillTime": "gpu_spill_ms",
    "gpuSpillToHostTime": "gpu_spill_ms",
    "gpuSpillToDiskTime": "gpu_spill_ms",
    "gpuReadSpillFromHostTime": "gpu_spill_ms",
    "gpuReadSpillFromDiskTime": "gpu_spill_ms",
}
_COUNT = re.compile(r"[0-9]{1,15}")
# 00:01:06.867
_TIME = re.compile(r"([0-9]{1,9}):([0-9]{2}):([0-9]{2})[.,]([0-9]{3})")
# On the GPU, or a part of a plan that computes nothing, or rows that the program itself handed to Spark.
_NO_FALLBACK = re.compile(
    r"Gpu|QueryStage|Subquery|ShuffleRead|^(?:AdaptiveSparkPlan|WholeStageCodegen|InputAdapter|Reused"
    r"|AvoidAdaptive|ColumnarToRow|RowToColumnar|CollectLimit|CommandResult|Execute (?!Insert)"
    r"|LocalTableScan|SerializeFromObject|Scan$|Scan (?:ExistingRDD|OneRow)"
    r"|AppendData|Overwrite|ReplaceData|WriteToDataSource)"
)
# `Scan csv shop.orders` is a `Scan csv`, and `BatchScan shop.orders` is a `BatchScan`.
_OPERATOR = re.compile(r"(?:(?:Scan|Execute) )?[\w-]{0,60}", re.ASCII)
# These move rows between the CPU and the GPU.
_TRANSITIONS = ("GpuRowToColumnar", "GpuColumnarToRow")
_MOST_METRICS = 20_000
_PLAN = msgspec.json.Decoder(PlanNode)


def gpu_figures(accumulables: Iterable[Accumulable]) -> dict[str, int]:
    """The fields of a `StageSummary` that come from RAPIDS' task metrics."""
    figures: dict[str, int] = defaultdict(int)
    for each in accumulables:
        if (name := _FIGURES.get(each.name or "")) is None:
            continue
        if time := _TIME.fullmatch(str(each.value)):
            hours, minutes, seconds, millis = map(int, time.groups())
            figures[name] += ((hours * 60 + minutes) * 60 + seconds) * 1000 + millis
        elif not name.endswith("_ms") and _COUNT.fullmatch(str(each.value)):
            figures[name] += int(each.value)
    return figures


class CpuOperators:
    """Finds the operators that a stage ran on the CPU, by the metrics that its tasks updated.

    A plan alone does not tell: an adaptive one is logged with CPU operators, which RAPIDS replaces later.
    """

    def __init__(self) -> None:
        self._by_metric: dict[int, set[str]] = {}

    def learn(self, plan: Plan) -> None:
        try:
            root = _PLAN.decode(plan.spark_plan_info)
        except (ValueError, RecursionError):
            return
        nodes: list[tuple[PlanNode, PlanNode, tuple[PlanMetric, ...]]] = [(root, root, ())]
        while nodes:
            node, parent, fused = nodes.pop()
            if (operator := _operator(node)) and not _NO_FALLBACK.search(operator):
                # An operator with no metric, such as Project, ran if the generated code that it is part of
                # did, or if rows passed between it and the GPU.
                for metric in node.metrics or fused or _transition_metrics(parent, *node.children):
                    self._by_metric.setdefault(metric.accumulator_id, set()).add(operator)
            if operator in ("WholeStageCodegen", "InputAdapter"):
                fused = node.metrics
            nodes += ((child, node, fused) for child in node.children)
        for oldest in list(islice(self._by_metric, max(len(self._by_metric) - _MOST_METRICS, 0))):
            del self._by_metric[oldest]

    def of(self, accumulables: Iterable[Accumulable]) -> tuple[str, ...]:
        names = {name for each in accumulables for name in self._by_metric.get(each.id, ())}
        return tuple(sorted(names)[:MOST_OPERATORS])


def _operator(node: PlanNode) -> str:
    found = _OPERATOR.match(node.node_name)
    return found[0].rstrip() if found else ""


def _transition_metrics(*nodes: PlanNode) -> list[PlanMetric]:
    return [metric for node in nodes if node.node_name.startswith(_TRANSITIONS) for metric in node.metrics]
