"""The balanced random forest, whose bootstrap samples have equal class sizes."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import sklearn.ensemble

from .. import _sklearn_compat as compat
from .._attributes import ForestClassifierAttributes
from .._docs import CLASSIFICATION_CRITERION, add_docstring_sections
from .._ensemble.bootstrap import MAX_SAMPLE_SIZE, Bootstrap
from .._params import TreeParams
from .._serialization import register_estimator
from .._training import TrainingData
from .._types import (
    Auto,
    CategoricalFeatures,
    ClassificationCriterion,
    FloatLike,
    Floats,
    ForestClassWeight,
    HandleUnknown,
    IntLike,
    MaxFeatures,
    MissingStrategy,
    MonotonicConstraints,
    OobScore,
    Sampling,
    Seed,
    Voting,
)
from .balanced_config import BalancedForestConfig
from .fit_config import ForestConfig
from .predictors import CLASSIFIER_ATTRIBUTES, ForestClassifier, build_forest_constraints
from .smote import synthesize_rows


@register_estimator("BalancedRandomForestClassifier")
@add_docstring_sections(
    *CLASSIFIER_ATTRIBUTES,
    criterion=CLASSIFICATION_CRITERION,
    sampling=(
        '{"under", "over", "smote"}',
        'How a tree\'s sample is balanced. "under" draws as many rows from each class as the '
        'rarest has. "over" bootstraps each class, and repeats the drawn rows until it is as large '
        'as the most frequent. "smote" interpolates between drawn neighbors instead.',
    ),
    bootstrap=("True", "Balancing is a sampling method, so there is always a bootstrap."),
    class_weight=(
        "dict or None",
        "The weight of each class after balancing. The presets of other forests have no effect.",
    ),
    max_samples=(
        "int, float or None",
        "The size of a tree's balanced sample. A float is a fraction of the default size.",
    ),
)
class BalancedRandomForestClassifier(
    ForestClassifier, ForestClassifierAttributes, sklearn.ensemble.RandomForestClassifier
):
    """A random forest for rare classes: each tree's sample has equally many rows per class.

    Sample weights are relative sampling probabilities within a class. `predict_proba` gives the
    probabilities that would hold if all classes were equally frequent.

    Examples
    --------
    >>> from rustforest import BalancedRandomForestClassifier
    >>> X, y = [["calm"]] * 90 + [["odd"]] * 10, ["fine"] * 97 + ["fraud"] * 3
    >>> BalancedRandomForestClassifier(random_state=0).fit(X, y).predict([["odd"]]).tolist()
    ['fraud']
    """

    if TYPE_CHECKING:
        sampling: Any

    _parameter_constraints = build_forest_constraints(
        sklearn.ensemble.RandomForestClassifier, sampling=[Sampling]
    )
    _extra_parameters = (*ForestClassifier._extra_parameters, "sampling")

    def __init__(
        self,
        n_estimators: IntLike | Auto = 100,
        *,
        sampling: Sampling = "under",
        criterion: ClassificationCriterion = "gini",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = "sqrt",
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        class_weight: ForestClassWeight = None,
        ccp_alpha: FloatLike = 0.0,
        max_samples: FloatLike | None = None,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        missing: MissingStrategy = "learn",
        voting: Voting = "soft",
    ) -> None:
        self._store_params(locals())

    def _create_config(self, training: TrainingData) -> ForestConfig:
        if not self.bootstrap:
            raise ValueError(
                "A balanced forest draws its rows, so it needs bootstrap=True. To give every tree "
                'all rows, use RandomForestClassifier(bootstrap=False, class_weight="balanced").'
            )
        unbalanced = super()._create_config(training)
        bootstrap = unbalanced.bootstrap
        assert bootstrap is not None
        weights = unbalanced.weights
        has_weight = np.ones(training.row_count, bool) if weights is None else weights > 0
        class_indices = training.targets.get_class_indices()[has_weight]
        class_sizes = np.bincount(class_indices, minlength=len(bootstrap.draw_counts)).tolist()
        nonzero_sizes = [size for size in class_sizes if size]
        balanced_size = min(nonzero_sizes) if self.sampling == "under" else max(nonzero_sizes)
        total_size = balanced_size * len(nonzero_sizes)
        sample_size = compat.resolve_bootstrap_size(total_size, self.max_samples, None)
        fraction = min(sample_size, MAX_SAMPLE_SIZE) / total_size
        draw_counts = [
            max(round(min(size, balanced_size) * fraction), 1) if size else 0
            for size in class_sizes
        ]
        threshold_mode = unbalanced.params.threshold_mode
        config = BalancedForestConfig(
            params=TreeParams.from_estimator(self, threshold_mode, training.schema, total_size),
            seed=unbalanced.seed,
            missing=unbalanced.missing,
            weights=weights,
            bootstrap=replace(
                bootstrap,
                draw_counts=draw_counts,
                min_stratum_size=max(draw_counts) if self.sampling == "over" else 0,
            ),
            tree_weights=self._compute_tree_weights(training),
        )
        if self.sampling != "smote":
            return config
        synthetic_rows, neighbor_pairs = synthesize_rows(training, has_weight, config.seed)
        return replace(
            config,
            synthetic_rows=synthetic_rows,
            neighbor_pairs=neighbor_pairs,
            min_stratum_size=max(draw_counts),
        )

    def _create_bootstrap(self, training: TrainingData, weights: Floats | None) -> Bootstrap:
        return Bootstrap.from_training_data(training, weights, None, stratified=True)

    def _compute_tree_weights(self, training: TrainingData) -> Floats | None:
        """Return the row weights that the sampling probabilities do not account for."""
        weights = None
        if training.groups is not None and (sample_weights := training.weights) is not None:
            # Scale the weights of each class to a mean of 1.
            class_indices = training.targets.get_class_indices()
            has_weight = sample_weights > 0
            totals = np.bincount(class_indices, sample_weights)[class_indices]
            sizes = np.bincount(class_indices, has_weight)[class_indices]
            zeros = np.zeros_like(sample_weights)
            weights = np.divide(sample_weights, totals, out=zeros, where=has_weight) * sizes
        class_weight = None if isinstance(self.class_weight, str) else self.class_weight
        return replace(training, weights=weights).apply_class_weight(class_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.classifier_tags.multi_label = False
        return tags
