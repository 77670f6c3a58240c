"""Single decision trees."""

from typing import Any, Self

import numpy as np
import sklearn.tree
from sklearn.base import clone
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted

from . import _core
from . import _sklearn_compat as compat
from ._attributes import BunchAttributes, ClassifierAttributes, DecisionTreeAttributes
from ._base import TreeModel
from ._docs import CLASSIFICATION_CRITERION, REGRESSION_CRITERION, add_docstring_sections
from ._fitted import FittedEnsemble
from ._nodes import TreeArrays
from ._params import (
    CATEGORICAL_FEATURES,
    CLASSIFICATION_CRITERIA,
    HANDLE_UNKNOWN,
    MISSING,
    REGRESSION_CRITERIA,
    TreeParams,
    draw_seed,
    resolve_max_features,
)
from ._predictions import (
    compute_log_probabilities,
    split_by_output,
    squeeze_single_output,
)
from ._serialization import register_estimator
from ._training import fit_trees
from ._types import (
    Array,
    ArrayLike,
    CategoricalFeatures,
    ClassificationCriterion,
    ClassWeight,
    FloatLike,
    Floats,
    HandleUnknown,
    Integers,
    IntLike,
    MaxFeatures,
    MissingStrategy,
    MonotonicConstraints,
    Probabilities,
    RegressionCriterion,
    SampleWeight,
    Seed,
    SparseMatrix,
    Splitter,
    TableLike,
)

# The trees of an ensemble have 64-bit seeds, and a clone of one refits the same tree.
_RANDOM_STATE = [..., compat.make_integer_constraint(0, 2**64 - 1)]
TREE_ATTRIBUTES = ("feature_importances_", "max_features_", "tree_")


class PruningPath(Bunch, BunchAttributes):
    """The result of `cost_complexity_pruning_path`."""

    ccp_alphas: Floats
    impurities: Floats


class DecisionTree(TreeModel):
    """The base class of single trees."""

    _private_fitted_names = (
        *TreeModel._private_fitted_names,
        "_float32_lossy_features",
        "_in_ensemble",
    )
    _cache_names = ("_sklearn_tree", "_hard_voting")

    #: The features that lose many distinct values in a cast to `float32`.
    _float32_lossy_features: list[int]
    _in_ensemble = False
    #: Whether the tree was read from the `estimators_` of a forest with `voting="hard"`.
    _hard_voting = False

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        check_input: bool = True,
    ) -> Self:
        """Fit the tree.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The class labels or the regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            An integer weight is equivalent to that many copies of the row.
        check_input : bool, default=True
            Has no effect: input validation is fast, so it always runs.

        Returns
        -------
        self
        """
        if self._in_ensemble:
            raise TypeError(
                "This tree belongs to an ensemble, which a refit would not update. Fit a clone of "
                "it, and assign a new list to estimators_."
            )
        compat.check_parameters(self)
        training = self._read_training(X, y, sample_weight)
        schema = training.schema
        weights = training.apply_class_weight(self.class_weight)
        threshold_mode = "exact" if self.splitter == "best" else "random"
        row_count = training.count_weighted_rows(weights)
        params = TreeParams.from_estimator(self, threshold_mode, schema, row_count)
        thread_count = self._resolve_thread_count(training.cell_count)
        dataset = training.get_dataset(
            self.missing, weights, thread_count, rounds_values=params.allows_rounded_values
        )
        seed = draw_seed(self.random_state)
        trees = fit_trees(dataset, params, seed=seed, weights=weights, thread_count=thread_count)
        self._set_fitted_state(
            FittedEnsemble(trees, schema, training.targets.classes),
            max_features_=resolve_max_features(self.max_features, schema.feature_count),
            _float32_lossy_features=dataset.find_float32_lossy_features(),
        )
        return self

    def apply(self, X: TableLike, check_input: bool = True) -> Integers:
        """Return the leaf index of each row of `X`."""
        return self._evaluate_trees(_core.Model.apply, self._get_fitted(), X)[:, 0]

    def decision_path(self, X: TableLike, check_input: bool = True) -> SparseMatrix:
        """Return a sparse matrix of shape (n_samples, n_nodes), with 1 for each visited node."""
        return self._compute_decision_paths(self._get_fitted(), X)

    def get_depth(self) -> int:
        """Return the maximum number of splits on a path from the root to a leaf."""
        return self._get_fitted().trees.depths[0]

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return (self._get_fitted().trees.node_counts[0] + 1) // 2

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike, sample_weight: SampleWeight = None
    ) -> PruningPath:
        """Return each `ccp_alpha` at which a subtree is pruned from the tree for this data.

        Returns
        -------
        Bunch
            `ccp_alphas`, ascending from 0, and the total `impurities` of the remaining leaves.
        """
        unpruned = clone(self).set_params(ccp_alpha=0.0).fit(X, y, sample_weight)
        alphas, impurities = np.array(unpruned._fitted.trees.compute_pruning_path()).T
        return PruningPath(ccp_alphas=alphas, impurities=impurities)

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the total impurity decrease."""
        return self._compute_impurity_importances()

    @property
    def tree_(self) -> compat.ReadOnlyTree:
        """A read-only copy of the tree in scikit-learn's format."""
        check_is_fitted(self)
        attributes = self.__dict__
        if "_sklearn_tree" not in attributes:
            fitted = attributes["_fitted"]
            if reason := self._find_sklearn_incompatibility(fitted):
                raise AttributeError(
                    f"tree_ is not available, because other packages would misread it: {reason}. "
                    "Use rustforest.plot.tree, rustforest.export.to_text, "
                    "rustforest.inspection.shap_values or rustforest.export.to_treelite."
                )
            attributes["_sklearn_tree"] = compat.to_sklearn_tree(fitted.trees)
        tree: compat.ReadOnlyTree = attributes["_sklearn_tree"]
        return tree

    def _set_hard_voting(self, hard_voting: bool) -> None:
        self._hard_voting = hard_voting
        self.__dict__.pop("_sklearn_tree", None)

    def _find_sklearn_incompatibility(self, fitted: FittedEnsemble) -> str | None:
        """Return why scikit-learn's format cannot represent the tree, or None if it can."""
        if fitted.trees.splits_missing_fractionally:
            return 'under missing="skip" a row can go down both sides'
        schema = fitted.schema
        if schema.is_all_numeric and not self._float32_lossy_features and not self._hard_voting:
            return None
        nodes = TreeArrays.from_model(fitted.trees)
        if self._hard_voting and not np.isin(nodes.value[nodes.left < 0], (0, 1)).all():
            return 'under voting="hard" a leaf casts one vote, not its class probabilities'
        for index in np.unique(nodes.feature).tolist():
            if index in schema.categories:
                return f"{schema.get_name(index)!r} is split by its categories"
            if index in schema.converted_features:
                return f"the thresholds of {schema.get_name(index)!r} apply to converted values"
            if index in self._float32_lossy_features:
                return f"{schema.get_name(index)!r} has values that float32 cannot tell apart"
        return None


@register_estimator("DecisionTreeClassifier")
@add_docstring_sections(
    "classes_", "n_classes_", *TREE_ATTRIBUTES, criterion=CLASSIFICATION_CRITERION
)
class DecisionTreeClassifier(
    DecisionTree, DecisionTreeAttributes, ClassifierAttributes, sklearn.tree.DecisionTreeClassifier
):
    """A decision tree for classification. On numeric features it is exact CART.

    Examples
    --------
    >>> from rustforest import DecisionTreeClassifier
    >>> tree = DecisionTreeClassifier().fit([["red", 1], ["blue", 2]], ["stop", "go"])
    >>> tree.predict([["red", 1]]).tolist()
    ['stop']
    """

    _parameter_constraints = compat.extend_constraints(
        sklearn.tree.DecisionTreeClassifier,
        criterion=CLASSIFICATION_CRITERIA,
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
        missing=MISSING,
        random_state=_RANDOM_STATE,
    )

    def __init__(
        self,
        *,
        criterion: ClassificationCriterion = "gini",
        splitter: Splitter = "best",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = None,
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

    def predict(self, X: TableLike, check_input: bool = True) -> Array:
        """Return the most probable class for each row of `X`, in each output."""
        return self._predict_labels(self._get_fitted(), X)

    def predict_proba(self, X: TableLike, check_input: bool = True) -> Probabilities:
        """Return class probabilities of shape (n_samples, n_classes), or a list, one per output."""
        fitted = self._get_fitted()
        probabilities = self._evaluate_trees(_core.Model.predict, fitted, X)
        return split_by_output(probabilities, fitted.predicted_labels)

    def predict_log_proba(self, X: TableLike) -> Probabilities:
        """Return the logarithm of `predict_proba`."""
        return compute_log_probabilities(self.predict_proba(X))


@register_estimator("DecisionTreeRegressor")
@add_docstring_sections(*TREE_ATTRIBUTES, criterion=REGRESSION_CRITERION)
class DecisionTreeRegressor(
    DecisionTree, DecisionTreeAttributes, sklearn.tree.DecisionTreeRegressor
):
    """A decision tree for regression. On numeric features it is exact CART.

    Examples
    --------
    >>> from rustforest import DecisionTreeRegressor
    >>> DecisionTreeRegressor().fit([[1], [2]], [10, 20]).predict([[1.2]]).tolist()
    [10.0]
    """

    _parameter_constraints = compat.extend_constraints(
        sklearn.tree.DecisionTreeRegressor,
        criterion=REGRESSION_CRITERIA,
        categorical_features=CATEGORICAL_FEATURES,
        handle_unknown=HANDLE_UNKNOWN,
        missing=MISSING,
        random_state=_RANDOM_STATE,
    )

    def __init__(
        self,
        *,
        criterion: RegressionCriterion = "squared_error",
        splitter: Splitter = "best",
        max_depth: IntLike | None = None,
        min_samples_split: FloatLike = 2,
        min_samples_leaf: FloatLike = 1,
        min_weight_fraction_leaf: FloatLike = 0.0,
        max_features: MaxFeatures = None,
        random_state: Seed = None,
        max_leaf_nodes: IntLike | None = None,
        min_impurity_decrease: FloatLike = 0.0,
        ccp_alpha: FloatLike = 0.0,
        monotonic_cst: MonotonicConstraints = None,
        categorical_features: CategoricalFeatures = "from_dtype",
        handle_unknown: HandleUnknown = "missing",
        missing: MissingStrategy = "learn",
    ) -> None:
        self._store_params(locals())

    def predict(self, X: TableLike, check_input: bool = True) -> Floats:
        """Return the prediction for each row of `X`, in each output."""
        return squeeze_single_output(
            self._evaluate_trees(_core.Model.predict, self._get_fitted(), X)
        )

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Floats:
        return self._compute_partial_dependence(grid, target_features)
