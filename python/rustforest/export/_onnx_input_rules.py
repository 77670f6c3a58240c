"""The ONNX nodes that apply a converted model's rules for missing values and category codes."""

import numpy as np

from .._convert.fitted import FittedConversion
from .._convert.input_rules import CodeRule
from .._fitted import FittedEnsemble
from ._onnx_graph import GraphBuilder


def add_input_rule_nodes(graph: GraphBuilder, fitted: FittedEnsemble, features: str) -> str:
    """Return the name of the trees' matrix, given a float64 matrix of numbers and codes."""
    if not isinstance(fitted, FittedConversion):
        return features
    feature_count = fitted.schema.feature_count
    rules = fitted.rules.create_feature_rules(fitted.schema, range(feature_count))
    # No value is between bounds that are NaN.
    bounds = np.full((2, feature_count), np.nan)
    for rule in rules:
        bounds[:, rule.column] = rule.missing_range or np.nan
    if not np.isnan(bounds).all():
        is_missing = graph.add_node(
            "And",
            graph.add_node("GreaterOrEqual", features, bounds[0]),
            graph.add_node("LessOrEqual", features, bounds[1]),
        )
        features = graph.add_node("Where", is_missing, np.array(np.nan), features)
    code_rules = {rule.column: rule.codes for rule in rules if rule.codes is not None}
    return _add_code_nodes(graph, features, code_rules, feature_count) if code_rules else features


def _add_code_nodes(
    graph: GraphBuilder, features: str, rules: dict[int, CodeRule], feature_count: int
) -> str:
    has_codes = np.isin(np.arange(feature_count), list(rules))
    code_counts = np.zeros(feature_count)
    fallbacks = np.full(feature_count, np.nan)
    for column, rule in rules.items():
        code_counts[column] = rule.code_count
        fallbacks[column] = np.nan if rule.fallback is None else rule.fallback
    # All features of a model that have any codes share the other two fields.
    first_rule = max(rules.values(), key=lambda rule: rule.code_count)
    values = features
    if first_rule.casts_to_float32:
        values = graph.add_cast(graph.add_cast(features, np.float32), np.float64)
    is_valid = graph.add_node(
        "And",
        graph.add_node("GreaterOrEqual", values, np.array(first_rule.min_value)),
        graph.add_node("Less", values, code_counts),
    )
    truncated = graph.add_cast(graph.add_cast(values, np.int64), np.float64)
    codes = graph.add_node("Where", is_valid, truncated, fallbacks)
    is_present = graph.add_node("Equal", features, features)
    return graph.add_node("Where", graph.add_node("And", is_present, has_codes), codes, features)
