"""Stores a model with a callable `loss`, so that it loads and predicts without the callable."""

import copy
import pickle
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, SupportsIndex

from .._base import TreeModel

#: The value of `loss` in a model that was stored without its callable.
CUSTOM_LOSS = "custom"


@dataclass(frozen=True)
class _OptionalCallable:
    """Unpickles as `function` where that is importable, and otherwise as `CUSTOM_LOSS`."""

    function: Any

    def __reduce__(self) -> tuple[Any, ...]:
        try:
            return _unpickle_callable, (pickle.dumps(self.function),)
        except pickle.PicklingError, AttributeError, TypeError:
            return str, (CUSTOM_LOSS,)

    def __deepcopy__(self, memo: dict[int, Any]) -> Any:
        return copy.deepcopy(self.function, memo)


def _unpickle_callable(payload: bytes) -> Any:
    try:
        return pickle.loads(payload)
    except ImportError, AttributeError:
        return CUSTOM_LOSS


class StoredLossModel(TreeModel):
    """Once it is fitted, `save`, skops and pickle do not need its callable `loss`."""

    def _can_omit_loss(self) -> bool:
        return callable(self.loss) and self.__sklearn_is_fitted__()

    def _get_stored_parameters(self) -> dict[str, Any]:
        parameters: dict[str, Any] = self.get_params(deep=False)
        return parameters | {"loss": CUSTOM_LOSS} if self._can_omit_loss() else parameters

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return state | {"loss": CUSTOM_LOSS} if self._can_omit_loss() else state

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        reduced = super().__reduce_ex__(protocol)
        if not self._can_omit_loss():
            return reduced
        return *reduced[:2], reduced[2] | {"loss": _OptionalCallable(self.loss)}, *reduced[3:]

    def __setstate__(self, state: Mapping[str, Any]) -> None:
        super().__setstate__(state)
        # `copy.copy` passes the state as it is.
        if isinstance(loss := vars(self).get("loss"), _OptionalCallable):
            self.loss = loss.function
