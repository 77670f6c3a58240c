"""Export of models to other runtimes, and of trees to text and Graphviz."""

from ._encode import encode
from ._onnx import to_onnx
from ._skl2onnx import register_skl2onnx_converters
from ._skops import get_skops_trusted_types
from ._text import to_graphviz, to_text
from ._treelite import to_treelite

__all__ = [
    "encode",
    "get_skops_trusted_types",
    "register_skl2onnx_converters",
    "to_graphviz",
    "to_onnx",
    "to_text",
    "to_treelite",
]
