"""The outermost layer of a model file: the preamble, checksums and atomic replacement."""

import io
import os
import secrets
import shutil
import struct
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

type FilePath = str | os.PathLike[str]
type InputFile = FilePath | io.Reader[bytes]
type OutputFile = FilePath | io.Writer[bytes]

#: The high byte and the line endings detect a transfer in text mode.
MAGIC = b"\x89RFM\r\n\x1a\n"
VERSION = 2

# The magic number, format version, header size, total blob size, and the checksum of the header
# and blobs. A checksum of these fields follows. The preamble is the same in every version, so an
# old release can distinguish a newer file from a corrupt one.
_FIELDS = struct.Struct("<8sIQQI")
_CHECKSUM = struct.Struct("<I")
_PREAMBLE_SIZE = _FIELDS.size + _CHECKSUM.size
# Python handles SIGINT only between calls, so no call processes more bytes than this.
_CHUNK_SIZE = 2**24
_PICKLE_PROTOCOL_OPCODE = b"\x80"


@dataclass(frozen=True)
class Contents:
    """The sections of a file whose sizes and checksums are valid."""

    version: int
    header: bytes
    blobs: memoryview


def write_container(file: OutputFile, header: bytes, blobs: Sequence[bytes]) -> None:
    """Write to a binary file object at its current position, or replace a path atomically."""
    chunks = [
        memoryview(section)[offset : offset + _CHUNK_SIZE]
        for section in (header, *blobs)
        for offset in range(0, len(section), _CHUNK_SIZE)
    ]
    checksum = 0
    for chunk in chunks:
        checksum = zlib.crc32(chunk, checksum)
    fields = _FIELDS.pack(MAGIC, VERSION, len(header), sum(map(len, blobs)), checksum)
    chunks.insert(0, memoryview(fields + _CHECKSUM.pack(zlib.crc32(fields))))
    if isinstance(file, str | os.PathLike):
        _replace_file(Path(file), chunks)
    else:
        _check_binary_stream(file, "write")
        _write_chunks(file, chunks)


def read_container(file: InputFile) -> Contents:
    """Read a path, or one container from the current position of a binary file object."""
    name = describe_file(file)
    if not isinstance(file, str | os.PathLike):
        _check_binary_stream(file, "read")
        return _read_contents(file, name)
    with Path(file).open("rb") as stream:
        contents = _read_contents(stream, name)
        if stream.read(1):
            raise ValueError(f"{name} is damaged: it has trailing bytes.")
    return contents


def describe_file(file: InputFile) -> str:
    """Return the subject of an error message about `file`."""
    path = file if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    if isinstance(path, str | os.PathLike):
        return repr(os.fspath(path))
    return f"The {type(file).__name__} object"


def _check_binary_stream(file: object, method_name: str) -> None:
    if isinstance(file, io.TextIOBase):
        raise TypeError(f"file is open in text mode. Open it with mode '{method_name[0]}b'.")
    if not hasattr(file, method_name):
        hint = " Wrap it in io.BytesIO." if isinstance(file, bytes | bytearray) else ""
        raise TypeError(
            f"file must be a path or a binary file object, got {type(file).__name__}.{hint}"
        )


def _write_chunks(stream: io.Writer[bytes], chunks: Sequence[memoryview]) -> None:
    for chunk in chunks:
        while chunk:
            # An unbuffered stream can accept only a prefix.
            written_size: int | None = stream.write(chunk.tobytes())
            if written_size is None and not isinstance(stream, io.RawIOBase):
                break  # A file-like object that reports no size has accepted all bytes.
            if not written_size:
                raise OSError("file.write() accepted no bytes. Use a blocking stream.")
            chunk = chunk[written_size:]


def _replace_file(path: Path, chunks: Sequence[memoryview]) -> None:
    """Write a temporary file and rename it, so that a failure preserves the existing file."""
    target_path = Path(os.path.realpath(path))
    if target_path.exists() and not target_path.is_file():
        raise OSError(f"Cannot save to {str(path)!r}, which is not a regular file.")
    temporary_path = target_path.with_name(f".rustforest-{secrets.token_hex(8)}.tmp")
    try:
        with temporary_path.open("xb") as stream:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            stream.writelines(chunks)
            stream.flush()
            os.fsync(stream.fileno())
        temporary_path.replace(target_path)
    except OSError as error:
        if error.filename:
            error.filename = str(path)
        raise
    finally:
        temporary_path.unlink(missing_ok=True)


def _read_bytes(stream: io.Reader[bytes], size: int) -> tuple[bytearray, int]:
    """Return up to `size` bytes and their checksum. `size` is untrusted: do not preallocate."""
    data = bytearray()
    checksum = 0
    while len(data) < size and (chunk := stream.read(min(size - len(data), _CHUNK_SIZE))):
        data += chunk
        checksum = zlib.crc32(chunk, checksum)
    return data, checksum


def _read_contents(stream: io.Reader[bytes], name: str) -> Contents:
    preamble, _ = _read_bytes(stream, _PREAMBLE_SIZE)
    if not MAGIC.startswith(preamble[: len(MAGIC)]):
        message = f"{name} is not a rustforest model file."
        if preamble.startswith(_PICKLE_PROTOCOL_OPCODE):
            message += " It looks like a pickle: use pickle.load or joblib.load."
        raise ValueError(message)
    if len(preamble) < _PREAMBLE_SIZE:
        raise ValueError(f"{name} is truncated: it has only {len(preamble)} bytes.")
    fields = preamble[: _FIELDS.size]
    if preamble != fields + _CHECKSUM.pack(zlib.crc32(fields)):
        raise ValueError(f"{name} is damaged: the preamble checksum does not match.")
    _, version, header_size, blob_size, expected_checksum = _FIELDS.unpack(fields)
    if version == 0:
        raise ValueError(f"{name} is damaged: its format version is 0.")
    if version > VERSION:
        raise ValueError(
            f"{name} is newer than this rustforest: it has format version {version}, and this "
            f"release reads versions up to {VERSION}. Upgrade rustforest."
        )
    body_size = header_size + blob_size
    body, checksum = _read_bytes(stream, body_size)
    if len(body) < body_size:
        raise ValueError(
            f"{name} is truncated: it has {_PREAMBLE_SIZE + len(body):,} of its "
            f"{_PREAMBLE_SIZE + body_size:,} bytes."
        )
    if checksum != expected_checksum:
        raise ValueError(f"{name} is damaged: the checksum does not match.")
    return Contents(version, bytes(body[:header_size]), memoryview(body)[header_size:])
