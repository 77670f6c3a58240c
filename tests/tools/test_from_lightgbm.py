"""`from_lightgbm` against LightGBM itself."""

import re

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf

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

PARAMS = {"verbose": -1, "n_jobs": 1, "num_leaves": 12, "min_data_per_group": 5, "cat_smooth": 1}
X, Y = make_matrix()
FRAME, FRAME_Y = make_frame()


def train_booster(X=X, y=Y, categorical_feature="auto", init_model=None, **params):
    dataset = lightgbm.Dataset(X, y, categorical_feature=categorical_feature)
    return lightgbm.train(
        PARAMS | {"learning_rate": 0.3} | params, dataset, 6, init_model=init_model
    )


def assert_matches_booster(converted, booster, rows):
    expected = booster.predict(rows, num_threads=1).reshape(rows.shape[0], -1)
    actual = compute_scores(converted, rows)[:, -expected.shape[1] :]
    assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)
    leaves = booster.predict(rows, pred_leaf=True, num_threads=1)
    assert_same_leaves(converted.apply(rows), leaves)


@pytest.mark.parametrize(
    "params",
    [
        {},
        {"zero_as_missing": True},
        {"use_missing": False},
        {"categorical_feature": [3]},
        {"categorical_feature": [3], "zero_as_missing": True},
        {"boosting": "dart", "drop_rate": 0.5, "skip_drop": 0},
        {"reg_sqrt": True},
        {"objective": "poisson"},
        {"objective": "quantile"},
        {"objective": "cross_entropy", "y": Y / Y.max()},
        {"objective": "cross_entropy_lambda", "y": Y / Y.max()},
        {"objective": "binary", "sigmoid": 0.7, "y": make_classes(Y, 2)},
        {"objective": "multiclass", "num_class": 2, "y": make_classes(Y, 2)},
        {"objective": "multiclass", "num_class": 3, "y": make_classes(Y, 3)},
        {"objective": "multiclassova", "num_class": 3, "sigmoid": 1.3, "y": make_classes(Y, 3)},
        {"objective": lambda raw, data: (raw - data.get_label(), np.ones(len(raw)))},
        {"min_gain_to_split": 1e9},
    ],
    ids=lambda params: " ".join(f"{name}={params[name]}"[:30] for name in params if name != "y"),
)
def test_booster_matches_lightgbm(params):
    booster = train_booster(**params)
    converted = rf.from_lightgbm(booster)
    rows = make_boundary_rows(converted, X)
    rows[:8, 0] = np.inf
    rows[8:16, 0] = -np.inf
    for table in rows, np.asfortranarray(rows, np.float32), rows[:1]:
        assert_matches_booster(converted, booster, table)
    assert_matches_booster(converted, booster, sparse.csr_matrix(X))
    contributions = booster.predict(rows[::20], pred_contrib=True, num_threads=1)
    assert_same_contributions(converted, rows[::20], contributions, 1e-10)
    assert_copies_predict_equally(converted, rows[16:])


def test_forest_mode_averages_the_trees():
    params = {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.6}
    booster = train_booster(y=make_classes(Y, 3), objective="multiclass", num_class=3, **params)
    converted = rf.from_lightgbm(booster)
    assert_matches_booster(converted, booster, X)
    # LightGBM's contributions explain the sum of the trees, and not their mean.
    contributions = booster.predict(X, pred_contrib=True) / booster.current_iteration()
    assert_same_contributions(converted, X, contributions, 1e-10)


def test_values_are_compared_in_float64_unless_they_are_an_integer_array():
    integers = 2**30 + np.arange(400)[:, None]
    booster = train_booster(integers.astype(np.float64), np.arange(400.0))
    converted = rf.from_lightgbm(booster)
    for table in integers.astype(np.float64), integers, pd.DataFrame(integers):
        assert_matches_booster(converted, booster, table)


def test_tree_deeper_than_64_levels_matches_lightgbm():
    rows = np.eye(80)
    params = {"min_data_in_leaf": 1, "min_data_in_bin": 1, "num_leaves": 80}
    booster = train_booster(rows, np.arange(80.0) ** 2, **params)
    converted = rf.from_lightgbm(booster)
    assert max(converted._get_fitted().trees.depths) > 64
    assert_matches_booster(converted, booster, rows)


@pytest.mark.parametrize("params", [{}, {"zero_as_missing": True}, {"categorical_feature": []}])
def test_frame_matches_lightgbm(params, tmp_path):
    booster = train_booster(FRAME, FRAME_Y, **params)
    booster.save_model(tmp_path / "model.txt")
    converted = rf.from_lightgbm(tmp_path / "model.txt")
    assert converted.categories_[3].tolist() == ["small", "medium", "large"]
    renamed = FRAME.assign(
        city=FRAME["city"].cat.rename_categories({"Lima": "LIMA"}),
        size=FRAME["size"].cat.reorder_categories(["large", "small", "medium"]),
        store=FRAME["store"].cat.rename_categories({1: 2}),
    )
    codes = FRAME.apply(lambda column: column.cat.codes if column.dtype == "category" else column)
    for table in FRAME, renamed, renamed[:3], codes.to_numpy(np.float64):
        assert_matches_booster(converted, booster, table)
    assert_same_contributions(converted, FRAME, booster.predict(FRAME, pred_contrib=True), 1e-10)
    assert_copies_predict_equally(converted, renamed)

    records = FRAME.astype(object).where(FRAME.notna(), None).to_dict("records")
    expected = converted.predict(FRAME)
    assert_array_equal(converted.predict(records), expected)
    assert_array_equal(converted.predict(records[0]), expected[:1])
    assert_array_equal(converted.predict(FRAME.to_numpy()), expected)
    assert_array_equal(converted.predict(codes.replace(-1, None).to_numpy(object)), expected)
    assert_array_equal(converted.predict(pl.DataFrame(records)), expected)
    with pytest.raises(ValueError, match="feature names should match"):
        converted.predict(FRAME.rename(columns={"unit price": "price"}))


def test_integer_column_declared_categorical_is_not_given_pandas_categories():
    frame = FRAME.assign(is_new=X[:, 3].astype(int))
    booster = train_booster(frame, FRAME_Y + X[:, 3] % 3, ["city", "is_new", "store"])
    assert_matches_booster(rf.from_lightgbm(booster), booster, frame.assign(is_new=frame.index - 9))


def test_ambiguous_category_columns_must_be_named():
    frame = pd.DataFrame({"count": X[:, 3] % 3, "size": FRAME["size"]})
    booster = train_booster(frame, FRAME_Y)
    with pytest.raises(ValueError, match="Pass category_columns"):
        rf.from_lightgbm(booster)
    assert_matches_booster(rf.from_lightgbm(booster, category_columns=["size"]), booster, frame)
    with pytest.raises(ValueError, match="'size' has a categorical dtype"):
        rf.from_lightgbm(booster, category_columns=[0]).predict(frame)
    for columns, message in ([0, 1], "has 2 columns"), (["weight"], "not a feature"):
        with pytest.raises(ValueError, match=message):
            rf.from_lightgbm(booster, category_columns=columns)


@pytest.mark.parametrize("labels", [["no", "yes"], [7, -2, 3]])
def test_classifier_keeps_its_labels(labels):
    y = np.array(labels)[make_classes(Y, len(labels))]
    source = lightgbm.LGBMClassifier(n_estimators=6, **PARAMS).fit(X, y)
    converted = rf.from_lightgbm(source)
    assert_array_equal(converted.classes_, source.classes_)
    assert_array_equal(converted.predict(X), source.predict(X))
    assert_allclose(converted.predict_proba(X), source.predict_proba(X), atol=1e-12)
    assert_allclose(converted.decision_function(X), source.predict(X, raw_score=True), atol=1e-12)
    assert converted.score(X, y) == source.score(X, y)


def test_booster_ends_at_its_best_iteration():
    booster = lightgbm.train(
        PARAMS | {"learning_rate": 1, "early_stopping_round": 3},
        lightgbm.Dataset(X[:300], Y[:300]),
        valid_sets=[lightgbm.Dataset(X[300:], Y[300:])],
        keep_training_booster=True,
    )
    converted = rf.from_lightgbm(booster)
    assert converted.apply(X).shape[1] == booster.best_iteration < booster.current_iteration()
    assert_matches_booster(converted, booster, X)


def test_ranker_and_regressor_convert_to_regressors():
    y = make_classes(Y, 2)
    ranker = lightgbm.LGBMRanker(n_estimators=3, **PARAMS).fit(X, y, group=[100] * 4)
    regressor = lightgbm.LGBMRegressor(objective="binary", n_estimators=3, **PARAMS).fit(X, y)
    for source in ranker, regressor:
        assert_allclose(rf.from_lightgbm(source).predict(X), source.predict(X), atol=1e-12)


def test_feature_named_like_a_tree_field_matches_lightgbm():
    frame = pd.DataFrame(X, columns=["threshold", "leaf_value", "Tree", "decision_type"])
    booster = train_booster(frame)
    assert_matches_booster(rf.from_lightgbm(booster), booster, frame)


@pytest.mark.parametrize(
    ("name", "first_value", "message"),
    [
        ("left_child", "0", "do not form a tree"),
        ("left_child", "-99999999", "do not form a tree"),
        ("num_leaves", "40", "leaf_value has 12 entries, expected 40"),
        ("num_cat", "0", "uses category set"),
        ("cat_boundaries", "99999", "does not match cat_threshold"),
        ("leaf_value", "nan", "non-finite"),
        ("split_feature", "77", "Treelite cannot read"),
        ("feature_names", "Column_1", "distinct names"),
    ],
)
def test_corrupt_file_raises(name, first_value, message, tmp_path):
    text = train_booster(categorical_feature=[3]).model_to_string()
    path = tmp_path / "model.txt"
    path.write_text(re.sub(rf"{name}=\S+", f"{name}={first_value}", text, count=1))
    with pytest.raises(ValueError, match=message):
        rf.from_lightgbm(path)


def test_unsupported_source_raises_with_the_reason(tmp_path):
    text = train_booster().model_to_string()
    (tmp_path / "truncated.txt").write_text(text[: text.index("Tree=3")])
    custom_classifier = lightgbm.LGBMClassifier(
        objective=lambda y, raw: (raw - y, np.ones(len(y))), n_estimators=2, **PARAMS
    )
    for source, message in [
        (train_booster(linear_tree=True), "linear leaves"),
        (train_booster(zero_as_missing=True, init_model=train_booster()), "zero_as_missing"),
        (custom_classifier.fit(X, Y > 3), "Convert its booster"),
        (tmp_path / "truncated.txt", "not a complete LightGBM model"),
    ]:
        with pytest.raises(ValueError, match=message):
            rf.from_lightgbm(source)
    with pytest.raises(NotFittedError):
        rf.from_lightgbm(lightgbm.LGBMRegressor())
    with pytest.raises(TypeError, match=r"builtins\.dict"):
        rf.from_lightgbm({})
    with pytest.raises(TypeError, match="cannot be fitted"):
        rf.from_lightgbm(train_booster()).fit(X, Y)
