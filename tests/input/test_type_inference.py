"""The type that `fit` infers for a column, and the values that its texts become."""

import datetime as dt
import json
import uuid

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rustforest as rf
import rustforest.dask
from rustforest._input import columns, schema_inference
from rustforest._input.summary import MAX_CODE_COUNT
from rustforest.export import encode, to_onnx, to_text
from rustforest.inspection import describe, shap_values

NAN = np.nan


def make_frame(values):
    return pd.DataFrame({"feature": pd.Series(values, dtype=object)})


def fit_tree(X, **parameters):
    """Fit a tree that must separate all distinct values."""
    return rf.DecisionTreeRegressor(**parameters).fit(X, np.arange(len(X)))


def encode_column(model, X):
    return encode(model, X, dtype=np.float64)[:, 0]


def to_microseconds(*timestamps):
    return np.array(timestamps, "M8[us]").view(np.int64)


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["12", " 7 ", "-3", "+4", "1e3"], [12, 7, -3, 4, 1000]),
        (["1,5", "2,25", "1,234", ",5"], [1.5, 2.25, 1.234, 0.5]),
        (["1,234.5", "2,000", "12,34,567"], [1234.5, 2000, 1234567]),
        (["1.234,5", "2.000", "-1.000.000"], [1234.5, 2000, -1e6]),
        (["1 234,5", "2\u202f000", "3\xa0000,25"], [1234.5, 2000, 3000.25]),
        (["1'234.5", "2\u2019000"], [1234.5, 2000]),
        (["\uff13\uff0e\uff15", "\u0664\u0662"], [3.5, 42]),
        (["0.125", "1.234"], [0.125, 1.234]),
        (["$1,200", "-$5", "$-6", "($7)", "$(8)", "9"], [1200, -5, -6, -7, -8, 9]),
        (["1.200,50 €", "\u22123,5 €", "4,5- €"], [1200.5, -3.5, -4.5]),
        (["CHF 12.50", "13 CHF"], [12.5, 13]),
        (["12%", "7.5 %", "0"], [12, 7.5, 0]),
        (["TRUE", "false", "NA"], [1, 0, NAN]),
        (["1", "", " ", "NA", "n/a", "NULL", "?", "-", "#N/A", None], [1] + [NAN] * 9),
        ([1.234, "?", "2", 3], [1.234, NAN, 2, 3]),
        (["-0.0", "0.0", "0.5"], [0, 0, 0.5]),
    ],
)
def test_numeric_text_is_parsed(texts, expected):
    model = fit_tree(make_frame(texts))
    assert model.feature_types_.tolist() == ["numeric"]
    assert_array_equal(encode_column(model, make_frame(texts)), expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["2024-01-05", "2024-03-25"],
        ["2024/1/5", "2024/3/25"],
        ["05/01/2024", "25/03/2024"],
        ["1/5/2024", "3/25/2024"],
        ["1/5/24", "3/25/24"],
        ["05.01.24", "25.03.24"],
        ["5-Jan-24", "25-MAR-24"],
        ["January 5th, 2024", "Monday, March 25, 2024"],
        ["5. Januar 2024", "25. März 2024"],
        ["5 de enero de 2024", "25 mars 2024"],
        ["2024年1月5日", "2024年3月25日"],
        ["05jan2024", "25MAR2024:00:00:00"],
        ["Fri Jan  5 00:00:00 2024", "25.3.2024 0.00"],
        ["2024-W01-5", "2024-W13"],
        [dt.date(2024, 1, 5), "25/03/2024"],
        ["1/5/2024 12:00 AM", "3/25/2024 0:00"],
    ],
)
def test_date_text_is_parsed(texts):
    model = fit_tree(make_frame([*texts, "n/a"]))
    assert model.feature_types_.tolist() == ["datetime"]
    expected = to_microseconds("2024-01-05", "2024-03-25")
    assert_array_equal(encode_column(model, make_frame(texts)), expected)


@pytest.mark.parametrize(
    ("text", "kind", "expected"),
    [
        ("2024-01-25T15:04:05.25", "datetime", dt.datetime(2024, 1, 25, 15, 4, 5, 250_000)),
        ("25.01.2024 15:04", "datetime", dt.datetime(2024, 1, 25, 15, 4)),
        ("1/25/2024, 3:04:05 pm", "datetime", dt.datetime(2024, 1, 25, 15, 4, 5)),
        ("2024-03", "datetime", dt.date(2024, 3, 1)),
        ("Mar-24", "datetime", dt.date(2024, 3, 1)),
        ("2024Q2", "datetime", dt.date(2024, 4, 1)),
        ("Q2 2024", "datetime", dt.date(2024, 4, 1)),
        ("1/25/2024 3:04 p.m.", "datetime", dt.datetime(2024, 1, 25, 15, 4)),
        ("Mar 2024", "datetime", dt.date(2024, 3, 1)),
        *(
            (text, "datetime_tz", dt.datetime(2024, 1, 25, 14, 4, tzinfo=dt.UTC))
            for text in [
                "2024-01-25T14:04:00Z",
                "2024-01-25 15:04:00+01:00",
                "2024-01-25 14:04:00 UTC",
                "2024-01-25 09:04:00 EST",
                "Thu, 25 Jan 2024 09:04:00 -0500",
            ]
        ),
        ("15:04", "time", dt.time(15, 4)),
        ("3:04:05 PM", "time", dt.time(15, 4, 5)),
        ("P1DT2H", "duration", dt.timedelta(hours=26)),
        ("1 day, 2:00:00", "duration", dt.timedelta(hours=26)),
        ("-1 days +23:00:00", "duration", dt.timedelta(hours=-1)),
    ],
)
def test_temporal_text_equals_the_typed_value(text, kind, expected):
    model = fit_tree([[text]])
    assert model.feature_types_.tolist() == [kind]
    assert_array_equal(encode_column(model, [[text]]), encode_column(model, [[expected]]))


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["1,234", "999"], "'1,234', which is ambiguous"),
        (["1.234", "?"], "'1.234', which is ambiguous"),
        (["1,5", "2.5", "1,234"], "ambiguous"),
        (["01/02/2024", "03/04/2024"], "order of day"),
        (["13/02/2024", "02/13/2024", "01/02/2024"], "order of day"),
        (["24-01-15", "23-02-17"], "order of day"),
        (["25/01/55", "25/01/75"], "century"),
        (["$5", "€6"], r"mixes amounts in \$ and €"),
        (["5%", "0.06"], "without a percent sign"),
        (["2024-01-01T00:00Z", "2024-01-01T00:00"], "mixes dates"),
        (["1", "inf"], "infinity"),
    ],
)
def test_ambiguous_text_raises_unless_listed_as_categorical(texts, message):
    with pytest.raises(ValueError, match=f"'feature'.*{message}"):
        fit_tree(make_frame(texts))
    model = fit_tree(make_frame(texts), categorical_features=["feature"])
    assert model.categories_[0].tolist() == sorted(texts)


@pytest.mark.parametrize(
    "texts",
    [
        ["red", "NA", "", "-"],
        ["1", "2", "3+"],
        ["1.2.10", "1.2.11", "2.0.1"],
        ["CAD0012", "CAD0013"],
        ["10-20", "20-30", "<10"],
        ["May", "June"],
        ["a", "A"],
    ],
)
def test_other_text_is_categorical(texts):
    assert fit_tree(make_frame(texts)).categories_[0].tolist() == sorted(texts)


def test_column_of_blanks_is_empty():
    assert fit_tree(make_frame(["", " ", None])).feature_types_.tolist() == ["empty"]


def test_padding_does_not_split_a_category():
    assert fit_tree(make_frame(["a", " a", "b "])).categories_[0].tolist() == ["a", "b"]


def test_numbers_among_text_categories_merge_with_their_text():
    values = ["A1", "B2", "330", 330, 415.0, "07", 7, "007"]
    model = fit_tree(make_frame(values))
    assert model.categories_[0].tolist() == [7, "007", "07", "330", "415", "7", "A1", "B2"]
    assert not np.isnan(encode_column(model, make_frame(values))).any()


def test_codes_among_numbers_stay_distinct_and_ordered():
    ordered = ["<0.5", "0.5", "1", "01", "3.1", "3.10", "3.100", *map(str, range(4, 20)), ">19"]
    X = make_frame([*ordered, "V58.6", "E880"])
    model = fit_tree(X)
    assert model.feature_types_.tolist() == ["numeric"]
    assert (np.diff(encode_column(model, X)[: len(ordered)]) > 0).all()
    assert_array_equal(model.predict(X), np.arange(len(X)))
    assert "{V58.6" in to_text(model, max_depth=None).replace("E880, ", "")
    assert shap_values(model, X[-1:]).data.tolist() == [["E880"]]


def test_wide_integer_codes_stay_distinct():
    X = make_frame([str(2**63 + offset) for offset in range(5)])
    assert_array_equal(fit_tree(X).predict(X), np.arange(5))


GRADES = ["poor", "fair", "unused", "good"]


def make_ordered_frame():
    return pd.DataFrame({"feature": pd.Categorical(["good", "poor", "fair", None], GRADES, True)})


@pytest.mark.parametrize("convert", [pd.DataFrame, pa.table, pa.record_batch])
def test_ordered_categorical_is_ordinal(convert):
    X = convert(make_ordered_frame())
    model = rf.DecisionTreeRegressor(monotonic_cst=[1]).fit(X, [9, 0, 1, 1])
    assert model.feature_types_.tolist() == ["ordinal"]
    assert model.categories_[0].tolist() == GRADES
    assert_array_equal(encode_column(model, X), [3, 0, 1, NAN])
    assert "feature <= poor" in to_text(model)
    assert "4 ordered categories: poor, fair" in repr(describe(model))


def test_listing_an_ordered_categorical_makes_it_categorical():
    model = fit_tree(make_ordered_frame(), categorical_features=["feature"])
    assert model.feature_types_.tolist() == ["categorical"]


def test_arrow_chunks_with_conflicting_orders_raise():
    chunks = [
        pa.DictionaryArray.from_arrays([0, 1], order, ordered=True)
        for order in (["a", "b"], ["b", "a"])
    ]
    with pytest.raises(ValueError, match="'feature' is an ordered categorical whose parts"):
        fit_tree(pa.table({"feature": pa.chunked_array(chunks)}))


def test_date_categories_are_shown_as_dates():
    X = pd.DataFrame({"day": pd.Categorical(pd.to_datetime(["2024-01-05", "2024-03-25"]))})
    model = fit_tree(X)
    assert model.categories_[0].tolist() == [dt.datetime(2024, 1, 5), dt.datetime(2024, 3, 25)]
    assert "2024-01-05, 2024-03-25" in repr(describe(model))
    assert "{2024-0" in to_text(model)
    assert model.predict([{"day": "2024-03-25"}, {"day": dt.date(2024, 1, 5)}]).tolist() == [1, 0]


def test_objects_with_a_text_form_are_categories():
    X = make_frame([uuid.UUID(int=1), uuid.UUID(int=2)])
    assert fit_tree(X).predict({"feature": str(uuid.UUID(int=2))}) == [1]


WIDE_IDS = [2**53, 2**53 + 1, None]


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"id": pd.array(WIDE_IDS, "Int64"), "other": 0.5}),
        pd.DataFrame({"id": pd.array(WIDE_IDS, "uint64[pyarrow]"), "other": 0.5}),
        pl.DataFrame({"id": WIDE_IDS, "other": 0.5}),
        pl.DataFrame({"id": pl.Series(WIDE_IDS, dtype=pl.Int128), "other": 0.5}),
        pl.DataFrame({"id": pl.Series(WIDE_IDS, dtype=pl.UInt64), "other": -1}),
        pa.table({"id": WIDE_IDS, "other": [0.5] * 3}),
        [[2**53, 0.5], [2**53 + 1, 0.5], [NAN, 0.5]],
    ],
)
def test_wide_integer_categories_stay_distinct(X):
    model = fit_tree(X, categorical_features=[0])
    assert model.categories_[0].tolist() == WIDE_IDS[:2]
    assert_array_equal(encode_column(model, X), [0, 1, NAN])


@pytest.mark.parametrize("row_count", [4, 300])
@pytest.mark.parametrize("dtype", [pl.String, pl.Categorical])
def test_arrow_string_views_are_read(dtype, row_count):
    X = pa.table(pl.DataFrame({"feature": pl.Series(["a", None] * row_count, dtype=dtype)}))
    assert_array_equal(encode_column(fit_tree(X), X), [0, NAN] * row_count)


def test_sparse_columns_of_different_dtypes_are_read():
    X = pd.DataFrame({"flag": [True, False], "count": [0, 3], "amount": [0.5, 0.0]})
    sparse_frame = X.apply(
        lambda column: column.astype(pd.SparseDtype(column.dtype, column.dtype.type(0)))
    )
    assert_array_equal(encode(fit_tree(sparse_frame), sparse_frame), X.to_numpy(float))


@pytest.mark.parametrize("other_column", [None, 0.5, "text"])
def test_any_nonzero_byte_is_true(other_column):
    flags = np.array([0, 255, 1] * 4, np.uint8).view(np.bool_)
    X = flags[:, None] if other_column is None else pd.DataFrame({"a": flags, "b": other_column})
    assert_array_equal(encode_column(fit_tree(X), X), [0, 1, 1] * 4)


@pytest.mark.parametrize("convert", [pd.DataFrame, pl.DataFrame, pa.table])
def test_too_many_categories_raise_before_type_inference(convert, monkeypatch):
    limit = MAX_CODE_COUNT
    for module in columns, schema_inference:
        monkeypatch.setattr(module, "MAX_CATEGORIES", limit)
    X = convert({"feature": [f"id{number}" for number in range(limit + 1)]})
    fit_tree(X[:limit], max_depth=1)
    monkeypatch.setattr(schema_inference, "infer_type", None)
    with pytest.raises(ValueError, match="'feature' has more than 65,536 categories"):
        fit_tree(X)


def test_export_metadata_describes_the_types():
    X = make_ordered_frame().assign(price=["1,5 €", "2 €", "3 €", "4 €"], day="25/01/2024")
    model = rf.RandomForestRegressor(20, max_features=1, random_state=0).fit(X, np.arange(4))
    metadata = {entry.key: json.loads(entry.value) for entry in to_onnx(model).metadata_props}
    assert metadata["levels"] == {"feature": GRADES}
    assert metadata["kinds"] == {"feature": "ordinal", "price": "numeral", "day": "date"}
    expected = {"conventions": ["decimal_comma"], "unit": "€", "values": {}}
    assert metadata["text_formats"]["price"] == expected


def fit_on_partitions(parts):
    X = dd.from_map(lambda part: part.assign(y=0.0), parts, enforce_metadata=False)
    return rustforest.dask.fit(rf.RandomForestRegressor(1, max_samples=10), X, "y")


@pytest.mark.parametrize(
    "parts",
    [
        [["01/02/2024", "03/04/2024"], ["25/03/2024"]],
        [["1,234"], ["2,5"], [None], ["?"]],
        [["3.1", "4"], ["3.10", "5"], ["V58"]],
        [["1", "2"], ["a", "b"]],
        [[1, 2], ["3", "?"]],
        [[330, 415], ["A1", "B2", "330"]],
        [[str(number) for number in range(MAX_CODE_COUNT + 9)], ["01", "V58"]],
        [list(map(str, range(MAX_CODE_COUNT + 9))), [f"a{number}" for number in range(20_000)]],
    ],
)
def test_partitions_give_the_types_of_the_whole_table(parts):
    expected = fit_tree(make_frame([value for part in parts for value in part]), max_depth=1)
    with dask.config.set({"dataframe.convert-string": False}):
        actual = fit_on_partitions([pd.DataFrame({"feature": part}) for part in parts])
    assert actual._fitted.schema == expected._fitted.schema
