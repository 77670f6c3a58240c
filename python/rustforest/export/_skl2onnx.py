"""Converters that add a model's ONNX graph to the graph that skl2onnx builds for a pipeline."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, is_classifier
from sklearn.ensemble import AdaBoostClassifier

from .._base import TreeModel
from .._boosting.init_estimator import FittedBoosting
from .._convert.fitted import FittedConversion
from .._fitted import FittedEnsemble, FittedIsolationForest
from .._optional import import_optional
from .._serialization.registry import ESTIMATORS
from .._skl2onnx_hooks import HOOKS
from .._types import Array
from .._unused_categories import drop_unused_categories
from ._ensemble import get_exportable_ensemble
from ._onnx import (
    add_classifier_outputs,
    add_model_nodes,
    add_prediction_nodes,
    add_score_nodes,
    convert_labels,
)
from ._onnx_graph import GraphBuilder
from ._onnx_input_rules import add_input_rule_nodes
from ._onnx_inputs import InputTensor, add_encoding_nodes
from ._onnx_legacy_trees import LegacyGraphBuilder

_CLASSIFIER_OPTIONS = {
    "zipmap": [True, False, "columns"],
    "nocl": [True, False],
    "output_class_labels": [True, False],
    "raw_scores": [True, False],
}
# skl2onnx rejects later versions of `ai.onnx.ml`, and earlier ones have no float64 thresholds.
_ML_OPSET = 3


def register_skl2onnx_converters() -> None:
    """Let `skl2onnx.to_onnx` convert pipelines that contain rustforest's estimators.

    The outputs and options are those that skl2onnx has for scikit-learn's classes. A model that
    `to_onnx` rejects raises the same error during the conversion. Calling this again has no effect.
    """
    skl2onnx = _import_skl2onnx()
    for python_class, stored_class in ESTIMATORS.by_class.items():
        if stored_class.is_third_party:
            continue
        if not issubclass(python_class, TreeModel):
            _register_inherited_converter(python_class)
            continue
        has_classes = issubclass(python_class, ClassifierMixin)
        skl2onnx.update_registered_converter(
            python_class,
            f"Rustforest{stored_class.name}",
            _set_output_types,
            _convert_model,
            parser=_parse_classifier if has_classes else None,
            options=_CLASSIFIER_OPTIONS if has_classes else None,
        )


def _import_skl2onnx(submodule: str = "") -> Any:
    return import_optional(f"skl2onnx{submodule}", "skl2onnx")


def _get_registry() -> Any:
    return _import_skl2onnx(".common._registration")


def _register_inherited_converter(python_class: type) -> None:
    """Register the converter of scikit-learn's base class, which calls those of the members."""
    aliases = _import_skl2onnx("._supported_operators").sklearn_operator_name_map
    registered_bases = [base for base in python_class.__mro__[1:] if base in aliases]
    if not registered_bases:
        return
    aliases[python_class] = aliases[registered_bases[0]]
    if issubclass(python_class, ClassifierMixin):
        registry = _get_registry()
        registry.register_parser(python_class, registry.get_default_classifier_parser())


def _parse_classifier(scope: Any, model: Any, inputs: Any, custom_parsers: Any = None) -> Any:
    """Declare the outputs: skl2onnx's for one column of `y`, or else those of `to_onnx`."""
    output_count = get_exportable_ensemble(model).output_count
    if output_count == 1:
        parse = _get_registry().get_default_classifier_parser()
        return parse(scope, model, inputs, custom_parsers=custom_parsers)
    data_types = _import_skl2onnx(".common.data_types")
    operator = scope.declare_local_operator(_import_skl2onnx().get_model_alias(type(model)), model)
    operator.inputs = inputs
    probability_type = data_types.guess_tensor_type(inputs[0].type)
    for output in range(output_count):
        label = scope.declare_local_variable(f"label_{output}", data_types.Int64TensorType())
        probabilities = scope.declare_local_variable(f"probabilities_{output}", probability_type)
        operator.outputs.extend([label, probabilities])
    return operator.outputs


def _set_output_types(operator: Any) -> None:
    data_types = _import_skl2onnx(".common.data_types")
    model = operator.raw_operator
    fitted = _get_convertible_ensemble(operator.scope_inst, model)
    row_count = operator.inputs[0].get_first_dimension()
    has_double_input = any(
        isinstance(variable.type, data_types.DoubleTensorType) for variable in operator.inputs
    )
    # The `ZipMap` operator only accepts float32.
    is_double = has_double_input and not _has_zipmap(operator)
    float_type = data_types.DoubleTensorType if is_double else data_types.FloatTensorType
    if isinstance(fitted, FittedIsolationForest):
        output_types = [data_types.Int64TensorType([row_count, 1]), float_type([row_count, 1])]
    elif fitted.classes is None:
        output_types = [float_type([row_count, fitted.output_count])]
    else:
        output_types = []
        for labels in fitted.classes:
            is_text = labels.dtype.kind == "O"
            label_type = data_types.StringTensorType if is_text else data_types.Int64TensorType
            output_types += [label_type([row_count]), float_type([row_count, len(labels)])]
    for variable, output_type in zip(operator.outputs, output_types, strict=True):
        variable.type = output_type


def _has_zipmap(operator: Any) -> bool:
    """Return whether the last output of `operator` is the input of a `ZipMap`."""
    return any(
        consumer.type == "SklearnZipMap" and consumer.inputs[-1] is operator.outputs[-1]
        for consumer in operator.scope_inst.operators.values()
    )


def _get_convertible_ensemble(scope: Any, model: Any) -> FittedEnsemble:
    """Return the fitted state of `model`, with the labels that skl2onnx expects."""
    fitted = get_exportable_ensemble(model)
    if fitted.classes is None:
        return fitted
    labels = fitted.predicted_labels
    classes = labels if isinstance(labels, list) else [labels]
    if scope.get_options(model, {"nocl": False})["nocl"]:
        classes = [np.arange(len(labels)) for labels in classes]
    return replace(fitted, classes=[_convert_to_integers_or_text(labels) for labels in classes])


def _convert_to_integers_or_text(labels: Array) -> Array:
    onnx_labels = convert_labels(labels)
    if onnx_labels.dtype.kind == "O":
        return onnx_labels
    integer_labels = onnx_labels.astype(np.int64)
    if integer_labels.tolist() != onnx_labels.tolist():
        raise ValueError(f"skl2onnx needs class labels that are int64 or strings, got {labels}.")
    return integer_labels


def _convert_model(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    fitted = _get_convertible_ensemble(scope, model)
    graph = LegacyGraphBuilder(import_optional("onnx", "onnx"))
    inputs = [
        InputTensor(
            f"input_{index}",
            _get_dtype(variable),
            fitted.schema.feature_count
            if variable.type.shape[1] is None
            else variable.type.shape[1],
        )
        for index, variable in enumerate(operator.inputs)
    ]
    schema = drop_unused_categories(fitted.schema, fitted.trees)
    if isinstance(fitted, FittedConversion):
        # As in `predict`, a numeric matrix holds category codes, and so do the code features.
        is_matrix = len(inputs) == 1 and inputs[0].dtype.kind != "O"
        named_features = () if is_matrix else fitted.encoder.table_schema.types
        schema = replace(schema, types={index: schema.types[index] for index in named_features})
    features = add_input_rule_nodes(graph, fitted, add_encoding_nodes(graph, schema, inputs))
    uses_raw_scores = is_classifier(model) and container.get_options(model).get("raw_scores")
    if uses_raw_scores and fitted.aggregation == "sum" and fitted.classes:
        scores = _add_decision_nodes(graph, model, fitted, features)
        add_classifier_outputs(graph, scores, fitted.classes)
    elif isinstance(fitted, FittedIsolationForest):
        _add_outlier_outputs(graph, add_score_nodes(graph, fitted, features), model.offset_)
    else:
        add_model_nodes(graph, fitted, features)
    results = [
        graph.add_node("Cast", output.name, to=variable.type.to_onnx_type().tensor_type.elem_type)
        for output, variable in zip(graph.outputs, operator.outputs, strict=True)
    ]
    local_names = [*(tensor.name for tensor in inputs), *results]
    outer_names = [variable.full_name for variable in (*operator.inputs, *operator.outputs)]
    _copy_graph(graph, scope, container, dict(zip(local_names, outer_names, strict=True)))


def _add_outlier_outputs(graph: GraphBuilder, scores: str, offset: float) -> None:
    """Add the results of `predict` and `decision_function`, each as one column."""
    decisions = graph.add_node("Sub", scores, np.array(float(offset)))
    is_outlier = graph.add_node("Less", decisions, np.array(0.0))
    labels = graph.add_node("Where", is_outlier, np.array(-1), np.array(1))
    graph.add_output("label", labels, np.dtype(np.int64), 1)
    graph.add_output("scores", decisions, np.dtype(np.float64), 1)


def _get_dtype(variable: Any) -> np.dtype[Any]:
    element_type = variable.type.to_onnx_type().tensor_type.elem_type
    helper = import_optional("onnx", "onnx").helper
    dtype: np.dtype[Any] = helper.tensor_dtype_to_np_dtype(element_type)
    return dtype


def _add_decision_nodes(
    graph: GraphBuilder, model: Any, fitted: FittedEnsemble, features: str
) -> str:
    """Return the name of `decision_function`. For two classes, its negation is the first column."""
    scores = add_prediction_nodes(graph, replace(fitted, link="identity"), features)
    score_count = fitted.trees.output_count
    if isinstance(fitted, FittedBoosting):
        scores = graph.add_node("Mul", scores, np.array(fitted.decision_scale))
    if score_count == 1:
        return graph.add_node("Concat", graph.add_node("Neg", scores), scores, axis=1)
    if isinstance(model, AdaBoostClassifier):
        return graph.add_node("Mul", scores, np.array(score_count - 1.0))
    return scores


def _copy_graph(
    graph: GraphBuilder, scope: Any, container: Any, outer_names: dict[str, str]
) -> None:
    """Add the nodes of `graph` to `container`. A name not in `outer_names` gets a unique one."""

    def get_outer_name(name: str) -> str:
        if name not in outer_names:
            outer_names[name] = scope.get_unique_variable_name(f"rustforest_{name}")
        return outer_names[name]

    for tensor in graph.constants:
        # `add_initializer` drops the contents of a string tensor.
        name = scope.get_unique_operator_name("Constant")
        container.add_node("Constant", [], [get_outer_name(tensor.name)], name=name, value=tensor)
    for node in graph.nodes:
        container.add_node(
            node.op_type,
            [get_outer_name(name) for name in node.input],
            [get_outer_name(name) for name in node.output],
            op_domain=node.domain,
            op_version=_ML_OPSET if node.domain else None,
            name=scope.get_unique_operator_name(node.op_type),
        )
        container.nodes[-1].attribute.extend(node.attribute)


# skl2onnx prefers an estimator's hooks to its registry, where a user may have put other functions.
# `operator.type` is the alias in the registry, or None for a class that is not registered.


def _dispatch_shape_calculator(operator: Any) -> None:
    if operator.type is not None:
        _get_registry().get_shape_calculator(operator.type)(operator)
    elif is_classifier(operator.raw_operator):
        raise RuntimeError(
            f"skl2onnx has no converter for {type(operator.raw_operator).__name__}. Call "
            "rustforest.export.register_skl2onnx_converters() first."
        )
    else:
        _set_output_types(operator)


def _dispatch_converter(scope: Any, operator: Any, container: Any) -> None:
    is_registered = operator.type is not None
    convert = _get_registry().get_converter(operator.type) if is_registered else _convert_model
    convert(scope, operator, container)


HOOKS.update({"converter": _dispatch_converter, "shape_calculator": _dispatch_shape_calculator})
