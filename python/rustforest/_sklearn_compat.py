"""The only module that uses scikit-learn's private API."""

import functools
import io
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from itertools import chain
from numbers import Integral, Real
from types import SimpleNamespace
from typing import Any, Protocol, TypeAliasType

import numpy as np
import sklearn.callback
from sklearn._loss import HalfSquaredError, HalfTweedieLoss, HuberLoss
from sklearn.base import BaseEstimator, is_classifier
from sklearn.ensemble import _iforest
from sklearn.ensemble._bootstrap import _get_n_samples_bootstrap
from sklearn.ensemble._gb import VerboseReporter, _init_raw_predictions
from sklearn.ensemble._stacking import _BaseStacking
from sklearn.metrics._scorer import _BaseScorer
from sklearn.tree import _export, _tree
from sklearn.utils import _safe_indexing, metaestimators
from sklearn.utils._missing import is_scalar_nan
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import _check_feature_names_in, _check_method_params

from . import _core
from ._nodes import ImportedTree, TreeArrays
from ._types import Array, Floats, Integers, get_options

# scikit-learn 1.10 added categorical splits, and with them node fields and an argument of `Tree`.
_HAS_CATEGORIES = "split_kind" in _tree.NODE_DTYPE.names
_SPLIT_BY_BITSET = 1
_SPLIT_BY_HASH = 2


class MethodDecorator(Protocol):
    """A decorator that keeps the signature of its method."""

    def __call__[Method: Callable[..., Any]](self, method: Method, /) -> Method: ...


# Without these annotations, a decorated method would have the type `Any`.
available_if: Callable[[Callable[[Any], object]], MethodDecorator] = metaestimators.available_if
with_callbacks: MethodDecorator = sklearn.callback.with_callbacks


def extend_constraints(base: type, **overrides: list[Any]) -> dict[str, list[Any]]:
    """Return the parameter constraints of a scikit-learn class, with some of them replaced.

    A `Literal` alias or a set denotes a choice of strings, and `...` what `base` allows.
    """
    merged: dict[str, list[Any]] = dict(getattr(base, "_parameter_constraints", {}))
    for name, options in overrides.items():
        inherited = merged.get(name, []) if ... in options else []
        added = [_convert_constraint(option) for option in options if option is not ...]
        merged[name] = [*inherited, *added]
    return merged


def _convert_constraint(option: Any) -> Any:
    if isinstance(option, TypeAliasType):
        option = get_options(option)
    return StrOptions(option) if isinstance(option, set) else option


def make_integer_constraint(min_value: int, max_value: int) -> Any:
    """Return the constraint that a parameter is an integer in this range."""
    return Interval(Integral, min_value, max_value, closed="both")


def make_real_constraint(min_value: float, max_value: float, closed: str) -> Any:
    """Return the constraint that a parameter is a number in this interval."""
    return Interval(Real, min_value, max_value, closed=closed)


def check_parameters(estimator: Any) -> None:
    """Raise scikit-learn's error for a parameter that violates the estimator's constraints."""
    estimator._validate_params()


class Estimator(BaseEstimator):
    """Caches its parameter names, which a search requests many times in each small fit."""

    @classmethod
    def _get_param_names(cls) -> list[str]:
        return list(_get_cached_param_names(cls))


_get_cached_param_names: Callable[[type], list[str]] = functools.cache(
    vars(BaseEstimator)["_get_param_names"].__func__
)


def resolve_bootstrap_size(row_count: int, max_samples: Any, weights: Floats | None) -> int:
    """Resolve `max_samples` as scikit-learn does."""
    return int(_get_n_samples_bootstrap(row_count, max_samples, weights))


def resolve_isolation_chunk_size(row_count: int, values_per_row: int) -> int:
    """Return the rows that scikit-learn's isolation forest scores at once, by `working_memory`."""
    return int(_iforest.get_chunk_n_rows(row_bytes=16 * values_per_row, max_n_rows=row_count))


def check_input_features(estimator: Any, input_features: Any) -> None:
    """Raise scikit-learn's error if `input_features` differ from the fitted features."""
    _check_feature_names_in(estimator, input_features, generate_names=False)


def take_rows(X: Any, indices: Array | slice) -> Any:
    """Return the rows at `indices` of a user's table, in the table's own type."""
    return _safe_indexing(X, indices)


def take_metadata_rows(metadata: dict[str, Any], row_count: int, indices: Array) -> dict[str, Any]:
    """Return `metadata` with each value that has `row_count` entries reduced to `indices`."""
    return dict(_check_method_params(np.arange(row_count), metadata, indices))


def is_scorer(value: object) -> bool:
    """Return whether `value` is a result of `make_scorer` or `get_scorer`."""
    return isinstance(value, _BaseScorer)


def get_score_function(scorer: Any) -> Callable[..., Any]:
    """Return the metric of a scorer, with its keywords bound. Other callables are unchanged."""
    function: Callable[..., Any] = scorer
    if is_scorer(scorer):
        function = functools.partial(scorer._score_func, **scorer._kwargs)
    return function


def get_response_methods(scorer: Any) -> list[str]:
    """Return the names of the estimator methods whose output a scorer accepts."""
    methods = scorer._response_method
    return [methods] if isinstance(methods, str) else list(methods)


def create_callback_context(estimator: Any, subtask_count: int) -> Any:
    """Set up the callbacks of `estimator`, and return the root context of its fit."""
    return estimator._init_callback_context(max_subtasks=subtask_count)


def has_callbacks(estimator: Any) -> bool:
    """Return whether `set_callbacks` or a meta-estimator has given `estimator` any callbacks."""
    return bool(getattr(estimator, "_skl_callbacks", None))


def supports_callback_routing(estimator: Any) -> bool:
    """Return whether metadata is routed to callbacks, which scikit-learn 1.10 added."""
    return hasattr(estimator, "_add_callback_routing")


def create_boosting_loss(estimator: Any) -> Any:
    """Return the loss object that scikit-learn's gradient boosting keeps in `_loss`."""
    return estimator._get_loss(sample_weight=None)


def create_hist_boosting_loss(estimator: Any) -> Any:
    """Like `create_boosting_loss`, also for the losses that scikit-learn's class lacks."""
    if is_classifier(estimator):
        return create_boosting_loss(estimator)
    if estimator.loss == "tweedie":
        return HalfTweedieLoss(power=estimator.power)
    if estimator.loss == "huber":
        return HuberLoss()
    if callable(estimator.loss) or estimator.loss == "custom":
        # Readers use only the link function, which is the identity.
        return HalfSquaredError()
    return create_boosting_loss(estimator)


def start_boosting_report(
    estimator: Any, first_round_index: int
) -> Callable[[int, list[float], list[float]], None]:
    """Print the header of the progress table of scikit-learn's gradient boosting.

    The result prints the row of a round, given its index, the losses and the improvements so far.
    """
    reporter = VerboseReporter(estimator.verbose)
    reporter.init(estimator, first_round_index)
    state = SimpleNamespace(subsample=estimator.subsample, n_estimators=estimator.n_estimators)

    def print_row(index: int, train_scores: list[float], oob_improvements: list[float]) -> None:
        state.train_score_ = train_scores
        state.oob_improvement_ = oob_improvements
        reporter.update(index, state)

    return print_row


class BaseStacking(_BaseStacking):
    """The class whose `fit` scikit-learn's stacks call after encoding the labels."""


def get_stack_output_counts(stack: Any) -> list[int]:
    """Return the number of columns that each member passes to the final estimator."""
    return list(stack._n_feature_outs)


def get_stack_classes(stack: Any) -> list[Array]:
    """Return the labels to which a stacking classifier maps its predictions, for each output."""
    encoders = stack._label_encoder
    return [
        encoder.classes_ for encoder in (encoders if isinstance(encoders, list) else [encoders])
    ]


class ReadOnlyTree(_tree.Tree):
    """A copy of a rustforest tree. Edits could not reach the model, so its arrays are read-only."""

    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        if isinstance(value, np.ndarray):
            value.flags.writeable = False
        return value

    def compute_node_depths(self) -> Integers:
        """Return each node's depth, from 1 at the root. The inherited one needs writable arrays."""
        depths = np.ones(self.node_count, dtype=np.int64)
        children = np.column_stack([self.children_left, self.children_right])
        splits = np.flatnonzero(children[:1, 0] >= 0)
        while len(splits):
            depths[children[splits]] = depths[splits, None] + 1
            nodes = children[splits].ravel()
            splits = nodes[children[nodes, 0] >= 0]
        return depths


def to_sklearn_tree(model: _core.Model) -> ReadOnlyTree:
    """Return the model's first tree, whose splits must all be thresholds."""
    nodes = TreeArrays.from_model(model)
    value_counts = model.class_counts or [1] * model.output_count
    node_count = len(nodes.left)
    table = np.zeros(node_count, dtype=_tree.NODE_DTYPE)
    table["left_child"] = nodes.left
    table["right_child"] = nodes.right
    table["feature"] = nodes.feature
    table["threshold"] = nodes.threshold
    table["impurity"] = nodes.impurity
    table["missing_go_to_left"] = nodes.missing_left
    table["n_node_samples"] = nodes.row_count
    table["weighted_n_node_samples"] = nodes.weight
    values = np.zeros((node_count, len(value_counts), max(value_counts)))
    values[:, _make_padding_mask(value_counts)] = nodes.value
    arguments = [model.n_features, np.array(value_counts, dtype=np.intp), len(value_counts)]
    if _HAS_CATEGORIES:
        table["split_kind"] = np.where(nodes.left < 0, -1, 0)
        arguments.append(np.full(model.n_features, -1, dtype=np.intp))
    tree = ReadOnlyTree(*arguments)
    state = {
        "max_depth": model.depths[0],
        "node_count": node_count,
        "nodes": table,
        "values": values,
    }
    tree.__setstate__(state)
    return tree


def validate_arguments(function: Any, arguments: Mapping[str, Any]) -> None:
    """Raise the error that scikit-learn's public `function` raises for invalid `arguments`."""
    constraints = function._skl_parameter_constraints
    validate_parameter_constraints(constraints, arguments, function.__name__)


def format_labeled_graph(estimator: Any, labels: Mapping[int, str], **options: Any) -> str:
    """Return the result of `export_graphviz`, with the given label for each node."""
    stream = io.StringIO()
    exporter = _export._DOTTreeExporter(out_file=stream, **options)
    exporter.node_to_str = lambda _tree, node, _criterion: labels[node]
    exporter.export(estimator)
    return stream.getvalue()


def plot_labeled_tree(estimator: Any, labels: Mapping[int, str], ax: Any, **options: Any) -> Any:
    """Return the result of `plot_tree`, with the given label for each node within `max_depth`."""
    exporter = _export._MPLTreeExporter(**options)
    exporter.node_to_str = lambda _tree, node, criterion: labels.get(node, "")
    return exporter.export(estimator, ax=ax)


def read_tree(estimator: Any, criterion: str, key: int) -> ImportedTree:
    """Return the arrays of a fitted decision tree. Most are views of its nodes."""
    tree = estimator.tree_
    table = tree.__getstate__()["nodes"]
    value_counts = tree.n_classes.tolist()
    return ImportedTree(
        key=key,
        n_features=tree.n_features,
        class_counts=value_counts if hasattr(estimator, "predict_proba") else None,
        criterion=criterion,
        stores_internal_nodes=criterion == "absolute_error" or estimator.monotonic_cst is not None,
        casts_to_float32=True,
        left=table["left_child"].astype(np.int64, copy=False),
        right=table["right_child"].astype(np.int64, copy=False),
        feature=table["feature"].astype(np.int64, copy=False),
        threshold=table["threshold"],
        missing_left=table["missing_go_to_left"] != 0,
        row_count=table["n_node_samples"].astype(np.int64, copy=False),
        weight=table["weighted_n_node_samples"],
        # A single row has no impurity, and its rounding error would take space.
        impurity=np.where(table["n_node_samples"] > 1, table["impurity"], 0.0),
        value=tree.value[:, _make_padding_mask(value_counts)],
        categories=_decode_category_sets(table, tree._n_categories) if _HAS_CATEGORIES else {},
    )


def get_boosting_baseline(estimator: Any) -> Floats:
    """Return the raw prediction of gradient boosting's default `init_`, which is constant."""
    baseline: Floats = _init_raw_predictions(
        np.zeros((1, estimator.n_features_in_)),
        estimator.init_,
        estimator._loss,
        is_classifier(estimator),
    )[0]
    return baseline


def compute_average_path_lengths(row_counts: Array | list[int]) -> Floats:
    """Return the path length that scikit-learn's isolation forest adds for leaves of each size."""
    path_lengths: Floats = _iforest._average_path_length(row_counts)
    return path_lengths


@dataclass(frozen=True)
class HistBoostingContents:
    """What scikit-learn's histogram gradient boosting predicts from."""

    trees: list[ImportedTree]
    baseline: list[float]
    #: The categories of each categorical feature, in code order.
    categories: dict[int, Array]


def read_hist_boosting(estimator: Any) -> HistBoostingContents:
    """Return the contents of a fitted `HistGradientBoosting*`."""
    features = np.arange(estimator.n_features_in_, dtype=np.int64)
    categories = {}
    if estimator.is_categorical_ is not None:
        # The trees read a matrix whose categorical columns come first.
        features = features[np.argsort(~estimator.is_categorical_, kind="stable")]
        encoder = estimator._preprocessor.named_transformers_["encoder"]
        for feature, values in zip(features.tolist(), encoder.categories_, strict=False):
            categories[feature] = values[:-1] if is_scalar_nan(values[-1]) else values
    predictors = chain.from_iterable(estimator._predictors)
    trees = [
        _read_predictor(predictor, index, features, categories)
        for index, predictor in enumerate(predictors)
    ]
    return HistBoostingContents(trees, estimator._baseline_prediction[0].tolist(), categories)


def _read_predictor(
    predictor: Any, key: int, features: Integers, categories: dict[int, Array]
) -> ImportedTree:
    table = predictor.nodes
    is_split = table["is_leaf"] == 0
    split_features = features[table["feature_idx"]]
    missing_left = table["missing_go_to_left"] != 0
    category_sets = {}
    for node in np.flatnonzero(is_split & (table["is_categorical"] != 0)).tolist():
        codes = np.arange(len(categories[split_features[node]]), dtype=np.uint32)
        goes_left = _test_bits(predictor.raw_left_cat_bitsets[table["bitset_idx"][node]], codes)
        category_sets[node] = codes[goes_left != missing_left[node]].tolist()
    return ImportedTree(
        key=key,
        n_features=len(features),
        casts_to_float32=False,
        left=np.where(is_split, table["left"].astype(np.int64), -1),
        right=table["right"].astype(np.int64),
        feature=split_features,
        threshold=table["num_threshold"].copy(),
        missing_left=missing_left,
        row_count=table["count"].astype(np.int64),
        weight=table["count"].astype(np.float64),
        impurity=np.zeros(len(table)),
        value=table["value"][:, None].copy(),
        categories=category_sets,
    )


def _test_bits(words: Array, indices: Array) -> Array:
    """Return whether each of `indices` is set in a bitset of 32-bit words."""
    is_set: Array = words[indices // 32] >> indices % 32 & 1 == 1
    return is_set


def get_categories(estimator: Any) -> dict[int, Array]:
    """Return the categories of each categorical feature of a tree or a forest, in code order."""
    if getattr(estimator, "is_categorical_", None) is None:
        return {}
    features = np.flatnonzero(estimator.is_categorical_).tolist()
    counts = estimator._categorical_counts
    encoder = estimator._categorical_encoder
    # A member of a forest has no encoder, and takes the codes themselves.
    if encoder is None:
        return {feature: np.arange(counts[feature]) for feature in features}
    return {
        feature: categories[: counts[feature]]
        for feature, categories in zip(features, encoder.categories_, strict=True)
    }


def _decode_category_sets(table: Array, category_counts: Array) -> dict[int, list[int]]:
    """Return `ImportedTree.categories`, limited to the codes that reach each split."""
    if (category_counts < 0).all():
        return {}
    kinds = table["split_kind"].tolist()
    splits = table[["left_child", "right_child", "feature", "missing_go_to_left"]].tolist()
    all_codes = {
        feature: np.arange(count, dtype=np.uint32)
        for feature, count in enumerate(category_counts)
        if count >= 0
    }
    category_sets = {}
    stack = [(0, all_codes)]
    while stack:
        node, codes_by_feature = stack.pop()
        left, right, feature, missing_left = splits[node]
        if kinds[node] in (_SPLIT_BY_BITSET, _SPLIT_BY_HASH):
            codes = codes_by_feature[feature]
            words = table["left_cat_bitset"][node]
            if kinds[node] == _SPLIT_BY_HASH:
                goes_left = _hash_lowbias32(codes ^ words[0]) & 1 == 1
            else:
                goes_left = _test_bits(words, codes)
            left_codes = codes[goes_left]
            right_codes = codes[~goes_left]
            category_sets[node] = (right_codes if missing_left else left_codes).tolist()
            stack.append((left, codes_by_feature | {feature: left_codes}))
            stack.append((right, codes_by_feature | {feature: right_codes}))
        elif left >= 0:
            stack += [(left, codes_by_feature), (right, codes_by_feature)]
    return category_sets


def _hash_lowbias32(words: Array) -> Array:
    """Apply the lowbias32 hash, whose lowest bit sends a category left in an extra tree."""
    for shift, factor in (16, 0x7FEB352D), (15, 0x846CA68B), (16, 1):
        words = (words ^ words >> shift) * np.uint32(factor)
    return words


def _make_padding_mask(value_counts: Collection[int]) -> Any:
    """Return the mask of used cells in scikit-learn's padded array of outputs by classes."""
    return np.arange(max(value_counts)) < np.array(value_counts)[:, None]
