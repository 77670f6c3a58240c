"""Fitting and predicting with forests of many shapes, settings and input types."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import parameters
import polars as pl

from .common import Benchmark, generate_data, generate_split
from support import baselines, datasets, harness
from support.baselines import create_boosting_runners, create_forest_runners
from support.datasets import ProblemSize, TrainTestSplit

FOREST_SIZES = [
    ProblemSize(100, 10, 2, 100),
    ProblemSize(100, 10, 0, 100),
    ProblemSize(2_000, 20, 3, 100),
    ProblemSize(2_000, 20, 0, 100),
    ProblemSize(50_000, 2, 2, 12),
    ProblemSize(50_000, 2, 0, 12),
    ProblemSize(20_000, 300, 2, 12),
    ProblemSize(5_000, 300, 0, 4),
    ProblemSize(500, 20_000, 2, 100),
    ProblemSize(200, 20_000, 0, 2),
    ProblemSize(20_000, 20, 30, 12),
    ProblemSize(10_000, 20, 500, 5),
]


def iter_shape_benchmarks() -> Iterator[Benchmark]:
    for size in FOREST_SIZES:
        split = generate_split(size.row_count, size.feature_count, size.class_count)
        task = f"{size.class_count} classes" if size.class_count else "regression"
        title = f"forest, {size.row_count:,} x {size.feature_count:,}, {task}"
        yield Benchmark(title, create_forest_runners(split, size.tree_count))


def iter_large_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(1_000_000, 6, 2)
    yield Benchmark("forest, 1,000,000 x 6, 2 classes", create_forest_runners(split, 2))
    split = generate_split(5_000_000, 6, 0)
    yield Benchmark("boosting, 5,000,000 x 6, regression", create_boosting_runners(split, 20))


def iter_setting_benchmarks() -> Iterator[Benchmark]:
    for split in (generate_split(30_000, 24, 4), generate_split(15_000, 12, 0)):
        task = split.estimator_suffix.lower()
        yield Benchmark(f"{task}, depth 4", create_forest_runners(split, 30, max_depth=4))
        yield Benchmark(f"{task}, one thread", create_forest_runners(split, 10, n_jobs=1))
        yield Benchmark(f"{task}, out of bag", create_forest_runners(split, 20, oob_score=True))
        yield Benchmark(f"{task}, extra trees", create_forest_runners(split, 20, "ExtraTrees"))
        large_leaves = create_forest_runners(split, 20, min_samples_leaf=100)
        yield Benchmark(f"{task}, leaves of 100", large_leaves)
        weighted_split = parameters.add_sample_weights(split)
        yield Benchmark(f"{task}, real weights", create_forest_runners(weighted_split, 10))
        two_output_split = parameters.add_second_output(split)
        yield Benchmark(f"{task}, two outputs", create_forest_runners(two_output_split, 10))
        yield Benchmark(
            f"{task}, one extra tree", baselines.create_tree_runners(split, "ExtraTree")
        )
        yield Benchmark(f"{task}, one tree", baselines.create_tree_runners(split))


def create_categorical_runners() -> dict[str, harness.Runner]:
    X, y = generate_data(30_000, 24, 2)
    categorical_features = list(range(4, 24))
    datasets.replace_with_categories(X, categorical_features)
    split = TrainTestSplit.from_data(X, y, is_classification=True)
    return baselines.create_categorical_runners(split, 20, categorical_features)


def iter_input_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(30_000, 24, 2)
    feature_names = [f"x{index}" for index in range(24)]
    converters = {
        "float64 in Fortran order": partial(np.asfortranarray, dtype=np.float64),
        "pandas": partial(pd.DataFrame, columns=feature_names),
        "Polars": partial(pl.DataFrame, schema=feature_names, orient="row"),
    }
    for input_type, convert in converters.items():
        converted_split = replace(split, X=convert(split.X), X_test=convert(split.X_test))
        yield Benchmark(f"forest, {input_type}", create_forest_runners(converted_split, 20))
    yield Benchmark("forest, 20 categorical columns", create_categorical_runners())
    incomplete_split = generate_split(30_000, 24, 2)
    for X in incomplete_split.X, incomplete_split.X_test:
        X[np.random.default_rng(0).random(X.shape) < 0.2] = np.nan
    yield Benchmark("forest, missing values", create_forest_runners(incomplete_split, 20))
    X, y = datasets.generate_word_counts(10_000, 8_000, density=0.01)
    sparse_split = TrainTestSplit.from_data(X, y, is_classification=True)
    yield Benchmark("forest, sparse", create_forest_runners(sparse_split, 20))
