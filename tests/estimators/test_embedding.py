"""`RandomTreesEmbedding` against a one-hot encoding of `apply`, and against scikit-learn."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.datasets import make_circles
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils.estimator_checks import parametrize_with_checks

import rustforest as rf


def make_table(row_count=400):
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "size": np.where(rng.random(row_count) < 0.1, np.nan, rng.normal(size=row_count)),
            "count": rng.poisson(2, row_count),
            "color": rng.choice(["red", "green", "blue", None], row_count),
        }
    )


@parametrize_with_checks([rf.RandomTreesEmbedding(5)])
def test_check_estimator(estimator, check):
    check(estimator)


def test_parameters_and_defaults_match_sklearn():
    expected = sklearn.ensemble.RandomTreesEmbedding().get_params()
    assert expected.items() <= rf.RandomTreesEmbedding().get_params().items()


@pytest.mark.parametrize("sparse_output", [True, False])
@pytest.mark.parametrize(
    "parameters", [{}, {"max_depth": None}, {"max_leaf_nodes": 6}, {"max_depth": 1}], ids=str
)
def test_transform_is_one_hot_encoding_of_apply(parameters, sparse_output):
    X = make_table()
    model = rf.RandomTreesEmbedding(12, sparse_output=sparse_output, random_state=0, **parameters)
    outputs = [model.fit_transform(X), model.transform(X)]
    leaves = model.apply(X)
    outputs.append(model.one_hot_encoder_.transform(leaves))
    encoder = OneHotEncoder(sparse_output=False).fit(leaves)
    for output in outputs:
        assert sparse.issparse(output) == sparse_output
        assert_array_equal(output.toarray() if sparse_output else output, encoder.transform(leaves))
    assert_array_equal(model.transform(X[:1]).sum(), 12)
    expected_names = [
        name.replace("x", "randomtreesembedding_") for name in encoder.get_feature_names_out()
    ]
    assert model.get_feature_names_out().tolist() == expected_names


def test_int64_columns_match_int32_columns():
    X = np.random.default_rng(0).normal(size=(300, 3))
    trees = rf.RandomTreesEmbedding(5).fit(X)._fitted.trees
    columns = trees.predict_leaf_columns(X, True, 0)
    assert columns.dtype == np.int64
    assert_array_equal(columns, trees.predict_leaf_columns(X, False, 0))


def test_root_features_are_uniform_including_categories():
    X = make_table().assign(city=[f"city {index % 60}" for index in range(400)])
    model = rf.RandomTreesEmbedding(600, max_depth=1, random_state=0).fit(X)
    features = [model._fitted.trees.get_tree_arrays(index)["feature"][0] for index in range(600)]
    assert np.bincount(features, minlength=4) / 600 == pytest.approx([1 / 4] * 4, abs=0.06)


def test_set_output_returns_named_data_frame():
    model = rf.RandomTreesEmbedding(3, sparse_output=False).set_output(transform="pandas")
    X = make_table().set_axis(range(100, 500))
    for output in model.fit_transform(X), model.transform(X):
        assert output.columns.tolist() == model.get_feature_names_out().tolist()
        assert output.index.equals(X.index)


def test_embedding_makes_circles_linearly_separable():
    X, y = make_circles(400, factor=0.5, noise=0.05, random_state=0)
    pipeline = make_pipeline(rf.RandomTreesEmbedding(30, random_state=0), LogisticRegression())
    assert pipeline.fit(X[:300], y[:300]).score(X[300:], y[300:]) > 0.97


def test_warm_start_matches_single_fit():
    X = make_table()
    expected = rf.RandomTreesEmbedding(6, random_state=0).fit_transform(X)
    model = rf.RandomTreesEmbedding(2, warm_start=True, random_state=0).fit(X)
    actual = model.set_params(n_estimators=6).fit_transform(X)
    assert_array_equal(actual.toarray(), expected.toarray())


def test_merged_embedding_concatenates_columns():
    X = make_table()
    models = [rf.RandomTreesEmbedding(3, random_state=seed).fit(X) for seed in (0, 1)]
    expected = sparse.hstack([model.transform(X) for model in models])
    assert_array_equal(rf.merge(models).transform(X).toarray(), expected.toarray())


def test_shap_values_and_exports_raise_with_reason():
    X = make_table()
    model = rf.RandomTreesEmbedding(2).fit(X)
    with pytest.raises(ValueError, match="has no prediction"):
        rf.inspection.shap_values(model, X)
    for export in rf.export.to_onnx, rf.export.to_treelite:
        with pytest.raises(ValueError, match="returns leaf indicators"):
            export(model)
