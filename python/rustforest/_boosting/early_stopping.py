"""The early stopping rule."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

#: Scores the current trees. Its argument is whether a round was added since the previous call.
type Scorer = Callable[[bool], float]


@dataclass
class EarlyStopping:
    """The history of scores, from which the number of remaining rounds follows."""

    n_iter_no_change: int
    tolerance: float
    #: Whether `tolerance` is a fraction of the increase since the initial score.
    is_relative: bool
    #: The training scores and the validation scores.
    histories: list[list[float]]
    #: The number of rounds to run even if the score does not improve.
    min_round_count: int = 0
    #: One for each recorded history. Without scorers, a score is the negated loss.
    scorers: list[Scorer] = field(default_factory=list)
    #: The validation scores if there are any, or else the training scores.
    monitored_scores: list[float] = field(default_factory=list)
    #: The number of rounds that this fit has added.
    round_count: int = 0

    def record_scores(self, losses: list[float], *, has_new_round: bool) -> None:
        """Record the scores after a new round, or else those before this fit's first round.

        The latter replace the last scores of an earlier fit, which may have used other rows.
        """
        scores = [scorer(has_new_round) for scorer in self.scorers] or [-loss for loss in losses]
        self.round_count += has_new_round
        for history, score in zip(self.histories, scores, strict=False):
            if history and not has_new_round:
                history.pop()
            history.append(score)
            self.monitored_scores = history

    def count_remaining_rounds(self) -> int:
        """Return the number of rounds that can run before the next check, or 0 to stop now.

        Boosting stops once `n_iter_no_change` consecutive scores do not exceed the preceding one.
        """
        scores = self.monitored_scores
        best_later_score = -math.inf
        unimproved_count = 0
        for later_count, score in enumerate(reversed(scores[-self.n_iter_no_change - 1 :])):
            scale = max(best_later_score - scores[0], 0.0) if self.is_relative else 1.0
            if not best_later_score > score + self.tolerance * scale:
                unimproved_count = later_count
            best_later_score = max(best_later_score, score)
        remaining_count = max(
            self.n_iter_no_change - unimproved_count, self.min_round_count - self.round_count
        )
        # A scorer runs in Python, after each round.
        return min(remaining_count, 1) if self.scorers else remaining_count

    def count_rounds_after_best(self) -> int:
        """Return how many of this fit's rounds follow the best score. A tie goes to the last."""
        newest_first = np.array(self.monitored_scores[::-1][: self.round_count + 1])
        newest_first[np.isnan(newest_first)] = -np.inf
        return int(newest_first.argmax()) if self.round_count else 0
