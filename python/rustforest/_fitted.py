"""The immutable state that a fitted tree model predicts from."""

from dataclasses import dataclass, field
from typing import Any, ClassVar, Literal

import numpy as np

from . import _core
from ._input import Schema
from ._serialization import check_state
from ._types import Array, Floats, Matrix

#: How the trees' outputs combine: their mean, the fraction of their votes, their sum plus
#: `trees.baseline`, or their median under `tree_weights`.
type Aggregation = Literal["mean", "vote", "sum", "median"]
#: The function from the aggregated output to the prediction.
type Link = Literal["identity", "exp", "sigmoid", "softmax", "softplus", "signed_square", "step"]


@dataclass(frozen=True, eq=False)
class FittedEnsemble:
    """Predicts `link(aggregation(trees))` for rows that `schema` has encoded.

    A fit replaces the whole object. A method that reads it once therefore uses one model, even
    during a refit in another thread. A subclass adds what else its estimator needs to predict.
    """

    #: Whether the estimator has predictions that the aggregated output does not determine.
    uses_training_targets: ClassVar[bool] = False

    trees: _core.Model
    schema: Schema
    #: The sorted classes of each output, or None if the model is not a classifier.
    classes: list[Array] | None = None
    link: Link = "identity"

    # The estimator derives these three from its class, parameters and public attributes.
    aggregation: Aggregation = "mean"
    #: `classes_`, which `predict` returns. A member of a forest has class indices here.
    predicted_labels: Any = None
    #: `estimator_weights_`, if the estimator has it.
    tree_weights: Floats | None = None

    #: Values that are computed from the fields on first use. They are never stored or copied.
    cache: dict[str, Any] = field(default_factory=dict, init=False, repr=False)

    @property
    def output_count(self) -> int:
        """The number of columns of `y`."""
        return self.trees.output_count if self.classes is None else len(self.classes)

    @property
    def class_counts(self) -> list[int] | None:
        """The number of classes in each output."""
        return None if self.classes is None else [len(labels) for labels in self.classes]

    @property
    def has_init_estimator(self) -> bool:
        """Whether the predictions of another estimator are added to those of the trees."""
        return False

    @property
    def models(self) -> list[_core.Model]:
        """`trees`, and any other trees that the prediction depends on."""
        return [self.trees]

    @property
    def non_additive_reason(self) -> str | None:
        """Why `trees` alone do not determine the prediction, and what to do, for error messages."""
        return None

    def compute_public_attributes(self) -> dict[str, Any]:
        """Return scikit-learn's fitted attributes that follow from the schema and the classes."""
        schema = self.schema
        attributes: dict[str, Any] = {
            "n_features_in_": schema.feature_count,
            "n_outputs_": self.output_count,
            "is_categorical_": None,
        }
        if schema.categories:
            features = np.arange(schema.feature_count)
            attributes["is_categorical_"] = np.isin(features, list(schema.categories))
        if schema.names:
            attributes["feature_names_in_"] = np.array(schema.names, dtype=object)
        if self.classes is not None:
            is_multioutput = len(self.classes) > 1
            attributes["classes_"] = list(self.classes) if is_multioutput else self.classes[0]
            attributes["n_classes_"] = self.class_counts if is_multioutput else len(self.classes[0])
        return attributes

    def validate_fields(self) -> None:
        """Raise `ValueError` if the fields, which a file may have provided, are inconsistent."""
        trees = self.trees
        check_features(trees, self.schema)
        is_sum = self.aggregation == "sum"
        is_valid = is_sum == (trees.baseline is not None) and (is_sum or self.link == "identity")
        check_state(is_valid, "_link does not match the trees")
        if self.classes is None:
            is_valid = trees.class_counts is None and self.link in ("identity", "exp")
            is_valid &= not is_sum or trees.output_count == 1
            check_state(is_valid, "the trees do not match n_outputs_ or _link")
            return
        if self.link == "sigmoid":
            is_valid = trees.output_count == 1 and self.class_counts in ([1], [2])
        elif self.link == "softmax":
            is_valid = self.class_counts == [trees.output_count]
        else:
            is_valid = not is_sum and self.class_counts == trees.class_counts
        check_state(is_valid, "the trees do not match classes_")

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"cache": {}}


@dataclass(frozen=True, eq=False, kw_only=True)
class FittedIsolationForest(FittedEnsemble):
    """The trees predict the mean path length, from which the anomaly score follows."""

    #: The mean path length that has the score -0.5.
    expected_path_length: float

    def compute_scores(self, trees: _core.Model, matrix: Matrix, thread_count: int) -> Floats:
        """Return `-2 ** (-path_length / expected_path_length)` for each row of `matrix`."""
        return _core.compute_isolation_scores(
            trees, matrix, self.expected_path_length, thread_count
        )

    def validate_fields(self) -> None:
        super().validate_fields()
        check_state(self.trees.output_count == 1, "the trees do not predict one path length")
        is_valid = 1 <= self.expected_path_length < np.inf
        check_state(is_valid, "_expected_path_length is out of range")


@dataclass(frozen=True, eq=False)
class FittedEmbedding(FittedEnsemble):
    """Only the leaf indices have a meaning. The leaf values are means of random targets."""


def check_features(trees: _core.Model, schema: Schema) -> None:
    """Raise `ValueError` if `trees` read a feature or a category that `schema` does not have."""
    is_valid = trees.n_features == schema.feature_count
    check_state(is_valid, "the trees and the schema differ in their feature count")
    for feature, category_count in _core.count_categories(trees).items():
        is_valid = feature in schema.categories and category_count <= len(
            schema.categories[feature]
        )
        check_state(is_valid, f"a split uses a category that column {feature} does not have")
