"""A converted model in the tools that take any rustforest model."""

import json

import lightgbm
import numpy as np
import pytest
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import partial_dependence
from sklearn.pipeline import make_pipeline

import rustforest as rf
from rustforest.export import get_skops_trusted_types

from frozen.make_converted import DIRECTORY, TEST_ROWS, make_source_table
from support.converted import compute_scores, make_frame

FRAME, Y = make_frame()


@pytest.fixture(scope="module")
def source():
    return lightgbm.LGBMRegressor(n_estimators=10, cat_l2=0, n_jobs=1, verbose=-1).fit(FRAME, Y)


@pytest.mark.parametrize("name", ["ConvertedClassifier", "ConvertedRegressor"])
def test_frozen_file_reproduces_the_predictions_of_its_source(name):
    model = rf.load(DIRECTORY / f"{name}.rf")
    assert type(model) is getattr(rf, name)
    expected = np.array(json.loads((DIRECTORY / f"{name}.json").read_text()))
    actual = compute_scores(model, make_source_table(TEST_ROWS))
    assert_allclose(actual, expected.reshape(actual.shape), rtol=1e-6)


def test_skops_round_trip_preserves_predictions(source):
    converted = rf.from_lightgbm(source)
    expected = converted.predict(FRAME)
    loaded = skops.io.loads(skops.io.dumps(converted), trusted=get_skops_trusted_types())
    assert_array_equal(loaded.predict(FRAME), expected)


def test_sklearn_tools_match_the_source(source):
    pipeline = make_pipeline(rf.from_lightgbm(source))
    actual, expected = (
        partial_dependence(model, FRAME, ["unit price"], grid_resolution=3)["average"]
        for model in (pipeline, source)
    )
    assert_allclose(actual, expected)


def test_importances_match_the_gains_of_an_unregularized_regressor(source):
    gains = source.booster_.feature_importance("gain")
    assert_allclose(rf.from_lightgbm(source).feature_importances_, gains / gains.sum(), atol=1e-5)


def test_description_lists_the_features(source):
    description = str(rf.inspection.describe(rf.from_lightgbm(source)))
    assert "ConvertedRegressor" in description
    assert "small, medium, large" in description.replace(" < ", ", ")
