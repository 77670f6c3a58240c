"""The methods by which skl2onnx finds the converter of a class that is not registered with it."""

from collections.abc import Callable
from typing import Literal

#: `export._skl2onnx`, which imports the estimators' base class, adds the functions.
HOOKS: dict[Literal["converter", "shape_calculator"], Callable[..., None]] = {}


class Skl2onnxHooksMixin:
    """Implements skl2onnx's protocol without importing it."""

    def onnx_converter(self) -> Callable[..., None]:
        """Return the function that adds this model to a graph. skl2onnx calls this."""
        return HOOKS["converter"]

    def onnx_shape_calculator(self) -> Callable[..., None]:
        """Return the function that sets the types of this model's outputs. skl2onnx calls this."""
        return HOOKS["shape_calculator"]
