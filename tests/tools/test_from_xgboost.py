"""`from_xgboost` against XGBoost itself, which sums in float32."""

import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf
from rustforest._convert import estimators

from support.converted import (
    assert_copies_predict_equally,
    assert_same_contributions,
    assert_same_leaves,
    compute_scores,
    make_boundary_rows,
    make_classes,
    make_frame,
    make_matrix,
)

PARAMS = {"n_jobs": 1, "max_depth": 4}
TOLERANCE = 2e-5
X, Y = make_matrix()
FRAME, FRAME_Y = make_frame()
CODE_TYPES = ["q", "q", "q", "c"]
# Missing codes have a large target, so they and the unlisted codes go to different children.
X_WITH_MISSING_CODES = np.where(X == 2, np.nan, X)


def create_dmatrix(X, y=None, **options):
    return xgboost.DMatrix(X, y, enable_categorical=True, nthread=1, **options)


def train_booster(X=X, y=Y, feature_types=None, **params):
    return xgboost.train(PARAMS | params, create_dmatrix(X, y, feature_types=feature_types), 5)


def assert_matches_estimator(converted, source, table):
    expected = compute_scores(source, table)
    assert_allclose(compute_scores(converted, table), expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"tree_method": "exact", "gamma": 5},
        {"X": X_WITH_MISSING_CODES, "feature_types": CODE_TYPES, "max_cat_to_onehot": 1},
        {"X": X_WITH_MISSING_CODES, "feature_types": CODE_TYPES, "max_cat_to_onehot": 99},
        {"rate_drop": 0.5, "one_drop": 1},
        {"num_parallel_tree": 3, "subsample": 0.6},
        {"objective": "count:poisson"},
        {"objective": "reg:gamma", "base_score": 3.0},
        {"objective": "reg:logistic", "y": Y / Y.max()},
        {"objective": "reg:quantileerror", "quantile_alpha": [0.1, 0.9]},
        {"objective": "binary:logistic", "y": make_classes(Y, 2)},
        {"objective": "binary:logitraw", "y": make_classes(Y, 2)},
        {"objective": "binary:hinge", "y": make_classes(Y, 2)},
        {"objective": "binary:logistic", "y": np.c_[Y > 3, X[:, 0] > 1]},
        {"objective": "multi:softprob", "num_class": 3, "y": make_classes(Y, 3)},
        {"y": np.c_[Y, X[:, 0]]},
        {"gamma": 1e9},
    ],
    ids=lambda params: " ".join(f"{name}={params[name]}" for name in params if len(name) > 1),
)
def test_booster_matches_xgboost(params):
    booster = train_booster(**params)
    converted = rf.from_xgboost(booster)
    rows = make_boundary_rows(converted, X)
    for table in rows, rows.astype(np.float32), rows[:1], sparse.csr_matrix(X):
        dmatrix = create_dmatrix(table, feature_types=booster.feature_types)
        expected = booster.predict(dmatrix).reshape(table.shape[0], -1)
        actual = compute_scores(converted, table)[:, -expected.shape[1] :]
        assert_allclose(actual, expected, atol=TOLERANCE)
        assert_same_leaves(converted.apply(table), booster.predict(dmatrix, pred_leaf=True))
    dmatrix = create_dmatrix(rows[::20], feature_types=booster.feature_types)
    contributions = booster.predict(dmatrix, pred_contribs=True)
    assert_same_contributions(converted, rows[::20], contributions, TOLERANCE)
    assert_copies_predict_equally(converted, rows)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"objective": "multi:softmax"},
        {"num_parallel_tree": 2, "subsample": 0.6},
        {"multi_strategy": "multi_output_tree"},
    ],
    ids=str,
)
def test_classifier_and_its_file_end_at_the_best_iteration(params, tmp_path):
    y = make_classes(Y, 3)
    source = xgboost.XGBClassifier(learning_rate=1, early_stopping_rounds=3, **PARAMS, **params)
    source.fit(X[:300], y[:300], eval_set=[(X[300:], y[300:])], verbose=False)
    booster = source.get_booster()
    assert source.best_iteration + 1 < booster.num_boosted_rounds()
    source.save_model(tmp_path / "estimator.ubj")
    booster.save_model(tmp_path / "booster.json")
    for converted in map(rf.from_xgboost, [source, tmp_path / "estimator.ubj"]):
        assert_matches_estimator(converted, source, X)
        assert_array_equal(converted.predict(X), source.predict(X))
    expected = booster.predict(create_dmatrix(X), output_margin=True)
    for converted in map(rf.from_xgboost, [booster, str(tmp_path / "booster.json")]):
        assert_allclose(converted.decision_function(X), expected, atol=TOLERANCE)


@pytest.mark.parametrize("multi_strategy", ["one_output_per_tree", "multi_output_tree"])
def test_multilabel_classifier_matches_xgboost(multi_strategy):
    source = xgboost.XGBClassifier(n_estimators=4, multi_strategy=multi_strategy, **PARAMS)
    converted = rf.from_xgboost(source.fit(X, X[:, :3] > 0))
    assert_matches_estimator(converted, source, X)
    assert_array_equal(converted.predict(X), source.predict(X))
    assert_copies_predict_equally(converted, X)


@pytest.mark.parametrize("missing", [0, -1, 0.1])
def test_missing_parameter_matches_xgboost(missing):
    rows = np.where(np.isnan(X_WITH_MISSING_CODES), missing, X)
    source = xgboost.XGBRegressor(
        n_estimators=5, missing=missing, feature_types=CODE_TYPES, enable_categorical=True, **PARAMS
    ).fit(rows, Y)
    converted = rf.from_xgboost(source)
    nearby_rows = [rows * (1 + offset) for offset in np.linspace(-1e-7, 1e-7, 9)]
    for table in *nearby_rows, rows.astype(np.float32), X, sparse.csr_matrix(rows):
        assert_matches_estimator(converted, source, table)
    assert_matches_estimator(rf.from_xgboost(source.get_booster(), missing=missing), source, rows)
    assert_copies_predict_equally(converted, rows)


def test_absent_sparse_entry_is_missing_and_stored_zero_is_not(monkeypatch):
    matrix = sparse.hstack([sparse.csr_array(X), sparse.csr_array((len(X), 50))], format="csr")
    source = xgboost.XGBRFRegressor(n_estimators=5, **PARAMS).fit(matrix, Y)
    converted = rf.from_xgboost(source)
    matrix.data[::5] = 0
    assert np.abs(source.predict(matrix) - source.predict(matrix.toarray())).max() > 1
    monkeypatch.setattr(estimators, "_MAX_DENSIFIED_VALUE_COUNT", 100)
    for table in matrix, matrix.tocsc(), matrix.toarray():
        assert_matches_estimator(converted, source, table)


@pytest.mark.filterwarnings("ignore:Sparse arrays from pandas")
def test_fill_value_of_sparse_frame_is_zero():
    frame = pd.DataFrame(X).add_prefix("x").astype(pd.SparseDtype(float, 0))
    source = xgboost.XGBRegressor(n_estimators=5, **PARAMS).fit(frame, Y)
    assert_matches_estimator(rf.from_xgboost(source), source, frame)


@pytest.mark.parametrize("missing", [np.nan, 0])
def test_frame_matches_xgboost(missing, tmp_path):
    source = xgboost.XGBRegressor(
        n_estimators=6, enable_categorical=True, missing=missing, **PARAMS
    )
    source.fit(FRAME, FRAME_Y).save_model(tmp_path / "model.json")
    converted = rf.from_xgboost(tmp_path / "model.json", missing=missing)
    recoded = FRAME.assign(
        city=FRAME["city"].cat.set_categories(["Lima", "oslo", "Zürich"]),
        store=FRAME["store"].cat.reorder_categories([0, 1, 30]),
    )
    codes = FRAME.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    code_matrix = codes.to_numpy(np.float64)
    code_matrix[code_matrix == -1] = np.nan
    for table in FRAME, recoded, recoded[:3]:
        assert_matches_estimator(converted, source, table)
    # XGBoost applies `missing` to the codes of an array, although its fit did not.
    assert_array_equal(converted.predict(code_matrix), converted.predict(FRAME))
    if np.isnan(missing):
        assert_matches_estimator(converted, source, code_matrix)
    dmatrix = create_dmatrix(FRAME, missing=missing)
    contributions = source.get_booster().predict(dmatrix, pred_contribs=True)
    assert_same_contributions(converted, FRAME, contributions, TOLERANCE)
    assert_copies_predict_equally(converted, recoded)

    unknown = FRAME.assign(city=FRAME["city"].cat.rename_categories({"Lima": "Rome"}))
    with pytest.raises(xgboost.core.XGBoostError, match="not in the training set"):
        source.predict(unknown)
    with pytest.raises(ValueError, match="'Rome', which is unknown"):
        converted.predict(unknown)
    with pytest.raises(ValueError, match="'city' holds 9, but a numeric matrix"):
        converted.predict(np.array([[1.0, 9, 1, 1, 1]]))


def test_model_without_category_names_reads_pandas_codes():
    frame = FRAME[["unit price", "city"]]
    matrix = np.c_[frame["unit price"], frame["city"].cat.codes.replace(-1, np.nan)]
    booster = train_booster(matrix, FRAME_Y, ["q", "c"])
    expected = booster.inplace_predict(frame)
    with pytest.warns(UserWarning, match="fitted without feature names"):
        assert_allclose(rf.from_xgboost(booster).predict(frame), expected, atol=TOLERANCE)


@pytest.mark.filterwarnings("ignore:.*WARNING")
def test_unsupported_source_raises_with_the_reason(tmp_path):
    (tmp_path / "empty.json").touch()
    raw_classifier = xgboost.XGBClassifier(objective="binary:logitraw", n_estimators=1, **PARAMS)
    for source, message in [
        (train_booster(booster="gblinear"), "no trees"),
        (raw_classifier.fit(X, Y > 3), "Convert its booster"),
        (tmp_path / "empty.json", "not an XGBoost model file"),
    ]:
        with pytest.raises(ValueError, match=message):
            rf.from_xgboost(source)
    with pytest.raises(NotFittedError):
        rf.from_xgboost(xgboost.XGBRegressor())
    with pytest.raises(TypeError, match="RandomForestRegressor"):
        rf.from_xgboost(rf.RandomForestRegressor())
