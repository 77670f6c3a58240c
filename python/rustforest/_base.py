"""The base class of tree models, which connects scikit-learn's interface to a `FittedEnsemble`."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from . import _core
from . import _sklearn_compat as compat
from ._fitted import Aggregation, FittedEnsemble
from ._input import (
    Schema,
    TableAdapter,
    Targets,
    have_same_classes,
    infer_schema,
    open_table,
    read_groups,
    read_targets,
    read_weights,
)
from ._input.arrays import NATIVE_DTYPES
from ._input.errors import name_column_errors
from ._input.readers import read_column
from ._input.schema_inference import find_features_with_missing
from ._predictions import get_csr_class, select_labels
from ._serialization import ObjectStateMixin, OutputFile, check_state, save_model
from ._serialization.validation import check_attribute_types, get_declared_types
from ._skl2onnx_hooks import Skl2onnxHooksMixin
from ._threads import resolve_thread_count
from ._training import TrainingData, make_infinity_error
from ._types import Array, Floats, Matrix, Table
from ._unused_categories import drop_unused_categories

# Assigning one of these changes the predictions of a fitted model. See `_apply_settings`.
_SETTING_NAMES = frozenset({"voting", "classes_", "estimator_weights_"})
# In `stored_names`, this prefix marks a field of the `FittedEnsemble`.
_FIELD_PREFIX = "_fitted."


class TreeModel(compat.Estimator, ObjectStateMixin, Skl2onnxHooksMixin):
    """An estimator whose trees are in the engine. It precedes scikit-learn's class in the MRO.

    A subclass's `fit` calls `_read_training`, and ends with `_set_fitted_state`. Each prediction
    method calls `_get_fitted` once, and reads no other fitted attribute.
    """

    #: The parameters that scikit-learn's class lacks, in some or all of its versions.
    _extra_parameters: ClassVar[tuple[str, ...]] = (
        "categorical_features",
        "handle_unknown",
        "missing",
    )
    _private_fitted_names: ClassVar[tuple[str, ...]] = ("_fitted",)
    #: Whether `fit` scans X for `Schema.features_with_missing`, which pictures of its trees use.
    _records_missing_values: ClassVar[bool] = True
    #: The class of `_fitted`.
    _fitted_class: ClassVar[type[FittedEnsemble]] = FittedEnsemble

    _fitted: FittedEnsemble

    def _store_params(self, init_locals: Mapping[str, Any]) -> None:
        """Store the arguments of `__init__`, given its `locals()`."""
        params = {
            name: value for name, value in init_locals.items() if name not in ("self", "__class__")
        }
        extra_params = {name: params.pop(name) for name in self._extra_parameters if name in params}
        super().__init__(**params)
        self.__dict__.update(extra_params)

    # Fitting

    def _read_training(
        self,
        X: Table,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        *,
        previous: FittedEnsemble | None = None,
        warn_on_column: bool = False,
    ) -> TrainingData:
        """Validate and encode the arguments of `fit`. A warm start must match `previous`."""
        previous_schema = None if previous is None else previous.schema
        table = open_table(
            X, type(self).__name__, None if previous is None else previous.schema.keys
        )
        row_count = table.shape[0]
        targets = self._read_targets(y, row_count, warn_on_column=warn_on_column)
        weights = read_weights(sample_weight, row_count)
        group_indices = read_groups(groups, row_count)
        if previous is not None:
            self._check_columns(table, previous.schema)
            self._check_warm_start_targets(targets, previous)
        schema, matrix = infer_schema(
            table, self._get_categorical_features(), previous_schema, vars(self).get("n_jobs")
        )
        if self._records_missing_values:
            schema = replace(schema, features_with_missing=find_features_with_missing(matrix))
            if previous_schema is not None:
                schema = schema.add_features_with_missing([previous_schema])
        return TrainingData(schema, matrix, targets, weights, group_indices)

    def _read_targets(self, y: Any, row_count: int, *, warn_on_column: bool = False) -> Targets:
        """Validate and encode `y`. An estimator with another kind of target overrides this."""
        return read_targets(
            y,
            row_count,
            classify=is_classifier(self),
            estimator_name=type(self).__name__,
            warn_on_column=warn_on_column,
        )

    def _get_categorical_features(self) -> Any:
        """Return the value of `categorical_features` that applies to the trees."""
        return self.categorical_features

    def _get_warm_start_state(self) -> FittedEnsemble | None:
        """Return the ensemble that `fit` extends, or None if it starts from scratch."""
        return vars(self).get("_fitted") if self.warm_start else None

    def _check_warm_start_targets(self, targets: Targets, previous: FittedEnsemble) -> None:
        if not have_same_classes(targets.classes, previous.classes):
            raise ValueError(
                f"A warm start needs the classes that the fitted trees have, {previous.classes}, "
                f"but y has {targets.classes}."
            )
        if targets.values.shape[1] != previous.output_count:
            raise ValueError(f"A warm start needs y to have {previous.output_count} outputs again.")

    # Fitted state

    def _get_fitted(self) -> FittedEnsemble:
        """Return the current fitted state, or raise `NotFittedError`."""
        try:
            return self._fitted
        except AttributeError:
            pass
        check_is_fitted(self)
        return self._fitted

    def _get_aggregation(self) -> Aggregation:
        """Return how this estimator, with its current parameters, combines its trees."""
        return "mean"

    def _set_fitted_state(self, fitted: FittedEnsemble, **attributes: Any) -> None:
        """Replace the result of any earlier fit with `fitted` and `attributes`."""
        attributes = fitted.compute_public_attributes() | attributes
        attributes["_fitted"] = self._apply_settings(fitted, attributes)
        self._replace_fitted_attributes(attributes)

    def _replace_fitted_attributes(self, attributes: dict[str, Any]) -> None:
        """Replace all fitted attributes atomically, so that a failed fit changes nothing."""
        stale_names = self._private_fitted_names + self._cache_names
        params = {
            name: value
            for name, value in vars(self).copy().items()
            if not name.endswith("_") and name not in stale_names
        }
        self.__dict__ = params | attributes

    def _apply_settings(
        self, fitted: FittedEnsemble, attributes: Mapping[str, Any]
    ) -> FittedEnsemble:
        """Return `fitted` with the fields that mirror the parameters and public `attributes`."""
        settings: dict[str, Any] = {
            "aggregation": self._get_aggregation(),
            "predicted_labels": attributes.get("classes_"),
            "tree_weights": attributes.get("estimator_weights_"),
        }
        if all(getattr(fitted, name) is value for name, value in settings.items()):
            return fitted
        return replace(fitted, **settings)

    def __setattr__(self, name: str, value: Any) -> None:
        object.__setattr__(self, name, value)
        if name in _SETTING_NAMES and "_fitted" in (attributes := self.__dict__):
            attributes["_fitted"] = self._apply_settings(attributes["_fitted"], attributes)

    @property
    def feature_types_(self) -> Array:
        """The type of each feature, as `fit` inferred it."""
        schema = self._get_fitted().schema
        kinds = [schema.get_type(index).kind for index in range(schema.feature_count)]
        return np.array(kinds, dtype=object)

    @property
    def categories_(self) -> list[Array | None]:
        """The categories of each feature in the order of their codes, or None if it has none."""
        schema = self._get_fitted().schema
        categories: list[Array | None] = [None] * schema.feature_count
        for index, column_type in schema.types.items():
            if column_type.has_categories:
                categories[index] = np.fromiter(column_type.decode_categories(), object)
        return categories

    # Prediction

    def _encode_table(self, X: Table, schema: Schema) -> Matrix:
        """Validate a table against `schema`, and return the matrix that the trees read."""
        # Most requests are numeric arrays, and one row takes less time than the general checks.
        if (
            type(X) is np.ndarray
            and X.shape[1:] == (schema.feature_count,)
            and X.dtype in NATIVE_DTYPES
            and X.flags.aligned
            and 0 < len(X) <= _core.MAX_ROWS
            and schema.is_all_numeric
            and not schema.names
        ):
            return X
        reject_unknown = self._rejects_unknown()
        if type(X) is dict and (row := schema.encode_record(X, reject_unknown)) is not None:
            return row
        table = open_table(X, type(self).__name__, schema.keys)
        self._check_columns(table, schema)
        matrix = schema.encode_table(table, reject_unknown, vars(self).get("n_jobs"))
        return matrix if isinstance(matrix, np.ndarray) else matrix.tocsr()

    def _rejects_unknown(self) -> bool:
        return bool(self.handle_unknown == "error")

    def _check_columns(self, table: TableAdapter, schema: Schema) -> None:
        """Check the labels and the number of columns. The messages are scikit-learn's."""
        if table.labels is schema.keys:
            return
        schema.check_labels(table)
        name = type(self).__name__
        if table.labels and isinstance(table.labels[0], str):
            if not (schema.names or schema.labels):
                message = f"X has feature names, but {name} was fitted without feature names"
                warnings.warn(message, stacklevel=2)
        elif schema.names and not self._accepts_unnamed_columns(schema):
            warnings.warn(
                f"X does not have valid feature names, but {name} was fitted with feature names",
                stacklevel=2,
            )
        if table.shape[1] != schema.feature_count:
            raise ValueError(
                f"X has {table.shape[1]} features, but {name} is expecting "
                f"{schema.feature_count} features as input."
            )

    def _accepts_unnamed_columns(self, schema: Schema) -> bool:
        """Return whether `feature_names_in_` was removed, as it is from an ensemble's members."""
        attributes = vars(self)
        is_current = "_fitted" in attributes and attributes["_fitted"].schema is schema
        return is_current and attributes.get("feature_names_in_") is None

    def _try_predict_row(self, fitted: FittedEnsemble, X: Table) -> Floats | None:
        """Return the trees' output for one valid row in a float array, or else None.

        The general path takes longer for its checks than for the trees. It reports every error.
        """
        schema = fitted.schema
        if schema.is_all_numeric and not schema.names and self.__dict__.get("n_jobs") != 0:
            return fitted.trees.try_predict_row(X)
        return None

    def _evaluate_trees[Result](
        self, method: Callable[[_core.Model, Matrix, int], Result], fitted: FittedEnsemble, X: Table
    ) -> Result:
        """Encode `X`, and call a method of `fitted.trees` on it."""
        matrix = self._encode_table(X, fitted.schema)
        trees = fitted.trees
        thread_count = self._resolve_thread_count(matrix.shape[0] * trees.row_work)
        try:
            return method(trees, matrix, thread_count)
        except _core.InfinityError as error:
            raise make_infinity_error(fitted.schema, error) from None

    def _predict_labels(self, fitted: FittedEnsemble, X: Table) -> Array:
        """Return the label with the highest mean probability, in each output."""
        classes = fitted.predicted_labels
        if isinstance(classes, list):
            return select_labels(self._evaluate_trees(_core.Model.predict, fitted, X), classes)
        class_indices = self._evaluate_trees(_core.Model.predict_classes, fitted, X)
        labels: Array = classes.take(class_indices.ravel())
        return labels

    def _resolve_thread_count(self, work: int) -> int:
        return resolve_thread_count(vars(self).get("n_jobs"), work)

    def _compute_decision_paths(self, fitted: FittedEnsemble, X: Table) -> Any:
        """Return the sparse indicator matrix of rows by visited nodes."""
        row_offsets, nodes = self._evaluate_trees(_core.Model.compute_decision_paths, fitted, X)
        return get_csr_class()(
            (np.ones(len(nodes), dtype=np.intp), nodes, row_offsets),
            shape=(len(row_offsets) - 1, sum(fitted.trees.node_counts)),
        )

    def _compute_impurity_importances(self) -> Floats:
        trees = self._get_fitted().trees
        thread_count = self._resolve_thread_count(sum(trees.node_counts))
        # A boosted tree counts in proportion to its impurity decrease.
        return trees.compute_importances(thread_count, normalize_trees=trees.baseline is None)

    def _describe_fit(self) -> dict[str, str]:
        """Return the lines that `describe` adds for this kind of estimator, by heading."""
        return {}

    def _compute_partial_dependence(self, grid: Any, target_features: Any) -> Floats:
        """Return outputs by points: the mean prediction with `target_features` at each point."""
        fitted = self._get_fitted()
        schema = fitted.schema
        indices = [int(index) for index in target_features]
        encoded_columns = []
        for index, values in zip(indices, np.asarray(grid).T, strict=True):
            # If the grid has a text column, NumPy may have converted the numbers to text too.
            is_coerced = values.dtype.kind in "US" and index not in schema.types
            column = read_column(values.astype(np.float64) if is_coerced else values)
            with name_column_errors(schema.describe_column(index)):
                converter = schema.get_converter(index)
                encoded_columns.append(converter.convert_column(column, self._rejects_unknown()))
        points = np.array(encoded_columns, dtype=np.float64).T
        thread_count = self._resolve_thread_count(len(points) * sum(fitted.trees.node_counts))
        return fitted.trees.compute_partial_dependence(points, indices, thread_count).T

    # Serialization

    def save(self, file: OutputFile, *, training_state: bool = False) -> None:
        """Write the fitted model to a file that holds no code. `rustforest.load` reads it.

        Parameters
        ----------
        file : str, path-like or binary file object
            A path is replaced atomically. A file object is written at its current position.
        training_state : bool, default=False
            Whether to store per-row weights, class labels and groups, and the categories of
            features that no split uses. After `load`, `estimators_samples_` and the out-of-bag
            functions of `rustforest.inspection` need them.
        """
        save_model(self, file, training_state=training_state)

    def _get_stored_attributes(self) -> dict[str, Any]:
        """Return the attributes and the fields of `_fitted`, keyed as in `stored_names`."""
        attributes = dict(vars(self))
        if (fitted := attributes.pop("_fitted", None)) is not None:
            for field in fields(fitted):
                if field.name != "link" or fitted.aggregation == "sum":
                    attributes[_FIELD_PREFIX + field.name] = getattr(fitted, field.name)
        return attributes

    def _set_stored_attributes(self, attributes: Mapping[str, Any]) -> None:
        """Reverse `_get_stored_attributes`. The caller validates the result."""
        field_values = {}
        for name, value in attributes.items():
            if name.startswith(_FIELD_PREFIX):
                field_values[name.removeprefix(_FIELD_PREFIX)] = value
            else:
                self.__dict__[name] = value
        for name in "trees", "schema", "classes":
            check_state(name in field_values, f"the model has no {name}")
        is_valid = ("link" in field_values) == (self._get_aggregation() == "sum")
        check_state(is_valid, "_link does not match the trees")
        self._fitted = self._apply_settings(self._fitted_class(**field_values), attributes)

    def _omit_training_state(self) -> dict[str, Any]:
        """Return the attribute values that `save` substitutes unless `training_state=True`."""
        fitted = self._fitted
        return {_FIELD_PREFIX + "schema": drop_unused_categories(fitted.schema, *fitted.models)}

    def _validate_state(self) -> None:
        """Raise `ValueError` if the attributes are inconsistent. `save` and `load` call this."""
        compat.check_parameters(self)
        declared_types = get_declared_types(type(self))
        for name in self._private_fitted_names:
            check_state(name not in declared_types or hasattr(self, name), f"{name} is missing")
        fitted = self._fitted
        check_attribute_types(fitted, vars(fitted))
        is_valid = (fitted.classes is not None) == is_classifier(self)
        check_state(is_valid, "_labels does not match the task")
        fitted.validate_fields()
        self._validate_public_attributes(fitted)

    def _validate_public_attributes(self, fitted: FittedEnsemble) -> None:
        is_valid = self.n_features_in_ == fitted.schema.feature_count
        check_state(is_valid, "n_features_in_ and the schema differ in their feature count")
        names = vars(self).get("feature_names_in_")
        is_valid = names is None or tuple(names.tolist()) == fitted.schema.names
        check_state(is_valid, "feature_names_in_ does not match the schema")
        is_valid = self.n_outputs_ == fitted.output_count
        check_state(is_valid, "the trees do not match n_outputs_")
        if fitted.classes is None:
            return
        is_multioutput = type(self.classes_) is list
        public_classes = self.classes_ if is_multioutput else [self.classes_]
        expected_shapes = [(len(labels),) for labels in fitted.classes]
        check_state(
            [labels.shape for labels in (*public_classes, *fitted.classes)] == 2 * expected_shapes
            and is_multioutput == (len(fitted.classes) > 1),
            "classes_, n_outputs_ and _labels do not match",
        )

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
