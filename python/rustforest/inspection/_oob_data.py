"""A fitted forest together with its verified training data."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from .. import _core
from .._ensemble.bootstrap import Bootstrap
from .._ensemble.oob import OobPredictions, find_coverage_error, make_no_bootstrap_error
from .._fitted import FittedEnsemble
from .._forest.base import Forest
from .._input import have_same_classes
from .._training import TrainingData, translate_infinity_error
from .._types import Floats, Matrix, Table


@dataclass(frozen=True)
class OobData:
    """The inputs for evaluating each tree on its out-of-bag rows. `_core` reads them by name."""

    training: TrainingData
    model: _core.Model
    sampler: _core.BootstrapSampler
    x: Matrix
    y: Floats
    class_counts: list[int] | None
    is_survival: bool
    weights: Floats
    thread_count: int

    @classmethod
    def from_forest(
        cls, forest: Forest, fitted: FittedEnsemble, X: Table, y: Any, caller: str
    ) -> Self:
        """Check that `X` and `y` are the training data, and that each class has out-of-bag rows."""
        bootstrap = _get_bootstrap(forest, caller)
        matrix = forest._encode_table(X, fitted.schema)
        row_count = matrix.shape[0]
        if row_count != bootstrap.row_count:
            reason = (
                f"The forest was fitted on {bootstrap.row_count:,} rows, and X has {row_count:,}"
            )
            raise _make_wrong_data_error(caller, reason)
        targets = forest._read_targets(y, row_count)
        weights = bootstrap.sample_weight
        training = TrainingData(fitted.schema, matrix, targets, weights)
        oob_data = cls(
            training=training,
            model=fitted.trees,
            sampler=bootstrap.create_sampler(),
            x=training.prediction_matrix,
            y=targets.values,
            class_counts=targets.class_counts,
            is_survival=targets.is_survival,
            weights=np.ones(row_count) if weights is None else weights / weights.max(),
            thread_count=forest._resolve_thread_count(row_count * len(fitted.trees)),
        )
        with translate_infinity_error(fitted.schema):
            is_training_data = (
                have_same_classes(targets.classes, fitted.classes)
                and training.fingerprint == bootstrap.fingerprint
                and _core.matches_training_data(oob_data)
            )
        if not is_training_data:
            reason = "These rows differ from it, or are in another order"
            raise _make_wrong_data_error(caller, reason)
        oob_data._check_class_coverage(caller)
        return oob_data

    def predict_oob(self, trees: _core.Model, *, hard_voting: bool = False) -> OobPredictions:
        """Return the out-of-bag predictions of `trees`, which are a subset of the forest."""
        return OobPredictions.predict_training_rows(
            trees,
            self.training,
            self.sampler,
            hard_voting=hard_voting,
            thread_count=self.thread_count,
        )

    def _check_class_coverage(self, caller: str) -> None:
        # Two trees nearly always cover every class, which avoids predicting with all of them.
        first_trees = self.model.select_trees(range(min(len(self.model), 2)))
        if find_coverage_error(self.predict_oob(first_trees), caller) is None:
            return
        if error := find_coverage_error(self.predict_oob(self.model), caller):
            raise error


def _get_bootstrap(forest: Forest, caller: str) -> Bootstrap:
    forest._check_training_state(caller)
    bootstrap = forest._bootstrap
    if bootstrap is not None:
        return bootstrap
    if not forest.bootstrap:
        raise make_no_bootstrap_error(caller)
    raise ValueError(
        f"{caller} needs the out-of-bag rows of each tree, but these trees were converted, "
        "merged or grown on different data. Fit the forest with one call of fit."
    )


def _make_wrong_data_error(caller: str, reason: str) -> ValueError:
    return ValueError(
        f"{caller} needs the training data, as it was passed to fit. {reason}. "
        "For held-out rows, use sklearn.inspection or sklearn.metrics."
    )
