"""Type aliases: internal arrays, the arguments and results of the public API, and its options.

Runtime constraints on options are derived from these aliases with `get_options`.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, Protocol, TypeAliasType, get_args, runtime_checkable

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

# Internal values

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Integers = NDArray[np.int64]

#: A `TableLike` inside the package, where its type is inspected at run time.
type Table = Any
#: Engine input: a 2-D array of numbers, or a sparse matrix in CSR or CSC format.
type Matrix = Any


# Arguments. Protocols describe pandas, Polars and Arrow objects without importing those packages.


class NonStringCollection(Protocol):
    """A list, tuple, range, set or dict. A `str` does not match: it contains only `str`."""

    def __len__(self) -> int: ...
    def __contains__(self, value: object, /) -> bool: ...


class SupportsShape(Protocol):
    """An array, a sparse matrix, a data frame or a series."""

    @property
    def shape(self) -> tuple[Any, ...]: ...


class SupportsArray(Protocol):
    """An object that NumPy converts to an array."""

    def __array__(self) -> Any: ...


class SupportsArrowStream(Protocol):
    """A table that implements the Arrow PyCapsule interface."""

    def __arrow_c_stream__(self) -> Any: ...


class EstimatorLike(Protocol):
    """Any estimator with scikit-learn's interface."""

    @property
    def fit(self) -> Callable[..., Any]: ...


class SplitterLike(Protocol):
    """A cross-validation splitter, such as `KFold`."""

    @property
    def get_n_splits(self) -> Callable[..., Any]: ...


@runtime_checkable
class SupportsWrite(Protocol):
    """A text file object."""

    def write(self, text: str, /) -> object: ...


type IntLike = int | np.integer[Any]
type FloatLike = float | np.floating[Any] | np.integer[Any]
#: Targets, groups or another sequence: a list, an array, a series or a data frame.
type ArrayLike = NonStringCollection | SupportsShape | SupportsArray
#: Features: an array, nested lists, dicts, a sparse matrix, or a pandas, Polars or Arrow table.
type TableLike = ArrayLike | SupportsArrowStream
type SampleWeight = ArrayLike | FloatLike | None
type Seed = IntLike | np.random.RandomState | None
type Scoring = str | Callable[..., Any] | None
#: `(y_true, raw_prediction) -> (gradient, hessian)`.
type LossFunction = Callable[[Array, Floats], tuple[ArrayLike, ArrayLike]]
type OobScore = bool | str | Callable[..., FloatLike]
type SurvivalOobScore = bool | Callable[..., FloatLike]
type MaxFeatures = Literal["sqrt", "log2"] | FloatLike | None
type ClassWeight = Literal["balanced"] | Mapping[Any, Any] | list[Any] | None
type ForestClassWeight = ClassWeight | Literal["balanced_subsample"]
type CategoricalFeatures = FromDtype | ArrayLike | None
type MonotonicConstraints = ArrayLike | None
type InteractionConstraints = Literal["pairwise", "no_interactions"] | NonStringCollection | None
type BoostingInit = Literal["zero"] | EstimatorLike | None
type Monitor = Callable[[int, Any, dict[str, Any]], object] | None
type NamedEstimators = Iterable[tuple[str, Any]]
type StackingCv = (
    Literal["prefit"] | OutOfBag | IntLike | SplitterLike | Iterable[tuple[Any, Any]] | None
)

# Results

#: One array, or for several outputs a list of arrays. `Any` in place of `list[Floats]` lets callers
#: index the usual result without narrowing it first.
type Probabilities = Floats | Any
type SparseMatrix = sparse.csr_matrix | sparse.csr_array

# Options

type Auto = Literal["auto"]
type FromDtype = Literal["from_dtype"]
type OutOfBag = Literal["oob"]
type Stratified = Literal["stratified"]
type ClassificationCriterion = Literal["gini", "entropy", "log_loss"]
type RegressionCriterion = Literal["squared_error", "absolute_error", "poisson"]
type Splitter = Literal["best", "random"]
type HandleUnknown = Literal["missing", "error"]
type MissingStrategy = Literal["learn", "impute", "skip"]
type Voting = Literal["soft", "hard"]
type Sampling = Literal["under", "over", "smote"]
type AdaBoostLoss = Literal["linear", "square", "exponential"]
type BoostingClassificationLoss = Literal["log_loss", "exponential"]
type BoostingRegressionLoss = Literal["squared_error", "absolute_error", "huber", "quantile"]
type BoostingCriterion = Literal["deprecated", "squared_error", "friedman_mse"]
type HistClassificationLoss = Literal["log_loss"]
type HistRegressionLoss = Literal[
    "squared_error", "absolute_error", "gamma", "poisson", "quantile", "huber", "tweedie"
]
type NodeLabel = Literal["all", "root", "none"]
type StackMethod = Literal["auto", "predict_proba", "decision_function", "predict"]


def get_options(alias: TypeAliasType) -> set[str]:
    """Return the strings that an alias of one `Literal` allows."""
    return set(get_args(alias.__value__))
