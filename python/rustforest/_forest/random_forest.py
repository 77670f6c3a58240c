"""Random forests (Breiman, 2001)."""

import sklearn.ensemble

from .._attributes import ForestAttributes, ForestClassifierAttributes
from .._serialization import register_estimator
from .._types import (
    Auto,
    CategoricalFeatures,
    ClassificationCriterion,
    FloatLike,
    ForestClassWeight,
    HandleUnknown,
    IntLike,
    MaxFeatures,
    MissingStrategy,
    MonotonicConstraints,
    OobScore,
    RegressionCriterion,
    Seed,
    Stratified,
    Voting,
)
from .predictors import (
    ForestClassifier,
    ForestRegressor,
    build_forest_constraints,
    document_classifier,
    document_regressor,
)


@register_estimator("RandomForestClassifier")
@document_classifier
class RandomForestClassifier(
    ForestClassifier, ForestClassifierAttributes, sklearn.ensemble.RandomForestClassifier
):
    """A random forest for classification.

    Each tree is fitted on a bootstrap sample, and each split uses a random subset of the features.

    Examples
    --------
    >>> from rustforest import RandomForestClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> RandomForestClassifier(random_state=0).fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    _parameter_constraints = build_forest_constraints(sklearn.ensemble.RandomForestClassifier)

    def __init__(
        self,
        n_estimators: IntLike | Auto = 100,
        *,
        criterion: ClassificationCriterion = "gini",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = "sqrt",
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        bootstrap: bool | Stratified = True,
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


@register_estimator("RandomForestRegressor")
@document_regressor
class RandomForestRegressor(
    ForestRegressor, ForestAttributes, sklearn.ensemble.RandomForestRegressor
):
    """A random forest for regression.

    Each tree is fitted on a bootstrap sample. `max_features=1/3` decorrelates the trees.

    Examples
    --------
    >>> from rustforest import RandomForestRegressor
    >>> X, y = [["small"], ["large"]] * 10, [1.0, 8.0] * 10
    >>> RandomForestRegressor(random_state=0).fit(X, y).predict([["large"]]).tolist()
    [8.0]
    """

    _parameter_constraints = build_forest_constraints(sklearn.ensemble.RandomForestRegressor)

    def __init__(
        self,
        n_estimators: IntLike | Auto = 100,
        *,
        criterion: RegressionCriterion = "squared_error",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = 1.0,
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        bootstrap: bool = True,
        oob_score: OobScore = False,
        n_jobs: IntLike | None = None,
        random_state: Seed = None,
        verbose: int = 0,
        warm_start: bool = False,
        ccp_alpha: FloatLike = 0.0,
        max_samples: FloatLike | None = None,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        missing: MissingStrategy = "learn",
    ) -> None:
        self._store_params(locals())
