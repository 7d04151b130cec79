"""Attention in float64: the check on every kernel, and the measure of what a cache type costs."""

from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gqa_calc.probe.case import Case

_ERROR_HEADS, _ERROR_TOKENS = 16, 512  # the error barely depends on either


def attention(q: NDArray[Any], k: NDArray[Any], v: NDArray[Any]) -> NDArray[Any]:
    """One group's heads [h/g, d] over its cache [S, d], in the arrays' own precision."""
    scores = q @ k.T / np.sqrt(q.shape[-1])
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    out: NDArray[Any] = weights @ v / weights.sum(axis=1, keepdims=True)
    return out


def relative_error(got: NDArray[Any], exact: NDArray[Any]) -> float:
    return float(np.linalg.norm(got - exact) / np.linalg.norm(exact))


def type_error(case: Case) -> float:
    """What storing standard normal K and V in the case's type changes in the output."""
    return _type_error(case._replace(kernel="", batch=1, heads=_ERROR_HEADS, groups=1, tokens=_ERROR_TOKENS))


@cache
def _type_error(case: Case) -> float:
    random = np.random.default_rng(0).standard_normal
    q, k = random((case.heads, case.dim)), random((case.tokens, case.dim))
    v = k[:, : case.value_dim] if case.latent else random((case.tokens, case.value_dim))
    stored = [each.decode(each.encode(rows)) for each, rows in zip(case.formats, (k, v), strict=True)]
    return relative_error(attention(q, *stored), attention(q, k, v))
