"""Writes the model files of converted models that do not exist yet, with the source's predictions.

A released file is never replaced. Run `python -m frozen.make_converted` in `tests/`.
"""

import json

import lightgbm
import numpy as np
import xgboost

import rustforest as rf
from rustforest._serialization.container import VERSION

from frozen.make import DIRECTORIES, make_table

DIRECTORY = DIRECTORIES[VERSION] / "converted"
TEST_ROWS = range(100, 112)


def make_source_table(row_indices):
    """Return numbers with zeros, named categories, ordered categories and category codes."""
    table = make_table(row_indices)[["size", "color", "grade"]]
    codes = np.asarray(row_indices) % 5
    return table.astype({"color": "category"}).assign(**{"zone code": codes})


def write_missing_files():
    table = make_source_table(range(60))
    y = table["size"].fillna(0) / 5 + table["color"].cat.codes % 2 + table["zone code"] % 2
    classifier = lightgbm.LGBMClassifier(
        n_estimators=3,
        min_child_samples=2,
        min_data_per_group=2,
        sigmoid=0.5,
        zero_as_missing=True,
        verbose=-1,
    )
    classifier.fit(
        table, np.where(y > 2, "high", "low"), categorical_feature=["color", "zone code"]
    )
    regressor = xgboost.XGBRegressor(
        objective="count:poisson", n_estimators=3, missing=4, enable_categorical=True
    )
    regressor.fit(table, y)
    test_table = make_source_table(TEST_ROWS)
    DIRECTORY.mkdir(exist_ok=True)
    for model, predictions in [
        (rf.from_lightgbm(classifier), classifier.predict_proba(test_table)),
        (rf.from_xgboost(regressor), regressor.predict(test_table)),
    ]:
        path = DIRECTORY / f"{type(model).__name__}.rf"
        if not path.exists():
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(predictions.tolist()) + "\n")


if __name__ == "__main__":
    write_missing_files()
