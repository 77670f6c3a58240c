"""The base class of forests and bagging, which can redraw each tree's sample."""

import hashlib
import warnings
from dataclasses import fields
from typing import Any

import numpy as np

from .. import _core
from .._base import TreeModel
from .._fitted import FittedEnsemble
from .._params import check_tree_count
from .._serialization import check_state
from .._training import TrainingData
from .bootstrap import Bootstrap
from .oob import OobPredictions


class BootstrapEnsemble(TreeModel):
    """An ensemble with a `Bootstrap`, whose per-row arrays are saved only on request."""

    _private_fitted_names = (
        *TreeModel._private_fitted_names,
        "_bootstrap",
        "_bootstrap_digest",
        "_row_count",
    )

    #: None if the trees had no bootstrap or different ones, or if the model file omitted it.
    _bootstrap: Bootstrap | None
    #: Identifies a `_bootstrap` that the model file omitted, so that a warm start can restore it.
    _bootstrap_digest: str | None = None
    #: The number of training rows, or None if the trees were fitted on different data.
    _row_count: int | None

    def _get_bootstrap_digest(self) -> str | None:
        """Return the digest of the trees' bootstrap, whether or not the model file omitted it."""
        return self._bootstrap_digest or _compute_digest(self._bootstrap)

    def _count_new_trees(self, previous: FittedEnsemble | None) -> int:
        """Return the number of trees that `fit` adds to those of a warm start, if any."""
        check_tree_count("n_estimators", self.n_estimators)
        previous_count = 0 if previous is None else len(previous.trees)
        if self.n_estimators < previous_count:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"len(estimators_)={previous_count} when warm_start==True"
            )
        if self.n_estimators == previous_count:
            warnings.warn(
                "Warm-start fitting without increasing n_estimators does not fit new trees.",
                stacklevel=2,
            )
        return int(self.n_estimators) - previous_count

    def _predict_oob(
        self, trees: _core.Model, bootstrap: Bootstrap, training: TrainingData
    ) -> OobPredictions:
        return OobPredictions.predict_training_rows(
            trees,
            training,
            bootstrap.create_sampler(),
            hard_voting=self._get_aggregation() == "vote",
            thread_count=self._resolve_thread_count(training.row_count * len(trees)),
        )

    def _matches_bootstrap(self, bootstrap: Bootstrap | None, row_count: int) -> bool:
        """Return whether the fitted trees were sampled from `row_count` rows with `bootstrap`."""
        if self._row_count != row_count:
            return False
        if self._bootstrap_digest is None:
            return self._bootstrap == bootstrap
        return self._bootstrap_digest == _compute_digest(bootstrap)

    def _check_training_state(self, caller: str, error_type: type[Exception] = ValueError) -> None:
        """Raise `error_type` if the model file omitted the bootstrap, which `caller` needs."""
        if self._bootstrap_digest is not None:
            raise error_type(
                f"{caller} needs the training state, and this model was loaded from a file "
                "without it. Save the fitted model with save(file, training_state=True)."
            )

    def _omit_training_state(self) -> dict[str, Any]:
        overrides = {"_bootstrap": None, "_bootstrap_digest": self._get_bootstrap_digest()}
        return super()._omit_training_state() | overrides

    def _validate_state(self) -> None:
        super()._validate_state()
        row_count = self._row_count
        is_valid = row_count is None or 0 < row_count <= _core.MAX_ROWS
        check_state(is_valid, f"the training row count {row_count} is out of range")
        if self._bootstrap is not None:
            is_valid = self._bootstrap.row_count == row_count and self._bootstrap_digest is None
            check_state(is_valid, "the bootstrap does not match the ensemble")


def _compute_digest(bootstrap: Bootstrap | None) -> str | None:
    """Return a platform-independent SHA-256 of what `Bootstrap.__eq__` compares, or None."""
    if bootstrap is None:
        return None
    digest = hashlib.sha256()
    for field in fields(bootstrap):
        is_version = field.name == "sampler_version"
        value = bootstrap.uses_binomial_draws if is_version else getattr(bootstrap, field.name)
        values = np.ascontiguousarray([] if value is None else value, dtype="<f8")
        digest.update(values.size.to_bytes(8))
        digest.update(values.data)
    return digest.hexdigest()
