"""Merges several fitted forests into one."""

import copy
import warnings
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from . import _core
from ._fitted import FittedEnsemble
from ._forest.base import Forest
from ._forest.fitted_quantiles import FittedQuantileForest
from ._forest.fitted_survival import concatenate_survival_state
from ._input import Schema, have_same_classes
from ._input.column_type import merge_types
from ._input.errors import ColumnError
from ._input.schema import merge_schemas
from ._types import Array

__all__ = ["merge"]


def merge[AnyForest: Forest](forests: Iterable[AnyForest]) -> AnyForest:
    """Return one forest with the trees of several, in their order.

    Classes and categories are matched by value. A tree gives probability 0 to a class that was not
    in its training data, and treats a category that was not in it as a missing value.

    Parameters
    ----------
    forests : iterable of fitted forests
        They must have the same features, and be all classifiers or all regressors, or all
        survival forests with the same `y`. They are not modified.

    Returns
    -------
    forest
        It has the type and the parameters of the first, and no out-of-bag results.

    Warns
    -----
    UserWarning
        If some trees are copies of others, which the same `random_state` and data cause.

    Examples
    --------
    >>> from rustforest import RandomForestClassifier, merge
    >>> north = RandomForestClassifier(10).fit([["fir"], ["oak"]] * 5, ["cold", "mild"] * 5)
    >>> south = RandomForestClassifier(20).fit([["oak"], ["palm"]] * 5, ["mild", "warm"] * 5)
    >>> both = merge([north, south])
    >>> both.n_estimators_, both.classes_.tolist()
    (30, ['cold', 'mild', 'warm'])
    """
    if isinstance(forests, Forest):
        raise TypeError("merge takes a list of forests, as in merge([one, another]).")
    forests = list(forests)
    ensembles = _get_fitted_ensembles(forests)
    _check_compatible(ensembles)
    survival_state = concatenate_survival_state(ensembles, "merge")
    quantile_state = _merge_quantile_state(ensembles)
    schema = merge_schemas([fitted.schema for fitted in ensembles])
    classes = merge_classes([fitted.classes for fitted in ensembles])
    remapped_trees = []
    for forest, fitted in zip(forests, ensembles, strict=True):
        thread_count = forest._resolve_thread_count(sum(fitted.trees.node_counts))
        remapped_trees.append(_remap_trees(fitted, schema, classes, thread_count))
    trees = _core.Model.concatenate(remapped_trees)
    _warn_about_duplicate_trees(trees)
    lossy_features = {feature for forest in forests for feature in forest._float32_lossy_features}
    merged = copy.copy(forests[0])
    merged._set_fitted_state(
        merged._fitted_class(trees, schema, classes, **quantile_state, **survival_state),
        n_estimators=len(trees),
        estimator_=forests[0].estimator,
        n_estimators_=len(trees),
        _float32_lossy_features=sorted(lossy_features),
        _next_tree_index=max(forest._next_tree_index for forest in forests),
        **_merge_training_state(forests, ensembles, schema, classes),
    )
    return merged


def _get_fitted_ensembles(forests: Sequence[Forest]) -> list[FittedEnsemble]:
    if not forests:
        raise ValueError("merge needs at least one forest.")
    ensembles = []
    for index, forest in enumerate(forests):
        if not isinstance(forest, Forest):
            raise TypeError(
                f"merge takes rustforest's forests, and item {index} is a "
                f"{type(forest).__module__}.{type(forest).__name__}. "
                "rustforest.from_sklearn converts those of scikit-learn."
            )
        ensembles.append(forest._get_fitted())
    return ensembles


def _check_compatible(ensembles: Sequence[FittedEnsemble]) -> None:
    """Raise `ValueError` unless all forests have the same features and the same task."""
    # A forest without feature names matches any names, so the reference is one that has names.
    named_indices = (index for index, fitted in enumerate(ensembles) if fitted.schema.names)
    reference_index = next(named_indices, 0)
    for index, fitted in enumerate(ensembles):
        if reason := _find_incompatibility(ensembles[reference_index], fitted):
            raise ValueError(f"Forests {reference_index} and {index} cannot be merged. {reason}.")


def _find_incompatibility(first: FittedEnsemble, second: FittedEnsemble) -> str | None:
    if (first.classes is None) != (second.classes is None):
        return "One is a classifier, and the other a regressor"
    if first.output_count != second.output_count:
        return f"They have {first.output_count} and {second.output_count} outputs"
    return _find_schema_incompatibility(first.schema, second.schema)


def _find_schema_incompatibility(first: Schema, second: Schema) -> str | None:
    if first.names and second.names and first.names != second.names:
        if unmatched_names := sorted(set(first.names) ^ set(second.names)):
            return f"Only one of them has the columns {unmatched_names}"
        return "Their columns are in a different order"
    if first.feature_count != second.feature_count:
        return f"They have {first.feature_count} and {second.feature_count} columns"
    if first.labels and second.labels and first.labels != second.labels:
        return "Their columns have different labels"
    for feature in sorted({*first.types, *second.types}):
        try:
            merge_types(first.get_type(feature), second.get_type(feature))
        except ColumnError as error:
            return f"{first.describe_column(feature)} {error}"
    return None


def merge_classes(class_lists: Sequence[list[Array] | None]) -> list[Array] | None:
    """Return the sorted union of the classes of each output, or None for regressors."""
    classifier_classes = [classes for classes in class_lists if classes is not None]
    label_arrays_by_output = zip(*classifier_classes, strict=True)
    return [_merge_labels(label_arrays) for label_arrays in label_arrays_by_output] or None


def _merge_labels(label_arrays: Sequence[Array]) -> Array:
    # NumPy would silently convert numbers to text, or dates and numbers to some common type.
    example_by_type = {
        _get_label_type(labels[0]): labels[:1].tolist()[0] for labels in label_arrays
    }
    if len(example_by_type) > 1:
        raise ValueError(
            f"The classes are of different types, such as {list(example_by_type.values())}. "
            "Convert the labels to one type."
        )
    merged_labels: Array = np.unique(np.concatenate(label_arrays))
    if len(merged_labels) > _core.MAX_CLASSES:
        raise ValueError(
            f"There are {len(merged_labels):,} classes in all, and the limit is "
            f"{_core.MAX_CLASSES:,}."
        )
    return merged_labels


def _get_label_type(label: object) -> object:
    kind = np.asarray(label).dtype.kind
    if kind in "biuf":
        return "number"
    return type(label) if kind == "O" else kind


def _merge_training_state(
    forests: Sequence[Forest],
    ensembles: Sequence[FittedEnsemble],
    schema: Schema,
    classes: list[Array] | None,
) -> dict[str, Any]:
    """Return the bootstrap attributes, which remain valid if all forests have the same ones."""
    digests = {forest._get_bootstrap_digest() for forest in forests}
    bootstrap_indices = [
        index for index, forest in enumerate(forests) if forest._bootstrap is not None
    ]
    if (
        len(digests) > 1
        or None in digests
        or any(ensembles[index].schema != schema for index in bootstrap_indices)
        or not all(have_same_classes(fitted.classes, classes) for fitted in ensembles)
    ):
        return {"_bootstrap": None, "_row_count": None}
    source = forests[bootstrap_indices[0] if bootstrap_indices else 0]
    return {
        "_bootstrap": source._bootstrap,
        "_bootstrap_digest": source._bootstrap_digest,
        "_row_count": source._row_count,
    }


def _merge_quantile_state(ensembles: Sequence[FittedEnsemble]) -> dict[str, Any]:
    """Return the extra fields of `FittedQuantileForest`, if the first forest is one."""
    first = ensembles[0]
    if not isinstance(first, FittedQuantileForest):
        return {}
    shared_fields: dict[str, Any] = {
        "training_targets": first.training_targets,
        "training_weights": first.training_weights,
    }
    training_leaves = []
    neighborhood_sizes = []
    for index, fitted in enumerate(ensembles):
        if (
            not isinstance(fitted, FittedQuantileForest)
            or fitted.training_leaves is None
            or not all(
                np.array_equal(getattr(fitted, name), values)
                for name, values in shared_fields.items()
            )
        ):
            raise ValueError(
                "Quantiles need every forest to store the leaves of the same training rows, and "
                f"forest {index} does not. Merge quantile forests fitted on the same data."
            )
        training_leaves.append(fitted.training_leaves)
        neighborhood_sizes.append(fitted.neighborhood_size)
    return shared_fields | {
        "training_leaves": np.concatenate(training_leaves),
        "neighborhood_size": max(neighborhood_sizes),
        "quantile_table": first.quantile_table,
    }


def _remap_trees(
    fitted: FittedEnsemble,
    merged_schema: Schema,
    merged_classes: list[Array] | None,
    thread_count: int,
) -> _core.Model:
    """Return the trees of `fitted`, with the merged category codes and class indices."""
    category_codes = {}
    for feature, categories in fitted.schema.categories.items():
        merged_categories = merged_schema.categories[feature]
        if categories != merged_categories[: len(categories)]:
            code_by_category = {category: code for code, category in enumerate(merged_categories)}
            category_codes[feature] = [code_by_category[category] for category in categories]
    class_indices: list[int] = []
    class_counts: list[int] = []
    for labels, merged_labels in zip(fitted.classes or (), merged_classes or (), strict=True):
        class_indices += (sum(class_counts) + np.searchsorted(merged_labels, labels)).tolist()
        class_counts.append(len(merged_labels))
    if not category_codes and class_counts == (fitted.trees.class_counts or []):
        return fitted.trees
    return _core.remap_codes(
        fitted.trees,
        category_codes=category_codes,
        class_indices=class_indices,
        class_counts=class_counts or None,
        thread_count=thread_count,
    )


def _warn_about_duplicate_trees(trees: _core.Model) -> None:
    # One seed gives the same keys on different data too, so the serialized trees are compared.
    indices_by_signature = defaultdict(list)
    for tree_index, signature in enumerate(zip(trees.tree_keys, trees.node_counts, strict=True)):
        indices_by_signature[signature].append(tree_index)
    duplicate_count = 0
    for tree_indices in indices_by_signature.values():
        if len(tree_indices) > 1:
            distinct_trees = {trees.select_trees([index]).to_bytes(0) for index in tree_indices}
            duplicate_count += len(tree_indices) - len(distinct_trees)
    if duplicate_count:
        warnings.warn(
            f"{duplicate_count} of the {len(trees)} merged trees are copies of others, and add no "
            "accuracy. Forests that are fitted on the same data each need their own random_state.",
            stacklevel=3,
        )
