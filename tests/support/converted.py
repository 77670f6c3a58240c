"""Data and assertions for the tests of models that are converted from other libraries."""

import io
import pickle

import numpy as np
import onnxruntime
import pandas as pd
import treelite
from numpy.testing import assert_allclose, assert_array_equal

import rustforest as rf
from rustforest._nodes import TreeArrays
from rustforest.export import encode, to_onnx, to_treelite

ROW_COUNT = 400


def make_matrix(seed=0):
    """Return X and a positive y. Column 1 has NaN, 2 has zeros, and 3 has codes from 0 to 39."""
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(ROW_COUNT, 4))
    X[rng.random(ROW_COUNT) < 0.2, 1] = np.nan
    X[rng.random(ROW_COUNT) < 0.4, 2] = 0
    X[:, 3] = rng.choice([0, 1, 2, 3, 5, 39], ROW_COUNT)
    y = X[:, 0] + np.nan_to_num(X[:, 1], nan=2) + np.where(X[:, 2] == 0, 2, X[:, 2]) + X[:, 3] % 3
    return X, y - y.min() + 0.1


def make_frame(seed=0):
    """Return a frame with unordered, ordered and integer categories, and a target."""
    rng = np.random.default_rng(seed)

    def draw_categorical(categories, ordered=False):
        codes = rng.integers(-1, len(categories), ROW_COUNT)
        return pd.Categorical.from_codes(codes, categories, ordered)

    frame = pd.DataFrame(
        {
            "unit price": rng.normal(size=ROW_COUNT),
            "city": draw_categorical(["Zürich", "Oslo", "oslo", "Lima"]),
            "is_new": rng.random(ROW_COUNT) < 0.5,
            "size": draw_categorical(["small", "medium", "large"], ordered=True),
            "store": draw_categorical([30, 1, 0]),
        }
    )
    y = frame["unit price"] + frame["is_new"]
    for name in "city", "size", "store":
        y = y + 2 * (frame[name].cat.codes % 2)
    return frame, y.to_numpy()


def make_classes(y, class_count):
    """Return class indices of unequal frequencies."""
    return np.searchsorted(np.quantile(y, np.linspace(0, 1, class_count + 1)[1:-1] ** 2), y)


def make_boundary_rows(converted, X):
    """Return rows of `X` in which one value is at or next to a threshold, or is special."""
    trees = converted._get_fitted().trees
    blocks = [X]
    for feature in range(X.shape[1]):
        values = [0.0, -0.0, np.nan, 1e-36, -1e-36, 1e30, -1e30, -1, -0.5, 0.9999999999, 1.5, 4, 77]
        for index in range(len(trees)):
            tree = TreeArrays.from_model(trees, index)
            thresholds = tree.threshold[tree.feature == feature]
            values += thresholds[np.abs(thresholds) < 1e30].tolist()
        values = np.unique(values)
        rounded = values.astype(np.float32)
        neighbors = [
            np.nextafter(each, limit) for each in (values, rounded) for limit in (-np.inf, np.inf)
        ]
        values = np.concatenate([values, rounded, *neighbors]).repeat(8)
        block = X[np.arange(len(values)) % len(X)]
        block[:, feature] = values
        blocks.append(block)
    return np.concatenate(blocks)


def assert_same_leaves(actual, expected):
    """Assert that two arrays of rows by trees are equal up to the numbering of the leaves."""
    for columns in zip(actual.T, expected.reshape(actual.shape).T, strict=True):
        pairs = set(zip(*(column.tolist() for column in columns), strict=True))
        assert len(pairs) == len(set(columns[0])) == len(set(columns[1]))


def assert_same_contributions(converted, X, contributions, tolerance):
    """Compare SHAP values with a library's, which has the base value after each output's values."""
    result = rf.inspection.shap_values(converted, X)
    row_count, feature_count = result.values.shape[:2]
    expected = contributions.reshape(row_count, -1, feature_count + 1)
    actual = result.values.reshape(row_count, feature_count, -1).transpose(0, 2, 1)
    assert_allclose(actual, expected[..., :-1], atol=tolerance)
    assert_allclose(result.base_values.reshape(row_count, -1), expected[..., -1], atol=tolerance)


def compute_scores(model, X):
    """Return probabilities or predictions, with one row for each row of `X`."""
    return getattr(model, "predict_proba", model.predict)(X).reshape(X.shape[0], -1)


def run_onnx(onnx_model, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(onnx_model.SerializeToString(), options).run(None, inputs)


def assert_copies_predict_equally(converted, X):
    """Assert that a model file, a pickle and both exports reproduce `converted`."""
    expected = compute_scores(converted, X)
    file = io.BytesIO()
    converted.save(file)
    file.seek(0)
    for copy in rf.load(file), pickle.loads(pickle.dumps(converted)):
        assert_array_equal(compute_scores(copy, X), expected)
    outputs = run_onnx(to_onnx(converted), {"X": encode(converted, X)})
    # A multilabel classifier has a label and two probabilities for each target.
    actual = outputs[-1] if len(outputs) <= 2 else np.stack(outputs[1::2])[:, :, 1].T
    assert_allclose(actual, expected, rtol=1e-6, atol=1e-9)
    matrix = encode(converted, X, dtype=np.float64)
    actual = treelite.gtil.predict(to_treelite(converted), matrix, nthread=1)
    actual = actual.reshape(len(matrix), -1)
    assert_allclose(actual, expected[:, -actual.shape[1] :], rtol=1e-6, atol=1e-9)
