"""Adds up the work that pods lost, and keeps the list of a pod's lost spans short."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from schemas.incidents import LOST_SINCE, ROLES, AffectedPod, LostSpan

_MOST_SPANS = 24
# An hour, a day, and so on.
_WIDTHS_S = (3600, 86_400, 7 * 86_400, 30 * 86_400, 365 * 86_400)


def summed_by_pod(mentions: Iterable[AffectedPod]) -> Iterator[AffectedPod]:
    """Gives each pod once, in its worst role and with all that it lost."""
    by_pod: defaultdict[tuple[str, str, str], list[AffectedPod]] = defaultdict(list)
    for pod in mentions:
        by_pod[pod.namespace, pod.name, pod.uid].append(pod)
    for _, same in sorted(by_pod.items()):
        yield replace(
            min(same, key=lambda pod: ROLES.index(pod.role)),
            failed_at=min(filter(None, (pod.failed_at for pod in same)), default=None),
            failures=sum(pod.failures for pod in same),
            gpu_hours_lost=sum(pod.gpu_hours_lost for pod in same),
            device_hours_lost=sum(pod.device_hours_lost for pod in same),
            lost_spans=condense(span for pod in same for span in pod.lost_spans),
            lost_since=min(
                (pod.lost_since for pod in same if pod.lost_since), key=LOST_SINCE.index, default=None
            ),
        )


def condense(spans: Iterable[LostSpan]) -> tuple[LostSpan, ...]:
    """Joins the spans within each clock hour, or if that leaves too many, each day or longer period."""
    joined = sorted(spans, key=lambda each: (each.since, each.until, each.gpu_hours))
    for width in _WIDTHS_S:
        joined = _join(joined, width)
        if len(joined) <= _MOST_SPANS:
            break
    return tuple(joined)


def _join(spans: list[LostSpan], width_s: int) -> list[LostSpan]:
    joined = spans[:1]
    for span in spans[1:]:
        last = joined[-1]
        until = max(last.until, span.until)
        if until.timestamp() <= (last.since.timestamp() // width_s + 1) * width_s:
            joined[-1] = LostSpan(last.since, until, round(last.gpu_hours + span.gpu_hours, 6))
        else:
            joined.append(span)
    return joined
