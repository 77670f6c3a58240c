"""A summary of a fitted model, as text and as HTML."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone

from .._base import TreeModel
from .._ensemble.oob_scoring import get_score_name
from .._fitted import FittedEmbedding, FittedEnsemble, FittedIsolationForest
from .._forest.fitted_survival import FittedSurvivalForest
from .._input import ColumnType
from ..export._value_format import escape_unprintable
from ._checks import check_fitted_model

# The maximum number of classes or categories in one list.
_MAX_LISTED_VALUES = 5
_MAX_LISTED_FEATURES = 15
# The length in characters of the bar for an importance of 1.
_BAR_WIDTH = 20
_TABLE_HEADERS = ("feature", "contents", "impurity importance")


@dataclass(frozen=True, repr=False)
class Description:
    """The result of `describe`. It prints as text, and displays as tables in a notebook."""

    title: str
    #: The properties of the whole model, by heading.
    facts: dict[str, str]
    #: The name, the contents and the impurity importance of the most important features.
    columns: list[tuple[str, str, float]]

    def __repr__(self) -> str:
        lines = [self.title]
        heading_width = max(map(len, self.facts))
        for heading, text in self.facts.items():
            lines.append(f"  {heading:<{heading_width}}  {escape_unprintable(text)}")
        lines.append("")

        rows = [_TABLE_HEADERS]
        for name, contents, importance in self.columns:
            bar = f"{importance:.3f} {'#' * round(importance * _BAR_WIDTH)}"
            rows.append((escape_unprintable(name), escape_unprintable(contents), bar))
        name_width = max(len(name) for name, _, _ in rows)
        contents_width = max(len(contents) for _, contents, _ in rows)
        for name, contents, bar in rows:
            lines.append(f"  {name:<{name_width}}  {contents:<{contents_width}}  {bar}")
        return "\n".join(line.rstrip() for line in lines)

    def _repr_html_(self) -> str:
        fact_rows = "".join(
            f"<tr>{_format_html_cell(heading, 'th')}{_format_html_cell(text)}</tr>"
            for heading, text in self.facts.items()
        )
        header_cells = "".join(_format_html_cell(header, "th") for header in _TABLE_HEADERS)
        feature_rows = "".join(
            f"<tr>{_format_html_cell(name)}{_format_html_cell(contents)}"
            f'<td style="text-align:left">{importance:.3f} '
            f'<meter value="{importance:.3f}"></meter></td></tr>'
            for name, contents, importance in self.columns
        )
        return (
            f"<div><strong>{html.escape(self.title)}</strong><table>{fact_rows}</table>"
            f"<table><tr>{header_cells}</tr>{feature_rows}</table></div>"
        )


def describe(model: TreeModel) -> Description:
    """Summarize a fitted model: its task, its trees, its score and its most important features.

    Examples
    --------
    >>> from rustforest import DecisionTreeClassifier
    >>> describe(DecisionTreeClassifier().fit([["red"], ["blue"]], ["stop", "go"]))
    DecisionTreeClassifier
      predicts  2 classes: go, stop
      trees     1
      leaves    2
      depth     1
      columns   1, of which 1 categorical
    <BLANKLINE>
      feature  contents                 impurity importance
      x0       2 categories: blue, red  1.000 ####################
    """
    estimator = check_fitted_model(model, TreeModel, "describe")
    fitted = estimator._get_fitted()
    schema = fitted.schema
    importances = estimator._compute_impurity_importances()
    top_features = np.argsort(-importances, kind="stable")[:_MAX_LISTED_FEATURES]
    feature_rows = [
        (
            schema.get_name(feature),
            _describe_feature(schema.get_type(feature)),
            float(importances[feature]),
        )
        for feature in top_features.tolist()
    ]
    return Description(type(estimator).__name__, _collect_facts(estimator, fitted), feature_rows)


def _collect_facts(estimator: TreeModel, fitted: FittedEnsemble) -> dict[str, str]:
    node_counts = [count for trees in fitted.models for count in trees.node_counts]
    schema = fitted.schema
    facts = {"predicts": _describe_task(fitted)}
    if parameters := _format_changed_parameters(estimator):
        facts["parameters"] = parameters
    if row_count := vars(estimator).get("_row_count"):
        facts["training rows"] = f"{row_count:,}"
    facts["trees"] = f"{len(node_counts):,}"
    facts["leaves"] = _format_range([(node_count + 1) // 2 for node_count in node_counts])
    facts["depth"] = _format_range([depth for trees in fitted.models for depth in trees.depths])
    if (oob_score := vars(estimator).get("oob_score_")) is not None:
        facts[f"out-of-bag {get_score_name(estimator)}"] = f"{oob_score:.4f}"
    facts |= estimator._describe_fit()
    facts["columns"] = f"{schema.feature_count:,}"
    if schema.categories:
        facts["columns"] += f", of which {len(schema.categories):,} categorical"
    if schema.feature_count > _MAX_LISTED_FEATURES:
        facts["columns"] += f"; the {_MAX_LISTED_FEATURES} most important follow"
    return facts


def _describe_task(fitted: FittedEnsemble) -> str:
    if isinstance(fitted, FittedIsolationForest):
        return "an anomaly score"
    if isinstance(fitted, FittedEmbedding):
        return "a leaf of each tree"
    if isinstance(fitted, FittedSurvivalForest):
        return "a risk score for censored times"
    output_count = fitted.output_count
    if fitted.classes is None:
        return "a number" if output_count == 1 else f"{output_count:,} numbers"
    if output_count > 1:
        class_counts = [len(labels) for labels in fitted.classes]
        return f"{output_count:,} outputs, with {_format_list(class_counts)} classes"
    return _format_counted_list(fitted.classes[0].tolist(), "class", "classes")


def _format_changed_parameters(estimator: TreeModel) -> str:
    """Return the arguments in scikit-learn's `repr`, which omits those at their default."""
    arguments = repr(clone(estimator)).partition("(")[2].removesuffix(")")
    return " ".join(arguments.split())


def _describe_feature(column_type: ColumnType) -> str:
    if not column_type.categories:
        return column_type.describe_contents()
    prefix = "ordered " if column_type.kind == "ordinal" else ""
    categories = column_type.format_categories()
    return _format_counted_list(categories, f"{prefix}category", f"{prefix}categories")


def _format_counted_list(values: list[Any], singular: str, plural: str) -> str:
    noun = singular if len(values) == 1 else plural
    return f"{len(values):,} {noun}: {_format_list(values)}"


def _format_list(values: list[Any]) -> str:
    text = ", ".join(map(str, values[:_MAX_LISTED_VALUES]))
    return f"{text}, ..." if len(values) > _MAX_LISTED_VALUES else text


def _format_range(counts: list[int]) -> str:
    minimum = min(counts)
    maximum = max(counts)
    if minimum == maximum:
        return f"{minimum:,}"
    return f"{np.mean(counts):,.1f} on average, from {minimum:,} to {maximum:,}"


def _format_html_cell(text: str, tag: str = "td") -> str:
    # These CSS classes stop a notebook from rendering text between dollar signs as a formula.
    attributes = 'class="tex2jax_ignore mathjax_ignore" style="text-align:left"'
    return f"<{tag} {attributes}>{html.escape(text)}</{tag}>"
