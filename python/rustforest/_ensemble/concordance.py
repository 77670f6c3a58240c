"""Harrell's concordance index, the default score of a survival forest."""

import math
from typing import Any

import numpy as np

from .. import _core
from .._input import read_survival_targets, read_weights
from .._types import Floats


def compute_concordance(y: Any, risk_scores: Floats, sample_weight: Any = None) -> float:
    """Return the fraction of comparable pairs that `risk_scores` order correctly.

    It is NaN if no pair is comparable.
    """
    row_count = len(risk_scores)
    targets = read_survival_targets(y, row_count, "RandomSurvivalForest")
    weights = read_weights(sample_weight, row_count)
    concordance = _core.compute_concordance(
        targets.values,
        np.ascontiguousarray(risk_scores),
        np.ones(row_count) if weights is None else weights,
    )
    return math.nan if concordance is None else concordance
