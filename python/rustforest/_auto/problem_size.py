"""The size of the training data, and the number of folds that follows from it."""

import math
from dataclasses import dataclass

from .._training import TrainingData

_MAX_FOLD_COUNT = 5
# Folds times rows, for one output. Above it, a single fold's model has little variance to average.
_MAX_FOLD_ROWS = 125_000
# The blend's weights need about this many held-out rows, and gain little from more than the last.
_MIN_VALIDATION_ROWS = 2_000
_PREFERRED_VALIDATION_ROWS = 4_000
_MAX_VALIDATION_ROWS = 100_000
# Held-out rows times outputs, which bounds the memory of one member's out-of-fold predictions.
_MAX_VALIDATION_ENTRIES = 4_000_000


@dataclass(frozen=True)
class ProblemSize:
    """The dimensions that the folds and the portfolio depend on."""

    row_count: int
    #: 0 for regression.
    class_count: int

    @classmethod
    def from_training_data(cls, training: TrainingData) -> ProblemSize:
        (class_count,) = training.targets.class_counts or [0]
        return cls(training.count_weighted_rows(training.weights), class_count)

    @property
    def output_count(self) -> int:
        """The number of trees in a boosting round."""
        return self.class_count if self.class_count > 2 else 1

    @property
    def fold_count(self) -> int:
        """The number of times that each member is fitted."""
        affordable_count = int(_MAX_FOLD_ROWS / (self.row_count * math.sqrt(self.output_count)))
        required_count = math.ceil(_MAX_FOLD_COUNT * _MIN_VALIDATION_ROWS / self.row_count)
        return min(max(affordable_count, required_count), _MAX_FOLD_COUNT)

    @property
    def partition_count(self) -> int:
        """The inverse of the fraction of the rows that a fold holds out."""
        if self.fold_count == _MAX_FOLD_COUNT:
            return _MAX_FOLD_COUNT
        total_rows = self.fold_count * self.row_count
        count = min(total_rows // _PREFERRED_VALIDATION_ROWS, 2 * _MAX_FOLD_COUNT)
        max_rows = min(_MAX_VALIDATION_ROWS, _MAX_VALIDATION_ENTRIES // self.output_count)
        return max(count, _MAX_FOLD_COUNT, total_rows // max_rows)
