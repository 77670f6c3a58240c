"""Trees as text and as Graphviz drawings."""

import datetime as dt
import re
import shutil
import subprocess
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import rustforest as rf
from rustforest.export import to_graphviz, to_text

from support import edge_case_data


def evaluate_condition(condition, row):
    """Parse one exported split condition and evaluate it for `row`."""
    name, relation, operand, or_missing = re.fullmatch(
        r"(\w+) (<=|>|in|not in|is) (.+?)( or missing)?", condition
    ).groups()
    value = row[name]
    if relation == "is":
        return pd.isna(value) == (operand == "missing")
    if pd.isna(value):
        return bool(or_missing)
    if relation.endswith("in"):
        return (value in operand[1:-1].split(", ")) == (relation == "in")
    threshold = pd.Timestamp(operand) if name == "when" else float(operand)
    return (value <= threshold) == (relation == "<=")


def predict_from_text(text, row):
    depth = 0
    for line in text.splitlines():
        indent, _, rule = line.partition("-- ")
        if len(indent) // 4 == depth:
            if rule.startswith("value = "):
                return float(rule.split()[2])
            depth += evaluate_condition(rule, row)
    raise AssertionError("no rule applies")


@pytest.mark.parametrize("missing", ["learn", "impute"])
def test_exported_rules_reproduce_predictions(missing):
    frame, target, _ = edge_case_data.make_table(200)
    frame, new_frame = (
        table.drop(columns=edge_case_data.TEXT_COLUMN).rename(
            columns={edge_case_data.NUMERIC_COLUMN: "cost"}
        )
        for table in (frame, edge_case_data.make_new_rows()[:100])
    )
    new_frame["cost"] += 0.001
    new_frame["when"] += pd.Timedelta(hours=1)
    tree = rf.DecisionTreeRegressor(missing=missing, random_state=0).fit(frame, target)
    text = to_text(tree, precision=17)
    assert " in {" in text
    assert [predict_from_text(text, row) for row in new_frame.to_dict("records")] == tree.predict(
        new_frame
    ).tolist()


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([1.9, 3.0], "x <= 2.45"),
        ([-1.0, 1.0], "x <= 0"),
        ([1e-30, 3e-30], "x <= 2e-30"),
        ([100_000, 200_000], "x <= 150000"),
        ([1.7e9, 1.7e9 + 1], "x <= 1700000000.5"),
        ([1.0, np.nan], "x is present"),
        ([dt.timedelta(seconds=-1), dt.timedelta(seconds=-3)], "x <= -0:00:02"),
        (pd.to_datetime(["2020-01-01 00:00:01", "2020-01-01 00:00:03"], utc=True), ":02 UTC"),
        (pd.Categorical([10, 20]), "0}"),
    ],
)
def test_threshold_is_shortest_text_that_separates_values(values, expected):
    tree = rf.DecisionTreeRegressor().fit(pd.DataFrame({"x": values}), [0, 1])
    assert to_text(tree, show_missing=False).splitlines()[0].endswith(expected)


def test_member_text_shows_forest_feature_names_and_truncation():
    frame = pd.DataFrame({"size": range(8)})
    y = np.c_[list("aaabbcca"), list("nnnnnnyy")]
    tree = rf.RandomForestClassifier(1, bootstrap=False).fit(frame, y).estimators_[0]
    assert "size <= " in to_text(tree)
    assert to_text(tree, max_depth=0) == (
        f"class 0 = a, 50%; class 1 = n, 75% (8 rows, {tree.get_n_leaves()} leaves below)\n"
    )


def test_export_supports_depth_above_recursion_limit():
    x = np.arange(1200.0)[:, None]
    tree = rf.DecisionTreeClassifier().fit(x, np.arange(1200) % 2)
    assert tree.get_depth() > 1000
    assert to_text(tree).count("class = ") == 1200
    assert to_graphviz(tree).count(" -> ") == 2 * 1199


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
@pytest.mark.parametrize("text", [*edge_case_data.CATEGORIES, "end\\", '"]; x [', "<<b>>", "\0"])
def test_graphviz_escapes_metacharacters(text):
    frame = pd.DataFrame({text: [0, 1] * 2})
    tree = rf.DecisionTreeClassifier().fit(frame, np.array([text, "~"] * 2, dtype=object))
    svg = subprocess.check_output(["dot", "-Tsvg"], input=to_graphviz(tree).encode())
    rendered_texts = {
        element.text for element in ElementTree.fromstring(svg).iterfind(".//{*}text")
    }
    escaped = text.replace("\n", "\\n").replace("\0", "\\x00")
    assert {f"{escaped} <= 0.5?", f"class = {escaped}, 100%"} <= rendered_texts


def test_invalid_arguments_raise():
    forest = rf.RandomForestRegressor(1).fit([[0], [1]], [0, 1])
    with pytest.raises(TypeError, match=r"estimators_\[0\]"):
        to_text(forest)
    with pytest.raises(ValueError, match="max_depth"):
        to_graphviz(forest.estimators_[0], max_depth=-1)
