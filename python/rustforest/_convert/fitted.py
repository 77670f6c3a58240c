"""The fitted state of a model that was converted from LightGBM or XGBoost."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from .. import _core
from .._fitted import FittedEnsemble, Link, check_features
from .._serialization import check_state
from .._types import Floats
from .encoder import SourceEncoder
from .input_rules import InputRules

_LINK_FUNCTIONS: dict[Link, Callable[[Floats], Floats]] = {
    "identity": np.asarray,
    "exp": np.exp,
    "sigmoid": expit,
    "softmax": _core.compute_softmax,
    "softplus": partial(np.logaddexp, 0.0),
    "signed_square": lambda raw: raw * np.abs(raw),
    "step": lambda raw: (raw > 0).astype(np.float64),
}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedConversion(FittedEnsemble):
    """Predicts `link(link_scale * raw)`, where `raw` is the source library's raw score."""

    rules: InputRules
    #: LightGBM's `sigmoid` parameter.
    link_scale: float = 1.0

    @cached_property
    def encoder(self) -> SourceEncoder:
        return SourceEncoder(self.rules, self.schema, self.trees)

    def apply_link(self, raw: Floats) -> Floats:
        """Return the predictions for raw scores of shape (n_samples, n_outputs)."""
        return _LINK_FUNCTIONS[self.link](raw if self.link_scale == 1 else self.link_scale * raw)

    def compute_probabilities(self, raw: Floats) -> Floats:
        """Like `apply_link`, with a column for each class of a binary classifier."""
        if raw.shape[1] > 1:
            return self.apply_link(raw)
        if self.link == "sigmoid" and self.link_scale == 1:
            return _core.compute_binary_probabilities(raw, uses_complement=True)
        probabilities = self.apply_link(raw)
        return np.concatenate((1.0 - probabilities, probabilities), axis=1)

    def validate_fields(self) -> None:
        trees = self.trees
        check_features(trees, self.schema)
        check_state(trees.baseline is not None, "the trees have no baseline")
        is_valid = self.link_scale == 1 or (
            self.link == "sigmoid" and 0 < self.link_scale < math.inf
        )
        check_state(is_valid, "_link_scale does not match _link")
        is_valid = self.schema.categories.keys() >= set(self.rules.code_features) and all(
            0 <= feature < trees.n_features for feature in self.rules.missing_value_features
        )
        check_state(is_valid, "_input_rules does not match the schema")
        if self.classes is not None:
            if self.class_counts == [2] * trees.output_count:
                is_valid = self.link in ("sigmoid", "step")
            else:
                is_valid = self.link in ("sigmoid", "softmax")
                is_valid &= self.class_counts == [trees.output_count] != [1]
            check_state(is_valid, "the trees do not match classes_")

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("encoder", None)
        return state
