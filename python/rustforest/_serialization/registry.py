"""The only classes that a model file can instantiate, by their stored names."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from operator import methodcaller
from typing import Any

from .stored_names import ESTIMATOR_ATTRIBUTES, RECORD_FIELDS

#: Raises `ValueError` if the attributes of an instance are inconsistent.
type Validator = Callable[[Any], None]
#: Converts the fields of an earlier format version, given as the second argument, to those of the
#: current version. Both dicts are keyed by stored name.
type Migration = Callable[[dict[str, Any], int], dict[str, Any]]


@dataclass(frozen=True)
class StoredClass:
    """A registered estimator or record class."""

    name: str
    python_class: type
    #: Stored name -> attribute.
    attributes: Mapping[str, str]
    validate: Validator
    migrate: Migration | None = None

    @property
    def is_third_party(self) -> bool:
        """Whether another package defines the class. Its stored name has that as a prefix."""
        return "." in self.name


class Registry:
    """A one-to-one mapping of stored names and classes. Subclasses are code, and do not match."""

    def __init__(self) -> None:
        self.by_name: dict[str, StoredClass] = {}
        self.by_class: dict[type, StoredClass] = {}

    def add_class(self, stored_class: StoredClass) -> None:
        self.by_name[stored_class.name] = stored_class
        self.by_class[stored_class.python_class] = stored_class


ESTIMATORS = Registry()
RECORDS = Registry()
_call_validate_state = methodcaller("_validate_state")


def register_estimator[Class: type](
    stored_name: str, validate: Validator = _call_validate_state
) -> Callable[[Class], Class]:
    """Return a class decorator that makes an estimator serializable as `stored_name`.

    `validate` runs on each fitted instance that is saved or loaded. Four methods are optional:
    `_get_stored_parameters` replaces `get_params`,
    `_get_stored_attributes` and `_set_stored_attributes` replace access to `__dict__`, and the
    result of `_omit_training_state` overrides attributes unless `training_state=True`.
    """

    def register_class(python_class: Class) -> Class:
        attributes = ESTIMATOR_ATTRIBUTES[stored_name]
        ESTIMATORS.add_class(StoredClass(stored_name, python_class, attributes, validate))
        return python_class

    return register_class


def register_record[Class: type](
    stored_name: str, validate: Validator = _call_validate_state, migrate: Migration | None = None
) -> Callable[[Class], Class]:
    """Return a class decorator that makes a dataclass serializable as `stored_name`."""

    def register_class(python_class: Class) -> Class:
        attributes = RECORD_FIELDS[stored_name]
        field_names = {field.name for field in fields(python_class)}
        if mismatches := field_names.symmetric_difference(attributes.values()):
            raise TypeError(
                f"stored_names.RECORD_FIELDS[{stored_name!r}] and the fields of "
                f"{python_class.__name__} differ in {sorted(mismatches)}."
            )
        RECORDS.add_class(StoredClass(stored_name, python_class, attributes, validate, migrate))
        return python_class

    return register_class
