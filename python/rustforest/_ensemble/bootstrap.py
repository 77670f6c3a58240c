"""The configuration of bootstrap sampling, and the resolution of `max_samples`."""

import numbers
from collections.abc import Iterable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from .. import _core
from .._serialization import check_state, register_record
from .._sklearn_compat import resolve_bootstrap_size
from .._training import TrainingData
from .._types import Array, Floats

# Sizes are clamped to this, which fits in `usize`, so that the engine reports its own limit.
MAX_SAMPLE_SIZE = 2**62
# The engine's limit on the size of a bootstrap sample.
_MAX_DRAW_COUNT = 2**31 - 1
# One binomial variate costs about as much as this many single draws. Saved forests redraw their
# samples with this value, so a change needs a new `sampler_version`.
_BINOMIAL_DRAWS_PER_ROW = 16


@register_record("Bootstrap")
@dataclass(frozen=True, eq=False)
class Bootstrap:
    """The parameters from which any tree's sample can be redrawn, given the tree's key."""

    row_count: int
    #: The fingerprint of the training data, to which the row indices refer.
    fingerprint: int
    #: The number of rows to draw from each stratum.
    draw_counts: list[int]
    #: The relative sampling probability of each row.
    weights: Floats | None = None
    strata: Array | None = None
    #: The group of each row. Entire groups are drawn first.
    groups: Array | None = None
    group_draw_count: int = 0
    #: The size to which each smaller stratum is oversampled, by repeating its drawn rows.
    min_stratum_size: int = 0
    #: The `sample_weight` of `fit`, which out-of-bag scores use.
    sample_weight: Floats | None = None
    #: Version 1, as in every version 1 file, never uses binomial variates.
    sampler_version: int = 1

    def __post_init__(self) -> None:
        weights = self.sample_weight
        if weights is not None and (weights.shape != (self.row_count,) or weights.dtype != "f8"):
            raise ValueError("the bootstrap's sample weights have the wrong shape or dtype")

    @classmethod
    def from_training_data(
        cls,
        training: TrainingData,
        weights: Floats | None,
        max_samples: Any,
        *,
        stratified: bool,
        with_replacement: bool = True,
    ) -> Bootstrap:
        """Configure a bootstrap of rows, or of groups if the training data has them."""
        row_count = training.row_count
        groups = training.groups
        if groups is not None or weights is None:
            sample_size = resolve_bootstrap_size(row_count, max_samples, None)
        else:
            frequencies = [weights, training.weights] if with_replacement else []
            sample_size = resolve_weighted_max_samples(max_samples, weights, frequencies)
        sample_size = min(sample_size, MAX_SAMPLE_SIZE)
        group_draw_count = 0
        if groups is not None:
            group_count = int(groups.max()) + 1
            group_draw_count = max(round(group_count * sample_size / row_count), 1)
            # Groups are drawn uniformly, and a row's weight then applies inside the tree.
            weights = None if weights is None else (weights > 0).astype(np.float64)
        draw_counts = [sample_size]
        strata = None
        if stratified:
            strata = get_class_strata(training)
            total_weight = row_count if weights is None else weights.sum()
            fractions = np.bincount(strata, weights) / total_weight
            draw_counts = [
                max(round(sample_size * fraction), 1) if fraction else 0
                for fraction in fractions.tolist()
            ]
        return cls(
            row_count=row_count,
            fingerprint=training.fingerprint,
            draw_counts=draw_counts,
            weights=weights,
            strata=strata,
            groups=groups,
            group_draw_count=group_draw_count,
            sample_weight=training.weights,
            sampler_version=2,
        )

    @property
    def uses_binomial_draws(self) -> bool:
        """Whether the engine draws one count per row, in time independent of the sample size."""
        draw_count = sum(max(count, self.min_stratum_size) for count in self.draw_counts)
        return self.sampler_version > 1 and draw_count > _BINOMIAL_DRAWS_PER_ROW * self.row_count

    def create_sampler(self, neighbor_pairs: Array | None = None) -> _core.BootstrapSampler:
        """Return the engine's sampler. `neighbor_pairs` come from `smote.synthesize_rows`."""
        if neighbor_pairs is not None:
            neighbor_pairs = neighbor_pairs.astype(np.uint32).ravel()
        return _core.BootstrapSampler(
            self.row_count,
            weights=self.weights,
            strata=self.strata,
            draw_counts=self.draw_counts,
            groups=self.groups,
            group_draw_count=self.group_draw_count,
            min_stratum_size=self.min_stratum_size,
            use_binomial_draws=self.uses_binomial_draws,
            neighbor_pairs=neighbor_pairs,
        )

    def _validate_state(self) -> None:
        for name, dtype in ("weights", np.float64), ("strata", np.uint32), ("groups", np.uint32):
            array = getattr(self, name)
            is_valid = array is None or (array.shape == (self.row_count,) and array.dtype == dtype)
            check_state(is_valid, f"Bootstrap.{name} has the wrong shape or dtype")
        counts = self.row_count, self.group_draw_count, self.min_stratum_size, *self.draw_counts
        is_valid = all(0 <= count < 2**63 for count in counts)
        check_state(is_valid, "a bootstrap count is out of range")

    def __eq__(self, other: object) -> bool:
        # Different versions draw the same rows unless one uses binomial variates.
        names = [field.name for field in fields(self) if field.name != "sampler_version"]
        return isinstance(other, Bootstrap) and all(
            np.array_equal(getattr(self, name), getattr(other, name))
            for name in [*names, "uses_binomial_draws"]
        )


def resolve_weighted_max_samples(
    max_samples: Any, weights: Floats, frequencies: Iterable[Floats | None]
) -> int:
    """Return the number of draws for `max_samples`, when rows are drawn in proportion to `weights`.

    Integer weights count repeated rows, so a fraction refers to the sum of the first array in
    `frequencies` that holds only integers. The sum of any other weights has an arbitrary unit, so
    a fraction then refers to the number of rows with non-zero weight.
    """
    if max_samples is None or isinstance(max_samples, numbers.Integral):
        return resolve_bootstrap_size(len(weights), max_samples, None)
    integer_sum = None
    for counts in frequencies:
        if integer_sum is None and counts is not None and are_integers(counts):
            with np.errstate(over="ignore"):
                integer_sum = float(counts.sum(where=weights > 0))
    return resolve_fraction(max_samples, int(np.count_nonzero(weights)), integer_sum)


def are_integers(weights: Floats) -> bool:
    """Return whether the weights can represent repeated rows."""
    return bool(np.array_equal(weights, np.round(weights)))


def resolve_fraction(fraction: float, row_count: int, integer_weight_sum: float | None) -> int:
    """Return the number of draws for a fractional `max_samples`."""
    if integer_weight_sum is not None and float(fraction) * integer_weight_sum <= _MAX_DRAW_COUNT:
        row_count = int(integer_weight_sum)
    return resolve_bootstrap_size(row_count, fraction, None)


def get_class_strata(training: TrainingData) -> Array:
    """Return each row's class as its stratum."""
    if training.targets.values.shape[1] > 1:
        raise ValueError("Stratified sampling needs y to have a single output.")
    return training.targets.get_class_indices().astype(np.uint32)
