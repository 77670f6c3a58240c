"""`rustforest.merge` against the predictions of the separate forests."""

import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

import rustforest
from rustforest import (
    BalancedRandomForestClassifier,
    DecisionTreeClassifier,
    ExtraTreesRegressor,
    RandomForestClassifier,
    RandomForestQuantileRegressor,
    RandomForestRegressor,
    merge,
)


def make_table(seed, category_codes, row_count=400):
    """Return a table with missing values, and a target that depends on both of its columns."""
    rng = np.random.default_rng(seed)
    codes = rng.choice(category_codes, row_count)
    X = pd.DataFrame(
        {"town": [f"t{code:03}" for code in codes], "size": rng.normal(size=row_count)}
    )
    target = codes * 7 % 5 + X["size"].to_numpy()
    return X.mask(rng.random(X.shape) < 0.1), target


def predict_aligned_probabilities(forest, X, classes):
    probabilities = pd.DataFrame(forest.predict_proba(X), columns=forest.classes_)
    return probabilities.reindex(columns=classes, fill_value=0.0).to_numpy()


X, TARGET = make_table(0, range(12))
LABELS = np.where(TARGET > 2, "high", "low")


@pytest.mark.parametrize("missing", ["learn", "impute", "skip"])
@pytest.mark.parametrize("category_count", [8, 30, 120])
def test_merged_trees_predict_as_in_their_source_forests(missing, category_count):
    forests = []
    for seed, class_names in enumerate([["b", "d"], ["a", "c", "d"], ["cat", "e"]]):
        X_part, target = make_table(seed, range(seed, category_count, seed + 1))
        labels = np.array(class_names)[target.astype(int) % len(class_names)]
        forest = RandomForestClassifier(3 + seed, missing=missing, random_state=seed, max_depth=6)
        forests.append(forest.fit(X_part, labels))
    X_new, _ = make_table(9, range(category_count + 3))
    merged = merge(iter(forests))
    classes = ["a", "b", "c", "cat", "d", "e"]
    assert merged.classes_.tolist() == classes
    assert merged.n_estimators == merged.n_estimators_ == len(merged.estimators_) == 12
    assert_array_equal(merged.apply(X_new), np.hstack([forest.apply(X_new) for forest in forests]))
    expected = (
        sum(
            source.n_estimators * predict_aligned_probabilities(source, X_new, classes)
            for source in forests
        )
        / 12
    )
    assert_allclose(merged.predict_proba(X_new), expected, atol=1e-12)


def test_merged_regressors_are_weighted_by_tree_count():
    first = RandomForestRegressor(2, monotonic_cst=[0, 1]).fit(*make_table(1, range(5, 40)))
    second = ExtraTreesRegressor(6).fit(*make_table(2, range(9)))
    merged = merge([first, second])
    assert type(merged) is RandomForestRegressor
    assert_allclose(merged.predict(X), (first.predict(X) + 3 * second.predict(X)) / 4)


def test_classes_are_aligned_in_each_output():
    y = np.stack([TARGET > 1, TARGET > 3], axis=1).astype(int)
    first = RandomForestClassifier(2).fit(X, y * 2)
    second = RandomForestClassifier(2).fit(X, y + np.array([1, 5]))
    merged = merge([first, second])
    assert [classes.tolist() for classes in merged.classes_] == [[0, 1, 2], [0, 2, 5, 6]]
    expected = np.hstack([first.predict_proba(X)[1], second.predict_proba(X)[1]]) / 2
    assert_allclose(merged.predict_proba(X)[1], expected)


@pytest.mark.parametrize("bootstrap", [True, False])
def test_quantile_forests_merge_only_with_same_training_rows(bootstrap, tmp_path):
    def create_forest(tree_count, seed):
        parameters = {"bootstrap": bootstrap, "max_features": 1, "max_depth": 4}
        return RandomForestQuantileRegressor(tree_count, random_state=seed, **parameters)

    forests = [create_forest(2, 0).fit(X, TARGET), create_forest(3, 1).fit(X, TARGET)]
    merge(forests).save(tmp_path / "model")
    merged = rustforest.load(tmp_path / "model")
    order = np.argsort(TARGET)
    leaves = np.hstack([source.apply(X) for source in forests])[order]
    is_in_same_leaf = leaves[0] == leaves
    cumulative_weights = np.cumsum((is_in_same_leaf / is_in_same_leaf.sum(axis=0)).mean(axis=1))
    expected = TARGET[order][np.searchsorted(cumulative_weights, [0.213, 0.777])]
    assert_array_equal(merged.predict(X.iloc[order[:1]], quantiles=[0.213, 0.777]), [expected])
    for incompatible in (
        create_forest(1, 2).fit(X[1:], TARGET[1:]),
        RandomForestRegressor(1).fit(X, TARGET),
    ):
        with pytest.raises(ValueError, match="same training rows, and forest 1"):
            merge([forests[0], incompatible])


def test_balanced_and_auto_sized_forests_merge():
    first = BalancedRandomForestClassifier("auto", max_depth=2, random_state=0).fit(X, LABELS)
    merged = merge([first, BalancedRandomForestClassifier(2, sampling="smote").fit(X, LABELS)])
    assert merged.n_estimators == merged.predict_votes(X[:1]).sum() == first.n_estimators_ + 2


def test_merge_drops_oob_attributes_and_preserves_inputs():
    forests = [RandomForestClassifier(30, oob_score=True, random_state=seed) for seed in (0, 1)]
    merged = merge([forest.fit(X, LABELS) for forest in forests])
    assert not [name for name in vars(merged) if name.startswith("oob_") and name.endswith("_")]
    assert (forests[0].n_estimators, len(forests[0].estimators_)) == (30, 30)
    assert forests[0].oob_score_ > 0.7
    assert_array_equal(merged.estimators_samples_[30], forests[1].estimators_samples_[0])


def test_estimators_samples_is_absent_after_merging_different_data():
    merged = merge([RandomForestRegressor(2).fit(*make_table(seed, range(5))) for seed in (0, 1)])
    assert not hasattr(merged, "estimators_samples_")


def test_merge_warns_only_for_duplicate_trees():
    small, large = (
        RandomForestRegressor(tree_count, random_state=0).fit(X, TARGET) for tree_count in (3, 5)
    )
    with pytest.warns(UserWarning, match="3 of the 8 merged trees are copies"):
        merge([small, large])
    stumps = [RandomForestRegressor(3, max_depth=1, random_state=0) for _ in range(2)]
    with warnings.catch_warnings(action="error"):
        merge([forest.fit(*make_table(seed, range(12))) for seed, forest in enumerate(stumps)])


def test_merged_forest_supports_save_and_warm_start(tmp_path):
    forests = [
        RandomForestRegressor(2 + seed, random_state=seed).fit(*make_table(seed, [seed, 5]))
        for seed in (0, 1)
    ]
    merged = merge(forests)
    merged.save(tmp_path / "model")
    assert_array_equal(rustforest.load(tmp_path / "model").predict(X), merged.predict(X))
    merged.set_params(warm_start=True, n_estimators=9).fit(X, TARGET)
    assert len({tree.random_state for tree in merged.estimators_}) == 9


@pytest.mark.parametrize(
    ("other_X", "y", "message"),
    [
        (X.rename(columns={"size": "area"}), LABELS, r"has the columns \['area', 'size'\]"),
        (X[["size", "town"]], LABELS, "different order"),
        (np.zeros((len(X), 3)), LABELS, "2 and 3 columns"),
        (X.assign(town=1.5), LABELS, "'town' holds categories that are text in one, and numbers"),
        (X.assign(town=pd.Categorical([1] * len(X))), LABELS, "and categories that are numbers"),
        (X.assign(size=pd.Timestamp(0)), LABELS, "'size' holds numbers in one, and dates"),
        (X, TARGET > 2, "classes are of different types"),
        (X, np.stack([LABELS, LABELS], axis=1), "1 and 2 outputs"),
    ],
)
def test_incompatible_forests_raise(other_X, y, message):
    forests = [RandomForestClassifier(1).fit(X, LABELS), RandomForestClassifier(1).fit(other_X, y)]
    with pytest.raises(ValueError, match=message):
        merge(forests)


def test_invalid_forest_list_raises():
    forest = RandomForestClassifier(1).fit(X, LABELS)
    for forests, error, message in [
        ([], ValueError, "at least one"),
        (forest, TypeError, "a list of forests"),
        ([forest, RandomForestRegressor(1).fit(X, TARGET)], ValueError, "other a regressor"),
        ([forest, DecisionTreeClassifier().fit(X, LABELS)], TypeError, "item 1 is a"),
        ([sklearn.ensemble.RandomForestClassifier()], TypeError, "from_sklearn"),
        ([forest, RandomForestClassifier()], NotFittedError, "not fitted"),
    ]:
        with pytest.raises(error, match=message):
            merge(forests)
