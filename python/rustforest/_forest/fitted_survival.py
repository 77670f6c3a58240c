"""The fitted state of a survival forest."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from .. import _core
from .._fitted import FittedEnsemble
from .._serialization import check_state
from .._training import translate_infinity_error
from .._types import Array, Floats, Matrix
from .training_leaves import LEAF_BATCH_SIZE

type CurveKind = Literal["survival", "cumulative_hazard"]
#: Returns the thread count for an amount of work, in tree traversals.
type ThreadCountResolver = Callable[[int], int]

# The fields that describe the training data, and are the same for any number of trees.
_OUTCOME_FIELDS = ("unique_times", "is_event_time", "training_targets", "training_weights")
# The cost of adding one leaf's curve, relative to one tree traversal.
_CURVE_COST = 8


@dataclass(frozen=True, eq=False)
class FittedSurvivalForest(FittedEnsemble):
    """The trees predict risk scores. Curves come from the in-bag rows of their leaves."""

    #: The distinct times of the rows with non-zero weight. None if the trees were assigned.
    unique_times: Floats | None = None
    is_event_time: Array | None = None
    #: Trees by training rows by bytes: a little-endian integer that holds the row's bootstrap
    #: count and leaf, as `docs/format.md` defines it. None under `low_memory`.
    training_samples: Array | None = None
    #: Training rows by event indicator and time.
    training_targets: Floats | None = None
    #: The factor of each row's bootstrap count.
    training_weights: Floats | None = None

    def compute_curves(
        self,
        matrix: Matrix,
        kind: CurveKind,
        times: Floats,
        resolve_thread_count: ThreadCountResolver,
    ) -> Floats:
        """Return the curve of each row of `matrix` at the ascending `times`."""
        trees = self.trees
        times = np.require(times, requirements=["C", "A"])
        values = np.zeros((matrix.shape[0], len(times)))
        leaf_outcomes = self._get_leaf_outcomes(resolve_thread_count)
        batch_row_count = max(LEAF_BATCH_SIZE // len(trees), 1)
        for start in range(0, len(values), batch_row_count):
            rows = slice(start, start + batch_row_count)
            output = values[rows]
            work = len(output) * len(trees)
            with translate_infinity_error(self.schema):
                leaves = trees.apply(matrix[rows], resolve_thread_count(work))
            thread_count = resolve_thread_count(_CURVE_COST * work + output.size)
            leaf_outcomes.compute_curves(leaves, times, kind, output, thread_count)
        return values

    def _get_leaf_outcomes(self, resolve_thread_count: ThreadCountResolver) -> _core.LeafOutcomes:
        """Return the index from each leaf to its training outcomes. It is built on first use."""
        samples = self.training_samples
        targets = self.training_targets
        assert samples is not None
        assert targets is not None
        if "leaf_outcomes" not in self.cache:
            weights = self.training_weights
            self.cache["leaf_outcomes"] = _core.LeafOutcomes(
                self.trees,
                samples.ravel(),
                np.require(targets, requirements=["A"]),
                np.ones(len(targets)) if weights is None else weights.copy(),
                resolve_thread_count(samples.size),
            )
        leaf_outcomes: _core.LeafOutcomes = self.cache["leaf_outcomes"]
        return leaf_outcomes

    def validate_fields(self) -> None:
        super().validate_fields()
        check_state(self.trees.output_count == 1, "the trees do not predict one risk score")
        times = self.unique_times
        if times is not None:
            check_state(
                _has_layout(times, np.float64, (times.size,))
                and _has_layout(self.is_event_time, np.bool_, times.shape)
                and times.size
                and np.isfinite(times).all()
                and times[0] >= 0
                and (np.diff(times) > 0).all(),
                "the unique times are not ascending, or have the wrong shape or dtype",
            )
        samples = self.training_samples
        if samples is None:
            return
        check_state(
            times is not None
            and samples.dtype == np.uint8
            and samples.ndim == 3
            and 1 <= samples.shape[2] <= 8
            and len(samples) == len(self.trees)
            and not self.trees.splits_missing_fractionally,
            "the samples of the training rows do not match the trees",
        )
        row_count = samples.shape[1]
        weights = self.training_weights
        check_state(
            _has_layout(self.training_targets, np.float64, (row_count, 2))
            and (weights is None or _has_layout(weights, np.float64, (row_count,))),
            "the training targets or weights have the wrong shape or dtype",
        )


def _has_layout(array: Array | None, dtype: type, shape: tuple[int, ...]) -> bool:
    return array is not None and array.dtype == dtype and array.shape == shape


def concatenate_survival_state(ensembles: Sequence[FittedEnsemble], caller: str) -> dict[str, Any]:
    """Return the extra fields of the survival forest with the trees of all `ensembles`."""
    forests = [fitted for fitted in ensembles if isinstance(fitted, FittedSurvivalForest)]
    if not forests:
        return {}
    if len(forests) < len(ensembles):
        raise ValueError(f"{caller} cannot combine a survival forest with another kind of forest.")
    state = {name: getattr(forests[0], name) for name in _OUTCOME_FIELDS}
    for forest in forests[1:]:
        if not all(np.array_equal(getattr(forest, name), value) for name, value in state.items()):
            raise ValueError(
                f"{caller} needs the same y, sample_weight and low_memory for all survival trees, "
                "because risk scores and curves refer to the training times."
            )
    samples = [forest.training_samples for forest in forests if forest.training_samples is not None]
    if samples:
        width = max(array.shape[2] for array in samples)
        padded = [np.pad(array, [(0, 0), (0, 0), (0, width - array.shape[2])]) for array in samples]
        state["training_samples"] = np.concatenate(padded)
    return state
