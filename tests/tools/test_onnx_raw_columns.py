"""`to_onnx(raw_columns=True)` in onnxruntime, against `predict`."""

import io

import lightgbm
import numpy as np
import onnx
import pandas as pd
import pytest
import skl2onnx
import xgboost
from numpy.testing import assert_allclose, assert_array_equal
from onnxruntime.capi.onnxruntime_pybind11_state import InvalidArgument

import rustforest as rf
from rustforest.export import register_skl2onnx_converters, to_onnx

from support.converted import (
    ROW_COUNT,
    compute_scores,
    make_boundary_rows,
    make_frame,
    make_matrix,
    run_onnx,
)

FRAME, Y = make_frame()
LIGHTGBM_PARAMS = {"n_estimators": 6, "verbose": -1, "n_jobs": 1, "min_data_per_group": 5}
XGBOOST_PARAMS = {"n_estimators": 6, "max_depth": 4, "n_jobs": 1, "enable_categorical": True}


def run_raw(model, frame, **options):
    """Export `model`, and run it on the columns of `frame`, converted as the manual describes."""
    onnx_model = to_onnx(model, raw_columns=True, **options)
    onnx.checker.check_model(onnx_model, full_check=True)
    assert [each.name for each in onnx_model.graph.input] == list(map(str, frame.columns))
    inputs = {}
    for declared, (_, column) in zip(onnx_model.graph.input, frame.items(), strict=True):
        dtype = onnx.helper.tensor_dtype_to_np_dtype(declared.type.tensor_type.elem_type)
        if dtype.kind != "O" and pd.api.types.infer_dtype(column.dropna().tolist()) == "datetime":
            column = (pd.to_datetime(column.astype(object)) - pd.Timestamp(0)) / pd.Timedelta("1us")
        if dtype.kind == "O":
            categorical = column.astype("category").cat
            texts = np.array([*map(str, categorical.categories), ""], dtype=object)
            inputs[declared.name] = texts[categorical.codes]
        else:
            inputs[declared.name] = column.to_numpy(dtype, na_value=np.nan)
    return run_onnx(onnx_model, inputs)


def add_unknown_categories(frame):
    return frame.assign(
        city=frame["city"].cat.rename_categories({"Lima": "Rome"}),
        size=frame["size"].cat.rename_categories({"medium": "huge"}),
        store=frame["store"].cat.rename_categories({1: 2}),
    )


@pytest.mark.parametrize(
    "create_model",
    [
        lambda: rf.RandomForestRegressor(4, random_state=0).fit(FRAME, Y),
        lambda: rf.HistGradientBoostingClassifier(max_iter=5).fit(FRAME, Y.round() % 3),
        lambda: rf.VotingRegressor(
            [("tree", rf.DecisionTreeRegressor()), ("forest", rf.ExtraTreesRegressor(2))]
        ).fit(FRAME, Y),
        lambda: rf.from_lightgbm(lightgbm.LGBMClassifier(**LIGHTGBM_PARAMS).fit(FRAME, Y > 3)),
        lambda: rf.from_lightgbm(
            lightgbm.LGBMRegressor(zero_as_missing=True, **LIGHTGBM_PARAMS).fit(FRAME, Y)
        ),
        lambda: rf.from_xgboost(xgboost.XGBRegressor(**XGBOOST_PARAMS).fit(FRAME, Y)).set_params(
            handle_unknown="missing"
        ),
    ],
    ids=["forest", "boosting", "voting", "lightgbm", "lightgbm zero", "xgboost"],
)
def test_raw_graph_matches_predict(create_model):
    model = create_model()
    for table in FRAME, add_unknown_categories(FRAME), FRAME[:1]:
        frame = table.set_axis(model.feature_names_in_, axis=1)
        outputs = run_raw(model, frame)
        assert_allclose(outputs[-1], compute_scores(model, frame), rtol=1e-6)
        if hasattr(model, "classes_"):
            assert_array_equal(outputs[0], model.predict(frame))


@pytest.mark.parametrize(
    "values",
    [
        pd.Series(["a", "None", "nan", None]),
        pd.Series([True, False, None], dtype="boolean"),
        pd.Series([True, False, None], dtype="category"),
        pd.Series([0.1, 0.25, -3, None], dtype="category"),
        pd.Series([2**60, 2**60 + 1, 5, None], dtype=object).astype("category"),
        pd.Series(["a", 1, 2.5, None], dtype="category"),
        pd.Series(pd.cut([1, 5, 9, np.nan], [0, 3, 6, 10])),
        pd.Series(pd.to_datetime(["2024-01-01 00:00:01", "2024-01-01 00:00:02", None])),
        pd.Series(pd.to_datetime(["2024-01-01", "1950-03-01", None])).astype("category"),
    ],
    ids=lambda values: str(values.tolist()),
)
def test_raw_graph_distinguishes_the_values_of_a_column(values):
    frame = pd.DataFrame({"value": values.repeat(10)})
    y = frame.index.to_numpy(np.float64)
    model = rf.DecisionTreeRegressor().fit(frame, y)
    assert_allclose(run_raw(model, frame)[0][:, 0], y)


def test_numbers_and_dates_in_text_are_numeric_inputs():
    rng = np.random.default_rng(0)
    amounts = rng.integers(1000, 9000, ROW_COUNT) + 0.25
    dates = pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(np.arange(ROW_COUNT), "D"))
    text_frame = pd.DataFrame(
        {"amount": [f"${amount:,}" for amount in amounts], "date": dates.dt.strftime("%d/%m/%Y")}
    )
    model = rf.DecisionTreeRegressor(random_state=0).fit(text_frame, Y)
    (actual,) = run_raw(model, pd.DataFrame({"amount": amounts, "date": dates}))
    assert_allclose(actual[:, 0], model.predict(text_frame))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("rate", [f"{index}%" for index in range(ROW_COUNT)], "'rate'.*cannot parse"),
        ("code", [*map(str, range(ROW_COUNT - 1)), "V58.6"], "'code'.*cannot parse"),
        ("mixed", pd.Categorical([1, "1"] * (ROW_COUNT // 2)), "'mixed' has a number and its text"),
        ("", Y, "empty name"),
    ],
)
def test_column_without_a_tensor_form_raises(name, values, message):
    model = rf.DecisionTreeRegressor().fit(pd.DataFrame({name: values}), Y)
    with pytest.raises(ValueError, match=message):
        to_onnx(model, raw_columns=True)


def test_unknown_category_is_an_error_if_the_model_rejects_it():
    model = rf.DecisionTreeRegressor(handle_unknown="error").fit(FRAME, Y)
    assert_allclose(run_raw(model, FRAME)[0][:, 0], model.predict(FRAME))
    for name in "city", "store":
        with pytest.raises(InvalidArgument, match=f"unknown category in {name}"):
            run_raw(model, FRAME.assign(**{name: add_unknown_categories(FRAME)[name]}))


def test_unused_column_is_an_input_without_its_categories():
    frame = FRAME[["unit price", "city", "store"]]
    model = rf.DecisionTreeRegressor(max_depth=1).fit(frame, frame["unit price"])
    assert b"Oslo" not in to_onnx(model, raw_columns=True).SerializeToString()
    file = io.BytesIO()
    model.save(file)
    for each in model, rf.load(io.BytesIO(file.getvalue())):
        (actual,) = run_raw(each, frame, dtype=np.float32)
        assert_allclose(actual[:, 0], model.predict(frame))


@pytest.mark.parametrize("names", [["label", "label_", "Cast_0", "constant_0"], [3, 2, 1, 0]])
def test_any_column_labels_are_input_names(names):
    X, y = make_matrix()
    frame = pd.DataFrame(X, columns=names)
    model = rf.DecisionTreeClassifier().fit(frame, y > 4)
    assert_array_equal(run_raw(model, frame)[0], model.predict(frame))


@pytest.mark.parametrize("library", ["lightgbm", "xgboost"])
def test_graphs_apply_the_input_rules_of_a_converted_model(library):
    X, y = make_matrix()
    if library == "lightgbm":
        source = lightgbm.LGBMRegressor(zero_as_missing=True, **LIGHTGBM_PARAMS)
        converted = rf.from_lightgbm(source.fit(X, y, categorical_feature=[3]))
    else:
        source = xgboost.XGBRegressor(missing=2, feature_types=list("qqqc"), **XGBOOST_PARAMS)
        converted = rf.from_xgboost(source.fit(X, y))
    rows = make_boundary_rows(converted, X)
    register_skl2onnx_converters()
    for outputs in (
        run_raw(converted, pd.DataFrame(rows).add_prefix("x")),
        run_onnx(to_onnx(converted, dtype=np.float64), {"X": rows}),
        run_onnx(skl2onnx.to_onnx(converted, rows[:1]), {"X": rows}),
    ):
        assert_allclose(outputs[0][:, 0], source.predict(rows), atol=1e-5)
