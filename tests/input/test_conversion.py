"""At `predict`, the fitted schema decides how values are read, for any number of rows."""

import datetime as dt
import io
import json
import pickle
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rustforest as rf
from rustforest.export import encode

from frozen.make import fit_model, predict_rows
from frozen.make import make_table as make_frozen_table

NAN = np.nan
TREE_MODEL_NAMES = [name for name in rf.__all__ if hasattr(getattr(rf, name), "feature_types_")]


def make_frame(values):
    return pd.DataFrame({"feature": pd.Series(values, dtype=object)})


def fit_tree(values, **parameters):
    X = values if isinstance(values, pd.DataFrame) else pd.DataFrame({"feature": values})
    return rf.DecisionTreeRegressor(**parameters).fit(X, np.arange(len(X)))


def make_requests(value):
    """Return a value as a dict, and in batches that take the other conversion paths."""
    return [{"feature": value}, [{"feature": value}] * 2, make_frame([value] * 300)]


def assert_encodes_to(model, value, expected):
    for request in make_requests(value):
        assert_array_equal(encode(model, request, dtype=np.float64)[0], [expected])


def assert_raises(model, value, message):
    for request in make_requests(value):
        with pytest.raises(ValueError, match=f"'feature'.*{message}"):
            model.predict(request)


@pytest.mark.parametrize(
    ("categories", "value", "expected_code"),
    [
        (["basic", "plus"], " PLUS ", 1),
        (["Plus", "plus"], "plus", 1),
        (["Plus", "plus"], "PLUS", NAN),
        (["a", "café"], "cafe\u0301", 1),
        (["New York", "Oslo"], "New\xa0York", 0),
        (["01", "A"], 1, 0),
        (["01", "A"], 1.0, 0),
        (["01", "A"], "1", 0),
        (["01", "1", "A"], 1, NAN),
        (["3.1", "A"], 3.1, 0),
        (["3.1", "A"], "3.10", NAN),
        (["A", "True"], True, 1),
        (["A", "NA"], "NA", 1),
        ([False, True], "true", 1),
        ([1, 2], "02", 1),
        ([0.1, 0.2], np.float32(0.2), 1),
        ([0.1, 0.2], "0,2", 1),
        (np.float32([0.1, 0.2]), 0.2, 1),
        ([0.1, 0.2], 0.2000000001, NAN),
        ([2**24, 2**25], 2**24 + 1, NAN),
        (["2024-01-05", "A"], dt.date(2024, 1, 5), 0),
        (pd.cut([1, 5], [0, 2, 9]), pd.Interval(2.0, 9.0), 1),
        (pd.cut([1, 5], [0, 2, 9]), "(2.0, 9.0]", 1),
    ],
)
def test_value_matches_only_an_unambiguous_category(categories, value, expected_code):
    model = fit_tree(categories, categorical_features=["feature"])
    assert_encodes_to(model, value, expected_code)
    if np.isnan(expected_code):
        assert_raises(model.set_params(handle_unknown="error"), value, "unknown")


@pytest.mark.parametrize("value", [None, NAN, pd.NA, "", " ", "N/A"])
@pytest.mark.parametrize("training", [["a", "b"], [1.5, 2.5], ["1,5"], [dt.date(2024, 1, 5)]])
def test_missing_value_is_not_unknown(training, value):
    assert_encodes_to(fit_tree(training, handle_unknown="error"), value, NAN)


def test_many_categories_are_sorted_and_matched_like_few():
    categories = [f"customer with a long prefix {number}" for number in range(12_000)]
    categories += ["\ud800", "\ud801", "\uffff", "\U0001f600"]
    model = fit_tree(make_frame(categories), max_depth=1)
    assert model.categories_[0].tolist() == sorted(categories)
    request = make_frame([*sorted(categories), categories[0].upper(), "new"])
    assert_array_equal(encode(model, request)[:, 0], [*range(len(categories)), 0, NAN])


def test_unused_category_of_the_request_dtype_is_not_unknown():
    model = fit_tree(["a", "b"], handle_unknown="error")
    request = pd.DataFrame({"feature": pd.Categorical(["b"] * 20, ["a", "b", "new"])})
    assert model.predict(request).tolist() == [1] * 20


@pytest.mark.parametrize(
    ("training", "value", "expected"),
    [
        ([1.5, 2.5], " 12 ", 12),
        ([1.5, 2.5], "1.234", 1.234),
        ([1.5, 2.5], "12,5", 12.5),
        ([1.5, 2.5], "$1,234.50", 1234.5),
        ([True, False], "TRUE", 1),
        (["1.234,5"], "1.234", 1234),
        (["1.234,5"], 12.5, 12.5),
        (["1,234.5"], "1,234", 1234),
        (["1", "?"], "heavy", NAN),
        (["25/01/2024"], "01/02/1970", 31 * 86_400e6),
        (["01/25/2024"], "01/02/1970", 86_400e6),
        (["25/01/2024"], "soon", NAN),
        ([dt.date(2024, 1, 5)], "1970-01-02", 86_400e6),
        ([dt.timedelta(1)], "01:00:00", 3600e6),
        ([NAN, NAN], "anything", NAN),
        ([None, None], dt.date(2024, 1, 5), NAN),
    ],
)
def test_value_is_converted_to_the_fitted_type(training, value, expected):
    assert_encodes_to(fit_tree(training), value, expected)


@pytest.mark.parametrize(
    ("training", "value", "message"),
    [
        ([1.5, 2.5], "heavy", "now holds text, such as 'heavy'"),
        ([1.5, 2.5], "1,234", "ambiguous"),
        ([1.5, 2.5], "12%", "now holds amounts in %"),
        ([1.5, 2.5], 10**400, "too large"),
        (["$5"], "€5", "now holds amounts in €"),
        (["5%"], 0.05, "without a percent sign"),
        (["1.234", "1.000.000"], 2.345, "thousands separator"),
        ([dt.date(2024, 1, 5)], "soon", "now holds text, such as 'soon'"),
        ([dt.date(2024, 1, 5)], "01/02/2024", "ambiguous"),
        ([dt.date(2024, 1, 5)], 20240105, "now holds numbers"),
        (["2024-01-05"], "2024-01-05T00:00Z", "now holds dates with a time zone"),
    ],
)
def test_unconvertible_value_raises(training, value, message):
    assert_raises(fit_tree(training), value, message)


def test_batch_in_another_convention_raises():
    with pytest.raises(ValueError, match="'01/02/2024', which is ambiguous"):
        fit_tree(["25/01/2024"]).predict(make_frame(["01/02/2024", "01/25/2024"]))
    with pytest.raises(ValueError, match=r"'1\.234', which is ambiguous"):
        fit_tree([1.5]).predict(make_frame(["1.234", "2,5"]))


def test_timestamps_that_differ_in_fold_stay_distinct():
    first = dt.datetime(2024, 10, 27, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"))
    X = make_frame([first, first.replace(fold=1)] * 10)
    assert np.diff(encode(fit_tree(X), X, dtype=np.float64)[:2, 0]) == [3600e6]


@pytest.mark.parametrize("labels", [[0, 1], [2.5, 1.5], [("a", 1), ("a", 2)], ["a", "b"]])
def test_reordered_labels_raise(labels):
    X = pd.DataFrame(np.eye(2), columns=pd.Index(labels))
    model = fit_tree(X)
    assert model.predict(X).tolist() == [0, 1]
    with pytest.raises(ValueError, match="same order"):
        model.predict(X.iloc[:, ::-1])


@pytest.mark.parametrize("name", TREE_MODEL_NAMES)
def test_every_model_predicts_records(name):
    model = fit_model(name)
    X = make_frozen_table(range(60))
    assert model.feature_types_[:4].tolist() == ["numeric", "categorical", "datetime", "ordinal"]
    records = json.loads(
        X.iloc[:, ::-1].assign(extra=1).to_json(orient="records", date_format="iso")
    )
    expected = predict_rows(model, X)
    assert_array_equal(predict_rows(model, records), expected)
    assert_array_equal([predict_rows(model, record)[0] for record in records], expected)
    assert_array_equal(predict_rows(model, X.to_dict("list")), expected)
    with pytest.raises(ValueError, match="'color' holds 'pink', which is unknown"):
        predict_rows(model.set_params(handle_unknown="error"), records[0] | {"color": "pink"})


def test_absent_key_raises():
    model = fit_tree(pd.DataFrame({"a": [1, 2], "b": [3, 4]}))
    with pytest.raises(ValueError, match=r"Record 0 of X lacks the columns \['b'\]"):
        model.predict({"a": 1})
    with pytest.raises(ValueError, match=r"Record 1 of X lacks the columns \['a'\]"):
        model.predict([{"a": 1, "b": 2}, {"b": 2}])


def test_nested_value_in_a_record_raises():
    model = fit_tree(pd.DataFrame({"a": [1, 2], "b": ["x", "y"]}))
    for record in {"a": [1], "b": "x"}, {"a": 1, "b": {"x": 1}}:
        with pytest.raises(TypeError, match=r"Column '[ab]' holds values of type (list|dict)"):
            model.predict(record)


def test_integer_labels_match_json_keys():
    assert fit_tree(pd.DataFrame({3: [1, 2]})).predict({"3": 2}).tolist() == [1]


def test_save_and_pickle_preserve_column_types():
    X = pd.DataFrame({0: ["1,5 €", "2 €", "3 €", "4 €", "ask"], 1: pd.cut(range(5), 5)})
    model = fit_tree(X)
    model.predict(X)
    file = io.BytesIO()
    model.save(file, training_state=True)
    file.seek(0)
    assert (
        rf.load(file)._fitted.schema
        == pickle.loads(pickle.dumps(model))._fitted.schema
        == model._fitted.schema
    )


def test_version_1_model_matches_categories_exactly():
    model = rf.load(Path(__file__).parents[1] / "frozen" / "RandomForestClassifier.rf")
    X = make_frozen_table(range(2), version=1).assign(color=["green", "GREEN"])
    assert_array_equal(encode(model, X)[:, 1], [1, NAN])


def test_warm_start_infers_type_of_previously_empty_column():
    X = pd.DataFrame({"empty": [NAN] * 20, "price": ["1,5", "2,5"] * 10})
    model = rf.RandomForestRegressor(2, warm_start=True).fit(X, np.arange(20))
    model.set_params(n_estimators=4).fit(X.assign(empty=["a", "b"] * 10), np.arange(20))
    assert model.feature_types_.tolist() == ["categorical", "numeric"]


def test_merge_rejects_different_category_orders():
    forests = [
        rf.RandomForestRegressor(1).fit(
            pd.DataFrame({"size": pd.Categorical(order, order, ordered=True)}), [0, 1]
        )
        for order in (["S", "L"], ["L", "S"])
    ]
    with pytest.raises(ValueError, match="'size' has different ordered categories"):
        rf.merge(forests)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("value", [2, NAN, -0.0, 3, -1, 0.5, 1 + 2**-20, 2.0**60])
def test_array_of_codes_has_only_its_unknown_values_replaced(value, order):
    X = np.random.default_rng(0).integers(0, 3, (9000, 3)).astype(float, order=order)
    model = rf.DecisionTreeRegressor(categorical_features=[0, 2]).fit(X, X.sum(axis=1))
    X[8765, 1:] = value
    expected = X.copy()
    if value not in (0, 1, 2):
        expected[8765, 2] = NAN
    assert_array_equal(encode(model, X, dtype=np.float64), expected)


@pytest.mark.parametrize(
    "classes",
    [np.array([False, True]), np.int8([-128, 5]), np.uint16([1, 65535]), np.array(["B", "a"])],
)
def test_labels_keep_their_dtype_and_are_sorted(classes):
    model = rf.DecisionTreeClassifier().fit([[0], [1], [2]], classes[[1, 0, 1]])
    assert_array_equal(model.classes_, classes, strict=True)
    assert_array_equal(model.predict([[0], [1]]), classes[::-1], strict=True)
