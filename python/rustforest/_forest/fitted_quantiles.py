"""The fitted state of a quantile forest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from .. import _core
from .._fitted import FittedEnsemble
from .._serialization import check_state
from .._types import Array, Floats
from .quantile_calibration import TABLE_COLUMN_COUNT
from .training_leaves import validate_training_leaves


@dataclass(frozen=True, eq=False)
class FittedQuantileForest(FittedEnsemble):
    """A forest with the targets and the leaves of its training rows."""

    uses_training_targets: ClassVar[bool] = True

    #: Trees by training rows: the leaf index. None if the trees came from another forest.
    training_leaves: Array | None = None
    training_targets: Floats | None = None
    training_weights: Floats | None = None
    #: The maximum number of training rows in a subtree that counts as one leaf for quantiles.
    neighborhood_size: int = 1
    #: Under `monotonic_cst`, the quantiles as functions of the predicted mean.
    quantile_table: Floats | None = None

    def get_leaf_targets(self, get_thread_count: Callable[[], int]) -> _core.LeafTargets:
        """Return the cached result of `build_leaf_targets`."""
        if "leaf_targets" not in self.cache:
            self.cache["leaf_targets"] = self.build_leaf_targets(get_thread_count())
        leaf_targets: _core.LeafTargets = self.cache["leaf_targets"]
        return leaf_targets

    def build_leaf_targets(self, thread_count: int) -> _core.LeafTargets:
        """Build the index from each leaf to its training targets."""
        targets = self.training_targets
        if self.training_leaves is None or targets is None:
            raise ValueError(
                "Quantiles need the training rows in each leaf, which merged or assigned trees do "
                "not have. Call fit, or add trees to the forest with warm_start=True."
            )
        weights = np.ones(targets.size) if self.training_weights is None else self.training_weights
        return _core.LeafTargets(
            self.trees,
            self.training_leaves.astype(np.uint32).ravel(),
            np.ascontiguousarray(targets, dtype=np.float64).ravel(),
            np.ascontiguousarray(weights, dtype=np.float64).ravel(),
            self.neighborhood_size,
            thread_count,
        )

    def validate_fields(self) -> None:
        super().validate_fields()
        size = self.neighborhood_size
        check_state(1 <= size <= _core.MAX_ROWS, f"the neighborhood size {size} is out of range")
        if (table := self.quantile_table) is not None:
            check_state(
                table.dtype == np.float64
                and table.shape[1:] == (TABLE_COLUMN_COUNT,)
                and len(table),
                "the quantile table has the wrong shape or dtype",
            )
        leaves = self.training_leaves
        if leaves is None:
            return
        validate_training_leaves(leaves, self.trees)
        per_row_arrays = [self.training_targets]
        if self.training_weights is not None:
            per_row_arrays.append(self.training_weights)
        for array in per_row_arrays:
            check_state(
                array is not None and array.dtype == np.float64 and array.shape == leaves.shape[1:],
                "the training targets or weights have the wrong shape or dtype",
            )
