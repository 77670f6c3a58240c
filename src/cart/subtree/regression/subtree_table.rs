//! The rows of one subtree, transposed so that each non-constant feature is a SIMD lane.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::left_sums::LeftSums;
use super::output_sums::{MAX_LANES, OutputSums};
use super::random_thresholds::RandomThresholds;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::feature_sampler::FeatureSampler;
use crate::cart::params::ThresholdMode;
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS, RowMask};
use crate::cart::row_table::RowTable;
use crate::data::Targets;

/// The lane index of a feature that is constant in the subtree.
pub(super) const NO_LANE: u8 = u8::MAX;

/// The sums of more outputs would exceed an L2 cache.
const MAX_OUTPUTS: usize = 32;

#[derive(Default)]
pub(super) struct SubtreeTable {
    pub left_sums: Box<LeftSums>,
    pub random_thresholds: Box<RandomThresholds>,
    /// For each feature, the lane that sends missing values left and the lane that sends them
    /// right. The two are equal if the feature has no missing values in the subtree.
    pub lanes_by_feature: Vec<[u8; 2]>,
    pub feature_by_lane: Vec<u32>,
    pub weights: [u32; MAX_SUBTREE_ROWS],
}

impl SubtreeTable {
    /// Loads the rows of `root`, and records its constant features. Returns `false` if the features
    /// need more than [`MAX_LANES`] lanes, if there are more than [`MAX_OUTPUTS`] outputs, or if random
    /// thresholds meet missing values.
    #[inline(always)]
    pub fn try_load_rows<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        sampler: &FeatureSampler,
        root: &mut NodeState,
    ) -> bool {
        let Targets::Regression(target_columns) = &context.targets.values else {
            unreachable!("a squared error criterion has regression targets")
        };
        if target_columns.len() > MAX_OUTPUTS {
            return false;
        }
        self.lanes_by_feature.clear();
        self.lanes_by_feature.resize(context.features.columns.len(), [NO_LANE; 2]);
        self.feature_by_lane.resize(MAX_LANES, 0);
        self.left_sums.lane_count = 0;
        let is_random = context.params.threshold_mode == ThresholdMode::Random;
        let mut rank_buffer = CompactedRows::default();
        for sampled_feature in sampler.features() {
            if root.constant_features.contains(sampled_feature) {
                continue;
            }
            let feature = sampled_feature.feature as usize;
            let first_lane = self.left_sums.lane_count;
            let ranks = row_table.read_subtree_ranks(simd, &root.rows, feature, &mut rank_buffer);
            if !ranks.has_distinct_ranks(simd) {
                root.constant_features.insert(sampled_feature);
                continue;
            }
            let column = &context.features.columns[feature];
            let has_missing = column.has_missing && ranks.has_zero(simd);
            if first_lane + usize::from(has_missing) >= MAX_LANES || (has_missing && is_random) {
                return false;
            }
            if is_random {
                let values = ranks.iter().map(|rank| column.value(rank));
                self.random_thresholds.set_lane(first_lane, sampled_feature, values);
            }
            self.left_sums.push_lane(simd, ranks, 0);
            if has_missing {
                // Subtracting 1 wraps the rank of missing values to `u32::MAX`.
                self.left_sums.push_lane(simd, ranks, 1);
            }
            let last_lane = self.left_sums.lane_count - 1;
            self.lanes_by_feature[feature] = [first_lane as u8, last_lane as u8];
            self.feature_by_lane[first_lane] = sampled_feature.feature;
            self.feature_by_lane[last_lane] = sampled_feature.feature;
        }
        let outputs = &mut self.left_sums.outputs;
        outputs.resize_with(target_columns.len(), || OutputSums::ZERO);
        let weights = row_table.sample_counts(&root.rows).iter();
        for (row, (table_index, weight)) in root.rows.clone().zip(weights).enumerate() {
            self.weights[row] = weight;
            outputs[0].targets[row] = row_table.target(table_index);
        }
        for (output, column) in outputs.iter_mut().zip(target_columns).skip(1) {
            row_table.row_ids_for_gather(&root.rows).gather_values(column, &mut output.targets);
        }
        true
    }

    /// The largest difference between the targets of two of `rows`, in any output.
    #[inline(always)]
    pub fn find_target_span(&self, rows: RowMask) -> f64 {
        let mut max_span = 0.0;
        for output in &self.left_sums.outputs {
            let Range { start, end } = output.find_target_range(rows);
            max_span = if end - start > max_span { end - start } else { max_span };
        }
        max_span
    }

    /// Returns the best gain of `feature` in the node that was scored last, or negative infinity.
    #[inline(always)]
    pub fn get_best_gain(&self, feature: u32) -> f64 {
        let get_lane_gain = |lane: u8| {
            self.left_sums.best_gains.get(usize::from(lane)).copied().unwrap_or(f64::NEG_INFINITY)
        };
        let [missing_left_gain, missing_right_gain] =
            self.lanes_by_feature[feature as usize].map(get_lane_gain);
        if missing_right_gain > missing_left_gain { missing_right_gain } else { missing_left_gain }
    }

    /// Returns whether `lane_mask` has the bit of a lane of `feature`.
    #[inline(always)]
    pub fn has_lane_in_mask(&self, feature: u32, lane_mask: u64) -> bool {
        let is_in_mask = |lane: u8| lane_mask.unbounded_shr(lane.into()) & 1 == 1;
        let [missing_left_lane, missing_right_lane] = self.lanes_by_feature[feature as usize];
        is_in_mask(missing_left_lane) | is_in_mask(missing_right_lane)
    }
}
