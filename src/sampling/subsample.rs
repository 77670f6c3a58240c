//! Draws small samples as lists of indices, in time that does not depend on the population size.

use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_from_iter, try_with_capacity};
use crate::rng::{Rng, RngKey, StreamId};

/// The number of times that repeated rows are redrawn. Weights that need more rounds are so skewed
/// that a pass over all rows is faster.
const MAX_REDRAW_ROUNDS: usize = 64;

/// Returns `subset_size` distinct indices below `population_size`, in ascending order. Every subset
/// is equally likely.
pub fn draw_subset(population_size: usize, subset_size: usize, rng: &mut Rng) -> Result<Vec<u32>> {
    if subset_size >= population_size {
        return try_collect(0..population_size as u32);
    }
    let mut indices = try_with_capacity(subset_size)?;
    if 4 * subset_size > population_size {
        // Selection sampling (Knuth's algorithm S).
        for index in 0..population_size {
            if rng.next_below(population_size - index) < subset_size - indices.len() {
                indices.push(index as u32);
            }
        }
    }
    while indices.len() < subset_size {
        add_distinct_draws(&mut indices, subset_size, || rng.next_below(population_size) as u32);
    }
    Ok(indices)
}

/// Fills `indices` to `target_len` from `draw_index`, then sorts it and removes the repeats.
fn add_distinct_draws(indices: &mut Vec<u32>, target_len: usize, draw_index: impl FnMut() -> u32) {
    indices.resize_with(target_len, draw_index);
    indices.sort_unstable();
    indices.dedup();
}

/// Draws the rows of each tree. Only its construction reads all weights.
pub struct Subsampler<'a> {
    row_count: usize,
    sample_size: usize,
    with_replacement: bool,
    weights: Option<RowWeights<'a>>,
}

struct RowWeights<'a> {
    values: &'a [f64],
    /// The running sums of `values`, in units of their maximum.
    cumulative: Vec<f64>,
}

impl<'a> Subsampler<'a> {
    /// Validates the arguments. `weights` are relative sampling probabilities.
    pub fn new(
        row_count: usize,
        sample_size: usize,
        with_replacement: bool,
        weights: Option<&'a [f64]>,
    ) -> Result<Self> {
        ensure!(
            (1..=row_count).contains(&sample_size) && row_count <= u32::MAX as usize,
            "sample_size={sample_size} must be between 1 and row_count={row_count}"
        );
        let min_nonzero_count = if with_replacement { 1 } else { sample_size };
        let weights = weights.map(|values| RowWeights::new(values, row_count, min_nonzero_count));
        Ok(Subsampler { row_count, sample_size, with_replacement, weights: weights.transpose()? })
    }

    /// The number of rows that samples are drawn from.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The number of rows in a sample, with repeats.
    pub fn sample_size(&self) -> usize {
        self.sample_size
    }

    /// Returns the rows of the tree with `key`, in ascending order and with repeats.
    pub fn draw_rows(&self, key: RngKey) -> Result<Vec<u32>> {
        let rng = &mut key.stream_key(StreamId::Sample).to_rng();
        let mut rows = match (&self.weights, self.with_replacement) {
            (None, false) => return draw_subset(self.row_count, self.sample_size, rng),
            (Some(weights), false) => return weights.draw_distinct_rows(self.sample_size, rng),
            (None, true) => {
                try_collect((0..self.sample_size).map(|_| rng.next_below(self.row_count) as u32))?
            }
            (Some(weights), true) => {
                try_collect((0..self.sample_size).map(|_| weights.draw_row(rng)))?
            }
        };
        rows.sort_unstable();
        Ok(rows)
    }
}

impl<'a> RowWeights<'a> {
    fn new(values: &'a [f64], row_count: usize, min_nonzero_count: usize) -> Result<Self> {
        ensure!(
            values.len() == row_count
                && values.iter().all(|&value| value >= 0.0 && value.is_finite()),
            "sample_weight must have {row_count} finite, non-negative values"
        );
        let nonzero_count = values.iter().filter(|&&value| value > 0.0).count();
        ensure!(
            nonzero_count >= min_nonzero_count,
            "sample_weight has {nonzero_count} non-zero values, expected at least {min_nonzero_count}"
        );
        let max_weight = values.iter().copied().fold(0.0, f64::max);
        let mut sum = 0.0;
        let cumulative = try_collect(values.iter().map(|value| {
            sum += value / max_weight;
            sum
        }))?;
        Ok(RowWeights { values, cumulative })
    }

    fn draw_row(&self, rng: &mut Rng) -> u32 {
        let total = self.cumulative[self.cumulative.len() - 1];
        let target = (rng.next_f64() * total).min(total.next_down());
        self.cumulative.partition_point(|&sum| sum <= target) as u32
    }

    /// Draws each row in proportion to its weight among the rows that have not been drawn yet.
    fn draw_distinct_rows(&self, sample_size: usize, rng: &mut Rng) -> Result<Vec<u32>> {
        let mut rows = try_with_capacity(sample_size)?;
        // A sample of many rows has repeats in every round, and the pass over all rows costs little.
        let round_count = if 4 * sample_size > self.values.len() { 0 } else { MAX_REDRAW_ROUNDS };
        for _ in 0..round_count {
            add_distinct_draws(&mut rows, sample_size, || self.draw_row(rng));
            if rows.len() == sample_size {
                return Ok(rows);
            }
        }
        let remaining_weights = (0u32..).zip(self.values).filter_map(|(row, &weight)| {
            rows.binary_search(&row).is_err().then_some((row, weight))
        });
        let new_rows = draw_by_exponential_keys(remaining_weights, sample_size - rows.len(), rng)?;
        rows.extend(new_rows);
        rows.sort_unstable();
        Ok(rows)
    }
}

/// Draws up to `draw_count` distinct rows from pairs of row and weight. Each row gets an exponential
/// sort key whose rate is its weight, and the smallest keys are selected (Efraimidis and Spirakis 2006).
pub fn draw_by_exponential_keys(
    row_weights: impl Iterator<Item = (u32, f64)>,
    draw_count: usize,
    rng: &mut Rng,
) -> Result<Vec<u32>> {
    let candidates = row_weights.filter(|&(_, weight)| weight > 0.0);
    let mut keyed_rows =
        try_from_iter(candidates.map(|(row, weight)| (-libm::log(rng.next_f64()) / weight, row)))?;
    if draw_count < keyed_rows.len() {
        keyed_rows
            .select_nth_unstable_by(draw_count, |a, b| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1)));
    }
    try_collect(keyed_rows.iter().take(draw_count).map(|&(_, row)| row))
}
