"""Saving and loading a model: the codec's output inside a container."""

import json
import re
from collections.abc import Callable, Sequence
from importlib.metadata import version
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .codec import MALFORMED_STATE_ERRORS, Decoder, Encoder
from .container import (
    Contents,
    InputFile,
    OutputFile,
    describe_file,
    read_container,
    write_container,
)
from .registry import ESTIMATORS
from .validation import check_state

_RELEASE = version("rustforest")
# Strings from a file are untrusted, so error messages quote only this many characters.
_MAX_RELEASE_LENGTH = 40
_MAX_CAUSE_LENGTH = 300


def save_model(model: Any, file: OutputFile, *, training_state: bool) -> None:
    """Write a fitted model. Nothing is written if a part of it cannot be encoded."""
    check_is_fitted(model)
    if training_state not in (True, False):
        raise TypeError(f"training_state must be True or False, got {training_state!r}.")
    encoder = Encoder(training_state=training_state)
    write_model_file(file, encoder.encode_value(model, type(model).__name__), encoder.blobs)


def write_model_file(file: OutputFile, node: Any, blobs: Sequence[bytes]) -> None:
    """Write the root JSON node and the blobs that an `Encoder` produced."""
    header = {"written_by": _RELEASE, "model": node}
    write_container(file, json.dumps(header, separators=(",", ":")).encode(), blobs)


def load(file: InputFile) -> Any:
    """Read a model that `save` wrote, in this release or an earlier one. It executes no code.

    Parameters
    ----------
    file : str, path-like or binary file object
        A file object is read from its current position to the end of the model, and stays open.

    Returns
    -------
    estimator
        The fitted model. Its predictions are bit-identical to those of the saved model.

    Raises
    ------
    ValueError
        If the file is truncated, damaged, newer than this release, or not a model file.
    """
    return read_model_file(file, _decode_model)


def _decode_model(contents: Contents, node: Any) -> Any:
    decoder = Decoder(contents)
    model = decoder.decode_value(node)
    decoder.check_blobs_consumed()
    stored_class = ESTIMATORS.by_class.get(type(model))
    is_model = stored_class is not None and not stored_class.is_third_party
    check_state(is_model, "its root value is not a rustforest estimator")
    check_is_fitted(model)
    return model


def read_model_file[Result](file: InputFile, decode: Callable[[Contents, Any], Result]) -> Result:
    """Call `decode` on the root JSON node, and report its errors as damage to the file."""
    contents = read_container(file)
    writer_release = ""
    try:
        header = json.loads(contents.header.decode())
        writer_release = str(header["written_by"])[:_MAX_RELEASE_LENGTH]
        return decode(contents, header["model"])
    except MALFORMED_STATE_ERRORS as error:
        cause = str(error) if isinstance(error, ValueError) else f"{type(error).__name__}: {error}"
        status = "damaged"
        if _parse_release(writer_release) > _parse_release(_RELEASE):
            status = (
                f"from rustforest {writer_release}, which is newer than this release. "
                "Upgrade to read it"
            )
        raise ValueError(
            f"{describe_file(file)} is {status}: {cause[:_MAX_CAUSE_LENGTH].rstrip('.')}."
        ) from error


def _parse_release(release: str) -> list[int]:
    return [int(number) for number in re.findall("[0-9]+", release)[:3]]
