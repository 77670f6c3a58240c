"""The worker tasks of a fit: sample rows from partitions, concatenate them, and fit a tree."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .. import _core
from .._ensemble.bootstrap import Bootstrap
from .._forest.fit_config import ForestConfig
from .._input import Schema, Targets
from .._input.schema_inference import find_features_with_missing
from .._training import TrainingData
from .._types import Array, Floats, Matrix
from ._partitions import Partition
from ._scan import check_finite, find_strata, remap_targets

_TABLE_CHANGED_MESSAGE = "The table changed between two passes. Persist it, or write it to storage."


class SampledRows(NamedTuple):
    """Distinct rows of one tree's bootstrap sample."""

    matrix: Matrix
    targets: Floats
    #: The number of times that each row was drawn.
    draw_counts: Array


class FittedTree(NamedTuple):
    model: _core.Model
    #: The features whose distinct values in the tree's sample would collide in `float32`.
    float32_lossy_features: list[int]
    features_with_missing: frozenset[int]


@dataclass(frozen=True)
class DistributedFitConfig:
    """The settings that every worker task of one fit shares."""

    forest_config: ForestConfig
    schema: Schema
    classes: list[Array] | None
    stratify: bool

    def create_bit_generator(self, *spawn_key: int) -> np.random.PCG64:
        """Return the random stream of a tree index, or of a tree and a partition index."""
        # NumPy guarantees the raw bits across releases, but not the output of `Generator`.
        return np.random.PCG64(np.random.SeedSequence(self.forest_config.seed, spawn_key=spawn_key))

    def sample_partition(
        self,
        expected_row_count: int,
        tree_indices: range,
        stratum_draw_counts: Array,
        partition: Partition | None,
    ) -> list[SampledRows]:
        """Return each tree's rows. `stratum_draw_counts` has the shape (trees, strata)."""
        if partition is None or len(partition.targets.values) != expected_row_count:
            raise ValueError(_TABLE_CHANGED_MESSAGE)
        strata = find_strata(partition, self.stratify)
        if len(strata.first_rows) != stratum_draw_counts.shape[1]:
            raise ValueError(_TABLE_CHANGED_MESSAGE)
        matrix = self.schema.encode_table(partition.table)
        check_finite(self.schema, matrix)
        if sparse.issparse(matrix):
            matrix = matrix.tocsr()
        targets = remap_targets(partition.targets, self.classes)
        sampler = _StratifiedSampler(strata.row_strata, partition.weights)
        samples = []
        for tree_index, draw_counts in zip(tree_indices, stratum_draw_counts, strict=True):
            bit_generator = self.create_bit_generator(tree_index, partition.index)
            rows, row_counts = sampler.draw_rows(draw_counts, bit_generator)
            samples.append(SampledRows(matrix[rows], targets[rows], row_counts.astype(np.uint32)))
        return samples

    def fit_tree(self, tree_index: int, *samples: SampledRows) -> FittedTree:
        sample = _concatenate_samples(samples)
        training = TrainingData(self.schema, sample.matrix, Targets(sample.targets, self.classes))
        row_count = training.row_count
        # With all rows in one group that is drawn once, the weights count as bootstrap
        # multiplicities and not as independent observations.
        groups = np.zeros(row_count, dtype=np.uint32)
        bootstrap = Bootstrap(row_count, 0, [row_count], groups=groups, group_draw_count=1)
        weights = sample.draw_counts.astype(np.float64)
        config = replace(self.forest_config, weights=weights, bootstrap=bootstrap)
        model = config.fit_trees(training, range(tree_index, tree_index + 1), 1)
        lossy_features = config.get_dataset(training, 1).find_float32_lossy_features()
        return FittedTree(model, lossy_features, find_features_with_missing(training.matrix))


def concatenate_by_tree(*partition_samples: list[SampledRows]) -> list[SampledRows]:
    """Concatenate the results of `sample_partition` into one sample per tree."""
    return [_concatenate_samples(samples) for samples in zip(*partition_samples, strict=True)]


def _concatenate_samples(samples: Sequence[SampledRows]) -> SampledRows:
    matrices, targets, draw_counts = zip(*samples, strict=True)
    if any(map(sparse.issparse, matrices)):
        matrix = sparse.vstack([sparse.csr_array(block) for block in matrices], format="csr")
    else:
        matrix = np.concatenate(matrices)
    return SampledRows(matrix, np.concatenate(targets), np.concatenate(draw_counts))


class _StratifiedSampler:
    """Draws rows from each stratum. Unlike `_core`'s sampler, a draw does not visit other rows."""

    def __init__(self, row_strata: Array, weights: Floats | None) -> None:
        if weights is None:
            weights = np.ones(len(row_strata))
        stratum_weights = np.bincount(row_strata, weights)
        weighted_rows = np.flatnonzero(weights)
        self._sorted_rows = weighted_rows[np.argsort(row_strata[weighted_rows], kind="stable")]
        sorted_strata = row_strata[self._sorted_rows]
        probabilities = weights[self._sorted_rows] / stratum_weights[sorted_strata]
        #: Increases by 1 over each stratum.
        self._cumulative_probabilities = np.r_[0, np.cumsum(probabilities)]
        self._stratum_offsets = np.searchsorted(sorted_strata, np.arange(len(stratum_weights) + 1))

    def draw_rows(self, draw_counts: Array, bit_generator: np.random.PCG64) -> tuple[Array, Array]:
        """Draw `draw_counts` rows per stratum. Return the distinct rows and their counts."""
        starts = np.repeat(self._stratum_offsets[:-1], draw_counts)
        ends = np.repeat(self._stratum_offsets[1:], draw_counts)
        uniform_values = bit_generator.random_raw(len(starts)) / 2.0**64
        points = self._cumulative_probabilities[starts] + uniform_values
        indices = np.searchsorted(self._cumulative_probabilities, points, side="right") - 1
        return np.unique(self._sorted_rows[np.minimum(indices, ends - 1)], return_counts=True)
