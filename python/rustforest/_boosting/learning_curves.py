"""The recorded scores of histogram gradient boosting, in the form that is shown to users."""

from dataclasses import dataclass
from typing import Any

from .._types import Floats
from .stored_loss import CUSTOM_LOSS

# Other losses are labelled "loss": a deviance lacks its constant term, as in scikit-learn.
_METRIC_BY_LOSS = {
    "squared_error": "loss (half squared error)",
    "log_loss": "log loss",
    CUSTOM_LOSS: "loss minus initial loss",
}


@dataclass(frozen=True)
class LearningCurves:
    """The value of a metric after each iteration."""

    metric: str
    #: By the name of the rows: "training", and "validation" if there were such rows.
    values: dict[str, Floats]
    best_iteration: int
    #: It is above 0 if a warm start enabled early stopping.
    first_iteration: int


def read_learning_curves(model: Any) -> LearningCurves:
    """Return the losses of a fitted model, or its scores if `scoring` is not "loss"."""
    if not model.do_early_stopping_:
        raise ValueError(
            "The model has no learning curve, because scores are recorded only under early "
            "stopping. Fit it with early_stopping=True, or with X_val and y_val."
        )
    histories = {"training": model.train_score_, "validation": model.validation_score_}
    values = {name: scores for name, scores in histories.items() if len(scores)}
    metric = model.scoring if isinstance(model.scoring, str) else "score"
    if metric == "loss":
        values = {name: -scores for name, scores in values.items()}
        metric = _METRIC_BY_LOSS.get(CUSTOM_LOSS if callable(model.loss) else model.loss, "loss")
    # A warm start may have added or removed the validation rows.
    length = min(map(len, values.values()))
    values = {name: scores[-length:] for name, scores in values.items()}
    return LearningCurves(metric, values, model.best_iteration_, model.n_iter_ + 1 - length)
