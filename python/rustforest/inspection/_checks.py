"""The estimator check and the progress bar that the inspection functions share."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from sklearn.utils.validation import check_is_fitted

from .._base import TreeModel
from .._progress import PROGRESS_DELAY_SECONDS, create_progress_bar

# With less work (rows times nodes or trees), a call returns before its progress bar would appear.
_MIN_WORK_FOR_PROGRESS_BAR = 10**7


def check_fitted_model[Model: TreeModel](
    model: Any, expected_class: type[Model], caller: str
) -> Model:
    """Return `model` if it is a fitted instance of `expected_class`, and otherwise raise."""
    if not isinstance(model, expected_class):
        expected_name = "tree model" if expected_class is TreeModel else "forest"
        raise TypeError(
            f"{caller} needs a rustforest {expected_name}, got {type(model).__name__}. Pass the "
            "last step of a pipeline, the best_estimator_ of a search, or the result of "
            "rustforest.from_sklearn."
        )
    check_is_fitted(model)
    return model


def create_delayed_progress_bar(
    total: int, unit: str, work: int
) -> AbstractContextManager[Callable[[int], object] | None]:
    """Return a progress bar that appears only after `PROGRESS_DELAY_SECONDS`."""
    show = work >= _MIN_WORK_FOR_PROGRESS_BAR
    return create_progress_bar(total, unit, show=show, delay=PROGRESS_DELAY_SECONDS)
