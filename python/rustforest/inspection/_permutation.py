"""Permutation importance on the out-of-bag rows."""

import numbers
from dataclasses import replace

import numpy as np
from sklearn.utils import Bunch, check_scalar

from .. import _core
from .._attributes import BunchAttributes
from .._forest import BalancedRandomForestClassifier
from .._forest.base import Forest
from .._params import draw_seed
from .._training import translate_infinity_error
from .._types import ArrayLike, Floats, Seed, TableLike
from ._checks import check_fitted_model, create_delayed_progress_bar
from ._feature_groups import resolve_feature_groups
from ._oob_data import OobData

MAX_REPEATS = 2**16


class PermutationImportances(Bunch, BunchAttributes):
    """The result of `oob_permutation_importance`."""

    importances_mean: Floats
    importances_std: Floats
    importances: Floats
    feature_names: list[str]


def oob_permutation_importance(
    model: Forest,
    X: TableLike,
    y: ArrayLike,
    *,
    feature_groups: ArrayLike | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> PermutationImportances:
    """Compute Breiman's permutation importance of each feature.

    Each tree is scored on its out-of-bag rows, before and after the feature is permuted among
    them. The importance is the decrease in accuracy, or the increase in mean squared error,
    averaged over the trees. A balanced forest uses balanced accuracy, and a survival forest the
    concordance.

    Parameters
    ----------
    model : forest
        A fitted forest that used a bootstrap. It need not have `oob_score=True`.
    X, y
        The training data. The sample weights and groups of `fit` apply.
    feature_groups : dict of lists, or list of lists, default=None
        Features that are permuted together, by name or index. The keys of a dict name the groups.
        None permutes each feature separately.
    n_repeats : int, default=1
        The number of permutations per tree. One is often enough, because each tree uses a
        different permutation.
    random_state : int, RandomState or None, default=None
        The seed of the permutations.

    Returns
    -------
    Bunch
        importances_mean, importances_std : ndarray of shape (n_groups,)
            The mean and the standard deviation over the repeats.
        importances : ndarray of shape (n_groups, n_repeats)
            The importance in each repeat.
        feature_names : list of str
            The name of each feature or group.

    Examples
    --------
    >>> from rustforest import RandomForestClassifier
    >>> X, y = [[0.0, 7.0], [1.0, 7.0]] * 50, ["no", "yes"] * 50
    >>> forest = RandomForestClassifier(random_state=0).fit(X, y)
    >>> oob_permutation_importance(forest, X, y, random_state=0).importances_mean.round(1).tolist()
    [0.5, 0.0]
    """
    caller = "oob_permutation_importance"
    forest = check_fitted_model(model, Forest, caller)
    fitted = forest._get_fitted()
    check_scalar(n_repeats, "n_repeats", numbers.Integral, min_val=1, max_val=MAX_REPEATS)
    n_repeats = int(n_repeats)
    group_names, group_batches = resolve_feature_groups(feature_groups, fitted.schema)
    oob_data = OobData.from_forest(forest, fitted, X, y, caller)
    seed = draw_seed(random_state)
    if isinstance(forest, BalancedRandomForestClassifier):
        oob_data = replace(oob_data, weights=_compute_balanced_weights(oob_data))
    tree_count = len(fitted.trees)
    work = tree_count * len(oob_data.y) * n_repeats
    oob_data = replace(oob_data, thread_count=forest._resolve_thread_count(work))

    importances_by_batch = []
    for batch in group_batches:
        with (
            translate_infinity_error(fitted.schema),
            create_delayed_progress_bar(tree_count, "tree", work) as progress,
        ):
            batch_importances = _core.compute_permutation_importances(
                oob_data, batch.group_indices, n_repeats, seed, progress
            )
        importances_by_batch.append(batch_importances[: batch.group_count])
    importances = np.concatenate(importances_by_batch)
    return PermutationImportances(
        importances_mean=importances.mean(axis=1),
        importances_std=importances.std(axis=1),
        importances=importances,
        feature_names=group_names,
    )


def _compute_balanced_weights(oob_data: OobData) -> Floats:
    """Return row weights that give each class the same total weight out of bag."""
    class_indices = oob_data.training.targets.get_class_indices()
    oob_tree_counts = oob_data.predict_oob(oob_data.model).counts
    class_weights = np.bincount(class_indices, oob_data.weights * oob_tree_counts)
    divisors = np.where(class_weights > 0, class_weights, 1)
    balanced_weights: Floats = oob_data.weights / divisors[class_indices]
    return balanced_weights
