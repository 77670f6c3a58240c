"""The problems behind the headline figures. Never profile or tune on them.

Their generators are used by no other benchmark. Tune on `datasets.DATASETS` instead.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from .datasets import ForestProblem, TrainTestSplit, discretize_target

type Generator = np.random.Generator
#: Returns the features, and a continuous target without noise.
type Source = Callable[[Generator, int, int], tuple[Any, Any]]


def generate_clusters(rng: Generator, row_count: int, feature_count: int) -> tuple[Any, Any]:
    """Heavy-tailed continuous features around 40 centres, with a linear target in each cluster."""
    clusters = rng.integers(40, size=row_count)
    offsets = rng.standard_t(5, size=(row_count, feature_count))
    X = 1.5 * rng.standard_normal((40, feature_count))[clusters] + offsets
    slopes = rng.standard_normal((40, 3))[clusters, : min(3, feature_count)]
    return X, rng.standard_normal(40)[clusters] + 0.3 * (slopes * offsets[:, :3]).sum(axis=1)


def generate_friedman(rng: Generator, row_count: int, feature_count: int) -> tuple[Any, Any]:
    """Friedman's (1991) function of five uniform features. The other features are noise."""
    X = rng.random((row_count, feature_count))
    smooth_terms = 10 * np.sin(np.pi * X[:, 0] * X[:, 1]) + 20 * (X[:, 2] - 0.5) ** 2
    return X, smooth_terms + 10 * X[:, 3] + 5 * X[:, 4]


def generate_ledger(rng: Generator, row_count: int, feature_count: int) -> tuple[Any, Any]:
    """Amounts in cents, counts and flags, as in business tables."""
    activity = rng.standard_normal((row_count, 4))
    latent = activity[:, np.arange(feature_count) % 4]
    latent += rng.standard_normal(latent.shape)
    X = np.round(np.exp(3 + 0.8 * latent), 2)
    X[:, 1::3] = rng.poisson(np.exp(0.5 * latent[:, 1::3]))
    X[:, 2::3] = latent[:, 2::3] > 0.7
    return X, activity[:, 0] * (1 + (activity[:, 1] > 0)) + np.maximum(activity[:, 2], 0)


def generate_codes(rng: Generator, row_count: int, feature_count: int) -> tuple[Any, Any]:
    """Ordinal codes of 2 to 40 unevenly frequent categories, and five continuous features."""
    X = rng.standard_normal((row_count, feature_count))
    y = X[:, 0] + 0.5 * X[:, 1] ** 2
    for feature in range(5, feature_count):
        category_count = int(rng.integers(2, 41))
        frequencies = rng.dirichlet(np.full(category_count, 0.7))
        codes = rng.choice(category_count, size=row_count, p=frequencies)
        X[:, feature] = codes
        y += 6 / feature * rng.standard_normal(category_count)[codes]
    return X, y


def create_split(
    source: Source,
    shape: tuple[int, int],
    class_count: int = 0,
    positive_rate: float | None = None,
    dtype: type = np.float64,
) -> TrainTestSplit:
    """Return `shape[0]` training rows and a quarter as many test rows, with a noisy target."""
    rng = np.random.default_rng(shape)
    X, y = source(rng, shape[0] * 5 // 4, shape[1])
    y = y + 0.3 * y.std() * rng.standard_normal(len(y))
    if positive_rate:
        y = (y > np.quantile(y, 1 - positive_rate)).astype(int)
    elif class_count:
        y = discretize_target(y, class_count)
    return TrainTestSplit.from_data(X.astype(dtype), y, is_classification=class_count > 0)


PROBLEMS: dict[str, Callable[[], ForestProblem]] = {
    "continuous": lambda: ForestProblem(
        create_split(generate_clusters, (100_000, 18), 2, dtype=np.float32), 20
    ),
    "noise_columns": lambda: ForestProblem(create_split(generate_friedman, (16_000, 90), 2), 40),
    "rare_class": lambda: ForestProblem(
        create_split(generate_ledger, (60_000, 30), 2, positive_rate=0.02), 40
    ),
    "many_classes": lambda: ForestProblem(create_split(generate_clusters, (24_000, 32), 12), 30),
    "wide": lambda: ForestProblem(create_split(generate_clusters, (1_200, 6_000), 3), 100),
    "categorical": lambda: ForestProblem(
        create_split(generate_codes, (64_000, 40), 2, dtype=np.float32), 30
    ),
    "two_columns": lambda: ForestProblem(create_split(generate_clusters, (240_000, 2), 2), 10),
    "shallow": lambda: ForestProblem(
        create_split(generate_ledger, (200_000, 24), 2), 40, {"max_depth": 6}
    ),
    "small": lambda: ForestProblem(create_split(generate_ledger, (800, 15), 3), 300),
    "regression": lambda: ForestProblem(create_split(generate_friedman, (32_000, 12)), 20),
    "mixed_regression": lambda: ForestProblem(
        create_split(generate_ledger, (48_000, 21), dtype=np.float32), 10
    ),
    "large_leaves": lambda: ForestProblem(
        create_split(generate_clusters, (120_000, 10)), 10, {"min_samples_leaf": 50}
    ),
}
