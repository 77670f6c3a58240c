"""The fitted state of a blend."""

import math
from dataclasses import dataclass
from typing import cast

import numpy as np

from .. import _core
from .._fitted import FittedEnsemble, check_features
from .._serialization import check_state
from .._types import Floats, Matrix


@dataclass(frozen=True, eq=False)
class FittedBlend(FittedEnsemble):
    """Predicts the sum of `trees`. A classifier adds `forest_weight * log(forest + smoothing)`."""

    #: How many of the last of `trees` are a regressor's forest.
    merged_tree_count: int = 0
    #: Predicts class probabilities. None if the blend is additive.
    forest: _core.Model | None = None
    forest_weight: float = 0.0
    #: A positive term for each class.
    forest_smoothing: Floats | None = None

    @property
    def models(self) -> list[_core.Model]:
        return [self.trees] if self.forest is None else [self.trees, self.forest]

    @property
    def non_additive_reason(self) -> str | None:
        if self.forest is None:
            return None
        return (
            "its blend includes the logarithm of a forest's probabilities, which is not a sum of "
            "leaf values. Fit it with additive=True."
        )

    def predict_raw(self, matrix: Matrix, thread_count: int) -> Floats:
        """Return rows by outputs: the targets, the logits or the second class's log odds."""
        if 0 < self.merged_tree_count < len(self.trees):
            return self._predict_in_parts(matrix, thread_count)
        raw = self.trees.predict(matrix, thread_count)
        if self.forest is not None and self.forest_smoothing is not None:
            logits = self.forest.predict(matrix, thread_count)
            logits += self.forest_smoothing
            np.log(logits, out=logits)
            logits *= self.forest_weight
            raw += logits if self.link == "softmax" else logits[:, 1:] - logits[:, :1]
        return raw

    def _predict_in_parts(self, matrix: Matrix, thread_count: int) -> Floats:
        """Predict small and deep trees apart, because the engine has a fast method for each."""
        trees = self.trees
        if "parts" not in self.cache:
            start = len(trees) - self.merged_tree_count
            ranges = range(start), range(start, len(trees))
            self.cache["parts"] = [trees.select_trees(indices) for indices in ranges]
        boosted, forest = self.cache["parts"]
        # A selection of trees predicts their mean.
        raw: Floats = len(boosted) * boosted.predict(matrix, thread_count)
        raw += len(forest) * forest.predict(matrix, thread_count)
        raw += cast(list[float], trees.baseline)
        return raw

    def validate_fields(self) -> None:
        super().validate_fields()
        check_state(self.link != "exp", "_link does not match the task")
        max_merged_count = len(self.trees) if self.classes is None else 0
        is_valid = 0 <= self.merged_tree_count <= max_merged_count
        check_state(is_valid, "_merged_tree_count is out of range")
        if self.forest is None:
            return
        check_features(self.forest, self.schema)
        is_valid = self.classes is not None and self.forest.class_counts == self.class_counts
        check_state(is_valid, "_forest does not match classes_")
        smoothing = self.forest_smoothing
        check_state(
            smoothing is not None
            and [*smoothing.shape] == self.class_counts
            and len(smoothing) > 1
            and smoothing.dtype == np.float64
            and (np.isfinite(smoothing) & (smoothing > 0)).all(),
            "_forest_smoothing must have a positive value for each class",
        )
        check_state(0 < self.forest_weight < math.inf, "_forest_weight is out of range")
