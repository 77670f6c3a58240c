"""Calls scikit-learn's callbacks before and after a fit, and each of its rounds."""

from collections.abc import Callable
from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import process_routing

from .. import _sklearn_compat as compat

#: Returns the attributes that turn a copy of the estimator into the model of the rounds so far.
type AttributeGetter = Callable[[], dict[str, Any]]


class FitCallbacks:
    """The callbacks of one fit. Its root task has one subtask per round."""

    def __init__(self, estimator: Any, X: Any, y: Any, metadata: dict[str, Any]) -> None:
        """Set up the callbacks, and begin the root task with the arguments of `fit`."""
        self._arguments = {"estimator": estimator, "X": X, "y": y}
        metadata = {name: value for name, value in metadata.items() if value is not None}
        self._begin_metadata = metadata
        self._end_metadata = metadata
        if get_config()["enable_metadata_routing"] and compat.supports_callback_routing(estimator):
            routed = process_routing(estimator, "fit", **metadata)["callback"]
            self._begin_metadata = routed["on_fit_task_begin"]
            self._end_metadata = routed["on_fit_task_end"]
        self._root_context = compat.create_callback_context(estimator, int(estimator.max_iter))
        self._root_context.call_on_fit_task_begin(**self._arguments, metadata=self._begin_metadata)

    def begin_round(self) -> None:
        self._round_context = self._root_context.subcontext(task_name="iteration")
        self._round_context.call_on_fit_task_begin(**self._arguments, metadata=self._begin_metadata)

    def end_round(self, get_attributes: AttributeGetter) -> bool:
        """Return whether a callback requests that the fit stops."""
        return self._end_task(self._round_context, get_attributes)

    def end_fit(self) -> None:
        """End the root task. The estimator must be fitted."""
        self._end_task(self._root_context, dict)

    def _end_task(self, context: Any, get_attributes: AttributeGetter) -> bool:
        return bool(
            context.call_on_fit_task_end(
                **self._arguments,
                metadata=self._end_metadata,
                reconstruction_attributes=get_attributes,
            )
        )
