//! Builds a classification subtree depth first.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::class_sums::ClassSums;
use super::random_threshold::{NodeFeature, RowValues, draw_random_threshold};
use super::rank_order::{
    MAX_WEIGHT, MISSING_RIGHT_RANK, SubtreeRankOrder, TAG_MASK, TAG_ORDER_SHIFT, TAG_WEIGHT_SHIFT,
};
use super::subtree_labels::SubtreeLabels;
use super::vectors::{any_vector, load_padded};
use crate::cart::context::{NodePath, NodeState, TreeContext};
use crate::cart::feature_sampler::{
    ConstantFeatures, FeatureSampler, SampledFeature, SearchProgress,
};
use crate::cart::params::ThresholdMode;
use crate::cart::partition::SplitBoundary;
use crate::cart::row_mask::{CompactedRows, MAX_SUBTREE_ROWS, RowMask};
use crate::cart::row_table::RowTable;
use crate::cart::subtree::node::SubtreeNode;
use crate::simd::{load, store};

/// The maximum number of features that are loaded before any is scored, so that their reads
/// overlap.
const FEATURE_BATCH_SIZE: usize = 16;

#[derive(Clone, Copy)]
struct ClassificationNode {
    rows: RowMask,
    weight: u32,
    path: NodePath,
    constant_features: ConstantFeatures,
}

/// A drawn feature, and its index in the batch.
struct BatchFeature {
    slot: usize,
    sampled_feature: SampledFeature,
}

struct ClassificationSplit {
    node: SubtreeNode,
    left_rows: RowMask,
    left_weight: u32,
}

#[derive(Default)]
pub(in crate::cart::subtree) struct ClassificationSubtree {
    labels: SubtreeLabels,
    class_sums: ClassSums,
    feature_ranks: [CompactedRows; FEATURE_BATCH_SIZE],
    unpacked_ranks: CompactedRows,
    /// Loaded only for random thresholds.
    feature_values: [RowValues; FEATURE_BATCH_SIZE],
    orders: [SubtreeRankOrder; 2 * FEATURE_BATCH_SIZE],
    stack: Vec<ClassificationNode>,
}

impl ClassificationSubtree {
    /// Appends the subtree of `root` to `nodes`. Returns `false` if it exceeds the kernel's limits.
    #[simd]
    pub fn try_build<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        sampler: &mut FeatureSampler,
        root: &NodeState,
        nodes: &mut Vec<SubtreeNode>,
    ) -> bool {
        if root.sample_count > MAX_WEIGHT
            || context.features.is_sparse()
            || !self.labels.try_load_rows(simd, context, row_table, root)
        {
            return false;
        }
        self.class_sums.start_subtree(&self.labels, context.params.min_samples_leaf);
        let mut node = ClassificationNode {
            rows: RowMask::from_row_count(root.rows.len()),
            weight: root.sample_count,
            path: root.path,
            constant_features: root.constant_features,
        };
        loop {
            let is_pure = self.labels.is_pure(node.rows);
            let best_split = match node.rows.row_count().div_ceil(S::u32s::LEN) {
                _ if is_pure || context.should_stop(node.path.depth, node.rows.row_count()) => None,
                1 => {
                    self.find_best_split::<S, 1>(simd, context, row_table, root, sampler, &mut node)
                }
                2 => {
                    self.find_best_split::<S, 2>(simd, context, row_table, root, sampler, &mut node)
                }
                3 => {
                    self.find_best_split::<S, 3>(simd, context, row_table, root, sampler, &mut node)
                }
                4 => {
                    self.find_best_split::<S, 4>(simd, context, row_table, root, sampler, &mut node)
                }
                _ => {
                    self.find_best_split::<S, 8>(simd, context, row_table, root, sampler, &mut node)
                }
            };
            if let Some(split) = best_split {
                let create_child =
                    |path, rows, weight| ClassificationNode { rows, weight, path, ..node };
                let right_rows = RowMask(node.rows.0 ^ split.left_rows.0);
                if let SubtreeNode::Split { feature, boundary, .. } = &split.node {
                    boundary.prefetch_feature_values(&context.features.columns[*feature]);
                }
                nodes.push(split.node);
                self.stack.push(create_child(
                    node.path.right_child(),
                    right_rows,
                    node.weight - split.left_weight,
                ));
                node = create_child(node.path.left_child(), split.left_rows, split.left_weight);
                continue;
            }
            nodes.push(SubtreeNode::Leaf { rows: node.rows, weight: node.weight, is_pure });
            let Some(next_node) = self.stack.pop() else { return true };
            node = next_node;
        }
    }

    /// Returns the best split of a node whose rows fit in `V` vectors.
    #[inline(always)]
    fn find_best_split<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        root: &NodeState,
        sampler: &mut FeatureSampler,
        node: &mut ClassificationNode,
    ) -> Option<ClassificationSplit> {
        let row_count = node.rows.row_count();
        self.class_sums.load_node::<S, V>(simd, &self.labels, node.rows);
        let mut row_id_buffer = CompactedRows::default();
        let row_ids = (!row_table.is_in_block(&root.rows)).then(
            #[inline(always)]
            || row_table.masked_row_ids(simd, &root.rows, node.rows, &mut row_id_buffer),
        );
        let mut batch_buffer = [SampledFeature::NONE; FEATURE_BATCH_SIZE];
        let mut best_score = TAG_MASK;
        let mut best_split = None;
        let mut has_usable_feature = false;
        let mut draw = sampler.start_node(node.path.key, context.max_features);
        let batch_capacity = FeatureSampler::limit_batch_size(row_count, FEATURE_BATCH_SIZE);
        loop {
            let batch_len = sampler.draw_features(
                &mut draw,
                node.constant_features,
                &mut batch_buffer[..batch_capacity],
            );
            let feature_batch = &batch_buffer[..batch_len];
            for (sampled_feature, ranks) in feature_batch.iter().zip(&mut self.feature_ranks) {
                let feature = sampled_feature.feature as usize;
                match (row_ids, context.rank_layout.select_packed_rows(row_count)) {
                    (Some(row_ids), Some(packed_rows)) => row_ids.gather_packed_ranks(
                        simd,
                        packed_rows,
                        &[*sampled_feature],
                        &mut ranks.0,
                        MAX_SUBTREE_ROWS,
                    ),
                    (Some(row_ids), None) => {
                        row_ids.gather_ranks(&context.features.columns[feature].ranks, &mut ranks.0)
                    }
                    (None, _) => node.rows.compact_column(
                        simd,
                        row_table.read_subtree_ranks(
                            simd,
                            &root.rows,
                            feature,
                            &mut self.unpacked_ranks,
                        ),
                        ranks,
                    ),
                }
            }
            if context.params.threshold_mode == ThresholdMode::Random {
                for (slot, sampled_feature) in feature_batch.iter().enumerate() {
                    let ranks = &self.feature_ranks[slot].0[..row_count];
                    context
                        .column(sampled_feature.feature)
                        .gather_values(ranks, &mut self.feature_values[slot]);
                }
            }
            let mut max_scores = S::f64s::splat(simd, 0.0);
            let mut order_count = 0;
            for (slot, &sampled_feature) in feature_batch.iter().enumerate() {
                let first_rank = self.feature_ranks[slot].0[0];
                let ranks =
                    load_padded::<S, V>(simd, &self.feature_ranks[slot], row_count, first_rank);
                if !any_vector(
                    ranks,
                    #[inline(always)]
                    |ranks| ranks.simd_ne(first_rank).any_true(),
                ) {
                    node.constant_features.insert(sampled_feature);
                    continue;
                }
                has_usable_feature = true;
                let scores = self.score_feature(
                    simd,
                    context,
                    node,
                    BatchFeature { slot, sampled_feature },
                    ranks,
                    &mut order_count,
                );
                max_scores = max_scores.max(scores);
            }
            let max_score = max_scores.reduce_max().to_bits();
            if max_score & !TAG_MASK > best_score {
                best_score = max_score;
                best_split = Some(self.apply_split::<S, V>(simd, node, !max_score & TAG_MASK));
            }
            let progress =
                SearchProgress { row_count, has_split: best_split.is_some(), has_usable_feature };
            if !sampler.continue_drawing(&mut draw, progress) {
                return best_split;
            }
        }
    }

    /// Appends the rank orders of a non-constant feature, and returns the best tagged score per
    /// lane.
    #[inline(always)]
    fn score_feature<S: Simd, const V: usize>(
        &mut self,
        simd: S,
        context: &TreeContext,
        node: &ClassificationNode,
        BatchFeature { slot, sampled_feature }: BatchFeature,
        ranks: [S::u32s; V],
        order_count: &mut usize,
    ) -> S::f64s {
        let column = &context.features.columns[sampled_feature.feature as usize];
        let has_missing = column.has_missing
            && any_vector(
                ranks,
                #[inline(always)]
                |ranks| ranks.simd_eq(0).any_true(),
            );
        // If all ranks of the feature fit in one vector, they replace the rows' ranks as
        // thresholds.
        let has_few_ranks = V > 1 && column.rank_count as usize <= S::u32s::LEN;
        let mut explicit_thresholds =
            has_few_ranks.then_some(S::u32s::from_fn(simd, |lane| lane as u32));
        let mut target_threshold = None;
        if context.params.threshold_mode == ThresholdMode::Random {
            let feature = NodeFeature {
                sampled_feature,
                column,
                ranks,
                values: &self.feature_values[slot],
                row_count: node.rows.row_count(),
                has_missing,
            };
            let threshold = draw_random_threshold(simd, feature, node.path.key);
            target_threshold = threshold.value;
            explicit_thresholds = Some(threshold.ranks);
        }
        let mut max_scores = S::f64s::splat(simd, 0.0);
        for rank_offset in (0..1 + u32::from(has_missing)).rev() {
            let order = &mut self.orders[*order_count % (2 * FEATURE_BATCH_SIZE)];
            order.feature = sampled_feature.feature;
            order.target_threshold = target_threshold;
            order.missing_left = has_missing.then_some(rank_offset == 0);
            let mut shifted_ranks = ranks;
            for vector in 0..V {
                shifted_ranks[vector] = (ranks[vector] - rank_offset) & MISSING_RIGHT_RANK;
                store(shifted_ranks[vector], &mut order.ranks, S::u32s::LEN * vector);
            }
            max_scores = max_scores.max(match explicit_thresholds {
                Some(thresholds) => {
                    let thresholds = [(thresholds - rank_offset) & MISSING_RIGHT_RANK];
                    self.class_sums.score_thresholds(
                        simd,
                        order,
                        *order_count,
                        thresholds,
                        node.weight,
                    )
                }
                None => self.class_sums.score_thresholds(
                    simd,
                    order,
                    *order_count,
                    shifted_ranks,
                    node.weight,
                ),
            });
            *order_count += 1;
        }
        max_scores
    }

    /// Partitions the node by the split that the uncomplemented `tag` identifies.
    #[inline(always)]
    fn apply_split<S: Simd, const V: usize>(
        &self,
        simd: S,
        node: &ClassificationNode,
        tag: u64,
    ) -> ClassificationSplit {
        let order = &self.orders[(tag >> TAG_ORDER_SHIFT) as usize];
        let left_weight = (tag >> TAG_WEIGHT_SHIFT) as u32 & MAX_WEIGHT;
        let threshold_rank = order.threshold_ranks[tag as usize % MAX_SUBTREE_ROWS];
        let zero = S::u32s::splat(simd, 0);
        let max_rank = S::u32s::splat(simd, MISSING_RIGHT_RANK);
        let mut left_bits = zero;
        let mut max_left_ranks = zero;
        let mut min_right_ranks = max_rank;
        for vector in 0..V {
            let offset = S::u32s::LEN * vector;
            let ranks: S::u32s = load(simd, &order.ranks, offset);
            let goes_left = ranks.simd_le(threshold_rank);
            left_bits += goes_left
                .select(load::<S, S::u32s>(simd, &self.class_sums.row_bits.0, offset), zero);
            max_left_ranks = max_left_ranks.max(goes_left.select(ranks, zero));
            min_right_ranks = min_right_ranks.min(goes_left.select(max_rank, ranks));
        }
        let rank_offset = u32::from(order.missing_left == Some(false));
        let boundary = SplitBoundary {
            max_left_rank: max_left_ranks.reduce_max() + rank_offset,
            min_right_rank: (min_right_ranks.reduce_min() + rank_offset) & MISSING_RIGHT_RANK,
            left_sample_count: left_weight,
        };
        ClassificationSplit {
            node: SubtreeNode::Split {
                feature: order.feature as usize,
                boundary,
                target_threshold: order.target_threshold,
                missing_left: order.missing_left,
                weight: node.weight,
            },
            left_rows: RowMask(left_bits.reduce_sum()),
            left_weight,
        }
    }
}
