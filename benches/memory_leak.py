"""Resident memory during thousands of fits and predictions from several threads."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

import rustforest as rf

from support import datasets, memory
from support.report import MarkdownTable

CALLER_THREAD_COUNT = 4
STAGE_COUNT = 8
FITS_PER_STAGE = 1000
ESTIMATORS = [
    rf.RandomForestClassifier(20, oob_score=True),
    rf.ExtraTreesRegressor(10),
    rf.DecisionTreeClassifier(),
    rf.HistGradientBoostingRegressor(max_iter=10),
    rf.AdaBoostClassifier(n_estimators=10),
    rf.BaggingRegressor(),
    rf.RandomForestQuantileRegressor(10),
]


def copy_with_pickle(model: Any) -> Any:
    return pickle.loads(pickle.dumps(model))


def run_iteration(shared_model: rf.RandomForestClassifier, iteration: int) -> None:
    """Fit and use one model, and check that `shared_model` still predicts consistently."""
    X, y = datasets.generate_dense_data(200 + iteration % 997, 8, 3, seed=iteration)
    inputs = [X, pd.DataFrame(X).add_prefix("x").assign(label=y.astype(str)), sparse.csr_array(X)]
    X_input = inputs[iteration % len(inputs)]
    model = copy_with_pickle(ESTIMATORS[iteration % len(ESTIMATORS)]).fit(X_input, y)
    copy_with_pickle(model).predict(X_input)
    np.testing.assert_array_equal(
        shared_model.predict_proba(X[:1]), shared_model.predict_proba(X)[:1]
    )


def main() -> None:
    warnings.filterwarnings("ignore", "Some inputs do not have OOB scores")
    shared_model = rf.RandomForestClassifier().fit(*datasets.generate_dense_data(2000, 8, 3))
    table = MarkdownTable("fits", "resident MB", first_column_width=6)
    with ThreadPoolExecutor(CALLER_THREAD_COUNT) as pool:
        for stage in range(STAGE_COUNT):
            iterations = range(stage * FITS_PER_STAGE, (stage + 1) * FITS_PER_STAGE)
            list(pool.map(partial(run_iteration, shared_model), iterations))
            table.print_row(f"{iterations.stop:,}", f"{memory.measure_resident_megabytes():.1f}")


if __name__ == "__main__":
    main()
