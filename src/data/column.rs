//! One ranked feature: the rank of each row, and the value of each rank.

use super::Ranks;
use super::f32_values::F32Values;
use super::sorted_values::SortedValues;
use crate::error::Result;
use crate::memory::{try_collect, try_to_vec};
use crate::simd::prefetch;

/// Sorted distinct values.
enum DistinctValues {
    F32(F32Values),
    F64(SortedValues<f64>),
}

/// Whether a cast to `f32` is lossless for each of `values`.
#[inline(always)]
pub(super) fn is_exact_as_f32(values: &[f64]) -> bool {
    /// A chunk is tested without branches, so that the loop is vectorized.
    const CHUNK_LEN: usize = 64;
    let is_exact = |value: f64| (f64::from(value as f32) == value) | value.is_nan();
    values
        .chunks(CHUNK_LEN)
        .all(|chunk| chunk.iter().fold(true, |all_exact, &value| all_exact & is_exact(value)))
}

/// A ranked feature. If it has missing values, they have rank 0.
pub(crate) struct RankedColumn {
    pub ranks: Ranks,
    values: DistinctValues,
    /// The number of distinct values, including NaN.
    pub rank_count: u32,
    pub has_missing: bool,
    pub is_categorical: bool,
    /// The replacement for missing values, if they are imputed.
    pub imputed_value: Option<f64>,
}

impl RankedColumn {
    /// `values` must be ascending, with a leading NaN if there are missing values.
    pub fn new(ranks: Ranks, values: &[f64], is_categorical: bool) -> Result<RankedColumn> {
        Ok(if is_exact_as_f32(values) {
            let values = try_collect(values.iter().map(|&value| value as f32))?;
            Self::from_f32_values(ranks, F32Values::new(values, Vec::new()), is_categorical)
        } else {
            Self::from_f64_values(ranks, try_to_vec(values)?, is_categorical)
        })
    }

    /// [`RankedColumn::new`] for values that are stored as `f32`.
    pub(super) fn from_f32_values(ranks: Ranks, values: F32Values, is_categorical: bool) -> Self {
        RankedColumn {
            ranks,
            rank_count: values.count_values() as u32,
            has_missing: values.get(0).is_nan(),
            values: DistinctValues::F32(values),
            is_categorical,
            imputed_value: None,
        }
    }

    /// [`RankedColumn::new`] for values of which some are not exact as `f32`.
    pub(super) fn from_f64_values(ranks: Ranks, values: Vec<f64>, is_categorical: bool) -> Self {
        RankedColumn {
            ranks,
            rank_count: values.len() as u32,
            has_missing: values[0].is_nan(),
            values: DistinctValues::F64(SortedValues::new(values)),
            is_categorical,
            imputed_value: None,
        }
    }

    /// Halves the memory of `f64` values, where [`F32Values`] can hold them.
    pub(super) fn round_values(mut self) -> Result<RankedColumn> {
        if let DistinctValues::F64(values) = &self.values
            && let Some(rounded_values) = F32Values::try_round(values)?
        {
            self.values = DistinctValues::F32(rounded_values);
        }
        Ok(self)
    }

    /// The number of bits that hold any rank, which is at least 1.
    pub fn count_rank_bits(&self) -> u32 {
        (self.rank_count - 1).bit_width().max(1)
    }

    /// Returns the feature value with this `rank`.
    #[inline]
    pub fn value(&self, rank: u32) -> f64 {
        match &self.values {
            DistinctValues::F32(values) => values.get(rank),
            DistinctValues::F64(values) => values[rank as usize],
        }
    }

    /// Copies the values of `ranks` to `output`. It is not inlined into SIMD kernels, where it would
    /// compile to a slower hardware gather.
    #[inline(never)]
    pub fn gather_values(&self, ranks: &[u32], output: &mut [f64]) {
        let pairs = ranks.iter().zip(output);
        match &self.values {
            DistinctValues::F32(values) => {
                pairs.for_each(|(&rank, value)| *value = values.get(rank))
            }
            DistinctValues::F64(values) => {
                pairs.for_each(|(&rank, value)| *value = values[rank as usize])
            }
        }
    }

    /// Prefetches the values of `ranks`.
    #[inline(always)]
    pub fn prefetch_values(&self, ranks: [u32; 2]) {
        let ranks = ranks.into_iter();
        match &self.values {
            DistinctValues::F32(values) => ranks.for_each(|rank| values.prefetch_value(rank)),
            DistinctValues::F64(values) => ranks.for_each(|rank| prefetch(&values[rank as usize])),
        }
    }

    pub fn has_infinity(&self) -> bool {
        let max_rank = self.rank_count - 1;
        let min_rank = max_rank.min(self.has_missing.into());
        self.value(min_rank).is_infinite() || self.value(max_rank).is_infinite()
    }

    /// Returns all distinct values, indexed by rank.
    pub fn distinct_values(&self) -> Result<Vec<f64>> {
        try_collect((0..self.rank_count).map(|rank| self.value(rank)))
    }

    /// Returns the highest rank in `low..high` whose value is at most `threshold`, or `low` if
    /// there is none.
    #[inline(always)]
    pub fn find_rank_at_most(&self, threshold: f64, low: u32, high: u32) -> u32 {
        let rank = match &self.values {
            DistinctValues::F32(values) => values.find_last_at_most(threshold),
            DistinctValues::F64(values) => values.find_last_at_most(threshold) as u32,
        };
        rank.clamp(low, high - 1)
    }

    /// Whether a cast to `f32` would make at least a quarter of the values equal to their
    /// successor.
    pub fn is_lossy_as_f32(&self) -> bool {
        let DistinctValues::F64(values) = &self.values else { return false };
        let collision_count =
            values.array_windows().filter(|&&[low, high]| low as f32 == high as f32).count();
        4 * collision_count >= values.len()
    }
}
