"""Model files of every format version, unmodified and with random mutations."""

import copy
import io
import json
import os
import tracemalloc
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose

import rustforest as rf
from rustforest._serialization import container

from frozen.make import (
    DIRECTORIES,
    compute_predictions,
    list_estimator_names,
    make_training_data,
)

FROZEN_FILES = [
    pytest.param(version, path, id=f"v{version}-{path.stem}")
    for version, directory in DIRECTORIES.items()
    for path in sorted(directory.glob("*.rf"))
]
REPLACEMENT_NODES = [None, True, -1, 0, 1, 2**31, 2**70, 0.5, "", "x", [], [[]], {}, {"same": 0}]


def load_modified(header, blobs, version):
    """Load a header and blobs from a container with valid checksums."""
    stream = io.BytesIO()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(container, "VERSION", version)
        container.write_container(stream, json.dumps(header).encode(), [blobs])
    stream.seek(0)
    return rf.load(stream)


def test_every_estimator_has_a_file_of_the_current_version():
    names = sorted(path.stem for path in DIRECTORIES[container.VERSION].glob("*.rf"))
    assert names == sorted(list_estimator_names()), "Run tests/frozen/make.py."


@pytest.mark.parametrize(("version", "path"), FROZEN_FILES)
def test_frozen_file_reproduces_its_predictions(version, path, tmp_path):
    assert container.read_container(path).version == version
    model = rf.load(path)
    assert type(model) is getattr(rf, path.stem)
    predictions = compute_predictions(model, version)
    for method, expected in json.loads(path.with_suffix(".json").read_text()).items():
        if isinstance(expected[0], str):
            assert predictions[method] == expected
        else:
            # Exponentials and matrix products differ in their last bit between machines.
            assert_allclose(predictions[method], expected, rtol=1e-12)
    for training_state in False, True:
        model.save(tmp_path / "model.rf", training_state=training_state)
        assert compute_predictions(rf.load(tmp_path / "model.rf"), version) == predictions


@pytest.mark.parametrize(
    ("version", "name"),
    [
        (1, "RandomForestClassifier"),
        (1, "RandomForestRegressor"),
        (1, "BalancedRandomForestClassifier"),
        (1, "BaggingRegressor"),
        (2, "RandomForestClassifier"),
        (2, "BaggingRegressor"),
    ],
)
def test_frozen_training_state_redraws_the_samples_of_the_trees(version, name):
    model = rf.load(DIRECTORIES[version] / f"{name}.rf")
    X, y = make_training_data(model, version)
    for tree, sample in zip(model.estimators_, model.estimators_samples_, strict=True):
        leaf_counts = np.bincount(
            tree._fitted.trees.apply(model._encode_table(X, model._fitted.schema), 0)[
                np.unique(sample), 0
            ]
        )
        leaves = np.flatnonzero(leaf_counts)
        assert (
            leaf_counts[leaves].tolist()
            == tree._fitted.trees.get_tree_arrays(0)["row_count"][leaves].tolist()
        )
    if "Forest" in name:
        result = rf.inspection.oob_permutation_importance(model, X, y, random_state=0)
        assert np.isfinite(result.importances_mean).all()


def test_warm_start_restores_the_training_state_of_a_resaved_version_1_forest(tmp_path):
    original = rf.load(DIRECTORIES[1] / "RandomForestRegressor.rf")
    original.save(tmp_path / "model.rf")
    model = rf.load(tmp_path / "model.rf").set_params(warm_start=True, n_estimators=4)
    model.fit(*make_training_data(model, 1))
    assert model.estimators_samples_[0].tolist() == original.estimators_samples_[0].tolist()


def test_version_1_file_keeps_attributes_that_the_user_added():
    contents = container.read_container(DIRECTORIES[1] / "RandomForestRegressor.rf")
    header = json.loads(contents.header)
    state = header["model"]["estimator"]["fitted"]
    state["note"] = {"tuple": ["release", 7]}
    assert load_modified(header, contents.blobs, 1).note == ("release", 7)
    for name in "predict", "max_depth", "_members", "__class__":
        header["model"]["estimator"]["fitted"] = state | {name: 1}
        with pytest.raises(ValueError, match=f"reserved attribute '{name}'"):
            load_modified(header, contents.blobs, 1)


def iterate_positions(node):
    """Yield each (container, key) pair of a JSON node, but only a fifth of the parameters."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            positions = list(iterate_positions(node[key]))
            yield from positions[::5] if key == "parameters" else positions


def mutate_contents(contents, rng):
    header = json.loads(contents.header)
    blobs = bytearray(contents.blobs)
    positions = list(iterate_positions(header))
    node, key = positions[rng.integers(len(positions))]
    match rng.integers(4):
        case 0:
            del node[key]
        case 1:
            source_node, source_key = positions[rng.integers(len(positions))]
            node[key] = copy.deepcopy(source_node[source_key])
        case 2:
            node[key] = REPLACEMENT_NODES[rng.integers(len(REPLACEMENT_NODES))]
        case 3:
            blobs[rng.integers(len(blobs))] = rng.integers(256)
    return header, blobs


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("version", "path"), FROZEN_FILES)
def test_mutated_file_is_rejected_or_predicts(version, path):
    rng = np.random.default_rng(zlib.crc32(path.stem.encode()))
    contents = container.read_container(path)
    outcomes = set()
    for _ in range(int(os.environ.get("RUSTFOREST_MUTATIONS", 40))):
        header, blobs = mutate_contents(contents, rng)
        # This bounds the Python decoder. The Rust tests of `format` bound the tree reader.
        tracemalloc.start()
        try:
            model = load_modified(header, blobs, version)
        except ValueError:
            outcomes.add("rejected")
            continue
        finally:
            peak_size = tracemalloc.get_traced_memory()[1]
            tracemalloc.stop()
            assert peak_size < 5e6
        try:
            assert len(compute_predictions(model, version)["predict"]) == 12
            outcomes.add("predicts")
        except ValueError:
            # The mutated schema may describe other columns than the table has.
            outcomes.add("rejects input")
    assert outcomes >= {"rejected", "predicts"}
