"""The model file format, which `docs/format.md` specifies. This package imports no estimator."""

from .container import InputFile, OutputFile
from .model_file import load, save_model
from .object_state import ObjectStateMixin
from .registry import register_estimator, register_record
from .validation import check_state

__all__ = [
    "InputFile",
    "ObjectStateMixin",
    "OutputFile",
    "check_state",
    "load",
    "register_estimator",
    "register_record",
    "save_model",
]
