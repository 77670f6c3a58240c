"""scikit-learn's three export functions, and the marks and branch order of all pictures."""

import inspect
import io
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
import sklearn.tree
from matplotlib import pyplot
from scipy import sparse
from sklearn.exceptions import NotFittedError

import rustforest as rf
from rustforest.export import to_graphviz, to_text

from frozen.make import DIRECTORIES

pyplot.switch_backend("agg")
FUNCTIONS = [rf.export_text, rf.export_graphviz, rf.plot_tree]
MARKUP_TEXTS = ['a"]; b [label="c', "<b>bold</b>", r"$\undefined$", "&amp;\\N\\"]
needs_dot = pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    pyplot.close("all")


def fit_tree_pair(task):
    """Return our tree and scikit-learn's, on data whose best splits have no ties."""
    rng = np.random.default_rng(0)
    X = rng.integers(0, 4000, (300, 3)) / [4, 8, 1] + [0, 0, 1e6]
    y = X[:, 0] + 2 * X[:, 1] + X[:, 2] / 4 - 250_000 + rng.normal(size=300)
    if task == "Classifier":
        y = np.array(["low", "middle", "high"])[np.digitize(y, [1200, 1800])]
    name = f"DecisionTree{task}"
    return [getattr(module, name)(max_depth=3).fit(X, y) for module in (rf, sklearn.tree)]


def normalize_graph(graph):
    """Number the nodes of a DOT graph in order of appearance, and format integers as such."""
    # Whether scikit-learn prints a class count as 72 or 72.0 depends on rounding errors.
    graph = re.sub(r"\.0\b", "", graph)
    indices = {}
    pattern = r"^\d+|(?<=-> )\d+"
    return re.sub(pattern, lambda m: str(indices.setdefault(m[0], len(indices))), graph, flags=re.M)


def describe_annotations(annotations):
    return [(annotation.get_text(), annotation.get_position()) for annotation in annotations]


def render_texts(graph):
    svg = subprocess.run(["dot", "-Tsvg"], input=graph.encode(), capture_output=True, check=True)
    elements = ElementTree.fromstring(svg.stdout).findall(".//{*}text")
    return "\n".join(element.text for element in elements)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_signature_matches_sklearn(function):
    def list_parameters(function):
        parameters = inspect.signature(function).parameters.values()
        return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]

    expected = list_parameters(getattr(sklearn.tree, function.__name__))
    # scikit-learn 1.9 lacks the last parameter, fill_colors.
    assert list_parameters(function)[: len(expected)] == expected


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_numeric_tree_output_matches_sklearn(task):
    trees = fit_tree_pair(task)
    reference = trees[1]
    names = {"feature_names": ["a", "b & c", 'd"'], "class_names": ["p", "q", "r"]}
    for tree in trees:
        for options in {}, names | {"max_depth": 1, "show_weights": True, "spacing": 1}:
            assert rf.export_text(tree, **options) == sklearn.tree.export_text(reference, **options)
        html_options = {"special_characters": True, "class_names": True, "rotate": True}
        for options in {}, names | {"filled": True, "max_depth": 1}, html_options:
            expected = sklearn.tree.export_graphviz(reference, **options)
            assert normalize_graph(rf.export_graphviz(tree, **options)) == normalize_graph(expected)
        options = names | {"proportion": True, "max_depth": 2, "label": "root"}
        expected = describe_annotations(sklearn.tree.plot_tree(reference, **options))
        assert describe_annotations(rf.plot_tree(tree, **options)) == expected


def fit_tree_with_shape(class_counts, is_weighted):
    """Return a tree with one output for each class count, where 0 means regression."""
    rng = np.random.default_rng(0)
    row_count = max(150, *class_counts)
    X = rng.integers(0, 1000, (row_count, 3)) / 4
    if class_counts[0]:
        y = np.column_stack([rng.permutation(row_count) % count for count in class_counts])
        tree = rf.DecisionTreeClassifier(max_depth=4, random_state=0)
    else:
        y = rng.normal(size=(row_count, len(class_counts))) * 1e3
        tree = rf.DecisionTreeRegressor(max_depth=4, random_state=0)
    return tree.fit(X, y, sample_weight=rng.uniform(0.2, 2, row_count) if is_weighted else None)


# Long lists of values wrap, and those with more than 1,000 are abbreviated.
@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(
    "class_counts", [[0], [0] * 3, [1], [3], [40], [30, 2], [1001], [130] * 8], ids=str
)
def test_labels_match_sklearn_on_the_same_tree(class_counts, is_weighted):
    tree = fit_tree_with_shape(class_counts, is_weighted)
    reference = getattr(sklearn.tree, type(tree).__name__)()
    for name in ("tree_", "classes_", "n_features_in_"):
        setattr(reference, name, getattr(tree, name, None))
    for options in (
        {},
        {"node_ids": True, "precision": 7, "class_names": True, "special_characters": True},
        {"proportion": True, "label": "root", "leaves_parallel": True, "max_depth": 2},
        {"impurity": False, "label": "none", "precision": 0, "filled": True, "rounded": True},
    ):
        expected = sklearn.tree.export_graphviz(reference, **options)
        if "precision" in options:
            # `tree_` has the thresholds for float64 input, which are slightly above the midpoints.
            pattern = r"(<=|&le;) [\d.]+"
            actual = re.sub(pattern, "", rf.export_graphviz(tree, **options))
            assert actual == re.sub(pattern, "", expected)
        else:
            assert rf.export_graphviz(tree, **options) == expected
    for options in {"decimals": 3}, {"max_depth": 1, "show_weights": True, "decimals": 3}:
        assert rf.export_text(tree, **options) == sklearn.tree.export_text(reference, **options)


def test_export_text_has_no_recursion_limit():
    X = np.eye(1100)
    tree = rf.DecisionTreeRegressor().fit(X, np.arange(len(X)))
    assert tree.get_depth() == len(X) - 1
    assert rf.export_text(tree, max_depth=None).count("value") == len(X)
    assert f"truncated branch of depth {len(X) - 1}\n" in rf.export_text(tree, max_depth=0)


def test_export_text_shows_categories_dates_and_missing_values():
    X = pd.DataFrame(
        {
            "plan": ["free", "free", "pro", "team", "pro", "team"],
            "day": pd.to_datetime(["2024-01-01", "2024-01-04"] * 3),
        }
    )
    tree = rf.DecisionTreeRegressor().fit(X, [0, 1, 9, 9, 9, 9])
    text = rf.export_text(tree, feature_names=X.columns)
    assert re.sub(r" \d\d:\d\d:\d\d", "", text).splitlines() == [
        "|--- plan in {free}",
        "|   |--- day <= 2024-01-02",
        "|   |   |--- value: [0.00]",
        "|   |--- day >  2024-01-02",
        "|   |   |--- value: [1.00]",
        "|--- plan not in {free}",
        "|   |--- value: [9.00]",
    ]
    X = [[1.0], [2.0], [np.nan]]
    tree = rf.DecisionTreeRegressor().fit(X, [0, 9, 9])
    assert "feature_0 >  1.50 or missing" in rf.export_text(tree)
    assert r"x[0] <= 1.5\nand not missing\n" in rf.export_graphviz(tree)
    tree = rf.DecisionTreeRegressor(missing="skip").fit(X, [0, 9, 9])
    assert rf.export_text(tree).startswith("|--- feature_0 <= 1.50\n")
    assert rf.plot_tree(tree)[0].get_text().startswith("x[0] <= 1.5\nsquared_error")


@pytest.mark.parametrize("rare_value", [-7, 7])
def test_yes_branch_is_first_on_either_side_of_the_tree(rare_value):
    X = [["rare"], ["common"], ["common"], ["other"]]
    tree = rf.DecisionTreeRegressor().fit(X, [rare_value, 0, 0, 0])
    assert to_text(tree).startswith(f"|-- x0 in {{rare}}\n|   `-- value = {rare_value}")
    assert re.findall('label=" (yes|no)"', to_graphviz(tree)) == ["yes", "no"]
    x_by_text = {text.get_text(): text.get_position()[0] for text in rf.plot.tree(tree).texts}
    assert x_by_text["yes"] < x_by_text[f"value = {rare_value}\n1 row"] + 1e-9 < x_by_text["no"]
    assert rf.export_text(tree).startswith(
        f"|--- feature_0 in {{rare}}\n|   |--- value: [{rare_value}"
    )
    lines = rf.export_graphviz(tree).splitlines()
    assert f"value = {rare_value}" in lines[4]
    assert lines[5].endswith('labelangle=45, headlabel="True"] ;')
    assert lines[7].endswith('labelangle=-45, headlabel="False"] ;')
    root, first_leaf, *_ = rf.plot_tree(tree)
    assert root.get_text().startswith("x[0] in {rare}\n")
    assert f"value = {rare_value}" in first_leaf.get_text()
    assert first_leaf.get_position()[0] < root.get_position()[0]


def list_marked_features(trees):
    text = "".join(map(to_text, trees))
    return set(re.findall(r"(x\d) .* or missing", text))


def make_data_with_missing(feature):
    rng = np.random.default_rng(feature)
    X = rng.normal(size=(100, 3))
    y = X.sum(axis=1)
    X[::5, feature] = np.nan
    return X, y


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    "name", ["DecisionTreeRegressor", "RandomForestRegressor", "AdaBoostRegressor"]
)
def test_only_features_with_missing_values_are_marked_after_load(name, convert):
    X, y = make_data_with_missing(1)
    stream = io.BytesIO()
    getattr(rf, name)(random_state=0).fit(convert(X), y).save(stream)
    stream.seek(0)
    model = rf.load(stream)
    assert list_marked_features(getattr(model, "estimators_", [model])[:5]) == {"x1"}


def test_marks_follow_merge_warm_start_and_feature_subsets():
    first, second = (
        rf.RandomForestRegressor(2, random_state=seed).fit(*make_data_with_missing(seed))
        for seed in (0, 1)
    )
    assert list_marked_features(rf.merge([first, second]).estimators_) == {"x0", "x1"}
    second.estimators_ = first.estimators_
    assert "x0" in list_marked_features(second.estimators_)
    first.set_params(warm_start=True, n_estimators=4).fit(*make_data_with_missing(2))
    assert list_marked_features(first.estimators_) == {"x0", "x2"}
    bagging = rf.BaggingRegressor(max_features=2, random_state=0).fit(*make_data_with_missing(2))
    for tree, features in zip(bagging.estimators_, bagging.estimators_features_, strict=True):
        assert list_marked_features([tree]) == {f"x{i}" for i in np.flatnonzero(features == 2)}


def test_file_without_the_record_marks_every_feature():
    tree = rf.load(DIRECTORIES[1] / "DecisionTreeRegressor.rf")
    # This column has no missing value in the training data.
    assert re.search("stamp .* or missing", to_text(tree))


@needs_dot
@pytest.mark.parametrize("special_characters", [False, True])
@pytest.mark.parametrize("text", MARKUP_TEXTS)
def test_graphviz_renders_user_text_literally(text, special_characters):
    options = {"feature_names": [text], "class_names": [text] * 2, "fontname": text}
    for module in rf, sklearn.tree:
        tree = module.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
        graph = rf.export_graphviz(tree, special_characters=special_characters, **options)
        # The font's name is only checked for the syntax of the graph.
        subprocess.run(["dot", "-Tcanon"], input=graph.encode(), capture_output=True, check=True)
        options_without_font = options | {"fontname": "helvetica"}
        graph = rf.export_graphviz(
            tree, special_characters=special_characters, **options_without_font
        )
        assert render_texts(graph).count(text) == 4
    tree = rf.DecisionTreeClassifier().fit([[text], ["b"], ["b"]], [0, 1, 1])
    assert text in render_texts(rf.export_graphviz(tree, special_characters=special_characters))


@pytest.mark.parametrize("module", [rf, sklearn.tree])
def test_plot_tree_does_not_parse_mathtext(module):
    text = r"$\undefined$"
    tree = module.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    annotations = rf.plot_tree(tree, feature_names=[text], class_names=[text] * 2)
    annotations[0].figure.savefig(io.BytesIO())
    assert annotations[0].get_text().count(text) == 2


def test_export_graphviz_writes_to_a_path_or_a_file_object(tmp_path):
    tree = rf.DecisionTreeRegressor().fit([[0]], [1])
    stream = io.StringIO()
    assert rf.export_graphviz(tree, stream) is None
    rf.export_graphviz(tree, str(tmp_path / "tree.dot"))
    assert stream.getvalue() == (tmp_path / "tree.dot").read_text() == rf.export_graphviz(tree)


@pytest.mark.parametrize("function", FUNCTIONS)
def test_invalid_arguments_are_rejected(function):
    with pytest.raises(NotFittedError):
        function(rf.DecisionTreeRegressor())
    with pytest.raises(TypeError, match="single rustforest tree"):
        function(rf.RandomForestRegressor(2).fit([[0], [1]], [0, 1]))
    tree = rf.DecisionTreeRegressor().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="must contain 1 elements, got 2"):
        function(tree, feature_names=["a", "b"])
    with pytest.raises(ValueError, match="max_depth"):
        function(tree, max_depth=-1)
    classifier = rf.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    with pytest.raises(ValueError, match="class_names must contain 2 elements, got 1"):
        function(classifier, class_names=["a"])
