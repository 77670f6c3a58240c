"""Trees as text and Graphviz, and plots. A plot is timed without rendering its figure."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import lightgbm
import numpy as np
import sklearn.tree
import survival
import tools
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure

import rustforest as rf

from .common import Benchmark, create_compared_runners, fit_forest_pair, generate_split
from .inspection import compute_sklearn_oob_curve
from support import harness
from support.harness import Runner

PLOT_DEPTH = 4


def create_plot_runners(functions: dict[str, Callable[..., Any]]) -> dict[str, Runner]:
    """Each function takes the keyword `ax`. Creating those axes is not timed."""

    def create_runner(draw_plot: Callable[..., Any]) -> Runner:
        def run_round(_seed: int) -> harness.Metrics:
            ax = FigureCanvasAgg(Figure()).figure.subplots()
            return {"call": harness.time_call(partial(draw_plot, ax=ax)).seconds}

        return run_round

    return {name: create_runner(function) for name, function in functions.items()}


def count_tests(text: str) -> int:
    return len(re.findall(r"\d\]? <= ", text))


def iter_tree_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(4_000, 12, 3)
    sklearn_tree = sklearn.tree.DecisionTreeClassifier(random_state=0).fit(split.X, split.y)
    tree = rf.from_sklearn(sklearn_tree)
    format_text = partial(sklearn.tree.export_text, sklearn_tree, max_depth=tree.get_depth())
    format_graph = partial(sklearn.tree.export_graphviz, sklearn_tree)
    for export, baseline in {
        partial(rf.export_text, max_depth=None): format_text,
        partial(rf.export.to_text): format_text,
        partial(rf.export_graphviz): format_graph,
        partial(rf.export.to_graphviz): partial(format_graph, filled=True),
    }.items():
        functions = {"rustforest": partial(export, tree), "scikit-learn": baseline}
        yield Benchmark(export.func.__name__, create_compared_runners(functions, count_tests))
    for title, draw_tree in {"plot_tree": rf.plot_tree, "plot.tree": rf.plot.tree}.items():
        functions = {
            "rustforest": partial(draw_tree, tree, max_depth=PLOT_DEPTH),
            "scikit-learn": partial(sklearn.tree.plot_tree, sklearn_tree, max_depth=PLOT_DEPTH),
        }
        yield Benchmark(title, create_plot_runners(functions))


def iter_forest_plot_benchmarks() -> Iterator[Benchmark]:
    _, sklearn_forest, split = fit_forest_pair()
    forest = tools.create_forest("rustforest", split, len(sklearn_forest)).fit(split.X, split.y)
    names = [f"x{feature}" for feature in range(forest.n_features_in_)]
    functions = {
        "rustforest": partial(rf.plot.importances, forest),
        "scikit-learn": lambda ax: ax.barh(names, sklearn_forest.feature_importances_),
    }
    yield Benchmark("plot.importances", create_plot_runners(functions))
    functions = {
        "rustforest": partial(rf.plot.oob_curve, forest, split.X, split.y),
        "scikit-learn": lambda ax: ax.plot(
            compute_sklearn_oob_curve(sklearn_forest, split.X, split.y)
        ),
    }
    yield Benchmark("plot.oob_curve", create_plot_runners(functions))


def create_learning_curve_benchmark() -> Benchmark:
    split = generate_split(2_000, 12, 0)
    model = rf.HistGradientBoostingRegressor(early_stopping=True).fit(split.X, split.y)
    lightgbm_model = lightgbm.LGBMRegressor(n_estimators=model.n_iter_, verbose=-1)
    lightgbm_model.fit(
        split.X, split.y, eval_X=(split.X, split.X_test), eval_y=(split.y, split.y_test)
    )
    functions = {
        "rustforest": partial(rf.plot.learning_curve, model),
        "LightGBM": partial(lightgbm.plot_metric, lightgbm_model),
    }
    return Benchmark("plot.learning_curve", create_plot_runners(functions))


def create_survival_curve_benchmark() -> Benchmark:
    X, y = survival.generate_data(2_000, seed=2)
    forests = {
        library: implementation.create_forest(0).fit(X, implementation.convert_targets(y))
        for library, implementation in survival.IMPLEMENTATIONS.items()
    }
    times = np.unique(y["time"][y["event"]])
    functions = {
        "rustforest": partial(rf.plot.survival_curves, forests["rustforest"], X[:5]),
        "rftvc": lambda ax: ax.step(
            times, forests["rftvc"].predict_survival_function(X[:5], times=times).T
        ),
    }
    return Benchmark("plot.survival_curves", create_plot_runners(functions))


def iter_picture_benchmarks() -> Iterator[Benchmark]:
    yield from iter_tree_benchmarks()
    yield from iter_forest_plot_benchmarks()
    yield create_learning_curve_benchmark()
    yield create_survival_curve_benchmark()
