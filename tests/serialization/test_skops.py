"""skops saves every model, trusts only estimator classes, and validates like `load`."""

import copy
import io
import json
import pickle
import threading
import zipfile

import numpy as np
import pytest
import skops.io
from numpy.testing import assert_array_equal
from sklearn.base import clone
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from skops.io.exceptions import UntrustedTypesFoundException

import rustforest as rf
from rustforest._serialization.container import read_container, write_container
from rustforest.export import get_skops_trusted_types

from frozen.make import compute_predictions, fit_model, list_estimator_names
from support.synthetic import make_classification_data

X, Y = make_classification_data(row_count=90)
MODEL_FILE_KEY = "__rustforest_model_file__"


class ForestWithLock(rf.RandomForestClassifier):
    def fit(self, X, y):
        self.lock = threading.Lock()
        return super().fit(X, y)

    def __getstate__(self):
        return {name: value for name, value in super().__getstate__().items() if name != "lock"}


class ForestWithOwnSetter(ForestWithLock):
    def __setstate__(self, state):
        vars(self).update(state, lock=threading.Lock())


def round_trip(model, *extra_types):
    trusted = [*get_skops_trusted_types(), *extra_types]
    return skops.io.loads(skops.io.dumps(model), trusted=trusted)


def load_edited_state(model, edit_state):
    """Load a skops file of `model` whose state `edit_state` has changed in place."""
    state = model.__getstate__()
    edit_state(state)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(type(model), "__getstate__", lambda _: state)
        payload = skops.io.dumps(model)
    return skops.io.loads(payload, trusted=get_skops_trusted_types())


def set_stored_attribute(state, name, node):
    """Replace one JSON node in the model file of `state`, and recompute the checksums."""
    contents = read_container(io.BytesIO(state[MODEL_FILE_KEY]))
    header = json.loads(contents.header)
    header["model"][name] = node
    model_file = io.BytesIO()
    write_container(model_file, json.dumps(header).encode(), [bytes(contents.blobs)])
    state[MODEL_FILE_KEY] = model_file.getvalue()


@pytest.mark.parametrize("name", list_estimator_names())
def test_round_trip_preserves_model_fitted_on_raw_table(name):
    model = fit_model(name)
    loaded = round_trip(model)
    assert type(loaded) is type(model)
    assert compute_predictions(loaded) == compute_predictions(model)
    assert vars(loaded).keys() >= vars(copy.copy(model)).keys()

    unfitted = round_trip(clone(model))
    assert vars(unfitted).keys() == vars(clone(model)).keys()


def test_only_the_estimator_class_needs_trust():
    model = fit_model("BaggingClassifier")
    assert len(model.estimators_) == 3
    payload = skops.io.dumps(model)
    (name,) = skops.io.get_untrusted_types(data=payload)
    assert name.endswith(".BaggingClassifier")
    trusted_names = {name.rpartition(".")[2] for name in get_skops_trusted_types()}
    assert trusted_names == {
        *list_estimator_names(),
        "ConvertedClassifier",
        "ConvertedRegressor",
        "OOBSearch",
    }
    assert len(skops.io.loads(payload, trusted=[rf.BaggingClassifier]).estimators_) == 3
    with pytest.raises(UntrustedTypesFoundException):
        skops.io.loads(payload)


@pytest.mark.parametrize(
    "model",
    [
        rf.BaggingClassifier(LogisticRegression(), n_estimators=2, oob_score=True),
        rf.AdaBoostClassifier(LogisticRegression(), n_estimators=2),
        rf.BaggingClassifier(rf.RandomForestClassifier(2), n_estimators=2),
        rf.GradientBoostingClassifier(init=make_pipeline(LogisticRegression()), n_estimators=2),
        rf.VotingClassifier(
            [("bayes", GaussianNB()), ("tree", rf.ExtraTreeClassifier())], voting="soft"
        ),
        make_pipeline(rf.HistGradientBoostingClassifier(max_iter=2)),
        rf.StackingClassifier(
            [("linear", make_pipeline(LogisticRegression())), ("tree", rf.DecisionTreeClassifier())]
        ),
    ],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::RuntimeWarning")
def test_round_trip_preserves_models_that_save_rejects(model):
    model = clone(model).fit(X, Y)
    assert_array_equal(round_trip(model).predict_proba(X), model.predict_proba(X))


def test_round_trip_preserves_stack_of_text_pipelines():
    texts = ["good film", "bad film"] * 10
    member = make_pipeline(CountVectorizer(), rf.DecisionTreeClassifier())
    stack = rf.StackingClassifier([("text", member)]).fit(texts, [1, 0] * 10)
    loaded = round_trip(stack)
    assert_array_equal(loaded.predict_proba(texts), stack.predict_proba(texts))
    assert loaded.named_estimators_["text"] is loaded.estimators_[0]


def test_round_trip_preserves_search():
    forest = rf.RandomForestClassifier(30, random_state=0)
    search = rf.model_selection.OOBSearch(forest, {"max_depth": [1, 3]}).fit(X, Y)
    loaded = round_trip(search, "sklearn.metrics._scorer._PassthroughScorer")
    assert_array_equal(loaded.predict_proba(X), search.predict_proba(X))


def test_function_parameter_is_audited_by_skops():
    forest = rf.RandomForestClassifier(20, oob_score=balanced_accuracy_score, random_state=0)
    forest.fit(X, Y).description = "set by the user"
    with pytest.raises(UntrustedTypesFoundException, match="balanced_accuracy_score"):
        round_trip(forest)
    loaded = round_trip(forest, "sklearn.metrics._classification.balanced_accuracy_score")
    assert loaded.oob_score is balanced_accuracy_score
    assert loaded.oob_score_ == forest.oob_score_
    assert loaded.description == "set by the user"


def test_file_omits_categories_of_unused_column():
    payload = skops.io.dumps(fit_model("RandomForestClassifier"))
    with zipfile.ZipFile(io.BytesIO(payload)) as archive:
        content = b"".join(map(archive.read, archive.namelist()))
    assert b'"green"' in content
    assert b'"seen"' not in content


@pytest.mark.parametrize(
    ("name", "attribute", "node", "message"),
    [
        ("RandomForestRegressor", "n_features_in_", 2, "feature count"),
        ("RandomForestRegressor", "_model_", 2, "no stored attribute"),
        ("HistGradientBoostingRegressor", "_link", "softmax", "_link"),
        ("HistGradientBoostingRegressor", "_seed", {"external": 9}, "IndexError"),
        ("StackingRegressor", "stack_method_", ["save", "save"], "prediction method"),
    ],
)
def test_inconsistent_fitted_attribute_is_rejected(name, attribute, node, message):
    with pytest.raises(ValueError, match=f"damaged.*{message}"):
        load_edited_state(
            fit_model(name), lambda state: set_stored_attribute(state, attribute, node)
        )


@pytest.mark.parametrize(
    ("attributes", "message"),
    [
        ({"max_depth": -5}, "max_depth"),
        ({MODEL_FILE_KEY: b"\x89R"}, "truncated|not a rustforest"),
        ({"_fitted": 1}, "reserved attribute '_fitted'"),
        ({"_fitted": 1, "__rustforest_pickle__": True}, "reserved attribute '_fitted'"),
        ({"_members": []}, "reserved attribute '_members'"),
        ({"predict": 1}, "reserved attribute 'predict'"),
        ({"oob_score_": 1}, "reserved attribute 'oob_score_'"),
    ],
)
def test_invalid_plain_attribute_is_rejected(attributes, message):
    with pytest.raises(ValueError, match=message):
        load_edited_state(fit_model("ExtraTreesRegressor"), lambda state: state.update(attributes))


def test_fitted_attributes_without_model_file_are_rejected():
    def replace_model_file(state):
        del state[MODEL_FILE_KEY]
        state["stack_method_"] = ["save", "save"]

    with pytest.raises(ValueError, match="reserved attribute 'stack_method_'"):
        load_edited_state(fit_model("StackingRegressor"), replace_model_file)


def test_pickle_state_is_untrusted():
    model = clone(fit_model("DecisionTreeRegressor"))
    with pytest.raises(UntrustedTypesFoundException, match="PickleMarker"):
        load_edited_state(model, lambda state: state.update(model.__reduce_ex__(5)[2]))


@pytest.mark.parametrize("forest_class", [ForestWithLock, ForestWithOwnSetter])
def test_pickle_and_copy_call_subclass_overrides_and_keep_training_state(forest_class):
    forest = forest_class(3, bootstrap="stratified").fit(X, Y)
    assert copy.copy(forest)._fitted is forest._fitted
    pickles = [pickle.dumps(forest, protocol) for protocol in (0, 2, 5)]
    for restored in copy.deepcopy(forest), *map(pickle.loads, pickles):
        assert_array_equal(restored.predict_proba(X), forest.predict_proba(X))
        assert_array_equal(
            np.hstack(restored.estimators_samples_), np.hstack(forest.estimators_samples_)
        )


def test_round_trip_preserves_subclass():
    forest = ForestWithLock(3).fit(X, Y)
    loaded = round_trip(forest, ForestWithLock)
    assert type(loaded) is ForestWithLock
    assert_array_equal(loaded.predict_proba(X), forest.predict_proba(X))


def test_round_trip_preserves_member_of_forest():
    tree = rf.RandomForestClassifier(2).fit(X, Y).estimators_[1]
    assert_array_equal(round_trip(tree).predict_proba(X), tree.predict_proba(X))
