"""Times interventional SHAP values against woodelf, shap and shapiq, with 100 background rows.

Every implementation explains the same trees, which scikit-learn or LightGBM fitted. Times are per
explained row. shap and shapiq take the same time for each row, so they explain only a few. shapiq
explains one class of a classifier. The error is the largest difference from our values, relative
to the largest value.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np
import pandas as pd
import shap
import shapiq
import sklearn.ensemble
from sklearn.base import is_classifier
from woodelf import WoodelfExplainer

import rustforest as rf
from rustforest.inspection import shap_values

from support.cli import parse_arguments
from support.datasets import TrainTestSplit, load_split
from support.harness import THREAD_COUNT, Metrics, Runner, run_benchmark, time_call
from support.report import MarkdownTable, format_duration, format_ratio

BACKGROUND_ROW_COUNT = 100
MAX_TRAINING_ROW_COUNT = 20_000
BOOSTED_ROW_COUNT = 5_000
FOREST_ROW_COUNT = 2_000
FOREST_TREE_COUNT = 20
BASELINE_FOREST_ROW_COUNT = 20

#: Takes the fitted model, the rows and the background. Returns the values of the last output.
type Explainer = Callable[[Any, pd.DataFrame, pd.DataFrame], Any]


@dataclass(frozen=True)
class Problem:
    dataset: str
    #: The parameters of 100 boosted trees, or None for a forest of full trees.
    boosting_params: dict[str, int] | None = None


DEPTH_6 = {"max_depth": 6, "num_leaves": 64}
PROBLEMS = {
    "protein_depth_6": Problem("protein", DEPTH_6),
    "adult_31_leaves": Problem("adult", {"num_leaves": 31}),
    "california_forest": Problem("california_housing"),
    "adult_forest": Problem("adult"),
    "covertype_forest": Problem("covertype_7class"),
    "generated_forest": Problem("generated_numbers"),
}


def select_last_output(values: Any) -> Any:
    return values[..., -1] if values.ndim == 3 else values


def explain_with_rustforest(model: Any, X: pd.DataFrame, background: pd.DataFrame) -> Any:
    return select_last_output(shap_values(model, X, background=background).values)


def explain_with_woodelf(model: Any, X: pd.DataFrame, background: pd.DataFrame) -> Any:
    explainer = WoodelfExplainer(model, background, feature_perturbation="interventional")
    return explainer.shap_values(X, verbose=False)


def create_shap_explainer(model: Any, background: pd.DataFrame) -> Explainer:
    explainer = shap.TreeExplainer(model, background, feature_perturbation="interventional")
    return lambda _model, X, _: select_last_output(explainer.shap_values(X, check_additivity=False))


def create_shapiq_explainer(model: Any, background: pd.DataFrame) -> Explainer:
    explainer = shapiq.TreeExplainer(
        model,
        mode="interventional",
        reference_dataset=background.to_numpy(),
        class_index=len(model.classes_) - 1 if is_classifier(model) else None,
    )
    # The first call converts the trees.
    explainer.explain(background.to_numpy()[0])
    return lambda _model, X, _: np.array(
        [explainer.explain(row).get_n_order_values(1) for row in X.to_numpy()]
    )


def create_runner(
    explain: Explainer, model: Any, X: pd.DataFrame, background: pd.DataFrame, expected: Any
) -> Runner:
    def run_round(_seed: int) -> Metrics:
        seconds, values = time_call(explain, model, X, background)
        error = np.abs(values - expected[: len(X)]).max() / np.abs(expected).max()
        return {"per row": seconds / len(X), "error": float(error)}

    return run_round


def create_runners(
    split: TrainTestSplit, boosting_params: dict[str, int] | None
) -> dict[str, Runner]:
    table = pd.DataFrame(split.X[:MAX_TRAINING_ROW_COUNT]).add_prefix("x")
    y = split.y[:MAX_TRAINING_ROW_COUNT]
    background = table[:BACKGROUND_ROW_COUNT]
    X = pd.DataFrame(split.X_test).add_prefix("x")
    if boosting_params is None:
        forest_class = getattr(sklearn.ensemble, f"RandomForest{split.estimator_suffix}")
        source = forest_class(FOREST_TREE_COUNT, n_jobs=THREAD_COUNT, random_state=0).fit(table, y)
        model = rf.from_sklearn(source)
        X = X[:FOREST_ROW_COUNT]
        baseline_rows = X[:BASELINE_FOREST_ROW_COUNT]
        baselines = {
            "shap": create_shap_explainer(source, background),
            "shapiq": create_shapiq_explainer(source, background),
        }
    else:
        booster_class = getattr(lightgbm, f"LGBM{split.estimator_suffix}")
        source = booster_class(verbose=-1, **boosting_params).fit(table, y)
        model = rf.from_lightgbm(source)
        X = baseline_rows = X[:BOOSTED_ROW_COUNT]
        baselines = {"woodelf": explain_with_woodelf}
    expected = explain_with_rustforest(model, X, background)
    single_threaded_model = copy.copy(model).set_params(n_jobs=1)
    runners = {
        name: create_runner(explain_with_rustforest, converted, X, background, expected)
        for name, converted in {"rustforest": model, "one thread": single_threaded_model}.items()
    }
    for name, explain in baselines.items():
        runners[name] = create_runner(explain, source, baseline_rows, background, expected)
    return runners


def main() -> None:
    arguments = parse_arguments(__doc__, PROBLEMS)
    table = MarkdownTable(
        "model", "ours", "1 thread", "baseline", "its time", "speedup", "on 1 thread", "error"
    )
    for name in arguments.names:
        problem = PROBLEMS[name]
        split = load_split(problem.dataset, arguments.data_directory)
        runners = create_runners(split, problem.boosting_params)
        result = run_benchmark(name, runners, arguments.round_count)
        single_thread_seconds = result.compute_median("per row", "one thread")
        for baseline in result.baselines[1:]:
            baseline_seconds = result.compute_median("per row", baseline)
            table.print_row(
                name,
                format_duration(result.compute_median("per row")),
                format_duration(single_thread_seconds),
                baseline,
                format_duration(baseline_seconds),
                format_ratio(result.compute_speedup("per row", baseline)),
                format_ratio(baseline_seconds / single_thread_seconds),
                f"{result.compute_mean('error', baseline):.0e}",
            )


if __name__ == "__main__":
    main()
