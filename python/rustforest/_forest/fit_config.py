"""The resolved parameters of a forest."""

from dataclasses import dataclass

from .. import _core
from .._ensemble.bootstrap import Bootstrap
from .._params import TreeParams
from .._progress import ProgressCallback
from .._training import TrainingData, fit_trees
from .._types import Floats


@dataclass(frozen=True)
class ForestConfig:
    """With the training data, this determines the tree at each index, on any machine."""

    params: TreeParams
    seed: int
    missing: str
    #: Sample weights times class weights.
    weights: Floats | None
    bootstrap: Bootstrap | None
    #: Whether each tree reweights its sample so that all classes have the same total weight.
    balance_classes: bool = False

    @property
    def row_weights(self) -> Floats | None:
        """The factor of each row's bootstrap count in every tree."""
        # A bootstrap of rows has already applied the weights, as sampling probabilities.
        is_weighted_sample = self.bootstrap is not None and self.bootstrap.groups is None
        return None if is_weighted_sample else self.weights

    def get_dataset(self, training: TrainingData, thread_count: int) -> _core.Dataset:
        """Return the ranked data that the trees are fitted on."""
        return training.get_dataset(
            self.missing,
            self.weights,
            thread_count,
            rounds_values=self.params.allows_rounded_values,
        )

    def fit_trees(
        self,
        training: TrainingData,
        tree_indices: range,
        thread_count: int,
        progress: ProgressCallback | None = None,
    ) -> _core.Model:
        """Fit the trees at `tree_indices`."""
        bootstrap = self.bootstrap
        return fit_trees(
            self.get_dataset(training, thread_count),
            self.params,
            seed=self.seed,
            tree_indices=tree_indices,
            sampler=bootstrap.create_sampler() if bootstrap else None,
            weights=self.row_weights,
            balance_classes=self.balance_classes,
            thread_count=thread_count,
            progress=progress,
        )
