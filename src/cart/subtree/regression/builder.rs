//! Builds a regression subtree depth first. A child derives its sums from those of its parent.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::output_sums::{MAX_LANES, ROW_COUNT_SHIFT, WEIGHT_BITS};
use super::subtree_table::{NO_LANE, SubtreeTable};
use crate::cart::context::{NodePath, NodeState, TreeContext};
use crate::cart::feature_sampler::{
    ConstantFeatures, FeatureSampler, SampledFeature, SearchProgress,
};
use crate::cart::params::ThresholdMode;
use crate::cart::partition::SplitBoundary;
use crate::cart::row_mask::RowMask;
use crate::cart::row_table::RowTable;
use crate::cart::split::TIE_TOLERANCE;
use crate::cart::subtree::node::SubtreeNode;

/// Targets are quantized to this many bits, so that their weighted sum converts to `f64` exactly.
const TARGET_BITS: u64 = 51 - WEIGHT_BITS as u64;
/// Targets are quantized again when their span has shrunk by this factor.
const REQUANTIZATION_RATIO: f64 = 16.0;
/// An upper bound on the rounding error of one output's gain near zero.
const ROUNDING_TOLERANCE: f64 = (1u64 << (2 * TARGET_BITS - 56)) as f64;

#[derive(Clone, Copy)]
struct RegressionNode {
    rows: RowMask,
    /// The packed sum of the rows' weights and weighted targets, in the first output.
    total: i64,
    path: NodePath,
    /// The span of the targets when they were last quantized.
    quantized_span: f64,
}

struct BestFeature {
    feature: usize,
    /// The lowest gain that ties with the best gain.
    min_tied_gain: f64,
}

#[derive(Default)]
pub(in crate::cart::subtree) struct RegressionSubtree {
    table: SubtreeTable,
    feature_batch: Vec<SampledFeature>,
    stack: Vec<RegressionNode>,
}

impl RegressionSubtree {
    /// Appends the subtree of `root` to `nodes`. Returns `false` if it exceeds the kernel's limits.
    #[simd]
    pub fn try_build<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        sampler: &mut FeatureSampler,
        root: &mut NodeState,
        nodes: &mut Vec<SubtreeNode>,
    ) -> bool {
        let is_supported =
            root.sample_count >> WEIGHT_BITS == 0 && row_table.is_in_block(&root.rows);
        if !is_supported || !self.table.try_load_rows(simd, context, row_table, sampler, root) {
            return false;
        }
        let mut node = RegressionNode {
            rows: RowMask::from_row_count(root.rows.len()),
            total: root.sample_count.into(),
            path: root.path,
            quantized_span: f64::INFINITY,
        };
        self.table.left_sums.min_samples_leaf = context.params.min_samples_leaf;
        self.feature_batch.resize(sampler.feature_count(), SampledFeature::NONE);
        loop {
            if let Some([left, right]) = self.split_node(simd, context, sampler, node, nodes) {
                self.stack.push(right);
                node = left;
            } else if let Some(next_node) = self.stack.pop() {
                node = next_node;
            } else {
                return true;
            }
        }
    }

    /// Appends `node` to `nodes`, and returns its children if they remain to be built.
    #[inline(always)]
    fn split_node<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        sampler: &mut FeatureSampler,
        mut node: RegressionNode,
        nodes: &mut Vec<SubtreeNode>,
    ) -> Option<[RegressionNode; 2]> {
        let rows = node.rows;
        let weight = extract_weight(node.total);
        let is_random = context.params.threshold_mode == ThresholdMode::Random;
        if rows.row_count() == 1 {
            nodes.push(SubtreeNode::Leaf { rows, weight, is_pure: true });
            return None;
        }
        if rows.row_count() == 2 {
            self.build_two_row_node(context, sampler, &node, nodes);
            return None;
        }
        let target_span = self.table.find_target_span(rows);
        let is_pure = target_span == 0.0;
        let mut best_feature = None;
        if !is_pure && !context.should_stop(node.path.depth, rows.row_count()) {
            self.quantize_targets(simd, &mut node, target_span, is_random);
            let SubtreeTable { left_sums, random_thresholds, .. } = &mut self.table;
            let mut threshold_rows = rows;
            if is_random {
                random_thresholds.draw_thresholds(simd, left_sums, rows, node.path.key);
                threshold_rows = RowMask(1 << rows.first_row());
            }
            left_sums.compute_gains(simd, threshold_rows, node.total, rows);
            best_feature = self.select_best_feature(simd, context, sampler, &node);
        }
        let Some(BestFeature { feature, min_tied_gain }) = best_feature else {
            nodes.push(SubtreeNode::Leaf { rows, weight, is_pure });
            return None;
        };

        let SubtreeTable { left_sums, random_thresholds, lanes_by_feature, .. } = &mut self.table;
        let [missing_left_lane, missing_right_lane] = lanes_by_feature[feature].map(usize::from);
        let has_two_lanes = missing_right_lane != missing_left_lane;
        let rank_offset =
            u32::from(has_two_lanes && left_sums.best_gains[missing_right_lane] >= min_tied_gain);
        let lane = missing_left_lane + rank_offset as usize;
        let (threshold_rank, left_total) = if is_random {
            let max_left_row = random_thresholds.find_max_left_row(rows, lane);
            (left_sums.rank(max_left_row, lane), left_sums.outputs[0].sums[rows.first_row()][lane])
        } else {
            left_sums.find_lowest_threshold(rows, lane, min_tied_gain)
        };
        let missing_rank = rank_offset.wrapping_neg();
        let partition = left_sums.partition_rows(simd, rows, lane, threshold_rank, missing_rank);
        let boundary = SplitBoundary {
            max_left_rank: threshold_rank + rank_offset,
            min_right_rank: partition.min_right_rank.wrapping_add(rank_offset),
            left_sample_count: extract_weight(left_total),
        };
        boundary.prefetch_feature_values(&context.features.columns[feature]);
        let missing_left = (has_two_lanes && partition.has_missing).then_some(rank_offset == 0);
        let target_threshold = is_random.then(|| random_thresholds.thresholds[lane]);
        nodes.push(SubtreeNode::Split {
            feature,
            boundary,
            target_threshold,
            missing_left,
            weight,
        });

        let left_rows = partition.left_rows;
        let right_rows = RowMask(rows.0 ^ left_rows.0);
        let (smaller_child, larger_child) = select_unpredictable(
            2 * left_rows.row_count() < rows.row_count(),
            (left_rows, right_rows),
            (right_rows, left_rows),
        );
        let needs_sums = |child: RowMask| {
            let row_count = child.row_count();
            !is_random && row_count > 2 && !context.should_stop(node.path.depth + 1, row_count)
        };
        if needs_sums(larger_child) {
            left_sums.update_sums::<S, true>(simd, larger_child, smaller_child);
        }
        if needs_sums(smaller_child) {
            left_sums.update_sums::<S, false>(simd, smaller_child, smaller_child);
        }
        let create_child = |path, rows, total| RegressionNode { rows, total, path, ..node };
        let right_total = node.total.wrapping_sub(left_total);
        Some([
            create_child(node.path.left_child(), left_rows, left_total),
            create_child(node.path.right_child(), right_rows, right_total),
        ])
    }

    /// Appends a node of two rows and its leaves. These are a third of all splits and need no sums,
    /// because all features that separate the rows have the same gain.
    #[inline(always)]
    fn build_two_row_node(
        &self,
        context: &TreeContext,
        sampler: &mut FeatureSampler,
        node: &RegressionNode,
        nodes: &mut Vec<SubtreeNode>,
    ) {
        let is_pure = self.table.left_sums.outputs.iter().all(|output| {
            output.targets[node.rows.first_row()] == output.targets[node.rows.last_row()]
        });
        if !is_pure && !context.should_stop(node.path.depth, 2) {
            let mut draw = sampler.start_node(node.path.key, context.max_features);
            loop {
                let feature = sampler.draw_feature(&mut draw).feature as usize;
                if self.try_split_two_rows(context, node, feature, nodes) {
                    return;
                }
                let progress =
                    SearchProgress { row_count: 2, has_split: false, has_usable_feature: false };
                if !sampler.continue_drawing(&mut draw, progress) {
                    break;
                }
            }
        }
        nodes.push(SubtreeNode::Leaf {
            rows: node.rows,
            weight: extract_weight(node.total),
            is_pure,
        });
    }

    /// Appends the split on `feature` and both leaves. Returns `false` if the rows have equal
    /// ranks.
    #[inline(always)]
    fn try_split_two_rows(
        &self,
        context: &TreeContext,
        node: &RegressionNode,
        feature: usize,
        nodes: &mut Vec<SubtreeNode>,
    ) -> bool {
        let table = &self.table;
        // Both missing directions have the same gain, and a tie sends missing values right.
        let [missing_left_lane, lane] = table.lanes_by_feature[feature].map(usize::from);
        if lane == usize::from(NO_LANE) {
            return false;
        }
        let first_row = node.rows.first_row();
        let last_row = node.rows.last_row();
        let first_rank = table.left_sums.rank(first_row, lane);
        let last_rank = table.left_sums.rank(last_row, lane);
        if first_rank == last_rank {
            return false;
        }
        let (left_row, right_row) = select_unpredictable(
            first_rank < last_rank,
            (first_row, last_row),
            (last_row, first_row),
        );
        let rank_offset = u32::from(lane != missing_left_lane);
        let boundary = SplitBoundary {
            max_left_rank: first_rank.min(last_rank) + rank_offset,
            min_right_rank: first_rank.max(last_rank).wrapping_add(rank_offset),
            left_sample_count: table.weights[left_row],
        };
        boundary.prefetch_feature_values(&context.features.columns[feature]);
        let target_threshold =
            (context.params.threshold_mode == ThresholdMode::Random).then(|| {
                table.random_thresholds.draw_pair_threshold(
                    left_row,
                    right_row,
                    lane,
                    node.path.key,
                )
            });
        let missing_left = (boundary.min_right_rank == 0).then_some(false);
        let weight = extract_weight(node.total);
        let create_leaf = |row: usize| SubtreeNode::Leaf {
            rows: RowMask(1 << row),
            weight: table.weights[row],
            is_pure: true,
        };
        nodes.extend([
            SubtreeNode::Split { feature, boundary, target_threshold, missing_left, weight },
            create_leaf(left_row),
            create_leaf(right_row),
        ]);
        true
    }

    /// Quantizes the node's targets, unless an ancestor's quantization is still precise enough. All
    /// outputs have the same scale, so that their gains can be added.
    #[inline(always)]
    fn quantize_targets<S: Simd>(
        &mut self,
        simd: S,
        node: &mut RegressionNode,
        target_span: f64,
        is_random: bool,
    ) {
        let SubtreeTable { left_sums, weights, .. } = &mut self.table;
        if target_span * REQUANTIZATION_RATIO < node.quantized_span {
            // The scale is a power of two, so scaling is exact.
            let span_exponent = (target_span.max(1e-280).to_bits() >> 52) + 1;
            let scale = f64::from_bits((2046 + TARGET_BITS - span_exponent) << 52);
            node.quantized_span = target_span;
            let row_count_term = i64::from(left_sums.min_samples_leaf > 1) << ROW_COUNT_SHIFT;
            for output in &mut left_sums.outputs {
                let min_target = output.find_target_range(node.rows).start;
                for row in node.rows {
                    let quantized_target =
                        ((output.targets[row] - min_target) * scale + 0.5) as i64;
                    output.terms[row] = (quantized_target << WEIGHT_BITS | 1)
                        * i64::from(weights[row])
                        + row_count_term;
                }
            }
            node.total = left_sums.outputs[0].sum_terms(node.rows);
            if !is_random {
                left_sums.update_sums::<S, false>(simd, node.rows, node.rows);
            }
        }
    }

    /// Draws features, and returns the first one whose gain ties with the best drawn gain.
    #[inline(always)]
    fn select_best_feature<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        sampler: &mut FeatureSampler,
        node: &RegressionNode,
    ) -> Option<BestFeature> {
        if context.max_features >= sampler.feature_count() {
            return self.select_among_all_features(simd, context, sampler, node);
        }
        let mut draw = sampler.start_node(node.path.key, context.max_features);
        loop {
            let batch_len = sampler.draw_features(
                &mut draw,
                ConstantFeatures::default(),
                &mut self.feature_batch,
            );
            let features = self.feature_batch[..batch_len]
                .iter()
                .map(|sampled_feature| sampled_feature.feature);
            let mut max_gain = f64::NEG_INFINITY;
            for feature in features.clone() {
                let gain = self.table.get_best_gain(feature);
                max_gain = if gain > max_gain { gain } else { max_gain };
            }
            if max_gain >= 0.0 {
                let min_tied_gain =
                    compute_min_tied_gain(max_gain, self.table.left_sums.outputs.len());
                let mut first_tied_feature = 0;
                for feature in features.rev() {
                    let is_tied = self.table.get_best_gain(feature) >= min_tied_gain;
                    first_tied_feature = select_unpredictable(is_tied, feature, first_tied_feature);
                }
                return Some(BestFeature { feature: first_tied_feature as usize, min_tied_gain });
            }
            let progress = SearchProgress {
                row_count: node.rows.row_count(),
                has_split: false,
                has_usable_feature: max_gain > f64::NEG_INFINITY,
            };
            if !sampler.continue_drawing(&mut draw, progress) {
                return None;
            }
        }
    }

    /// If every feature is a candidate, the draw order matters only when several lanes tie.
    #[inline(always)]
    fn select_among_all_features<S: Simd>(
        &self,
        simd: S,
        context: &TreeContext,
        sampler: &mut FeatureSampler,
        node: &RegressionNode,
    ) -> Option<BestFeature> {
        let max_gain = self.table.left_sums.max_gain(simd);
        let min_tied_gain = compute_min_tied_gain(max_gain, self.table.left_sums.outputs.len());
        let tied_lanes = self.table.left_sums.find_lanes_with_gain(simd, min_tied_gain);
        let mut feature =
            self.table.feature_by_lane[tied_lanes.trailing_zeros() as usize % MAX_LANES];
        let has_split = max_gain >= 0.0;
        if has_split && !tied_lanes.is_power_of_two() {
            let mut draw = sampler.start_node(node.path.key, context.max_features);
            feature = sampler.draw_feature(&mut draw).feature;
            while !self.table.has_lane_in_mask(feature, tied_lanes) {
                feature = sampler.draw_feature(&mut draw).feature;
            }
        }
        has_split.then_some(BestFeature { feature: feature as usize, min_tied_gain })
    }
}

#[inline(always)]
fn compute_min_tied_gain(max_gain: f64, output_count: usize) -> f64 {
    max_gain - max_gain * TIE_TOLERANCE - ROUNDING_TOLERANCE * output_count as f64
}

#[inline(always)]
fn extract_weight(packed_sum: i64) -> u32 {
    packed_sum as u32 & ((1 << WEIGHT_BITS) - 1)
}
