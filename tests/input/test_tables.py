"""Every table library, column type and container gives the same model."""

import datetime as dt
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import rustforest as rf

from support.synthetic import (
    FORESTS,
    TREES,
    create_small_model,
    make_classification_data,
    make_data_for,
    make_regression_data,
    predict_response,
)

START = dt.datetime(2024, 3, 30, 12)
#: Each Arrow type, and a function that maps a small integer to a value of that type.
COLUMNS = {
    "float": (pa.float32(), lambda number: number / 4),
    "integer": (pa.int16(), lambda number: number - 5),
    "boolean": (pa.bool_(), lambda number: number % 3 == 0),
    "decimal": (pa.decimal128(6, 2), lambda number: Decimal(number) / 4),
    "text": (pa.string(), lambda number: f"é{number}"),
    "category": (pa.dictionary(pa.int32(), pa.string()), lambda number: f"c{number}"),
    "date": (pa.date32(), lambda number: START.date() + dt.timedelta(number)),
    "datetime": (pa.timestamp("ns"), lambda number: START + dt.timedelta(seconds=number)),
    "zoned": (
        pa.timestamp("ms", "Europe/Paris"),
        lambda number: START.replace(tzinfo=dt.UTC) + dt.timedelta(hours=2 * number),
    ),
    "time": (pa.time64("us"), lambda number: dt.time(number, 30)),
    "duration": (pa.duration("ms"), lambda number: dt.timedelta(seconds=number)),
}
LIBRARIES = {
    "arrow in chunks": lambda table: pa.concat_tables([table[:7], table[7:]]),
    "pandas": lambda table: table.to_pandas(),
    "pandas on arrow": lambda table: table.to_pandas(types_mapper=pd.ArrowDtype),
    "pandas nullable": lambda table: table.to_pandas().convert_dtypes(),
    "pandas objects": lambda table: pd.DataFrame(table.to_pydict(), dtype=object),
    "polars": pl.from_arrow,
}


def make_arrow_table(names, row_count):
    rng = np.random.default_rng(0)
    draws = rng.integers(-2, 20, size=(len(names), row_count))
    columns = {
        name: pa.array(
            [COLUMNS[name][1](number) if number >= 0 else None for number in row], COLUMNS[name][0]
        )
        for name, row in zip(names, draws.tolist(), strict=True)
    }
    return pa.table(columns), (np.maximum(draws, -1) % 3).sum(axis=0) * 1.0


@pytest.mark.parametrize("library", LIBRARIES)
@pytest.mark.parametrize("row_count", [120, 500])
@pytest.mark.parametrize("names", [list(COLUMNS), ["float", "integer"], ["integer", "boolean"]])
def test_every_library_gives_the_same_model(library, row_count, names):
    table, y = make_arrow_table(names, row_count)
    reference = create_small_model(rf.RandomForestRegressor).fit(table, y)
    converted = LIBRARIES[library](table)
    model = create_small_model(rf.RandomForestRegressor).fit(converted, y)
    assert list(model.feature_names_in_) == names
    assert pickle.dumps(model._fitted.trees) == pickle.dumps(reference._fitted.trees)
    assert_array_equal(reference.predict(converted), model.predict(table))
    assert_array_equal(reference.predict(converted[3:4]), model.predict(table)[3:4])


@pytest.mark.parametrize("name", [name for name in COLUMNS if name != "boolean"])
def test_tree_fits_every_column_type(name):
    table, y = make_arrow_table([name], 500)
    assert rf.DecisionTreeRegressor().fit(table, y).score(table, y) == 1


OFFSETS = pa.array([None if number % 5 == 4 else number % 5 for number in range(300)], pa.int64())
NANOSECONDS = pc.multiply(OFFSETS, 1001).cast(pa.timestamp("ns"))
EXTREME_TIMESTAMPS = {
    "nanoseconds": NANOSECONDS,
    "dictionary-encoded nanoseconds": NANOSECONDS.dictionary_encode(),
    "before year 1": pc.subtract(OFFSETS, 800_000).cast(pa.int32()).cast(pa.date32()),
    "past year 9999": pc.add(OFFSETS, 10**15).cast(pa.timestamp("ms")),
    "maximum timestamp, with a zone": pc.subtract(253_402_300_799, OFFSETS).cast(
        pa.timestamp("s", "Asia/Tokyo")
    ),
}


@pytest.mark.parametrize("library", ["arrow in chunks", "pandas on arrow", "polars"])
@pytest.mark.parametrize("name", EXTREME_TIMESTAMPS)
def test_single_row_timestamp_matches_large_table(name, library):
    table = LIBRARIES[library](pa.table({"text": ["a"] * 300, "when": EXTREME_TIMESTAMPS[name]}))
    y = np.arange(300) % 5
    tree = rf.DecisionTreeClassifier().fit(table, y)
    assert_array_equal(tree.predict(table), y)
    assert [tree.predict(table[row : row + 1])[0] for row in range(5)] == [0, 1, 2, 3, 4]


def test_predictions_are_invariant_to_timestamp_unit_and_zone():
    timestamps = pd.Series(pd.date_range("2024-10-26", periods=60, freq="h", tz="UTC", unit="s"))
    y = np.arange(60) % 2
    tree = rf.DecisionTreeClassifier().fit(timestamps.to_frame("when"), y)
    converted = timestamps.dt.tz_convert("Asia/Tokyo").dt.as_unit("ns")
    assert_array_equal(tree.predict(converted.to_frame("when")), y)
    with pytest.raises(ValueError, match="'when' held dates with a time zone at fit, and now"):
        tree.predict(converted.dt.tz_localize(None).to_frame("when"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda values: pd.DataFrame({"k": pd.Categorical(values, categories=["z", "c", "b", "a"])}),
        lambda values: pl.DataFrame({"k": pl.Series(values, dtype=pl.Enum(["c", "a", "z", "b"]))}),
        lambda values: pd.DataFrame({"k": [category.encode() for category in values]}),
    ],
)
def test_categories_are_matched_by_value(convert):
    values = list("abc") * 100
    y = [0, 1, 0] * 100
    stump = rf.DecisionTreeClassifier(max_depth=1).fit(pd.DataFrame({"k": values}), y)
    assert_array_equal(stump.predict(convert(values)), y)


@pytest.mark.parametrize("has_missing_at_fit", [False, True])
@pytest.mark.parametrize("library", ["arrow in chunks", "pandas", "pandas on arrow", "polars"])
def test_missing_value_does_not_round_64_bit_ids(library, has_missing_at_fit):
    ids = [2**62 + 1, 2**61 + 1, -(2**60) - 1]
    complete_table, table_with_missing = (
        LIBRARIES[library](pa.table({"id": ids * 20 + suffix})) for suffix in ([], [None])
    )
    y = [0, 1, 2] * 20
    tree = rf.DecisionTreeClassifier(categorical_features=["id"])
    if has_missing_at_fit:
        tree.fit(table_with_missing, [*y, 3])
    else:
        tree.fit(complete_table, y)
    assert_array_equal(tree.predict(complete_table), y)
    assert_array_equal(tree.predict(table_with_missing)[:-1], y)


def test_unknown_64_bit_id_does_not_match_adjacent_id():
    X = [[2**62 + 1]] * 10 + [[2**61 + 1]] * 10 + [[None]] * 30
    y = [0] * 10 + [1] * 10 + [2] * 30
    tree = rf.DecisionTreeClassifier(categorical_features=[0]).fit(X, y)
    assert tree.predict([[2**62 + 1], [2**62 + 2]]).tolist() == [0, 2]


def test_intervals_are_categories():
    frame = pd.DataFrame({"band": pd.cut(np.arange(300), 3).astype("interval")})
    y = np.arange(300) // 100 % 2
    assert rf.DecisionTreeClassifier(max_depth=1).fit(frame, y).score(frame, y) == 1


@pytest.mark.parametrize("categorical_features", [[1], ["shop"], [False, True]])
@pytest.mark.parametrize("estimator_class", TREES)
def test_categorical_features_are_split_by_subsets(estimator_class, categorical_features):
    shop_codes = np.arange(3000) % 300
    frame = pd.DataFrame({"none": 0.0, "shop": shop_codes * 7})
    y = shop_codes % 2
    model = estimator_class(max_depth=1, categorical_features=categorical_features).fit(frame, y)
    assert model.is_categorical_.tolist() == [False, True]
    assert model.score(frame, y) == 1


@pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
def test_unknown_category_is_routed_as_missing_value(missing):
    X = [["a"], ["b"], ["b"], ["c"], [None]] * 40
    y = [1, 2, 2, 3, 9] * 40
    unknown_prediction, missing_prediction = (
        create_small_model(rf.RandomForestRegressor, missing=missing)
        .fit(X, y)
        .predict([["new"], [None]])
    )
    assert unknown_prediction == missing_prediction


def test_uninformative_categories_do_not_lower_score():
    X, y = make_regression_data(3000)
    y += np.random.default_rng(1).normal(size=3000)
    X_with_noise = np.column_stack([X, np.random.default_rng(2).integers(250, size=3000)])
    baseline_score, score = (
        rf.RandomForestRegressor(30, categorical_features=categorical_features, random_state=0)
        .fit(table[:2000], y[:2000])
        .score(table[2000:], y[2000:])
        for table, categorical_features in [(X, None), (X_with_noise, [5])]
    )
    assert score > baseline_score - 0.03


@pytest.mark.parametrize(("missing", "expected"), [("learn", 0), ("impute", 8), ("skip", 4)])
def test_missing_mode_determines_routing(missing, expected):
    X = np.array([[1.0], [5], [6], [7]])
    y = [0, 8, 8, 8]
    if missing == "learn":
        X = np.vstack([X, [np.nan]])
        y = [*y, 0]
    if missing == "skip":
        y = [1, 5, 5, 5]
    assert rf.DecisionTreeRegressor(missing=missing).fit(X, y).predict([[np.nan]]) == [expected]


def test_missing_value_absent_at_fit_follows_larger_child():
    tree = rf.DecisionTreeRegressor().fit([[1], [2], [3]], [5, 5, 9])
    assert tree.predict([[np.nan]]) == [5]


@pytest.mark.parametrize("row_count", [20, 300])
@pytest.mark.parametrize("library", ["arrow in chunks", "pandas on arrow", "pandas", "polars"])
def test_column_that_was_empty_at_fit_accepts_text(library, row_count):
    y = np.arange(row_count + 2) % 2
    table = LIBRARIES[library](pa.table({"x": y, "note": [None] * row_count + ["late", "lost"]}))
    tree = rf.DecisionTreeClassifier().fit(table[:row_count], y[:row_count])
    assert tree.predict(table[row_count:]).tolist() == [0, 1]


def test_numeric_text_matches_numbers():
    X, y = make_regression_data()
    X_text = pd.DataFrame(X).astype(str)
    X_text.iloc[::9, 0] = ""
    X[::9, 0] = np.nan
    model, reference = (
        create_small_model(rf.RandomForestRegressor).fit(table, y) for table in (X_text, X)
    )
    assert_array_equal(model.predict(X_text), reference.predict(X))
    assert_array_equal(model.predict(X), reference.predict(X))


def to_unaligned(X):
    return np.frombuffer(b"\0" + X.tobytes(), X.dtype, offset=1).reshape(X.shape)


def to_csr_with_strided_indices(X):
    X_sparse = sparse.csr_array(X)
    return sparse.csr_array(
        (X_sparse.data, X_sparse.indices.repeat(2)[::2], X_sparse.indptr.repeat(2)[::2]),
        X_sparse.shape,
    )


CONTAINERS = {
    "big-endian": lambda X: X.astype(">f8"),
    "fortran": np.asfortranarray,
    "half": lambda X: X.astype(np.float16),
    "int8": lambda X: X.astype(np.int8),
    "lists": lambda X: X.tolist(),
    "long": lambda X: X.astype(np.longdouble),
    "objects": lambda X: X.astype(object),
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "strided": lambda X: X.repeat(2, axis=1)[:, ::2],
    "unaligned and read-only": to_unaligned,
    "coo": sparse.coo_matrix,
    "csc": sparse.csc_array,
    "csr of integers": lambda X: sparse.csr_matrix(X.astype(int)),
    "csr with strided indices": to_csr_with_strided_indices,
    "dok": sparse.dok_array,
    "sparse frame": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
}


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gives_the_same_model(container):
    X, y = make_classification_data()
    X = X.round() + 0.0
    model = create_small_model(rf.RandomForestClassifier).fit(CONTAINERS[container](X), y)
    expected = create_small_model(rf.RandomForestClassifier).fit(X, y).predict_proba(X)
    assert_array_equal(model.predict_proba(CONTAINERS[container](X)), expected)


def test_masked_values_are_missing():
    X, y = make_regression_data()
    masked = np.ma.masked_greater(X, 1)
    model = rf.DecisionTreeRegressor(random_state=0)
    assert_array_equal(
        model.fit(masked, y).apply(masked), model.fit(masked.filled(np.nan), y).apply(masked)
    )


def test_masked_dates_keep_datetime_type():
    days = np.arange(4).astype("M8[D]")[:, None]
    masked = np.ma.masked_array(days.astype("M8[ns]"), [0, 0, 0, 1])
    tree = rf.DecisionTreeRegressor().fit(masked, [0, 1, 2, 9])
    assert tree.predict(days[:3]).tolist() == [0, 1, 2]
    assert tree.predict(masked).tolist() == [0, 1, 2, 9]


OPTIONS = [
    {},
    {"missing": "impute"},
    {"missing": "skip"},
    {"max_leaf_nodes": 20},
    {"min_samples_leaf": 4, "ccp_alpha": 0.001},
    {"monotonic_cst": [1, 0, 0, 0, 0]},
    {"criterion": ("log_loss", "absolute_error")},
    {"criterion": ("entropy", "poisson")},
]


@pytest.mark.parametrize("estimator_class", TREES + FORESTS)
@pytest.mark.parametrize("options", OPTIONS, ids=str)
def test_sparse_matches_dense_with_categories_and_missing_values(estimator_class, options):
    X, y = make_classification_data(300, class_count=2)
    X[np.abs(X) < 0.6] = 0
    X[:, 4] = np.arange(300) % 6
    X[::8, 1:] = np.nan
    if "criterion" in options:
        options = options | {
            "criterion": options["criterion"]["Regressor" in estimator_class.__name__]
        }
    X_sparse = sparse.csr_array(X)
    X_sparse.indices = X_sparse.indices.astype(np.int64)
    X_sparse.indptr = X_sparse.indptr.astype(np.int64)
    dense_model, sparse_model = (
        create_small_model(estimator_class, categorical_features=[4], **options).fit(table, y)
        for table in (X, X_sparse)
    )
    assert_allclose(
        predict_response(sparse_model, X_sparse), predict_response(dense_model, X), rtol=1e-12
    )
    assert dense_model.score(X, y) > 0.4


def test_duplicate_sparse_entries_are_summed_without_modifying_input():
    X_sparse = sparse.csr_array(([1.0, 1.0, 1.0], [0, 0, 0], [0, 2, 3]), shape=(2, 1))
    assert_array_equal(
        rf.DecisionTreeClassifier().fit(X_sparse, [0, 1]).predict([[2], [1]]), [0, 1]
    )
    assert X_sparse.nnz == 3


def test_large_sparse_matrix_is_not_densified():
    row_count = 200_000
    X_sparse = sparse.eye_array(row_count, format="csr")
    tree = rf.DecisionTreeClassifier(max_depth=2).fit(X_sparse, np.arange(row_count) == 7)
    assert np.flatnonzero(tree.predict(X_sparse)).tolist() == [7]


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([2**63 + 1, 2**63], np.uint64),
        np.array([-1.0, 3.0], np.float32),
        np.array(["b", "a"]),
        np.array([b"b", b"a"]),
        np.array(["b", "a"], object),
        np.array([7, 3], object),
        np.array(["2020-01-02", "2020-01-01"], "M8[D]"),
    ],
    ids=lambda labels: str(labels.dtype),
)
def test_predict_preserves_label_dtype(labels):
    y = np.tile(labels, 20)
    predicted = (
        create_small_model(rf.RandomForestClassifier).fit([[0], [1]] * 20, y).predict([[0], [1]])
    )
    assert_array_equal(predicted, labels, strict=True)


@pytest.mark.parametrize(
    "create_series", [pd.Series, pd.Categorical, pl.Series, pa.array, pa.chunked_array]
)
@pytest.mark.parametrize("estimator_class", [rf.DecisionTreeClassifier, rf.RandomForestClassifier])
def test_labels_accept_series_of_any_library(create_series, estimator_class):
    X, y = make_data_for(estimator_class)
    labels = np.array(["a", "b", "c"])[y].tolist()
    model = create_small_model(estimator_class).fit(
        X, create_series([labels] if create_series is pa.chunked_array else labels)
    )
    assert_array_equal(
        model.classes_.searchsorted(model.predict(X)),
        create_small_model(estimator_class).fit(X, y).predict(X),
    )
