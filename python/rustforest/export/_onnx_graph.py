"""The builder of an ONNX graph."""

from collections.abc import Container, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._nodes import TreeArrays
from .._types import Array, Floats
from ._onnx_trees import TreeEnsembleAttributes


class AdditiveTree(NamedTuple):
    """A tree whose leaves add their rows of `node_values` to the outputs from `first_output`."""

    tree: TreeArrays
    node_values: Floats
    first_output: int


class GraphBuilder:
    """Collects the nodes, constants and outputs of a graph."""

    def __init__(self, onnx: Any, input_names: Container[str] = ()) -> None:
        self._input_names = input_names
        self._helper = onnx.helper
        self._make_tensor = onnx.numpy_helper.from_array
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []

    def add_node(
        self, operator: str, *inputs: str | Array, domain: str = "", **attributes: Any
    ) -> str:
        """Add a node, and return the name of its result. An array in `inputs` is a constant."""
        input_names = [
            value if isinstance(value, str) else self._add_constant(value) for value in inputs
        ]
        result_name = self._make_unique(f"{operator}_{len(self.nodes)}")
        node = self._helper.make_node(operator, input_names, [result_name], domain=domain)
        for name, value in attributes.items():
            if isinstance(value, np.ndarray) and value.dtype == np.int64:
                # `make_attribute` would check the type of each of millions of integers.
                attribute = node.attribute.add(name=name, type="INTS")
                attribute.ints.extend(value.tolist())
            elif isinstance(value, np.ndarray) and value.dtype.kind == "S":
                node.attribute.add(name=name, type="STRINGS").strings.extend(value.tolist())
            else:
                onnx_value = self._make_tensor(value) if isinstance(value, np.ndarray) else value
                node.attribute.append(self._helper.make_attribute(name, onnx_value))
        self.nodes.append(node)
        return result_name

    def add_cast(self, source: str, dtype: DTypeLike) -> str:
        """Return the name of `source`, converted to `dtype`."""
        element_type = self._helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add_node("Cast", source, to=element_type)

    def add_tree_sums(self, features: str, trees: Iterable[AdditiveTree], output_count: int) -> str:
        """Add the trees, and return the name of the float64 sums of their leaf values."""
        attributes = TreeEnsembleAttributes()
        for tree in trees:
            attributes.add_tree(*tree)
        return self.add_node(
            "TreeEnsemble",
            features,
            domain="ai.onnx.ml",
            n_targets=output_count,
            **attributes.to_dict(),
        )

    def make_value_info(self, name: str, dtype: np.dtype[Any], *row_shape: int) -> Any:
        """Declare a tensor with any number of rows, each of shape `row_shape`."""
        element_type = self._helper.np_dtype_to_tensor_dtype(dtype)
        return self._helper.make_tensor_value_info(name, element_type, ["rows", *row_shape])

    def add_output(self, name: str, source: str, dtype: np.dtype[Any], *row_shape: int) -> None:
        name = self._make_unique(name)
        self.nodes.append(self._helper.make_node("Identity", [source], [name]))
        self.outputs.append(self.make_value_info(name, dtype, *row_shape))

    def _make_unique(self, name: str) -> str:
        """Return `name`, with underscores appended until no input has it."""
        while name in self._input_names:
            name += "_"
        return name

    def _add_constant(self, array: Array) -> str:
        name = self._make_unique(f"constant_{len(self.constants)}")
        self.constants.append(self._make_tensor(array, name))
        return name
