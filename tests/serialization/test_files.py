"""Saving and loading."""

import ast
import copy
import datetime as dt
import enum
import gzip
import io
import json
import os
import pickle
import stat
from collections import deque
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.metrics import f1_score

import rustforest as rf
from rustforest._serialization import container, registry, stored_names

from frozen.make import fit_model, list_estimator_names
from support import edge_case_data

X, TARGET, LABELS = edge_case_data.make_table(120)
X_NEW = edge_case_data.make_new_rows()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.rf"


@pytest.fixture(scope="module")
def forest():
    weights = {edge_case_data.LABELS[0]: 2.0}
    parameters = {"bootstrap": "stratified", "class_weight": weights, "max_depth": 3}
    model = rf.RandomForestClassifier(20, random_state=np.random.RandomState(0), **parameters)
    return model.set_params(oob_score=True).fit(X, LABELS)


def save_and_load(model, path, **options):
    model.save(path, **options)
    return rf.load(path)


def test_round_trip_preserves_parameters_attributes_and_predictions(forest, path):
    loaded = save_and_load(forest, str(path), training_state=True)
    assert type(loaded) is rf.RandomForestClassifier
    assert vars(loaded).keys() == vars(forest).keys() - set(forest._cache_names)
    assert_array_equal(loaded.predict_proba(X_NEW), forest.predict_proba(X_NEW))
    for name in "classes_", "feature_names_in_", "oob_decision_function_", "feature_importances_":
        assert_array_equal(getattr(loaded, name), getattr(forest, name), strict=True)
    assert_array_equal(loaded.estimators_samples_[3], forest.estimators_samples_[3])
    assert loaded.class_weight == forest.class_weight
    assert loaded.random_state.rand() == copy.deepcopy(forest.random_state).rand()


def test_warm_start_of_a_loaded_forest_matches_the_original(path):
    model = rf.ExtraTreesRegressor(3, warm_start=True, random_state=0).fit(X, TARGET)
    extended_models = [
        estimator.set_params(n_estimators=5).fit(X, TARGET)
        for estimator in (save_and_load(model, path), model)
    ]
    assert_array_equal(*(extended.predict(X_NEW) for extended in extended_models))


def test_round_trip_preserves_a_tree_from_a_forest(forest, path):
    member = forest.estimators_[1]
    assert_array_equal(save_and_load(member, path).predict(X_NEW), member.predict(X_NEW))


@pytest.mark.parametrize(
    "labels",
    [
        np.array([True, False]),
        np.array([-1, 2], dtype=">i2"),
        np.array([1, 2**64 - 1], dtype=np.uint64),
        np.array([1, 2], dtype=np.float16),
        np.array(["", "é\0😀"]),
        np.array([b"\xff", b"a"]),
        np.array(["a", "b"], dtype="T"),
        np.array(["2020", "2021"], dtype="M8[ns]"),
        np.array([1, 2], dtype="m8[D]"),
        np.array(["\ud800", "b"], dtype=object),
        np.array([1, 2**80], dtype=object),
        np.array([Fraction(1, 3), Fraction(2)]),
        np.array([Decimal(1), Decimal("2.0")]),
        np.array([dt.date(2020, 1, 1), dt.date(1, 1, 1)]),
        np.array([dt.datetime(2020, 1, day, tzinfo=dt.UTC) for day in (1, 2)]),
        np.array([pd.Timestamp(day, tz="Europe/Paris") for day in ("2020-01-01", "2020-07-01")]),
        np.array([dt.timedelta(-1), dt.timedelta(0, 0, 1)]),
    ],
    ids=lambda labels: f"{labels.dtype}-{type(labels[0]).__name__}",
)
def test_round_trip_preserves_labels_of_any_type(labels, path):
    rows = [[0], [1]] * 3
    model = rf.DecisionTreeClassifier().fit(rows, np.tile(labels, 3))
    assert save_and_load(model, path).predict(rows).tolist() == model.predict(rows).tolist()


def test_round_trip_preserves_numpy_and_pandas_parameters(path):
    model = rf.DecisionTreeClassifier(
        class_weight=[{np.int64(0): np.float32(2)}, {True: 0.5}],
        categorical_features=pd.Index([edge_case_data.TEXT_COLUMN, edge_case_data.CATEGORY_COLUMN]),
        max_depth=np.uint8(3),
    ).fit(X, np.c_[TARGET > 3, TARGET > 2].astype(int))
    loaded = save_and_load(model, path)
    assert repr(loaded.class_weight) == repr(model.class_weight)
    assert loaded.categorical_features.tolist() == [
        edge_case_data.TEXT_COLUMN,
        edge_case_data.CATEGORY_COLUMN,
    ]


class Criterion(enum.StrEnum):
    POISSON = "poisson"


class Depth(enum.IntEnum):
    SHALLOW = 2


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("interaction_cst", [{0, 1}, {2}], [{0, 1}, {2}]),
        ("interaction_cst", (frozenset({0, 3}), [1]), (frozenset({0, 3}), [1])),
        ("interaction_cst", [{np.int64(2), np.int8(0)}], [{0, 2}]),
        ("interaction_cst", [range(2), deque([3])], [[0, 1], [3]]),
        ("interaction_cst", [{0: "a", 2: "b"}.keys()], [{0, 2}]),
        ("loss", Criterion.POISSON, "poisson"),
        ("max_depth", Depth.SHALLOW, 2),
    ],
)
def test_every_parameter_value_that_fit_accepts_is_saved(name, value, expected, path):
    model = rf.HistGradientBoostingRegressor(max_iter=2, **{name: value}).fit(X, np.abs(TARGET))
    loaded = save_and_load(model, path)
    assert getattr(loaded, name) == expected
    assert type(getattr(loaded, name)) is type(expected)
    assert_array_equal(loaded.predict(X_NEW), model.predict(X_NEW))


def test_file_does_not_depend_on_the_iteration_order_of_a_set():
    model = rf.HistGradientBoostingRegressor(max_iter=1).fit(np.eye(9), np.arange(9))
    files = [io.BytesIO(), io.BytesIO()]
    # 0 and 8 collide in a small hash table, so the insertion order decides the iteration order.
    for file, indices in zip(files, ([0, 8], [8, 0]), strict=True):
        model.set_params(interaction_cst=[set(indices)]).save(file)
    assert files[0].getvalue() == files[1].getvalue()


@pytest.mark.parametrize("name", list_estimator_names())
def test_every_fitted_attribute_has_a_stored_name(name, path):
    model = fit_model(name)
    loaded = save_and_load(model, path, training_state=True)
    assert vars(loaded).keys() == vars(model).keys() - set(model._cache_names)


def test_save_omits_attributes_that_the_user_added(path):
    model = rf.DecisionTreeRegressor().fit(X, TARGET)
    model.training_table_ = ["confidential"]
    assert not hasattr(save_and_load(model, path), "training_table_")


def test_stored_names_are_independent_of_attribute_names(forest, path, monkeypatch):
    forest.save(path)
    expected = path.read_bytes()
    renamed = copy.copy(forest)
    renamed._a_tree_index = vars(renamed).pop("_next_tree_index")
    attributes = stored_names.ESTIMATOR_ATTRIBUTES["RandomForestClassifier"]
    monkeypatch.setitem(attributes, "_next_tree", "_a_tree_index")
    assert save_and_load(renamed, path)._a_tree_index == 20
    assert path.read_bytes() == expected


def test_format_specification_lists_every_stored_name():
    specification = (Path(__file__).parents[2] / "docs" / "format.md").read_text()
    stored_classes = registry.ESTIMATORS.by_name | registry.RECORDS.by_name
    names = {
        name
        for stored_class in stored_classes.values()
        for name in (stored_class.name, *stored_class.attributes)
    }
    assert "_model" in names
    assert [name for name in sorted(names) if f"`{name}`" not in specification] == []


def test_serialization_package_imports_no_estimator():
    imported_modules = {
        node.module or alias.name
        for source_path in Path(container.__file__).parent.glob("*.py")
        for node in ast.walk(ast.parse(source_path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.level == 2
        for alias in node.names
    }
    assert imported_modules == {"_core", "_threads", "_types"}


def test_file_object_holds_the_same_bytes_as_a_path(forest, path):
    stream = io.BytesIO()
    forest.save(stream)
    forest.save(path)
    assert stream.getvalue() == path.read_bytes()


def test_file_object_is_used_from_its_position_and_stays_open(forest, path):
    tree = rf.DecisionTreeRegressor().fit(X, TARGET)
    with gzip.open(path, "wb") as stream:
        forest.save(stream)
        tree.save(stream)
        stream.write(b"trailer")
    with gzip.open(path) as stream:
        for model in forest, tree:
            assert_array_equal(rf.load(stream).predict(X_NEW), model.predict(X_NEW))
        assert stream.read() == b"trailer"


class PartialStream(io.BytesIO):
    """Transfers at most 7 bytes per call, as a pipe may."""

    def read(self, size):
        return super().read(min(size, 7))

    def write(self, data):
        return super().write(data[:7])


def test_partial_reads_and_writes_are_resumed(forest):
    stream = PartialStream()
    forest.save(stream)
    stream.seek(0)
    assert_array_equal(rf.load(stream).predict(X_NEW), forest.predict(X_NEW))


def test_invalid_file_arguments_are_rejected(forest):
    for function in forest.save, rf.load:
        with pytest.raises(TypeError, match="text mode"):
            function(io.StringIO())
        with pytest.raises(TypeError, match="path or a binary file object, got NoneType"):
            function(None)
    with pytest.raises(TypeError, match=r"Wrap it in io\.BytesIO"):
        rf.load(container.MAGIC)
    with pytest.raises(ValueError, match="The BytesIO object is truncated"):
        rf.load(io.BytesIO(container.MAGIC))
    with pytest.raises(TypeError, match="training_state must be True or False"):
        forest.save(io.BytesIO(), training_state="no")


def test_pickles_and_copies_hold_the_same_tree_bytes(forest, path):
    tree_bytes = forest._fitted.trees.to_bytes(1)
    forest.save(path)
    joblib.dump(forest, dumped := io.BytesIO())
    assert all(
        tree_bytes in content
        for content in (path.read_bytes(), pickle.dumps(forest), dumped.getvalue())
    )
    assert copy.deepcopy(forest)._fitted.trees.to_bytes(1) == tree_bytes


def test_saving_a_loaded_model_gives_identical_bytes(forest, path):
    loaded = save_and_load(forest, path)
    first = path.read_bytes()
    assert len(loaded.estimators_) == 20
    loaded.save(path)
    assert path.read_bytes() == first


class Subclass(rf.DecisionTreeRegressor):
    pass


def test_save_rejects_code_and_names_the_attribute(path):
    scored = rf.RandomForestClassifier(30, oob_score=f1_score, random_state=0).fit(X, TARGET > 3)
    with pytest.raises(ValueError, match=r"RandomForestClassifier\.oob_score, which is f1_score"):
        scored.save(path)
    with pytest.raises(TypeError, match=r"test_files\.Subclass"):
        Subclass().fit(X, TARGET).save(path)
    with pytest.raises(ValueError, match=r"would not load again.*max_depth"):
        rf.DecisionTreeRegressor().fit(X, TARGET).set_params(max_depth="deep").save(path)
    with pytest.raises(NotFittedError):
        rf.DecisionTreeRegressor().save(path)
    assert not list(path.parent.iterdir())


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_failed_save_preserves_the_existing_file(forest, path, monkeypatch, error):
    def raise_error(descriptor):
        raise error

    path.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_error)
    with pytest.raises(error):
        forest.save(path)
    assert [file.read_bytes() for file in path.parent.iterdir()] == [b"old"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_save_preserves_symlinks_and_permissions(forest, path):
    path.touch(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    forest.save(link)
    assert link.is_symlink()
    assert stat.S_IMODE(path.stat().st_mode) == 0o600
    assert rf.load(path).n_estimators_ == 20


def test_save_error_names_the_path(forest, path):
    with pytest.raises(FileNotFoundError, match="inner"):
        forest.save(path / "inner")
    with pytest.raises(OSError, match="not a regular file"):
        forest.save(path.parent)


def test_load_reports_the_type_of_corruption(path, monkeypatch):
    model = rf.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    model.save(path)
    content = path.read_bytes()
    flipped = [
        content[:index] + bytes([content[index] ^ 4]) + content[index + 1 :]
        for index in range(len(content))
    ]
    monkeypatch.setattr(container, "VERSION", container.VERSION + 1)
    model.save(path)
    monkeypatch.undo()
    for message, files in {
        "is newer": [path.read_bytes()],
        "is truncated": [content[:index] for index in range(0, len(content), 5)],
        "is damaged": [*flipped[8:40], *flipped[40::5], content + b"\0"],
        "is not a rustforest model": [*flipped[:8], b"a,b\n"],
        "looks like a pickle": [pickle.dumps(model)],
    }.items():
        for data in files:
            path.write_bytes(data)
            with pytest.raises(ValueError, match=message):
                rf.load(path)


@pytest.fixture
def editable_file(forest, path, monkeypatch):
    """Return the forest's header, its blobs, and a function that loads a modified header."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
    forest.save(path, training_state=True)
    contents = container.read_container(path)

    def load(content, data=contents.blobs):
        container.write_container(path, json.dumps(content).encode(), [data])
        return rf.load(path)

    return json.loads(contents.header), bytes(contents.blobs), load


def make_array_node(dtype, shape, size=0):
    return {"array": {"dtype": dtype, "shape": shape, "order": "C", "size": size}}


def make_estimator_node(name, **parameters):
    return {"estimator": {"class": name, "parameters": parameters, "fitted": {}}}


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("a_", make_estimator_node("load", path="x"), "unknown class"),
        ("a_", make_estimator_node("os.system"), "unknown class"),
        ("a_", make_array_node("|O", [1], 8), "unsupported dtype"),
        ("a_", make_array_node("<M8[0s]", [1], 8), "unsupported dtype"),
        ("a_", make_array_node("<f8", [2**40]), "shape"),
        ("a_", make_array_node("<f8", [2**40, 0]), "shape"),
        ("a_", make_array_node("<f8", [1], 2**40), "past the end"),
        ("a_", {"dict": [[index * (2**61 - 1), 0] for index in range(99)]}, "keys"),
        ("a_", {"set": [index * (2**61 - 1) for index in range(99)]}, "keys"),
        ("a_", {"fraction": "1e999999999"}, "invalid literal"),
        ("_bootstrap_digest", "00", "bootstrap does not match"),
        ("a_", {"same": 10**6}, "out of range"),
        ("predict", 1, "no stored attribute 'predict'"),
        ("_members", [], "no stored attribute '_members'"),
        ("max_depth", 1, "no stored attribute 'max_depth'"),
        ("n_features_in_", 5, "feature count"),
        ("_rows", 2**40, "row count"),
        ("_merged_columns", ["a"], "wrong type"),
    ],
)
def test_load_rejects_an_invalid_attribute(editable_file, name, value, message):
    content, _, load = editable_file
    content["model"]["estimator"]["fitted"][name] = value
    with pytest.raises(ValueError, match=f"is damaged.*{message}"):
        load(content)


def test_load_rejects_a_split_on_an_unknown_category(editable_file):
    content, _, load = editable_file
    schema = content["model"]["estimator"]["fitted"]["_schema"]["record"]["fields"]
    del schema["types"]["dict"][0][1]["record"]["fields"]["categories"]["tuple"][1:]
    with pytest.raises(ValueError, match="a split uses a category"):
        load(content)


def test_load_rejects_exponential_reference_expansion(editable_file):
    content, _, load = editable_file
    doubling_nodes = [
        make_estimator_node("DecisionTreeRegressor", max_depth=[{"same": index}] * 2)
        for index in range(60)
    ]
    content["model"] = [make_estimator_node("DecisionTreeRegressor"), *doubling_nodes]
    with pytest.raises(ValueError, match="references expand"):
        load(content)


def test_load_rejects_deep_nesting(path):
    container.write_container(path, b"[" * 10**6, [])
    with pytest.raises(ValueError, match="is damaged"):
        rf.load(path)


def test_load_attributes_an_unknown_name_to_a_newer_release(editable_file):
    content, _, load = editable_file
    content["written_by"] = "99.0.0"
    assert load(content).n_estimators_ == 20
    content["model"]["estimator"]["parameters"]["novelty"] = 1
    with pytest.raises(ValueError, match=r"99\.0\.0, which is newer.*novelty"):
        load(content)


@pytest.mark.parametrize("estimator_class", [rf.BaggingClassifier, rf.AdaBoostClassifier])
def test_save_rejects_an_ensemble_of_other_estimators(estimator_class, path):
    model = estimator_class(rf.RandomForestClassifier(2), n_estimators=2).fit(
        [[0], [1]] * 9, [0, 1] * 9
    )
    with pytest.raises(TypeError, match="estimator is a RandomForestClassifier"):
        model.save(path)
    assert not path.exists()
