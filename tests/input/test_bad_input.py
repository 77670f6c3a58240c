"""Invalid input raises an error that names its cause, and leaves a fitted model unchanged."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf
from rustforest._input import columns

from support.synthetic import (
    FORESTS,
    TREES,
    create_small_model,
    make_classification_data,
    predict_response,
)

Y = [0, 1, 0, 1]
VALID_TABLE = pd.DataFrame({"age": [1.0, 2, 3, 4], "town": list("abab")})


def make_corrupt_sparse_matrix():
    matrix = sparse.csr_array(np.eye(4))
    matrix.indices[2] = 10**6
    return matrix


INVALID_TABLES = [
    (np.empty((0, 2)), ValueError, "0 sample"),
    (np.empty((4, 0)), ValueError, "0 feature"),
    ([1, 2, 3, 4], ValueError, "Reshape your data"),
    (np.ones((4, 2, 2)), ValueError, "dim 3"),
    ([[1, 2], [3], [4, 5], [6, 7]], ValueError, "inhomogeneous"),
    (np.ones((5, 2)), ValueError, r"inconsistent numbers of samples: \[5, 4\]"),
    (np.ones((4, 2)) * 1j, ValueError, "Complex data"),
    (np.array([[1, 1]] * 3 + [[1, -np.inf]]), ValueError, "Column 1 of X contains infinity"),
    (sparse.csr_array(np.diag([1, 1, np.inf, 1])), ValueError, "Column 2 of X contains infinity"),
    (make_corrupt_sparse_matrix(), ValueError, "ind"),
    (VALID_TABLE.assign(age=[1, 2, np.inf, 4]), ValueError, "'age' of X contains infinity.*NaN"),
    (
        VALID_TABLE.assign(tags=[[1], [], [2], [3]]),
        TypeError,
        "'tags' holds values of type list.*drop it",
    ),
    (pl.DataFrame({"tags": [[1], [], [2], [3]]}), TypeError, "'tags' holds values of type List"),
    (
        VALID_TABLE.assign(age=["1", "2", "3,000", "4"]),
        ValueError,
        "'age' holds '3,000', which is ambig",
    ),
    (
        VALID_TABLE.assign(age=[1, 2, pd.Timestamp(0), 4]),
        ValueError,
        "'age' mixes dates .* and numbers",
    ),
    (VALID_TABLE.set_axis(["a", "a"], axis=1), ValueError, r"repeats the column names \['a'\]"),
    (VALID_TABLE.set_axis(["a", 1], axis=1), TypeError, "string names"),
    (pl.LazyFrame({"a": Y}), TypeError, "Collect it first"),
    (np.broadcast_to(0.0, (2**31, 1)), ValueError, "2,147,483,648 samples, and the limit is"),
    (np.broadcast_to(0.0, (4, 2**29)), ValueError, "features, and the limit is"),
]


@pytest.mark.parametrize("estimator_class", [rf.DecisionTreeRegressor, rf.RandomForestClassifier])
@pytest.mark.parametrize(
    ("X", "error", "message"), INVALID_TABLES, ids=[case[2] for case in INVALID_TABLES]
)
def test_invalid_table_raises_and_preserves_fitted_model(estimator_class, X, error, message):
    model = create_small_model(estimator_class).fit(VALID_TABLE, Y)
    expected = predict_response(model, VALID_TABLE)
    with pytest.raises(error, match=message):
        model.fit(X, Y)
    assert list(model.feature_names_in_) == ["age", "town"]
    assert_array_equal(predict_response(model, VALID_TABLE), expected)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "requires y"),
        ([0, 1, np.nan, 1], "NaN, first in row 2"),
        (["a", "b", None, "a"], "NaN or None, first in row 2"),
        (["a", np.nan, "b", "a"], "NaN or None, first in row 1"),
        (pd.Series(["a", "b", "a", None], dtype="string"), "first in row 3"),
        (pl.Series([None, 1, 0, 1]), "first in row 0"),
        (["a", 1, "a", 1], "cannot be put in order"),
        ([0.5, 1, 0, 1], "use a regressor"),
        (np.ones((4, 1, 1)), "one or two dimensions"),
    ],
)
def test_invalid_labels_raise(y, message):
    with pytest.raises(ValueError, match=message):
        rf.RandomForestClassifier().fit(VALID_TABLE, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([0, None, 1, 1], "NaN, first in row 1"),
        ([0, 1, 1, np.inf], "infinity"),
        (list("abab"), "numbers"),
    ],
)
def test_invalid_targets_raise(y, message):
    with pytest.raises(ValueError, match=message):
        rf.RandomForestRegressor().fit(VALID_TABLE, y)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1, 1, 1], "Negative.*row 1"),
        ([0] * 4, "non-zero"),
        ([1, np.nan, 1, 1], "NaN"),
        ([1], "shape"),
    ],
)
def test_invalid_weights_raise(weights, message):
    with pytest.raises(ValueError, match=message):
        rf.RandomForestClassifier().fit(VALID_TABLE, Y, weights)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"n_estimators": 0}, "n_estimators"),
        ({"n_estimators": 10**12}, "past the limit"),
        ({"max_depth": -1}, "max_depth"),
        ({"criterion": "mse"}, "criterion"),
        ({"missing": "drop"}, "missing"),
        ({"voting": "loud"}, "voting"),
        ({"n_jobs": 0}, "n_jobs=0"),
        ({"max_samples": 10**30}, "too large"),
        ({"bootstrap": False, "oob_score": True}, "bootstrap=True"),
        ({"class_weight": {0: 1, 2: 1}}, r"\[1\], are not in class_weight"),
        ({"class_weight": {0: -1}}, "not negative"),
        ({"categorical_features": ["city"]}, r"\['city'\], which X does not have"),
        ({"categorical_features": [2]}, "indices"),
        ({"categorical_features": None}, "'town' holds text"),
        ({"monotonic_cst": [0, 1]}, "'town' has no order"),
    ],
    ids=str,
)
def test_invalid_parameters_raise(params, message):
    with pytest.raises(ValueError, match=message):
        rf.RandomForestClassifier(**params).fit(VALID_TABLE, Y)


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (VALID_TABLE[["age"]], "now missing:\n- town"),
        (VALID_TABLE[["town", "age"]], "same order"),
        (
            VALID_TABLE.assign(age=list("1x34")),
            "'age' held numbers at fit, and now holds text, such as 'x'",
        ),
        (VALID_TABLE.assign(age=pd.Timestamp(0)), "'age' held numbers at fit, and now holds dates"),
        (VALID_TABLE.assign(age=np.inf), "'age' of X contains infinity"),
        (VALID_TABLE[:0], "0 sample"),
    ],
)
def test_invalid_table_raises_at_predict(X, message):
    with pytest.raises(ValueError, match=message):
        create_small_model(rf.RandomForestClassifier).fit(VALID_TABLE, Y).predict(X)


def test_all_missing_column_accepts_any_dtype_at_predict():
    model = create_small_model(rf.RandomForestClassifier).fit(VALID_TABLE, Y)
    swapped_dtypes = pd.DataFrame({"age": pd.Series([None], dtype="string"), "town": [np.nan]})
    assert_array_equal(
        predict_response(model, swapped_dtypes),
        predict_response(model, VALID_TABLE[:1].where(VALID_TABLE[:1].isna())),
    )


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
def test_predict_rejects_unfitted_model_and_wrong_feature_count(estimator_class):
    X, y = make_classification_data()
    with pytest.raises(NotFittedError):
        estimator_class().predict(X)
    with pytest.raises(ValueError, match=r"X has 4 features, but .* is expecting 5"):
        create_small_model(estimator_class).fit(X, y).predict(X[:, :4])


@pytest.mark.filterwarnings("ignore:The number of unique classes")
def test_too_many_classes_or_categories_raise(monkeypatch):
    with pytest.raises(ValueError, match="70,000 classes, and the limit is 65,536"):
        rf.DecisionTreeClassifier().fit(np.zeros((70_000, 1)), np.arange(70_000))
    monkeypatch.setattr(columns, "MAX_CATEGORIES", 1)
    with pytest.raises(ValueError, match="'town' has more than 1 categories"):
        rf.DecisionTreeClassifier().fit(VALID_TABLE, Y)
