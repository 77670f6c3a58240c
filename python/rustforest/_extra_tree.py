"""Single extremely randomized trees."""

import sklearn.tree

from ._docs import CLASSIFICATION_CRITERION, REGRESSION_CRITERION, add_docstring_sections
from ._serialization import register_estimator
from ._tree import TREE_ATTRIBUTES, DecisionTreeClassifier, DecisionTreeRegressor
from ._types import (
    CategoricalFeatures,
    ClassificationCriterion,
    ClassWeight,
    FloatLike,
    HandleUnknown,
    IntLike,
    MaxFeatures,
    MissingStrategy,
    MonotonicConstraints,
    RegressionCriterion,
    Seed,
    Splitter,
)


@register_estimator("ExtraTreeClassifier")
@add_docstring_sections(
    "classes_", "n_classes_", *TREE_ATTRIBUTES, criterion=CLASSIFICATION_CRITERION
)
class ExtraTreeClassifier(DecisionTreeClassifier, sklearn.tree.ExtraTreeClassifier):
    """A tree for classification that evaluates one random threshold per sampled feature.

    It is the member of `ExtraTreesClassifier`, and is meant for ensembles.

    Examples
    --------
    >>> from rustforest import ExtraTreeClassifier
    >>> tree = ExtraTreeClassifier().fit([["red", 1], ["blue", 2]], ["stop", "go"])
    >>> tree.predict([["red", 1]]).tolist()
    ['stop']
    """

    def __init__(
        self,
        *,
        criterion: ClassificationCriterion = "gini",
        splitter: Splitter = "random",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = "sqrt",
        random_state: Seed = None,
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        class_weight: ClassWeight = None,
        ccp_alpha: FloatLike = 0.0,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        missing: MissingStrategy = "learn",
    ) -> None:
        self._store_params(locals())


@register_estimator("ExtraTreeRegressor")
@add_docstring_sections(*TREE_ATTRIBUTES, criterion=REGRESSION_CRITERION)
class ExtraTreeRegressor(DecisionTreeRegressor, sklearn.tree.ExtraTreeRegressor):
    """A tree for regression that evaluates one random threshold per sampled feature.

    It is the member of `ExtraTreesRegressor`, and is meant for ensembles.

    Examples
    --------
    >>> from rustforest import ExtraTreeRegressor
    >>> ExtraTreeRegressor().fit([[1], [2]], [10, 20]).predict([[1]]).tolist()
    [10.0]
    """

    def __init__(
        self,
        *,
        criterion: RegressionCriterion = "squared_error",
        splitter: Splitter = "random",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = 1.0,
        random_state: Seed = None,
        min_impurity_decrease: FloatLike = 0.0,
        max_leaf_nodes: IntLike | None = None,
        ccp_alpha: FloatLike = 0.0,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        missing: MissingStrategy = "learn",
    ) -> None:
        self._store_params(locals())
