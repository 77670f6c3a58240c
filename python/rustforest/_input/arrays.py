"""Converts numeric arrays and sparse matrices to the dtypes and layouts that the engine reads."""

import mmap
import tempfile
from typing import Any, Literal

import numpy as np
from scipy import sparse

from .._types import Array, Matrix

#: The dtypes that the engine reads without a copy.
NATIVE_DTYPES = frozenset(np.dtype(code) for code in "fdbBhHiIlLqQ")

# A memory map is converted in blocks of this many values.
_BLOCK_SIZE = 2**20


def to_native_array(array: Array) -> Array:
    """Return a numeric array in a dtype and an alignment that the engine reads."""
    if array.dtype == np.bool_:
        # NumPy takes any non-zero byte for True, and Pillow stores 255.
        raw_bytes = array.view(np.uint8)
        return raw_bytes if raw_bytes.max(initial=0) <= 1 else np.minimum(raw_bytes, 1)
    dtype = array.dtype.newbyteorder("=")
    if dtype in NATIVE_DTYPES and dtype == array.dtype and array.flags.aligned:
        return array
    return copy_as_dtype(array, dtype if dtype in NATIVE_DTYPES else np.float64)


def copy_as_dtype(array: Array, dtype: Any, order: Literal["K", "F"] = "K") -> Array:
    """Return a copy in `dtype`. The copy of a large memory map is a mapped temporary file."""
    owner: Any = array
    while isinstance(owner, np.ndarray):
        owner = owner.base
    if not isinstance(owner, mmap.mmap) or array.size < _BLOCK_SIZE:
        return array.astype(dtype, order)
    # Writing the file, unlike filling a map of it, reports a full disk as an error.
    source = array.T if array.flags.f_contiguous else array
    with tempfile.TemporaryFile() as file:
        for block in np.array_split(source, -(-array.size // _BLOCK_SIZE)):
            file.write(block.astype(dtype, "C").data)
        file.flush()
        copy = np.asarray(np.memmap(file, dtype, shape=source.shape))
    return copy if source is array else copy.T


def to_native_sparse(matrix: Matrix) -> Matrix:
    """Return a validated CSR or CSC matrix with sorted, distinct indices."""
    if matrix.dtype.kind == "c":
        raise ValueError("Complex data not supported: X is a sparse matrix of complex numbers.")
    if matrix.format not in ("csr", "csc"):
        matrix = matrix.tocsr()
    # SciPy's own conversions trust the indices, and crash on invalid ones.
    matrix = type(matrix)(matrix)
    matrix.check_format()
    if not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()
    matrix.data = to_native_array(matrix.data)
    matrix.indices = np.require(matrix.indices, requirements=["C", "A"])
    matrix.indptr = np.require(matrix.indptr, requirements=["C", "A"])
    return matrix


def replace_sparse_columns(matrix: Matrix, replacements: dict[int, Array]) -> Matrix:
    """Return a sparse matrix in which the columns at the keys of `replacements` are replaced."""
    kept_indices = np.setdiff1d(np.arange(matrix.shape[1]), list(replacements))
    new_columns = [sparse.csc_array(values[:, None]) for values in replacements.values()]
    stacked = sparse.hstack([matrix.tocsc()[:, kept_indices], *new_columns], format="csc")
    return stacked[:, np.argsort([*kept_indices, *replacements])]
