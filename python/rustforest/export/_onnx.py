"""Export to ONNX: the graph around the `TreeEnsemble` operator of `ai.onnx.ml` 5."""

from __future__ import annotations

from importlib.metadata import version
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import DTypeLike

from .._convert.fitted import FittedConversion
from .._fitted import FittedEnsemble, FittedIsolationForest, Link
from .._optional import import_optional
from .._types import Array, EstimatorLike
from ._encode import get_encoding_estimator, resolve_dtype
from ._ensemble import get_exportable_ensemble, iter_additive_trees
from ._metadata import build_metadata
from ._onnx_columns import add_raw_column_nodes, list_raw_columns
from ._onnx_graph import AdditiveTree, GraphBuilder
from ._onnx_input_rules import add_input_rule_nodes

if TYPE_CHECKING:
    from onnx import ModelProto

# The versions of ONNX 1.16, which introduced the operator.
_OPSETS = {"": 21, "ai.onnx.ml": 5}
_IR_VERSION = 10


def to_onnx(
    model: EstimatorLike, *, dtype: DTypeLike | None = None, raw_columns: bool = False
) -> ModelProto:
    """Convert a tree, a forest or boosted trees to ONNX.

    The input, `X`, is the result of `encode`. A regressor has the output `prediction`, of shape
    (n_samples, n_outputs). A classifier has `label` and `probabilities`, or with several outputs
    `label_0`, `probabilities_0` and so on. An isolation forest has `score`, of shape
    (n_samples, 1), which is `score_samples`. Sums are in float64 for either input type.

    Parameters
    ----------
    model : estimator
        A fitted model.
    dtype : float32, float64 or None, default=None
        The type of the input. None is float32 unless some threshold needs float64. With
        `raw_columns`, it is the type of the numeric columns, and None is float64.
    raw_columns : bool, default=False
        Whether the graph takes one input of shape (n_samples,) per column, with the column's name,
        and encodes the categories itself. Text categories are strings, with "" for a missing value.
        Other columns are numbers, with NaN for a missing value and dates in microseconds.

    Returns
    -------
    onnx.ModelProto
    """
    onnx = import_optional("onnx", "onnx")
    fitted = get_exportable_ensemble(model)
    if raw_columns:
        numeric_dtype = resolve_dtype(fitted, np.float64 if dtype is None else dtype)
        columns = list_raw_columns(fitted, numeric_dtype)
        graph = GraphBuilder(onnx, {column.name for column in columns})
        inputs = [graph.make_value_info(column.name, column.dtype) for column in columns]
        reject_unknown = get_encoding_estimator(model)._rejects_unknown()
        features = add_raw_column_nodes(graph, columns, reject_unknown=reject_unknown)
    else:
        input_dtype = resolve_dtype(fitted, dtype)
        graph = GraphBuilder(onnx)
        inputs = [graph.make_value_info("X", input_dtype, fitted.schema.feature_count)]
        features = "X" if input_dtype == np.float64 else graph.add_cast("X", np.float64)
    add_model_nodes(graph, fitted, add_input_rule_nodes(graph, fitted, features))

    helper = onnx.helper
    graph_name = type(model).__name__
    onnx_model: ModelProto = helper.make_model(
        helper.make_graph(graph.nodes, graph_name, inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="rustforest",
        producer_version=version("rustforest"),
    )
    helper.set_model_props(onnx_model, build_metadata(fitted))
    return onnx_model


def add_model_nodes(graph: GraphBuilder, fitted: FittedEnsemble, features: str) -> None:
    """Add the model's nodes and outputs. `features` names the encoded float64 matrix."""
    if isinstance(fitted, FittedIsolationForest):
        graph.add_output("score", add_score_nodes(graph, fitted, features), np.dtype(np.float64), 1)
        return
    predictions = add_prediction_nodes(graph, fitted, features)
    if fitted.classes is None:
        graph.add_output("prediction", predictions, np.dtype(np.float64), fitted.output_count)
    else:
        add_classifier_outputs(graph, predictions, fitted.classes)


def add_prediction_nodes(graph: GraphBuilder, fitted: FittedEnsemble, features: str) -> str:
    """Add the trees, their aggregation and the link. Return the name of the predictions."""
    trees = fitted.trees
    # An ONNX leaf adds to one output, so for two classes only the second's probability is stored.
    stores_positive_class_only = trees.class_counts == [2]
    first_column = int(stores_positive_class_only)
    additive_trees = (
        AdditiveTree(tree, tree.value[:, first_column:], first_output)
        for tree, first_output in iter_additive_trees(fitted)
    )
    output_count = 1 if stores_positive_class_only else trees.output_count
    sums = graph.add_tree_sums(features, additive_trees, output_count)
    if trees.baseline is None:
        predictions = graph.add_node("Div", sums, np.array(float(len(trees))))
    else:
        predictions = graph.add_node("Add", sums, np.array(trees.baseline))
    if isinstance(fitted, FittedConversion) and fitted.link == "sigmoid":
        predictions = graph.add_node("Mul", predictions, np.array(fitted.link_scale))
    predictions = _add_link_nodes(graph, fitted.link, predictions)
    is_binary = fitted.class_counts == [2] * output_count
    if stores_positive_class_only or (is_binary and fitted.link != "identity"):
        negative_probability = graph.add_node("Sub", np.array(1.0), predictions)
        predictions = graph.add_node("Concat", negative_probability, predictions, axis=1)
        if output_count > 1:
            # Make the two classes of each output adjacent.
            columns = np.arange(2 * output_count).reshape(2, -1).T.ravel()
            predictions = graph.add_node("Gather", predictions, columns, axis=1)
    return predictions


def _add_link_nodes(graph: GraphBuilder, link: Link, raw: str) -> str:
    zero = np.array(0.0)
    match link:
        case "identity":
            return raw
        case "exp" | "sigmoid" | "softmax":
            return graph.add_node(link.capitalize(), raw)
        case "signed_square":
            return graph.add_node("Mul", raw, graph.add_node("Abs", raw))
        case "step":
            return graph.add_cast(graph.add_node("Greater", raw, zero), np.float64)
        case "softplus":
            # onnxruntime has no float64 `Softplus`. This form does not overflow.
            decay = graph.add_node("Exp", graph.add_node("Neg", graph.add_node("Abs", raw)))
            excess = graph.add_node("Log", graph.add_node("Add", decay, np.array(1.0)))
            return graph.add_node("Add", graph.add_node("Max", raw, zero), excess)


def add_score_nodes(graph: GraphBuilder, fitted: FittedIsolationForest, features: str) -> str:
    """Add the trees of an isolation forest. Return the name of `score_samples`."""
    path_lengths = add_prediction_nodes(graph, fitted, features)
    exponents = graph.add_node("Div", path_lengths, np.array(-fitted.expected_path_length))
    return graph.add_node("Neg", graph.add_node("Pow", np.array(2.0), exponents))


def add_classifier_outputs(
    graph: GraphBuilder, all_probabilities: str, classes: list[Array]
) -> None:
    """Add the predicted labels and the probabilities of each output."""
    is_multioutput = len(classes) > 1
    start = 0
    for output, labels in enumerate(classes):
        end = start + len(labels)
        probabilities = all_probabilities
        if is_multioutput or len(labels) == 1:
            probabilities = graph.add_node(
                "Slice", all_probabilities, np.array([start]), np.array([end]), np.array([1])
            )
        onnx_labels = convert_labels(labels)
        class_indices = graph.add_node("ArgMax", probabilities, axis=1, keepdims=0)
        predicted_labels = graph.add_node("Gather", onnx_labels, class_indices)
        suffix = f"_{output}" if is_multioutput else ""
        graph.add_output(f"label{suffix}", predicted_labels, onnx_labels.dtype)
        graph.add_output(f"probabilities{suffix}", probabilities, np.dtype(np.float64), len(labels))
        start = end


def convert_labels(labels: Array) -> Array:
    """Return `labels` in a dtype of ONNX: boolean, numeric, or else strings."""
    typed_labels = np.array(labels.tolist()) if labels.dtype.kind == "O" else labels
    if typed_labels.dtype.kind in "biuf":
        return typed_labels
    return np.array([str(label) for label in labels], dtype=object)
