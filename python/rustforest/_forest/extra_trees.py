"""Extremely randomized trees (Geurts, Ernst and Wehenkel, 2006)."""

import sklearn.ensemble

from .._attributes import ForestAttributes, ForestClassifierAttributes
from .._extra_tree import ExtraTreeClassifier, ExtraTreeRegressor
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


@register_estimator("ExtraTreesClassifier")
@document_classifier
class ExtraTreesClassifier(
    ForestClassifier, ForestClassifierAttributes, sklearn.ensemble.ExtraTreesClassifier
):
    """A forest for classification that evaluates one random threshold per sampled feature.

    Examples
    --------
    >>> from rustforest import ExtraTreesClassifier
    >>> X, y = [["red", 1.0], ["blue", None]] * 10, ["stop", "go"] * 10
    >>> ExtraTreesClassifier(random_state=0).fit(X, y).predict([["red", 1.0]]).tolist()
    ['stop']
    """

    _parameter_constraints = build_forest_constraints(sklearn.ensemble.ExtraTreesClassifier)
    _tree_class = ExtraTreeClassifier
    _splitter = "random"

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
        bootstrap: bool | Stratified = False,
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


@register_estimator("ExtraTreesRegressor")
@document_regressor
class ExtraTreesRegressor(ForestRegressor, ForestAttributes, sklearn.ensemble.ExtraTreesRegressor):
    """A forest for regression that evaluates one random threshold per sampled feature.

    Examples
    --------
    >>> from rustforest import ExtraTreesRegressor
    >>> X, y = [["small"], ["large"]] * 10, [1.0, 8.0] * 10
    >>> ExtraTreesRegressor(random_state=0).fit(X, y).predict([["large"]]).tolist()
    [8.0]
    """

    _parameter_constraints = build_forest_constraints(sklearn.ensemble.ExtraTreesRegressor)
    _tree_class = ExtraTreeRegressor
    _splitter = "random"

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
        bootstrap: bool = False,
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
