"""Out-of-bag predictions and scores: each training row under the trees that did not draw it."""

import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np

from .. import _core
from .._predictions import squeeze_single_output
from .._training import TrainingData
from .._types import Array, Floats
from .oob_scoring import compute_oob_score


@dataclass(frozen=True)
class OobPredictions:
    """The accumulated out-of-bag predictions for each training row."""

    training: TrainingData
    #: Rows by classes or outputs: the sum of the out-of-bag trees' predictions, or votes.
    sums: Floats
    #: The number of trees for which each row is out of bag.
    counts: Array

    @classmethod
    def predict_training_rows(
        cls,
        model: _core.Model,
        training: TrainingData,
        sampler: _core.BootstrapSampler,
        *,
        hard_voting: bool,
        thread_count: int,
    ) -> OobPredictions:
        """Predict each training row with the trees of `model` whose sample lacks it."""
        matrix = training.prediction_matrix
        sums, counts = model.predict_oob(matrix, sampler, hard_voting, thread_count)
        return cls(training, sums, counts)

    def __add__(self, other: OobPredictions) -> OobPredictions:
        return OobPredictions(self.training, self.sums + other.sums, self.counts + other.counts)

    def compute_means(self) -> Floats:
        """Return the mean predictions, with NaN for a row that every tree drew."""
        with np.errstate(invalid="ignore"):
            means: Floats = self.sums / self.counts[:, None]
        return means

    def get_scored_mask(self) -> Array:
        """Return a mask of the rows that have both a prediction and non-zero weight."""
        weights = self.training.weights
        has_prediction = self.counts > 0
        return has_prediction if weights is None else has_prediction & (weights > 0)

    def find_classes_without_oob(self) -> list[Any]:
        """Return the labels that no scored row has."""
        targets = self.training.targets
        scored_mask = self.get_scored_mask()
        unscored_labels = []
        for output, labels in enumerate(targets.classes or ()):
            class_indices = targets.get_class_indices(output)
            has_weight = np.bincount(class_indices, self.training.weights) > 0
            is_unscored = np.bincount(class_indices, scored_mask) == 0
            unscored_labels += labels[has_weight & is_unscored].tolist()
        return unscored_labels

    def compute_score(self, oob_score: Any = True) -> float:
        """Return the score that `oob_score` selects, or NaN if a class has no prediction."""
        training = self.training
        mask = self.get_scored_mask()
        if not mask.any() or self.find_classes_without_oob():
            return float("nan")
        return compute_oob_score(
            oob_score, training.targets, self.compute_means(), mask, training.weights
        )

    def compute_attributes(self, oob_score: Any) -> dict[str, Any]:
        """Return the fitted attributes for the `oob_score` parameter."""
        if labels := self.find_classes_without_oob():
            warnings.warn(
                f"Some inputs do not have OOB scores, among them all of class {labels[0]!r}, so "
                "oob_score_ is NaN. Grow more trees, or lower max_samples or the class's weight.",
                stacklevel=2,
            )
        elif in_bag_count := np.count_nonzero(self.counts == 0):
            warnings.warn(
                f"Some inputs do not have OOB scores: every tree drew {in_bag_count} of the rows. "
                "They are NaN, and oob_score_ leaves them out. More trees would cover them.",
                stacklevel=2,
            )
        score = self.compute_score(oob_score)
        classes = self.training.targets.classes
        means = self.compute_means()
        if classes is None:
            return {"oob_score_": score, "oob_prediction_": squeeze_single_output(means)}
        by_output = means.reshape(len(means), len(classes), -1).swapaxes(1, 2)
        return {"oob_score_": score, "oob_decision_function_": squeeze_single_output(by_output)}


def check_oob_targets(training: TrainingData) -> None:
    """Raise `ValueError` for targets whose accuracy is undefined."""
    counts = training.targets.class_counts or []
    if len(counts) > 1 and set(counts) != {2}:
        raise ValueError(
            "The type of target cannot be used to compute OOB estimates: with several outputs, "
            "each must have two classes."
        )


def make_no_bootstrap_error(caller: str) -> ValueError:
    """Return the error for a forest that has no out-of-bag rows."""
    return ValueError(f"{caller} needs out-of-bag rows. Set bootstrap=True in the forest.")


def find_coverage_error(oob: OobPredictions, caller: str) -> ValueError | None:
    """Return the error to raise if a class, or all the data, has no out-of-bag row."""
    if not oob.get_scored_mask().any():
        return ValueError(
            f"{caller} needs out-of-bag rows, but every tree drew every row or group "
            f"(n_samples={oob.training.row_count}). "
            "Lower max_samples, or use more trees or data."
        )
    if labels := oob.find_classes_without_oob():
        return ValueError(
            f"{caller} needs out-of-bag rows of every class, but every tree drew all of class "
            f"{labels[0]!r}. Lower max_samples or the class's weight. To favour a rare class, use "
            'BalancedRandomForestClassifier or class_weight="balanced_subsample".'
        )
    return None
