"""Builds an estimator from the model that a frontend of Treelite has loaded."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
from sklearn.base import is_classifier

from .. import _core
from .._fitted import Link
from .._input import ColumnType, Schema
from .._input.columns import check_category_count
from .._input.errors import name_column_errors
from .._nodes import ImportedTree, import_trees
from .._optional import import_optional
from .._types import Array, Floats
from .estimators import ConvertedClassifier, ConvertedRegressor
from .fitted import FittedConversion
from .input_rules import InputRules
from .treelite_format import (
    BINARY_TASK,
    CATEGORICAL_NODE,
    LESS_THAN,
    MULTICLASS_TASK,
    POSTPROCESSORS,
)

_LINKS: dict[str, Link] = {name: link for link, name in POSTPROCESSORS.items()}
_LINKS["multiclass_ova"] = "sigmoid"


@dataclass(frozen=True)
class SourceTree:
    """A tree whose `categories` are still the lists of the source library."""

    #: `value` has one column, or one for each output.
    nodes: ImportedTree
    #: The output that the first column of `value` adds to.
    first_output: int
    #: The categorical splits whose listed codes go to the same child as missing values.
    complemented_nodes: list[int]


def load_with_treelite(frontend: str, source: Any, library_name: str) -> Any:
    """Return the result of a function of `treelite.frontend`, or raise `ValueError`."""
    treelite = import_optional("treelite", "treelite")
    try:
        return getattr(treelite.frontend, frontend)(source)
    except treelite.TreeliteError as error:
        raise ValueError(f"Treelite cannot read this {library_name} model: {error}") from None


def read_trees(model: Any, tree_count: int, weight_field: str) -> list[SourceTree]:
    """Return the first `tree_count` trees. `weight_field` has the weights for SHAP values."""
    if tree_count == 0:
        raise ValueError("The model has no trees.")
    get_header = model.get_header_accessor().get_field
    # A tree with a value for every target or class has the index -1.
    first_outputs = np.maximum(get_header("target_id"), get_header("class_id")).clip(0)
    leaf_size = int(get_header("leaf_vector_shape").prod())
    return [
        _read_tree(model, index, weight_field, leaf_size, int(first_outputs[index]))
        for index in range(tree_count)
    ]


def _read_tree(
    model: Any, index: int, weight_field: str, leaf_size: int, first_output: int
) -> SourceTree:
    get_field = model.get_tree_accessor(index).get_field
    left = get_field("cleft").astype(np.int64)
    is_leaf = left < 0
    threshold = get_field("threshold")
    casts_to_float32 = threshold.dtype == np.float32
    is_strict = get_field("cmp") == LESS_THAN
    np.nextafter(threshold, -np.inf, out=threshold, where=is_strict)
    weight = get_field(weight_field).astype(np.float64)
    if len(weight) != len(left):
        raise ValueError(f"Tree {index} has no {weight_field}, which SHAP values need.")
    if leaf_size == 1:
        value = get_field("leaf_value").astype(np.float64)[:, None]
    else:
        value = np.zeros((len(left), leaf_size))
        offsets = get_field("leaf_vector_begin")[is_leaf].astype(np.int64)
        value[is_leaf] = get_field("leaf_vector")[offsets[:, None] + np.arange(leaf_size)]
    missing_left = get_field("default_left").astype(np.bool_)
    categorical_nodes = np.flatnonzero(get_field("node_type") == CATEGORICAL_NODE)
    categories = {}
    complemented_nodes = []
    if len(categorical_nodes):
        categories = _read_category_lists(get_field, categorical_nodes)
        is_complemented = get_field("category_list_right_child").astype(np.bool_) != missing_left
        complemented_nodes = categorical_nodes[is_complemented[categorical_nodes]].tolist()
    nodes = ImportedTree(
        key=index,
        n_features=model.num_feature,
        casts_to_float32=casts_to_float32,
        left=left,
        right=get_field("cright").astype(np.int64),
        feature=get_field("split_index").astype(np.int64),
        threshold=threshold.astype(np.float64),
        missing_left=missing_left,
        row_count=weight.round().astype(np.int64),
        weight=weight,
        impurity=np.zeros(len(left)),
        value=value,
        categories=categories,
    )
    return SourceTree(nodes, first_output, complemented_nodes)


def _read_category_lists(get_field: Callable[[str], Array], nodes: Array) -> dict[int, list[int]]:
    codes = get_field("category_list").tolist()
    starts = get_field("category_list_begin").tolist()
    ends = get_field("category_list_end").tolist()
    return {node: sorted(codes[starts[node] : ends[node]]) for node in nodes.tolist()}


def count_listed_codes(trees: list[SourceTree]) -> dict[int, int]:
    """Return, for each feature with a categorical split, one more than its largest listed code."""
    counts: dict[int, int] = {}
    for tree in trees:
        for node, codes in tree.nodes.categories.items():
            feature = int(tree.nodes.feature[node])
            counts[feature] = max(counts.get(feature, 1), codes[-1] + 1 if codes else 0)
    return counts


def create_code_type(code_count: int, feature: int) -> ColumnType:
    """Return the type of a categorical feature whose values are its codes."""
    with name_column_errors(f"Column {feature}"):
        check_category_count(code_count)
    return ColumnType("categorical", tuple(range(code_count)), matches_exactly=True)


def create_estimator(
    source: Any, model: Any, trees: list[SourceTree], schema: Schema, rules: InputRules
) -> ConvertedClassifier | ConvertedRegressor:
    """Return the estimator for `trees`, which come from Treelite's `model` of `source`."""
    get_header = model.get_header_accessor().get_field
    postprocessor = get_header("postprocessor")
    if postprocessor not in _LINKS:
        raise ValueError(f"The output transformation {postprocessor!r} is not supported.")
    link = _LINKS[postprocessor]
    baseline: Floats = get_header("base_scores")
    divisor = len(trees) // len(baseline) if get_header("average_tree_output")[0] else 1
    trees_by_output: list[list[ImportedTree]] = [[] for _ in baseline]
    for tree in trees:
        scalar_trees = _split_tree_by_output(tree, schema.categories, divisor)
        for output, scalar_tree in enumerate(scalar_trees, tree.first_output):
            trees_by_output[output].append(scalar_tree)
    if len(set(map(len, trees_by_output))) > 1:
        raise ValueError("The outputs of the model have different numbers of trees.")
    interleaved_trees = list(chain.from_iterable(zip(*trees_by_output, strict=True)))
    classes = _select_classes(source, get_header, link)
    fitted = FittedConversion(
        _core.build_additive_model(import_trees(interleaved_trees), baseline.tolist()),
        schema,
        classes,
        link,
        rules=rules,
        # Treelite rounds it to float32, whose shortest text is the one in the model file.
        link_scale=float(str(get_header("sigmoid_alpha")[0])) if link == "sigmoid" else 1.0,
    )
    fitted.validate_fields()
    estimator = ConvertedRegressor() if classes is None else ConvertedClassifier()
    estimator._set_fitted_state(fitted)
    return estimator


def _split_tree_by_output(
    tree: SourceTree, categories: Mapping[int, tuple[Any, ...]], divisor: int
) -> Iterator[ImportedTree]:
    """Yield one tree for each column of leaf values."""
    nodes = tree.nodes
    category_sets = dict(nodes.categories)
    for node in tree.complemented_nodes:
        all_codes = range(len(categories[int(nodes.feature[node])]))
        category_sets[node] = sorted(set(all_codes).difference(category_sets[node]))
    for values in nodes.value.T:
        scalar_values = values[:, None] / divisor
        yield replace(nodes, value=scalar_values, categories=category_sets)


def _select_classes(
    source: Any, get_header: Callable[[str], Array], link: Link
) -> list[Array] | None:
    """Return the class labels of each target, or None if the result is a regressor."""
    class_count = max(int(get_header("num_class")[0]), 2)
    target_count = int(get_header("num_target")[0])
    has_probabilities = link in ("sigmoid", "softmax", "step")
    if not hasattr(source, "get_params"):
        is_classification = get_header("task_type")[0] in (BINARY_TASK, MULTICLASS_TASK)
        if not (is_classification and has_probabilities):
            return None
        return [np.arange(class_count) for _ in range(target_count)]
    if not is_classifier(source):
        return None
    if not has_probabilities or len(source.classes_) != class_count:
        raise ValueError(
            f"This {type(source).__name__} does not predict the probabilities of two or more "
            "classes, for example because it has a custom objective. Convert its booster instead, "
            "which predicts the same scores."
        )
    return [np.array(source.classes_) for _ in range(target_count)]
