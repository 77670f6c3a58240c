//! Applies a split to a node: partitions its rows and creates its children.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::split_rule::{
    CategoricalSplit, NumericSplit, build_categorical_split, build_numeric_split,
};
use super::tree_builder::TreeBuilder;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::criterion::update_node_value;
use crate::cart::node_view::NodeView;
use crate::cart::sample::Weights;
use crate::cart::split::SplitCandidate;
use crate::rng::RngKey;
use crate::tree::{Bounds, Split};

impl TreeBuilder {
    /// Splits `node`, and returns the split and the children. `node` must be loaded in `stats`,
    /// unless `candidate` is the split of a sample.
    /// `was_searched_last` means that no other node was searched since this one.
    #[simd]
    pub(super) fn apply_split<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        node: &NodeState,
        candidate: &SplitCandidate,
        was_searched_last: bool,
    ) -> (Split, [NodeState; 2]) {
        let feature = candidate.sampled_feature.feature;
        let column = context.column(feature);
        let view = NodeView { context, row_table: &self.row_table, stats: &self.stats };
        let slot = self.splitter.load_split_ranks(simd, view, node, candidate, was_searched_last);
        let mut missing_left = candidate.missing_left;
        if context.skips_missing() && missing_left.take().is_some() {
            self.assign_missing_randomly(context, node, slot, candidate.threshold_rank);
        }
        let boundary = self.partition.mark_left_rows(
            simd,
            self.splitter.ranks(&self.row_table, slot),
            self.row_table.sample_counts(&node.rows),
            candidate.threshold_rank,
            missing_left == Some(false),
        );
        let is_default_right = match context.weights {
            Weights::Integer(_) => TreeContext::is_default_direction_right(
                boundary.left_sample_count.into(),
                node.sample_count.into(),
            ),
            Weights::Float(_) => TreeContext::is_default_direction_right(
                self.partition.sum_left(simd, &self.stats.weights),
                self.stats.total_weight,
            ),
        };

        if !column.is_categorical {
            column.prefetch_values([boundary.max_left_rank, boundary.min_right_rank]);
        }
        let needs_row_ids = !context.allows_pure_leaf_shortcut()
            || context.outputs.output_count() > 1
            || context.skips_missing();
        let left_row_count = self.partition.left_row_count;
        let max_child_rows = left_row_count.max(node.rows.len() - left_row_count);
        let needs_ranks = !context.should_stop(node.path.depth + 1, max_child_rows);
        self.row_table.partition_node(
            simd,
            &node.rows,
            &mut self.partition,
            needs_row_ids,
            needs_ranks,
        );
        let split = if column.is_categorical {
            let categorical_split = CategoricalSplit {
                feature,
                ordered_categories: self.splitter.ordered_categories(),
                pooled_categories: self.splitter.get_pooled_categories(),
                threshold_rank: candidate.threshold_rank,
                is_default_right,
            };
            build_categorical_split(context, categorical_split)
        } else {
            let numeric_split = NumericSplit {
                feature: feature as usize,
                boundary: &boundary,
                adjacent_values: boundary.feature_values(column),
                target_threshold: candidate.random_threshold,
                missing_left,
                is_default_right,
            };
            build_numeric_split(context, numeric_split)
        };

        let mut children = node.create_children(left_row_count, boundary.left_sample_count);
        if column.rank_count == 2 {
            for child in &mut children {
                child.constant_features.insert(candidate.sampled_feature);
            }
        }
        let monotonic_sign = context.monotonic_sign(feature);
        if monotonic_sign != 0 {
            self.set_child_bounds(simd, context, node.bounds, monotonic_sign, &mut children);
        }
        (split, children)
    }

    /// Assigns each row with a missing value to a child, with a probability proportional to the
    /// child's weight. Assigning it to both would multiply the rows at every depth, and over a
    /// forest the expected result is the same.
    fn assign_missing_randomly(
        &mut self,
        context: &TreeContext,
        node: &NodeState,
        slot: usize,
        threshold_rank: u32,
    ) {
        let ranks = self.splitter.ranks_mut(&self.row_table, slot);
        let mut child_weights = [0; 2];
        let mut representative_ranks = [0; 2];
        for (&rank, weight) in ranks.iter().zip(self.stats.weights.iter()) {
            if rank != 0 {
                let child = usize::from(rank > threshold_rank);
                child_weights[child] += weight;
                representative_ranks[child] = rank;
            }
        }
        let [left_weight, right_weight] = child_weights;
        let left_probability = left_weight as f64 / (left_weight + right_weight) as f64;
        for (rank, &row) in ranks.iter_mut().zip(self.row_table.row_ids(&node.rows)) {
            if *rank == 0 {
                let row_key = RngKey(context.features.row_hashes[row as usize]);
                let random_value = row_key.child(node.path.key.0).to_rng().next_f64();
                *rank = representative_ranks[usize::from(random_value >= left_probability)];
            }
        }
    }

    /// Divides `bounds` at the midpoint of the children's values, so that all predictions in one
    /// child's subtree are at most those in the other's.
    #[simd]
    fn set_child_bounds<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        bounds: Bounds,
        monotonic_sign: i8,
        children: &mut [NodeState; 2],
    ) {
        let mut midpoint = 0.0;
        for child in children.iter() {
            self.stats.load_node(simd, context, &self.row_table, &child.rows);
            update_node_value(&mut self.node_value, context, &self.stats, false);
            midpoint += 0.5 * self.node_value.scalar_value();
        }
        [children[0].bounds, children[1].bounds] = bounds.split_at(midpoint, monotonic_sign);
    }
}
