"""The parts of a scikit-learn model that every converter reads: trees, schema and parameters."""

import copy
import inspect
import zlib
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .. import _sklearn_compat as compat
from .._input import Schema
from .._nodes import ImportedTree
from .._types import Array
from .categories import create_category_type


def read_member(member: Any, criterion: str) -> ImportedTree:
    """Return the arrays of a fitted decision tree."""
    tree = compat.read_tree(member, criterion, key=0)
    seed = member.random_state if isinstance(member.random_state, int) else 0
    # `merge` compares trees with equal keys to detect duplicates.
    return replace(tree, key=zlib.crc32(tree.threshold.copy().data) << 32 | seed)


def read_schema(model: Any, categories: Mapping[int, Array]) -> Schema:
    """Return the schema of `model`, given the categories of each categorical feature."""
    feature_names = getattr(model, "feature_names_in_", None)
    return Schema(
        int(model.n_features_in_),
        None if feature_names is None else tuple(map(str, feature_names)),
        {feature: create_category_type(values, feature) for feature, values in categories.items()},
    )


def copy_attributes(model: Any, *names: str) -> dict[str, Any]:
    """Return copies of those of `names` that `model` has."""
    return {name: copy.copy(value) for name, value in vars(model).items() if name in names}


def copy_parameters(model: Any, target_class: type) -> dict[str, Any]:
    """Return copies of the parameters of `model` that `target_class` accepts."""
    supported_names = inspect.signature(target_class).parameters
    parameters = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name in supported_names
    }
    if parameters.get("criterion") == "friedman_mse":
        parameters["criterion"] = "squared_error"
    return copy.deepcopy(parameters)
