"""An estimator's `__getstate__` and `__setstate__`: unchanged for pickle, validated for skops.

skops saves the result of `__getstate__`, and passes untrusted data to `__setstate__`. Its state
holds the fitted attributes as the bytes of a model file, so that it needs no internal class and is
validated as in `load`. `pickle` and `copy` call `__reduce_ex__`, and get the attributes themselves.
"""

import io
from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any, ClassVar, SupportsIndex

from sklearn.base import BaseEstimator

from .codec import Decoder, Encoder, NotSavableError
from .container import Contents
from .model_file import read_model_file, write_model_file
from .registry import ESTIMATORS, StoredClass
from .validation import check_state

_PICKLE_MARKER_KEY = "__rustforest_pickle__"
_MODEL_FILE_KEY = "__rustforest_model_file__"
_EXTERNAL_VALUES_KEY = "__rustforest_external_values__"

# `object.__reduce_ex__` calls `__getstate__` without arguments, possibly a subclass's override.
_is_pickling = ContextVar("is_pickling", default=False)


class PickleMarker:
    """Marks a state that needs no validation. skops refuses a file that refers to this class."""


class ObjectStateMixin(BaseEstimator):
    """Gives a registered estimator, and its subclasses, a state that skops can save and load."""

    #: The private attributes that `fit` sets.
    _private_fitted_names: ClassVar[tuple[str, ...]] = ()
    #: The attributes that are built on first use, and are never stored.
    _cache_names: ClassVar[tuple[str, ...]] = ()
    #: An attribute whose presence means that all fitted attributes are scikit-learn's objects.
    _delegate_name: ClassVar[str | None] = None

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        with _is_pickling.set(True):
            reduced = super().__reduce_ex__(protocol)
        if len(reduced) > 2 and type(state := reduced[2]) is dict:
            return *reduced[:2], state | {_PICKLE_MARKER_KEY: PickleMarker}, *reduced[3:]
        return reduced

    def __getstate__(self) -> dict[str, Any]:
        attributes = _omit_names(vars(self).copy(), self._cache_names)
        if _is_pickling.get() or self._delegate_name in attributes:
            return attributes
        state = _omit_names(attributes, _get_fitted_names(self))
        if len(state) == len(attributes):
            return state
        encoder = _ExternalValueEncoder()
        node = encoder.encode_state(self, _find_stored_class(self), type(self).__name__)
        model_file = io.BytesIO()
        write_model_file(model_file, node, encoder.blobs)
        return state | {
            _MODEL_FILE_KEY: model_file.getvalue(),
            _EXTERNAL_VALUES_KEY: encoder.external_values,
        }

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        attributes = dict(state)
        if attributes.pop(_PICKLE_MARKER_KEY, None) is PickleMarker:
            self.__dict__.update(attributes)
            return
        model_file = attributes.pop(_MODEL_FILE_KEY, None)
        external_values = attributes.pop(_EXTERNAL_VALUES_KEY, [])
        _check_attribute_names(self, attributes, has_model_file=model_file is not None)
        self.__dict__.update(attributes)
        if model_file is None:
            return

        def decode_state(contents: Contents, node: Any) -> None:
            decoder = _ExternalValueDecoder(contents, external_values)
            decoder.decode_state(self, _find_stored_class(self), node)
            decoder.check_blobs_consumed()

        read_model_file(io.BytesIO(model_file), decode_state)


class _ExternalValueEncoder(Encoder):
    """Leaves fitted members, and values that a model file cannot hold, for skops to save."""

    def __init__(self) -> None:
        super().__init__(training_state=False)
        self.external_values: list[Any] = []

    def _encode_shareable(self, value: Any, path: str) -> dict[str, Any]:
        is_fitted_estimator = isinstance(value, BaseEstimator) and any(
            name.endswith("_") for name in vars(value)
        )
        if not is_fitted_estimator:
            try:
                return super()._encode_shareable(value, path)
            except NotSavableError:
                pass
        self.external_values.append(value)
        return {"external": len(self.external_values) - 1}


class _ExternalValueDecoder(Decoder):
    """Resolves references to the values that skops has audited and loaded."""

    def __init__(self, contents: Contents, external_values: list[Any]) -> None:
        super().__init__(contents)
        self._shareable_decoders["external"] = lambda index: external_values[index]


def _find_stored_class(estimator: ObjectStateMixin) -> StoredClass:
    """Return the nearest registered class in the MRO of `estimator`."""
    for python_class in type(estimator).__mro__:
        if python_class in ESTIMATORS.by_class:
            return ESTIMATORS.by_class[python_class]
    raise NotSavableError(f"{type(estimator).__name__} has no registered base class. Use pickle.")


def _get_fitted_names(estimator: ObjectStateMixin) -> set[str]:
    """Return the attributes that only the validated model file may set."""
    return {*_find_stored_class(estimator).attributes.values(), *estimator._private_fitted_names}


def _check_attribute_names(
    estimator: ObjectStateMixin, attributes: Mapping[str, Any], *, has_model_file: bool
) -> None:
    """Raise `ValueError` if an attribute would bypass validation or shadow a method."""
    reserved_names = {*dir(type(estimator)), *estimator._cache_names}
    if estimator._delegate_name in attributes and not has_model_file:
        reserved_names |= set(estimator._private_fitted_names) - {estimator._delegate_name}
    else:
        reserved_names |= _get_fitted_names(estimator)
    for name in attributes:
        check_state(
            name not in reserved_names or name in estimator._get_param_names(),
            f"The state of a {type(estimator).__name__} sets the reserved attribute {name!r}.",
        )


def _omit_names(attributes: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    omitted_names = set(names)
    return {name: value for name, value in attributes.items() if name not in omitted_names}
