"""Conversion between Python values and a file's tagged JSON and binary blobs."""

import copyreg
import datetime as dt
import inspect
import math
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .. import _core
from .._threads import resolve_thread_count
from .._types import Array
from .container import VERSION, Contents
from .registry import ESTIMATORS, RECORDS, Registry, StoredClass
from .validation import check_attribute_types, check_state, check_unique_keys

#: The exceptions that a header with the wrong structure can cause during decoding or validation.
MALFORMED_STATE_ERRORS = (
    ValueError,
    TypeError,
    LookupError,
    AttributeError,
    ArithmeticError,
    RecursionError,
)


@dataclass(frozen=True)
class TextCodec:
    """The conversion of one type to and from a JSON string."""

    value_type: type
    format: Callable[[Any], str]
    parse: Callable[[str], Any]


_MICROSECOND = dt.timedelta(microseconds=1)
TEXT_CODECS = {
    "float": TextCodec(float, repr, float),
    "bytes": TextCodec(bytes, bytes.hex, bytes.fromhex),
    "decimal": TextCodec(Decimal, str, Decimal),
    # Fraction("1e999999999") would compute the power, so parse the two integers.
    "fraction": TextCodec(Fraction, str, lambda text: Fraction(*map(int, text.split("/")))),
    "date": TextCodec(dt.date, dt.date.isoformat, dt.date.fromisoformat),
    "time": TextCodec(dt.time, dt.time.isoformat, dt.time.fromisoformat),
    "datetime": TextCodec(dt.datetime, dt.datetime.isoformat, dt.datetime.fromisoformat),
    "microseconds": TextCodec(
        dt.timedelta,
        lambda duration: str(duration // _MICROSECOND),
        lambda text: int(text) * _MICROSECOND,
    ),
}
_TEXT_TAGS = {codec.value_type: tag for tag, codec in TEXT_CODECS.items()}
# Each returns the base value of a subclass instance, such as an Enum member.
_PRIMITIVE_CONVERTERS: dict[type, Callable[[Any], Any]] = {
    str: str.__str__,
    int: int.__int__,
    float: float.__float__,
}

# The values of `numpy.dtype.str` whose bytes are platform-independent.
_PORTABLE_DTYPE = re.compile(
    r"\|[biu]1|<[iuf][248]|(<U|\|S)[1-9][0-9]{0,7}"
    r"|<[mM]8\[([1-9][0-9]{0,3})?([YMWDhm]|[munpfa]?s)\]"
)
_MAX_ARRAY_DIMENSIONS = 8
# The state size of NumPy's Mersenne Twister, which does not bounds-check its position.
_MT19937_WORD_COUNT = 624


class NotSavableError(TypeError, ValueError):
    """A model contains code, or another value that the format cannot represent."""


def model_from_bytes(data: bytes) -> _core.Model:
    """Deserialize trees. Pickles refer to this function by name."""
    return _core.Model.from_bytes(data, resolve_thread_count(None, len(data) // 8))


def model_to_bytes(model: _core.Model) -> bytes:
    """Serialize trees, for model files and pickles."""
    return model.to_bytes(resolve_thread_count(None, sum(model.node_counts)))


copyreg.pickle(_core.Model, lambda model: (model_from_bytes, (model_to_bytes(model),)))


class Encoder:
    """Encodes one model. `path` is the expression for the current value, for error messages."""

    def __init__(self, *, training_state: bool) -> None:
        self.blobs: list[bytes] = []
        self._training_state = training_state
        # id(value) -> (reference index, value). Holding the value prevents reuse of its id.
        self._references: dict[int, tuple[int, Any]] = {}

    def encode_value(self, value: Any, path: str) -> Any:
        """Return the JSON node for `value`, and append its binary data to `blobs`."""
        value_type: type = type(value)
        if value is None or value_type in (bool, int, str):
            return value
        if value_type is float and math.isfinite(value):
            return value
        if isinstance(value, dt.datetime | dt.timedelta) and not _has_nanoseconds(value):
            # Without nanoseconds, pandas' subclasses compare equal to the standard types.
            value_type = dt.datetime if isinstance(value, dt.datetime) else dt.timedelta
        if tag := _TEXT_TAGS.get(value_type):
            return {tag: TEXT_CODECS[tag].format(value)}
        if isinstance(value, np.generic):
            return {"scalar": self._encode_array(np.asarray(value), path)}
        for primitive_type, convert in _PRIMITIVE_CONVERTERS.items():
            if isinstance(value, primitive_type):
                return self.encode_value(convert(value), path)
        if isinstance(value, tuple):
            return {"tuple": self._encode_items(value, path)}
        if isinstance(value, Sequence):
            return self._encode_items(value, path)
        if isinstance(value, Set):
            # A set's iteration order depends on the process's hash seed.
            tag = "frozenset" if isinstance(value, frozenset) else "set"
            return {tag: self._encode_items(sorted(value, key=repr), path)}
        if isinstance(value, Mapping):
            tag = "bunch" if isinstance(value, Bunch) else "dict"
            return {tag: self._encode_pairs(value, path)}
        if id(value) in self._references:
            return {"same": self._references[id(value)][0]}
        node = self._encode_shareable(value, path)
        self._references[id(value)] = len(self._references), value
        return node

    def _encode_items(self, items: Iterable[Any], path: str) -> list[Any]:
        return [
            item if type(item) in (str, int) else self.encode_value(item, f"{path}[{index}]")
            for index, item in enumerate(items)
        ]

    def _encode_pairs(self, mapping: Mapping[Any, Any], path: str) -> list[Any]:
        return [
            [
                self.encode_value(key, f"a key of {path}"),
                self.encode_value(item, f"{path}[{key!r}]"),
            ]
            for key, item in mapping.items()
        ]

    def _encode_fields(self, values: Mapping[str, Any], path: str) -> dict[str, Any]:
        # Sorting by stored name makes the blob order independent of attribute names.
        return {name: self.encode_value(values[name], f"{path}.{name}") for name in sorted(values)}

    def _encode_shareable(self, value: Any, path: str) -> dict[str, Any]:
        """Encode a value that is stored once, however often the model refers to it."""
        value_type: type = type(value)
        if value_type is _core.Model:
            return {"trees": self._append_blob(model_to_bytes(value))}
        if stored_class := RECORDS.by_class.get(value_type):
            return {"record": self._encode_record(value, stored_class, path)}
        if stored_class := ESTIMATORS.by_class.get(value_type):
            return {"estimator": self._encode_estimator(value, stored_class, path)}
        if value_type is np.random.RandomState:
            if value.get_state(legacy=False)["bit_generator"] == "MT19937":
                return {"random_state": self._encode_items(value.get_state()[1:], path)}
        elif hasattr(value_type, "__array__"):
            return {"array": self._encode_array(np.asarray(value), path)}
        type_name = f"{value_type.__module__}.{value_type.__qualname__}"
        description = getattr(value, "__qualname__", None) or f"a {type_name}"
        raise NotSavableError(
            f"Cannot save {path}, which is {description}: a model file holds data and "
            "rustforest's estimators, and never code. Replace it, or use pickle."
        )

    def _encode_record(self, record: Any, stored_class: StoredClass, path: str) -> dict[str, Any]:
        fields = {
            stored_name: getattr(record, attribute)
            for stored_name, attribute in stored_class.attributes.items()
        }
        return {"class": stored_class.name, "fields": self._encode_fields(fields, path)}

    def _encode_estimator(
        self, estimator: Any, stored_class: StoredClass, path: str
    ) -> dict[str, Any]:
        if hasattr(estimator, "_get_stored_parameters"):
            parameter_values = estimator._get_stored_parameters()
        else:
            parameter_values = estimator.get_params(deep=False)
        parameters = self._encode_fields(parameter_values, path)
        fitted = self.encode_state(estimator, stored_class, path)
        return {"class": stored_class.name, "parameters": parameters, "fitted": fitted}

    def encode_state(self, estimator: Any, stored_class: StoredClass, path: str) -> dict[str, Any]:
        """Validate the stored attributes of `estimator`, and return their JSON nodes."""
        if hasattr(estimator, "_get_stored_attributes"):
            attributes = estimator._get_stored_attributes()
        else:
            attributes = dict(vars(estimator))
        fitted_names = attributes.keys() & stored_class.attributes.values()
        if fitted_names:
            try:
                _validate_instance(estimator, stored_class, fitted_names)
            except MALFORMED_STATE_ERRORS as error:
                raise NotSavableError(
                    f"Cannot save {path}, which would not load again: {error}"
                ) from error
            if not self._training_state and hasattr(estimator, "_omit_training_state"):
                attributes |= estimator._omit_training_state()
        state = {
            stored_name: attributes[attribute]
            for stored_name, attribute in stored_class.attributes.items()
            if attribute in attributes
        }
        return self._encode_fields(state, path)

    def _encode_array(self, array: Array, path: str) -> dict[str, Any]:
        shape = list(array.shape)
        if array.dtype.kind in "OT":
            items = self._encode_items(array.ravel().tolist(), path)
            return {"dtype": array.dtype.kind, "shape": shape, "items": items}
        dtype = array.dtype.newbyteorder("<")
        if not _PORTABLE_DTYPE.fullmatch(dtype.str):
            raise NotSavableError(f"Cannot save {path}, which has dtype {array.dtype}.")
        # The memory order can change the last bit of a matrix product, so it is preserved.
        order: Any = "F" if array.flags.fnc else "C"
        size = self._append_blob(array.astype(dtype, copy=False).tobytes(order))
        return {"dtype": dtype.str, "shape": shape, "order": order, "size": size}

    def _append_blob(self, data: bytes) -> int:
        self.blobs.append(data)
        return len(data)


class Decoder:
    """Decodes one untrusted file. Each blob is read once, so memory is linear in the file size."""

    def __init__(self, contents: Contents) -> None:
        self._unread_blobs = contents.blobs
        self._version = contents.version
        self._file_size = len(contents.header) + len(contents.blobs)
        #: Each shareable value, and the number of those in it with references expanded.
        self._references: list[tuple[Any, int]] = []
        self._expanded_count = 0
        self._inline_decoders: dict[str, Callable[[Any], Any]] = {
            "tuple": lambda nodes: tuple(self._decode_items(nodes)),
            "set": self._decode_set,
            "frozenset": lambda nodes: frozenset(self._decode_set(nodes)),
            "dict": self._decode_dict,
            "bunch": lambda nodes: Bunch(**self._decode_dict(nodes)),
            "scalar": lambda body: self._decode_array(body).reshape(())[()],
            "same": self._resolve_reference,
        }
        self._shareable_decoders: dict[str, Callable[[Any], Any]] = {
            "array": self._decode_array,
            "trees": lambda size: model_from_bytes(bytes(self._read_blob(size))),
            "record": self._decode_record,
            "estimator": self._decode_estimator,
            "random_state": self._decode_random_state,
        }

    def decode_value(self, node: Any) -> Any:
        """Return the Python value of a JSON node."""
        if type(node) is list:
            return self._decode_items(node)
        if type(node) is not dict:
            return node
        ((tag, body),) = node.items()
        if tag in TEXT_CODECS:
            check_state(type(body) is str, f"a {tag} value is not a string")
            return TEXT_CODECS[tag].parse(body)
        if tag in self._inline_decoders:
            return self._inline_decoders[tag](body)
        check_state(tag in self._shareable_decoders, f"it has the unknown tag {tag!r}")
        initial_count = self._expanded_count
        value = self._shareable_decoders[tag](body)
        self._expanded_count += 1
        self._references.append((value, self._expanded_count - initial_count))
        return value

    def _resolve_reference(self, index: Any) -> Any:
        check_state(index in range(len(self._references)), "a reference is out of range")
        value, expanded_count = self._references[index]
        # Nested ensembles that each refer to one member twice take exponential time to predict.
        self._expanded_count += expanded_count
        check_state(self._expanded_count <= self._file_size, "references expand to too many values")
        return value

    def _decode_items(self, nodes: Any) -> list[Any]:
        check_state(type(nodes) is list, f"expected a list, got {type(nodes).__name__}")
        return [self.decode_value(node) for node in nodes]

    def _decode_set(self, nodes: Any) -> set[Any]:
        items = self._decode_items(nodes)
        check_unique_keys(items)
        return set(items)

    def _decode_dict(self, nodes: Any) -> dict[Any, Any]:
        pairs = self._decode_items(nodes)
        check_state(all(type(pair) is list for pair in pairs), "a dict item is not a pair")
        check_unique_keys([key for key, _ in pairs])
        return dict(pairs)

    def _decode_fields(self, nodes: Any) -> dict[str, Any]:
        return {name: self.decode_value(node) for name, node in nodes.items()}

    def _read_blob(self, size: Any) -> memoryview:
        is_valid = type(size) is int and 0 <= size <= len(self._unread_blobs)
        check_state(is_valid, "a blob extends past the end of the file")
        blob = self._unread_blobs[:size]
        self._unread_blobs = self._unread_blobs[size:]
        return blob

    def _decode_array(self, body: Any) -> Array:
        dtype_name = body["dtype"]
        shape = body["shape"]
        check_state(
            len(shape) <= _MAX_ARRAY_DIMENSIONS
            and all(type(length) is int and length >= 0 for length in shape)
            and math.prod(length or 1 for length in shape) <= self._file_size,
            "an array has an invalid shape",
        )
        if dtype_name in ("O", "T"):
            items = self._decode_items(body["items"])
            is_valid = dtype_name == "O" or all(type(item) is str for item in items)
            check_state(is_valid, "a string array has an item that is not a string")
            return np.fromiter(items, object, len(items)).astype(dtype_name).reshape(shape)
        is_portable = _PORTABLE_DTYPE.fullmatch(dtype_name)
        check_state(is_portable, f"an array has the unsupported dtype {dtype_name!r}")
        dtype = np.dtype(dtype_name)
        blob = self._read_blob(body["size"])
        expected_size = math.prod(shape) * dtype.itemsize
        check_state(len(blob) == expected_size, "an array's size does not match its shape")
        if dtype.kind in "Ub":
            unit_dtype, max_value = ("<u4", sys.maxunicode) if dtype.kind == "U" else ("u1", 1)
            is_valid = np.frombuffer(blob, unit_dtype).max(initial=0) <= max_value
            check_state(is_valid, f"a value is out of range for dtype {dtype_name!r}")
        values = np.frombuffer(blob, dtype).astype(dtype.newbyteorder("="))
        array: Array = values.reshape(shape, order=body["order"])
        return array

    def _decode_random_state(self, body: Any) -> np.random.RandomState:
        key, position, has_gauss, cached_gaussian = self._decode_items(body)
        check_state(
            key.shape == (_MT19937_WORD_COUNT,)
            and key.dtype == np.uint32
            and key[1:].any()
            and position in range(_MT19937_WORD_COUNT + 1),
            "a random state is invalid",
        )
        random_state = np.random.RandomState(0)
        random_state.set_state(("MT19937", key, position, has_gauss, cached_gaussian))
        return random_state

    def _decode_record(self, body: Any) -> Any:
        stored_class = _look_up_class(RECORDS, body["class"])
        stored_fields = self._decode_fields(body["fields"])
        if stored_class.migrate and self._version < VERSION:
            stored_fields = stored_class.migrate(stored_fields, self._version)
        fields = _to_attribute_names(stored_fields, stored_class)
        record = stored_class.python_class(**fields)
        _validate_instance(record, stored_class, fields)
        return record

    def _decode_estimator(self, body: Any) -> Any:
        stored_class = _look_up_class(ESTIMATORS, body["class"])
        parameters = self._decode_fields(body["parameters"])
        if stored_class.is_third_party:
            # scikit-learn removes deprecated parameters, which do not affect a fitted model.
            supported_names = inspect.signature(stored_class.python_class).parameters
            parameters = {name: parameters[name] for name in parameters if name in supported_names}
        estimator = stored_class.python_class(**parameters)
        self.decode_state(estimator, stored_class, body["fitted"])
        return estimator

    def decode_state(self, estimator: Any, stored_class: StoredClass, nodes: Any) -> None:
        """Reverse `Encoder.encode_state`, on an estimator that has its parameters."""
        state = self._decode_fields(nodes)
        if self._version == 1:
            state = _migrate_version_1_state(estimator, state, stored_class)
        if attributes := _to_attribute_names(state, stored_class):
            if hasattr(estimator, "_set_stored_attributes"):
                estimator._set_stored_attributes(attributes)
            else:
                vars(estimator).update(attributes)
            _validate_instance(estimator, stored_class, attributes)

    def check_blobs_consumed(self) -> None:
        """Raise `ValueError` if the decoded values did not read every blob."""
        check_state(not self._unread_blobs, "it has bytes after its last blob")


def _look_up_class(registry: Registry, stored_name: Any) -> StoredClass:
    check_state(stored_name in registry.by_name, f"it names the unknown class {stored_name!r}")
    return registry.by_name[stored_name]


def _to_attribute_names(state: Mapping[str, Any], stored_class: StoredClass) -> dict[str, Any]:
    for name in state:
        is_known = name in stored_class.attributes
        check_state(is_known, f"{stored_class.name} has no stored attribute {name!r}")
    return {stored_class.attributes[name]: value for name, value in state.items()}


def _validate_instance(
    instance: Any, stored_class: StoredClass, attribute_names: Iterable[str]
) -> None:
    check_attribute_types(instance, attribute_names)
    stored_class.validate(instance)


def _migrate_version_1_state(
    estimator: Any, state: Mapping[str, Any], stored_class: StoredClass
) -> dict[str, Any]:
    """Set the attributes that the user had added to `estimator`, and return the remaining state.

    Version 1 stored an estimator's whole `__dict__`.
    """
    reserved_names = {
        *dir(estimator),
        *stored_class.attributes.values(),
        *getattr(estimator, "_private_fitted_names", ()),
        *getattr(estimator, "_cache_names", ()),
    }
    for name in state.keys() - stored_class.attributes.keys():
        is_valid = name not in reserved_names and not name.startswith("__")
        check_state(is_valid, f"it sets the reserved attribute {name!r}")
        vars(estimator)[name] = state[name]
    return {name: value for name, value in state.items() if name in stored_class.attributes}


def _has_nanoseconds(value: Any) -> bool:
    return bool(getattr(value, "nanosecond", 0) or getattr(value, "nanoseconds", 0))
