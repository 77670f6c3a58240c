"""Class-independent checks of deserialized values."""

import functools
import typing
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal

import numpy as np

# Building a dict from keys with one hash takes quadratic time. Real keys rarely collide.
_MAX_HASH_COLLISIONS = 64
_ACCEPTED_TYPES: dict[Any, Any] = {int: int | np.integer, float: int | float}

get_declared_types: Callable[[type], dict[str, Any]] = functools.cache(typing.get_type_hints)


def check_state(condition: Any, message: str) -> None:
    """Raise `ValueError(message)` unless `condition` is true."""
    if not condition:
        raise ValueError(message)


def check_unique_keys(keys: Sequence[Any]) -> None:
    """Check that `keys` are distinct, and that a dict or set of them builds in linear time."""
    max_collisions = max(Counter(map(hash, keys)).values(), default=0)
    check_state(max_collisions <= _MAX_HASH_COLLISIONS, "too many keys have the same hash")
    check_state(len(set(keys)) == len(keys), "keys or categories have duplicates")


def check_attribute_types(instance: Any, attribute_names: Iterable[str]) -> None:
    """Check attributes against the type annotations of the instance's class."""
    declared_types = get_declared_types(type(instance))
    for name in declared_types.keys() & attribute_names:
        is_valid = _matches_type(getattr(instance, name), declared_types[name])
        check_state(is_valid, f"{name} has the wrong type")


def _matches_type(value: Any, annotation: Any) -> bool:
    annotation = getattr(annotation, "__value__", annotation)
    arguments = typing.get_args(annotation)
    origin = typing.get_origin(annotation) or annotation
    origin = typing.get_origin(getattr(origin, "__value__", None)) or origin
    if origin is Any or origin is typing.ClassVar:
        return origin is Any
    if origin is Literal:
        return type(value) is str and value in arguments
    if origin is typing.Union:
        return any(_matches_type(value, argument) for argument in arguments)
    if not isinstance(value, _ACCEPTED_TYPES.get(origin, origin)):
        return False
    if origin is dict and arguments:
        key_type, item_type = arguments
        return _all_match_type(value, key_type) and _all_match_type(value.values(), item_type)
    if origin is tuple and arguments and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(
            map(_matches_type, value, arguments, strict=True)
        )
    if origin in (list, tuple, set, frozenset) and arguments:
        return _all_match_type(value, arguments[0])
    return True


def _all_match_type(items: Iterable[Any], annotation: Any) -> bool:
    if typing.get_origin(getattr(annotation, "__value__", annotation)) is not Literal:
        # A column can have millions of categories, so check one item of each primitive type.
        primitives = (str, int, float)
        items = {type(x) if type(x) in primitives else id(x): x for x in items}.values()
    return all(_matches_type(item, annotation) for item in items)
