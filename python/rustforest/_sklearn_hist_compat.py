"""The private attributes of scikit-learn's histogram boosting, which shap and skl2onnx read."""

from dataclasses import dataclass
from itertools import batched
from typing import Any, NoReturn

import numpy as np

from ._fitted import FittedEnsemble
from ._nodes import TreeArrays
from ._sklearn_compat import create_hist_boosting_loss
from ._types import Array, Floats

# The leading fields of scikit-learn's node record, in its order, because shap reads them by index.
# There `count` is a row count. Here it is the weight, as in `inspection.shap_values`.
_NODE_DTYPE = np.dtype(
    [
        ("value", np.float64),
        ("count", np.float64),
        ("feature_idx", np.intp),
        ("num_threshold", np.float64),
        ("missing_go_to_left", np.uint8),
        ("left", np.uint32),
        ("right", np.uint32),
        ("gain", np.float64),
        ("depth", np.uint32),
        ("is_leaf", np.uint8),
    ]
)
_ALTERNATIVES = (
    "Use rustforest.inspection.shap_values, or rustforest.export.to_treelite or to_onnx."
)


@dataclass(frozen=True)
class TreePredictor:
    """A read-only copy of a tree whose splits are all thresholds."""

    nodes: Array


class HistAttributesMixin:
    """Provides the attributes if they describe the model exactly, or raises `AttributeError`."""

    _get_fitted: Any

    @property
    def _predictors(self) -> tuple[tuple[TreePredictor, ...], ...]:
        """The trees of each iteration."""
        fitted = _check_numeric_features(self._get_fitted())
        if "predictors" not in fitted.cache:
            trees = fitted.trees
            predictors = (
                _create_predictor(TreeArrays.from_model(trees, tree_index))
                for tree_index in range(len(trees))
            )
            fitted.cache["predictors"] = tuple(batched(predictors, trees.output_count, strict=True))
        iterations: tuple[tuple[TreePredictor, ...], ...] = fitted.cache["predictors"]
        return iterations

    @property
    def _baseline_prediction(self) -> Floats:
        """The raw prediction before the first iteration, of shape (1, n_trees_per_iteration_)."""
        return np.array([_check_numeric_features(self._get_fitted()).trees.baseline])

    @property
    def _loss(self) -> Any:
        """scikit-learn's loss object. skl2onnx assumes the identity link if it is absent."""
        self._get_fitted()
        return create_hist_boosting_loss(self)

    @property
    def _bin_mapper(self) -> NoReturn:
        # Treelite's importer reads this first. It then reads the nodes as raw memory, and expects
        # `n_iter_` iterations, which is more than an early-stopped model keeps.
        raise AttributeError(f"This model does not keep its bins. {_ALTERNATIVES}")


def _check_numeric_features(fitted: FittedEnsemble) -> FittedEnsemble:
    """Return `fitted`, or raise `AttributeError` if the trees do not compare the input values."""
    schema = fitted.schema
    if not schema.is_all_numeric:
        feature = min(schema.converted_features)
        raise AttributeError(
            "The trees are not available in scikit-learn's format, because other packages would "
            f"misread them: {schema.describe_column(feature)} has "
            f"{schema.get_type(feature).describe_contents()}. {_ALTERNATIVES}"
        )
    return fitted


def _create_predictor(tree: TreeArrays) -> TreePredictor:
    is_split = tree.left >= 0
    nodes = np.zeros(len(is_split), _NODE_DTYPE)
    nodes["value"] = tree.value[:, 0]
    nodes["count"] = tree.weight
    nodes["is_leaf"] = ~is_split
    # The trees do not store the gain.
    nodes["gain"] = np.nan
    split_fields = {
        "feature_idx": tree.feature,
        "num_threshold": tree.threshold,
        "missing_go_to_left": tree.missing_left,
        "left": tree.left,
        "right": tree.right,
    }
    for name, values in split_fields.items():
        nodes[name][is_split] = values[is_split]
    for depth, splits in enumerate(tree.group_splits_by_depth(), start=1):
        nodes["depth"][tree.left[splits]] = depth
        nodes["depth"][tree.left[splits] + 1] = depth
    nodes.flags.writeable = False
    return TreePredictor(nodes)
