//! One random threshold per feature, for the subtrees of extremely randomized trees.

use fearless_simd::prelude::*;

use super::left_sums::LeftSums;
use super::output_sums::{LaneTable, MAX_LANES};
use crate::cart::feature_sampler::SampledFeature;
use crate::cart::row_mask::RowMask;
use crate::rng::RngKey;
use crate::simd::{load, store};

/// The feature values of the lanes of [`LeftSums`].
#[repr(C, align(64))]
pub(super) struct RandomThresholds {
    values: LaneTable<f64>,
    /// For each lane, the threshold that was drawn in the current node.
    pub thresholds: [f64; MAX_LANES],
    /// For each lane, the highest value that goes left in the current node.
    max_left_values: [f64; MAX_LANES],
    features: [SampledFeature; MAX_LANES],
}

impl Default for RandomThresholds {
    fn default() -> Self {
        RandomThresholds {
            values: [[0.0; _]; _],
            thresholds: [0.0; MAX_LANES],
            max_left_values: [0.0; MAX_LANES],
            features: [SampledFeature::NONE; MAX_LANES],
        }
    }
}

impl RandomThresholds {
    /// Assigns a feature and its values to `lane`.
    #[inline(always)]
    pub fn set_lane(
        &mut self,
        lane: usize,
        sampled_feature: SampledFeature,
        values: impl Iterator<Item = f64>,
    ) {
        self.features[lane] = sampled_feature;
        self.values.iter_mut().zip(values).for_each(|(row, value)| row[lane] = value);
    }

    /// Draws a threshold for `rows` in every lane, and stores its left sum in the first row's
    /// entry.
    #[inline(always)]
    pub fn draw_thresholds<S: Simd>(
        &mut self,
        simd: S,
        left_sums: &mut LeftSums,
        rows: RowMask,
        node_key: RngKey,
    ) {
        for (fraction, sampled_feature) in
            self.thresholds.iter_mut().zip(&self.features).take(left_sums.lane_count)
        {
            *fraction = sampled_feature.draw_fraction(node_key);
        }
        let zero = S::i64s::splat(simd, 0);
        for lane in left_sums.vector_offsets::<S>() {
            let first_value: S::f64s = load(simd, &self.values[rows.first_row()], lane);
            let mut min_value = first_value;
            let mut max_value = first_value;
            for row in rows {
                let value: S::f64s = load(simd, &self.values[row], lane);
                min_value = min_value.min(value);
                max_value = max_value.max(value);
            }
            let fraction: S::f64s = load(simd, &self.thresholds, lane);
            let threshold =
                min_value * (S::f64s::splat(simd, 1.0) - fraction) + max_value * fraction;
            let clamped_threshold = threshold.max(min_value);
            let mut max_left_value = min_value;
            for output in &mut left_sums.outputs {
                let mut left_sum = zero;
                for row in rows {
                    let value: S::f64s = load(simd, &self.values[row], lane);
                    // The maximum always goes right, so a constant lane has an empty left child.
                    let goes_left = value.simd_le(clamped_threshold) & value.simd_lt(max_value);
                    left_sum += goes_left.select(S::i64s::splat(simd, output.terms[row]), zero);
                    max_left_value = max_left_value.max(goes_left.select(value, min_value));
                }
                store(left_sum, &mut output.sums[rows.first_row()], lane);
            }
            store(threshold, &mut self.thresholds, lane);
            store(max_left_value, &mut self.max_left_values, lane);
        }
    }

    /// Draws the threshold of `lane` between the values of two rows.
    #[inline(always)]
    pub fn draw_pair_threshold(
        &self,
        left_row: usize,
        right_row: usize,
        lane: usize,
        node_key: RngKey,
    ) -> f64 {
        let min_value = self.values[left_row][lane];
        let max_value = self.values[right_row][lane];
        self.features[lane].draw_threshold(node_key, min_value, max_value)
    }

    /// Returns the row with the highest value that goes left in `lane`.
    #[inline(always)]
    pub fn find_max_left_row(&self, rows: RowMask, lane: usize) -> usize {
        let is_max_left = |row: usize| self.values[row][lane] == self.max_left_values[lane];
        rows.fold(0, |max_left_row, row| {
            std::hint::select_unpredictable(is_max_left(row), row, max_left_row)
        })
    }
}
