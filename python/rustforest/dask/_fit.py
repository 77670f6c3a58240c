"""Fits each tree on a bootstrap sample of a table that is distributed over many machines.

A sample is drawn in two steps: the client draws the number of rows from each stratum of each
partition, and the worker that holds the partition draws the rows. Only the sampled rows are sent to
the task that fits the tree.
"""

import copy
import numbers
from dataclasses import replace
from typing import Any

from dask.base import compute

from .. import _core
from .. import _sklearn_compat as compat
from .._ensemble.bootstrap import resolve_fraction
from .._fitted import FittedEnsemble
from .._forest import (
    BalancedRandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomSurvivalForest,
    RandomTreesEmbedding,
)
from .._forest.base import Forest
from .._forest.fit_config import ForestConfig
from .._params import TreeParams, check_tree_count
from .._progress import create_progress_bar
from ._partitions import Partitions
from ._passes import iter_passes
from ._scan import TableStats, scan_table
from ._tasks import DistributedFitConfig, FittedTree

#: The size of a tree's sample if `max_samples` is None. Fitting the tree needs a multiple of it.
SAMPLE_BYTES = 2**25


def fit[AnyForest: Forest](
    estimator: AnyForest, X: Any, y: Any, sample_weight: Any = None
) -> AnyForest:
    """Fit a forest on a Dask array or DataFrame, without collecting it on one machine.

    Each tree is fitted on its own bootstrap sample of `max_samples` rows, drawn across all
    partitions. `max_samples=None` is the table's row count, limited to 32 MiB of rows.

    Parameters
    ----------
    estimator : forest
        It needs a bootstrap and a fixed number of trees, and gets no out-of-bag results.
    X : Dask array or DataFrame of shape (n_samples, n_features)
        The rows, in any order. They are read several times, and must be the same each time.
    y : Dask collection of shape (n_samples,) or (n_samples, n_outputs), or str
        The class labels or regression targets, or the name of their column in `X`.
    sample_weight : Dask collection of shape (n_samples,) or str, default=None
        The relative probability that a bootstrap draws each row, or the name of that column in `X`.

    Returns
    -------
    estimator
        The fitted estimator. `max_samples_` is the number of rows drawn for each tree.
    """
    _check_estimator(estimator)
    partitions = Partitions(estimator, X, y, sample_weight)
    stratify = estimator.class_weight is not None or estimator.bootstrap == "stratified"
    table_stats = scan_table(partitions, estimator.categorical_features, stratify=stratify)
    schema = table_stats.stratum_summary.schema
    classes = table_stats.stratum_summary.targets.classes
    forest_config = _create_forest_config(estimator, table_stats)
    stratum_bootstrap = forest_config.bootstrap
    assert stratum_bootstrap is not None
    worker_config = DistributedFitConfig(
        forest_config=replace(forest_config, weights=None, bootstrap=None),
        schema=schema,
        classes=classes,
        stratify=stratify,
    )

    tree_count = int(estimator.n_estimators)
    stratum_sampler = stratum_bootstrap.create_sampler()
    fitted_trees: list[FittedTree] = []
    with create_progress_bar(tree_count, "tree", show=estimator.verbose > 0) as progress:
        for tasks in iter_passes(
            partitions, table_stats, worker_config, stratum_sampler, tree_count
        ):
            # Optimization would traverse the whole table's graph once per tree, and only cull.
            fitted_trees += compute(*tasks, optimize_graph=False)
            if progress:
                progress(len(fitted_trees))

    trees = _core.Model.concatenate([tree.model for tree in fitted_trees])
    lossy_features = {feature for tree in fitted_trees for feature in tree.float32_lossy_features}
    features_with_missing = frozenset(
        feature for tree in fitted_trees for feature in tree.features_with_missing
    )
    estimator._set_fitted_state(
        FittedEnsemble(
            trees, replace(schema, features_with_missing=features_with_missing), classes
        ),
        estimator_=estimator.estimator,
        n_estimators_=tree_count,
        max_samples_=sum(stratum_bootstrap.draw_counts),
        _bootstrap=None,
        _row_count=None,
        _float32_lossy_features=sorted(lossy_features),
        _next_tree_index=tree_count,
    )
    return estimator


def _check_estimator(estimator: Forest) -> None:
    if not isinstance(estimator, Forest):
        raise TypeError(
            "rustforest.dask.fit needs a rustforest forest, whose trees are each fitted on a "
            f"sample, got a {type(estimator).__module__}.{type(estimator).__name__}."
        )
    if isinstance(estimator, BalancedRandomForestClassifier):
        raise TypeError(
            "A balanced forest needs the whole table on one machine. To draw equally many rows of "
            'each class, use RandomForestClassifier with class_weight="balanced" and '
            'bootstrap="stratified".'
        )
    if isinstance(estimator, RandomForestQuantileRegressor):
        raise TypeError(
            "A quantile forest stores the leaves of every training row, which would be larger than "
            "the table. Fit it on a sample of the rows, such as X.sample(frac=0.01).compute()."
        )
    if isinstance(estimator, RandomSurvivalForest):
        raise TypeError(
            "A survival forest needs the times of all rows for every tree. Call its fit method "
            'inside joblib.parallel_config(backend="dask"), on a table that fits in memory.'
        )
    if isinstance(estimator, RandomTreesEmbedding):
        raise TypeError(
            "An embedding does not sample its rows. Fit it on a sample, such as "
            "X.sample(frac=0.01).compute()."
        )
    compat.check_parameters(estimator)
    no_oob_reason = "needs out-of-bag results, and no worker has the whole table."
    if not estimator.bootstrap:
        raise ValueError("Without a bootstrap, every tree needs all rows. Set bootstrap=True.")
    if estimator.oob_score:
        raise ValueError(
            f"oob_score {no_oob_reason} Set it to False, and score on rows that you hold out."
        )
    if estimator.n_estimators == "auto":
        raise ValueError(f'n_estimators="auto" {no_oob_reason} Give a number of trees.')
    check_tree_count("n_estimators", estimator.n_estimators)
    if estimator.warm_start and estimator.__sklearn_is_fitted__():
        raise ValueError(
            "rustforest.dask.fit does not support warm_start. Fit more trees with another "
            "random_state, and add them with rustforest.merge."
        )


def _create_forest_config(estimator: Forest, table_stats: TableStats) -> ForestConfig:
    """Resolve the parameters for the whole table. The config's bootstrap draws strata."""
    resolved_estimator = copy.copy(estimator)
    resolved_estimator.max_samples = _resolve_max_samples(estimator.max_samples, table_stats)
    config = resolved_estimator._create_config(table_stats.stratum_summary)
    params = TreeParams.from_estimator(
        resolved_estimator,
        config.params.threshold_mode,
        table_stats.stratum_summary.schema,
        table_stats.nonzero_weight_count,
    )
    return replace(config, params=params)


def _resolve_max_samples(max_samples: Any, table_stats: TableStats) -> int:
    if isinstance(max_samples, numbers.Integral):
        return int(max_samples)
    partitions = table_stats.partitions
    if max_samples is None:
        table_bytes = sum(stats.bytes_per_row * stats.row_count for stats in partitions)
        row_count = sum(stats.row_count for stats in partitions)
        return max(min(row_count, round(SAMPLE_BYTES * row_count / table_bytes)), 1)
    integer_weight_sum = None
    if all(stats.has_integer_weights for stats in partitions):
        integer_weight_sum = sum(float(stats.stratum_weights.sum()) for stats in partitions)
    return resolve_fraction(max_samples, table_stats.nonzero_weight_count, integer_weight_sum)
