"""Models converted from other libraries, and exports to other runtimes."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import foreign_models
import numpy as np
import pandas as pd
import skl2onnx
import treelite
from sklearn.base import clone
from sklearn.preprocessing import OrdinalEncoder

import rustforest as rf

from .common import (
    NO_SLOWER,
    Benchmark,
    DurationTarget,
    create_compared_runners,
    create_request_runners,
    fit_forest_pair,
    generate_split,
)
from support.onnx_baseline import create_session_predictor

#: One second for 1,000 trees.
CONVERSION_TARGET = DurationTarget(foreign_models.TREE_COUNT / 1000)
TREELITE_IMPORTERS = {
    "LightGBM": treelite.frontend.from_lightgbm,
    "XGBoost": treelite.frontend.from_xgboost,
}


def predict_with_either_library(X: Any, model: Any) -> Any:
    """Return the predictions of a regressor of Treelite or of rustforest."""
    if isinstance(model, treelite.Model):
        return treelite.gtil.predict(model, X).ravel()
    return model.predict(X)


def iter_foreign_model_benchmarks() -> Iterator[Benchmark]:
    split = generate_split(20_000, 12, 0)
    for fit_model in foreign_models.fit_lightgbm, foreign_models.fit_xgboost:
        source = fit_model(split, foreign_models.TREE_COUNT)
        functions = {
            "rustforest": partial(source.convert, source.booster),
            "Treelite": partial(TREELITE_IMPORTERS[source.library], source.booster),
        }
        predict = partial(predict_with_either_library, split.X_test)
        runners = create_compared_runners(functions, predict)
        yield Benchmark(source.convert.__name__, runners, {"call": CONVERSION_TARGET})

        title = f"converted {source.library}"
        predictors = foreign_models.create_predict_functions(source, split)
        functions = {name: partial(predictor, split.X) for name, predictor in predictors.items()}
        yield Benchmark(f"{title}: batch", create_compared_runners(functions, np.ravel))
        requests = [row.astype(np.float64) for row in split.get_test_batches(1)]
        runners = create_request_runners(predictors, requests)
        yield Benchmark(f"{title}: row", runners, {"call": NO_SLOWER})
        functions = {
            name: partial(explain, split.X_test[:500])
            for name, explain in foreign_models.create_shap_functions(source).items()
        }
        yield Benchmark(f"{title}: SHAP", create_compared_runners(functions))


def create_encode_benchmark() -> Benchmark:
    codes = np.random.default_rng(0).integers(20, size=(50_000, 6))
    table = pd.DataFrame(np.array(list("abcdefghijklmnopqrst"))[codes]).add_prefix("x")
    tree = rf.DecisionTreeRegressor(max_depth=8).fit(table, codes.sum(axis=1))
    functions = {
        "rustforest": partial(rf.export.encode, tree, table),
        "scikit-learn": partial(OrdinalEncoder().fit(table).transform, table),
    }
    return Benchmark("encode", create_compared_runners(functions))


def iter_export_benchmarks() -> Iterator[Benchmark]:
    forest, sklearn_forest, split = fit_forest_pair()
    predict = partial(predict_with_either_library, split.X_test)
    import_into_treelite = partial(treelite.sklearn.import_model, sklearn_forest)
    for title, convert in {
        "from_sklearn": partial(rf.from_sklearn, sklearn_forest),
        "to_treelite": partial(rf.export.to_treelite, forest),
    }.items():
        functions = {"rustforest": convert, "Treelite": import_into_treelite}
        yield Benchmark(title, create_compared_runners(functions, predict))

    # skl2onnx takes seconds per 100,000 nodes.
    split = generate_split(2_000, 12, 0)
    sklearn_forest = clone(sklearn_forest).set_params(n_estimators=20).fit(split.X, split.y)
    forest = rf.from_sklearn(sklearn_forest)
    rf.export.register_skl2onnx_converters()
    for title, convert in {
        "to_onnx": partial(rf.export.to_onnx, forest),
        "skl2onnx converter": partial(skl2onnx.to_onnx, forest, split.X[:1]),
    }.items():
        functions = {
            "rustforest": convert,
            "skl2onnx": partial(skl2onnx.to_onnx, sklearn_forest, split.X[:1]),
        }
        runners = create_compared_runners(
            functions, lambda model: create_session_predictor(model, 1)(split.X_test).ravel()
        )
        yield Benchmark(title, runners)
    yield create_encode_benchmark()
