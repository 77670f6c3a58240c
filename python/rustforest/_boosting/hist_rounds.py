"""The loop over the rounds of histogram gradient boosting, and what observes them."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from .. import _core
from .._progress import ProgressCallback, create_progress_bar
from .callbacks import FitCallbacks
from .custom_loss import CustomLossRunner
from .early_stopping import EarlyStopping

_SET_NAMES = ("training", "validation")


@dataclass
class RoundLoop:
    """Runs rounds until `max_iter`, early stopping or a callback ends the fit."""

    booster: _core.Booster
    custom_loss: CustomLossRunner | None
    stopping: EarlyStopping | None
    callbacks: FitCallbacks | None
    #: Returns the attributes of the model of the rounds so far, given their number.
    get_attributes: Callable[[int], dict[str, Any]]
    max_iter: int
    verbose: int
    #: It includes the rounds of a warm start.
    completed_count: int
    #: The latest training loss and validation loss, if they are recorded.
    _losses: list[float] = field(default_factory=list)

    def run_rounds(self) -> None:
        """Run all rounds. `verbose=1` shows a bar, and a larger value a line per round."""
        if self.stopping or self.verbose:
            self._losses = (self.custom_loss or self.booster).compute_losses()
        if self.stopping:
            self.stopping.record_scores(self._losses, has_new_round=False)
        with create_progress_bar(
            self.max_iter,
            "round",
            show=self.verbose == 1,
            may_stop_early=True,
            get_status=self._format_losses,
        ) as progress:
            while batch_size := self._select_batch_size():
                if self.callbacks:
                    self.callbacks.begin_round()
                self._run_batch(batch_size)
                self._report_round(progress)
                get_attributes = partial(self.get_attributes, self.completed_count)
                if self.callbacks and self.callbacks.end_round(get_attributes):
                    break

    def _select_batch_size(self) -> int:
        """Return the number of rounds that the engine may run without returning to Python."""
        batch_size = self.max_iter - self.completed_count
        if self.stopping:
            batch_size = min(batch_size, self.stopping.count_remaining_rounds())
        if self.custom_loss or self.callbacks or self.verbose:
            batch_size = min(batch_size, 1)
        return batch_size

    def _run_batch(self, batch_size: int) -> None:
        record_losses = bool(self.stopping or self.verbose)
        if self.custom_loss:
            self.custom_loss.run_round(record_losses=record_losses)
            losses_by_round = [self.custom_loss.compute_losses()]
        else:
            losses_by_round = self.booster.run_rounds(batch_size, record_losses, None)
        self.completed_count += batch_size
        for losses in losses_by_round:
            self._losses = losses
            if self.stopping:
                self.stopping.record_scores(losses, has_new_round=True)

    def _report_round(self, progress: ProgressCallback | None) -> None:
        if progress:
            progress(self.completed_count)
        elif self.verbose:
            line = f"[{self.completed_count}/{self.max_iter}] {self._format_losses()}"
            print(line, flush=True)

    def _format_losses(self) -> str:
        """Return the latest losses, or the scores if early stopping uses a scorer."""
        metric = "loss"
        values = self._losses
        if self.stopping and self.stopping.scorers:
            metric = "score"
            values = [scores[-1] for scores in self.stopping.histories if scores]
        pairs = zip(_SET_NAMES, values, strict=False)
        return ", ".join(f"{name} {metric}: {value:.6g}" for name, value in pairs)
