"""The rounds of one fit of gradient boosting with exact splits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.model_selection import train_test_split

from .. import _core
from .._params import TreeParams
from .._training import TrainingData
from .._types import Array
from .early_stopping import EarlyStopping

#: Takes the number of completed rounds, and returns whether the fit ends.
type RoundCallback = Callable[[int], bool]


@dataclass(frozen=True)
class ExactBoostParams:
    """The parameters with which the engine boosts."""

    loss: str
    #: The quantile of the pinball loss, or that of the Huber threshold.
    quantile: float
    class_count: int
    subsample: float
    tree_params: TreeParams

    @property
    def score_factor(self) -> float:
        """The factor from the engine's loss to scikit-learn's `train_score_`."""
        is_binomial = self.loss == "log_loss" and self.class_count == 2
        return 2.0 if is_binomial or self.loss == "squared_error" else 1.0


@dataclass
class LossHistory:
    """The losses of each round, including those of the fit that a warm start continues."""

    train_scores: list[float] = field(default_factory=list)
    #: It is 0 for a round without subsampling, as are the improvements.
    oob_scores: list[float] = field(default_factory=list)
    oob_improvements: list[float] = field(default_factory=list)
    has_oob: bool = False

    @classmethod
    def from_estimator(cls, estimator: Any) -> LossHistory:
        train_scores = estimator.train_score_.tolist()
        if "oob_scores_" not in vars(estimator):
            return cls(train_scores, [0.0] * len(train_scores), [0.0] * len(train_scores))
        oob_improvements = estimator.oob_improvement_.tolist()
        return cls(train_scores, estimator.oob_scores_.tolist(), oob_improvements, has_oob=True)

    def __len__(self) -> int:
        return len(self.train_scores)

    def append_round(self, train_score: float) -> None:
        """Record a round without subsampling."""
        self.train_scores.append(train_score)
        self.oob_scores.append(0.0)
        self.oob_improvements.append(0.0)

    def append_subsampled_round(
        self, train_score: float, oob_score: float, initial_oob_score: float
    ) -> None:
        """Record a subsampled round. `initial_oob_score` applies if no such round precedes it."""
        has_previous = self.has_oob and (np.isnan(initial_oob_score) or self.oob_scores[-1] != 0)
        previous_score = self.oob_scores[-1] if has_previous else initial_oob_score
        self.train_scores.append(train_score)
        self.oob_scores.append(oob_score)
        self.oob_improvements.append(previous_score - oob_score)
        self.has_oob = True

    def get_attributes(self, round_count: int) -> dict[str, Any]:
        """Return the fitted attributes of the first `round_count` rounds."""
        scores = {"train_score_": self.train_scores}
        if self.has_oob:
            scores |= {"oob_scores_": self.oob_scores, "oob_improvement_": self.oob_improvements}
        arrays = {name: np.array(values[:round_count]) for name, values in scores.items()}
        return {"n_estimators_": round_count, **arrays}


@dataclass
class BoostingRun:
    """Runs the rounds of `booster`, in batches that early stopping and the callbacks allow."""

    booster: _core.GradientBooster
    params: ExactBoostParams
    learning_rate: float
    history: LossHistory
    stopping: EarlyStopping | None
    callbacks: list[RoundCallback] = field(default_factory=list)

    def run_rounds(self, max_round_count: int) -> int:
        """Run until the history has `max_round_count` rounds. Returns how many to keep."""
        stopping = self.stopping
        if stopping and (initial_loss := self.booster.compute_validation_loss()) is not None:
            stopping.record_scores([self.params.score_factor * initial_loss], has_new_round=False)
        while True:
            batch_size = max_round_count - len(self.history)
            if stopping:
                batch_size = min(batch_size, stopping.count_remaining_rounds())
            if batch_size == 0:
                break
            self._run_batch(1 if self.callbacks else batch_size)
            if any(callback(len(self.history)) for callback in self.callbacks):
                break
        return max(len(self.history) - (stopping.count_rounds_after_best() if stopping else 0), 1)

    def _run_batch(self, round_count: int) -> None:
        losses = np.array(self.booster.run_rounds(round_count, self.learning_rate))
        with np.errstate(over="ignore"):
            scores = (self.params.score_factor * losses).tolist()
        for in_bag, out_of_bag, initial_out_of_bag, validation in scores:
            if self.params.subsample < 1:
                self.history.append_subsampled_round(in_bag, out_of_bag, initial_out_of_bag)
            else:
                self.history.append_round(in_bag)
            if self.stopping:
                self.stopping.record_scores([validation], has_new_round=True)


def draw_validation_mask(training: TrainingData, validation_fraction: float, seed: int) -> Array:
    """Return the mask of the held-out rows. For an integer seed, they are scikit-learn's."""
    weights = training.weights
    rows = np.arange(training.row_count) if weights is None else np.flatnonzero(weights)
    y = training.targets.values[:, 0]
    strata = None if training.targets.classes is None else y[rows]
    training_rows, validation_rows = train_test_split(
        rows, test_size=validation_fraction, stratify=strata, random_state=seed % 2**32
    )
    if strata is not None and len(np.unique(y[training_rows])) < len(np.unique(strata)):
        raise ValueError(
            "The training data after the early stopping split lacks some classes. Lower "
            f"validation_fraction={validation_fraction}, or set n_iter_no_change=None."
        )
    mask = np.zeros(training.row_count, dtype=np.bool_)
    mask[validation_rows] = True
    return mask
