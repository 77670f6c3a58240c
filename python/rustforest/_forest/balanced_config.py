"""The resolved parameters of a balanced forest, with its synthetic rows."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from scipy import sparse

from .. import _core
from .._input import Targets
from .._progress import ProgressCallback
from .._training import TrainingData, fit_trees
from .._types import Array, Floats, Matrix
from .fit_config import ForestConfig


@dataclass(frozen=True)
class BalancedForestConfig(ForestConfig):
    """A configuration whose samples may include synthetic rows, indexed after the real ones."""

    #: The weight of each real row inside a tree, or None if all are equal.
    tree_weights: Floats | None = None
    synthetic_rows: Matrix = None
    #: The pairs of real rows that the synthetic rows interpolate. See `synthesize_rows`.
    neighbor_pairs: Array | None = None
    #: The size to which synthetic rows oversample each class.
    min_stratum_size: int = 0
    #: Caches the training data with the synthetic rows appended.
    _augmented: list[TrainingData] = field(default_factory=list, compare=False, repr=False)

    def get_dataset(self, training: TrainingData, thread_count: int) -> _core.Dataset:
        if self.neighbor_pairs is None:
            return super().get_dataset(training, thread_count)
        if not self._augmented:
            stack = sparse.vstack if sparse.issparse(training.matrix) else np.vstack
            matrix = stack([training.prediction_matrix, self.synthetic_rows])
            values = self._extend_to_synthetic_rows(training.targets.values)
            targets = Targets(values, training.targets.classes)
            self._augmented.append(TrainingData(training.schema, matrix, targets))
        # These weights affect only imputed values, which must not depend on the synthetic rows.
        weights = np.ones(training.row_count) if self.weights is None else self.weights
        weights = self._extend_to_synthetic_rows(weights)
        weights[training.row_count :] = weights.max() * 2.0**-100
        return self._augmented[0].get_dataset(
            self.missing, weights, thread_count, rounds_values=self.params.allows_rounded_values
        )

    def fit_trees(
        self,
        training: TrainingData,
        tree_indices: range,
        thread_count: int,
        progress: ProgressCallback | None = None,
    ) -> _core.Model:
        bootstrap = self.bootstrap
        weights = self.tree_weights
        if bootstrap and self.neighbor_pairs is not None:
            bootstrap = replace(bootstrap, min_stratum_size=self.min_stratum_size)
            weights = None if weights is None else self._extend_to_synthetic_rows(weights)
        return fit_trees(
            self.get_dataset(training, thread_count),
            self.params,
            seed=self.seed,
            tree_indices=tree_indices,
            sampler=bootstrap.create_sampler(self.neighbor_pairs) if bootstrap else None,
            weights=weights,
            thread_count=thread_count,
            progress=progress,
        )

    def _extend_to_synthetic_rows(self, values: Array) -> Array:
        """Append to per-row `values`, for each synthetic row, that of its pair's first row."""
        assert self.neighbor_pairs is not None
        first_rows, _, synthetic_counts = self.neighbor_pairs.T
        return np.concatenate([values, np.repeat(values[first_rows], synthetic_counts, axis=0)])

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_augmented": []}
