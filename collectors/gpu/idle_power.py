"""Says how much power a GPU may draw while it only waits in a collective."""

import re
from functools import lru_cache

# The first pattern that fits a model gives its rated power in watts.
_RATED_W = {
    r"H[12]00 (?:PCIe|NVL)": 350,
    r"H[128]00\b": 700,
    r"B[23]00\b|MI3[25]\d": 1000,
    r"A[18]00-SXM": 400,
    r"MI300": 750,
    r"MI250": 500,
}
# Public reports have 152 W of an H100's 700, and 77 W of an A100's 400. A 70 W card waits at half of that.
_BASE_W, _SHARE_OF_RATED, _SHARE_OF_WORKING = 30, 0.2, 0.3
_NEVER_IDLE_SHARE = 0.62


def near_idle_w(model: str, working_w: float) -> float:
    """The limit follows from the power at work, or from the rating if a light job drew far less than that."""
    limit_w = _BASE_W + max(_SHARE_OF_WORKING * working_w, _SHARE_OF_RATED * _rated_w(model))
    return min(limit_w, _NEVER_IDLE_SHARE * working_w)


def near_idle_by_rating_w(model: str) -> float:
    """The limit for a GPU that was not seen at work. It is 0 for a model whose rating is not known."""
    return near_idle_w(model, _rated_w(model))


@lru_cache(maxsize=64)
def _rated_w(model: str) -> int:
    return next((watts for pattern, watts in _RATED_W.items() if re.search(pattern, model)), 0)
