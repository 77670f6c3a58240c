//! Builds a tree with a limited number of leaves, by always splitting the leaf with the highest gain.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::tree_builder::TreeBuilder;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::criterion::{compute_gain_unit, compute_rounding_tolerance};
use crate::cart::node_value::NodeValue;
use crate::cart::split::{SplitCandidate, TIE_TOLERANCE};
use crate::error::Result;
use crate::memory::try_push;
use crate::tree::{Bounds, Split, TreeWriter};

enum BestFirstNode {
    Leaf {
        state: NodeState,
        candidate: Option<SplitCandidate>,
    },
    Split {
        split: Split,
        value: Option<NodeValue>,
        bounds: Bounds,
        /// The right child has the next index.
        left_index: usize,
    },
}

/// The indices of the splittable leaves, ordered by the bits of their weighted gain. A tie goes to
/// the lowest index.
#[derive(Default)]
pub(super) struct SplitQueue(BTreeSet<(u64, Reverse<usize>)>);

impl SplitQueue {
    /// A gain that is within the tolerance of zero, or of a queued gain, is replaced by that value.
    pub fn push(&mut self, weighted_gain: f64, rounding_tolerance: f64, leaf_index: usize) {
        let tolerance = rounding_tolerance + weighted_gain.abs() * TIE_TOLERANCE;
        let mut gain_bits = 0;
        if weighted_gain > tolerance {
            let min_entry = ((weighted_gain - tolerance).to_bits(), Reverse(usize::MAX));
            let max_entry = ((weighted_gain + tolerance).to_bits(), Reverse(0));
            let tied_entry = self.0.range(min_entry..=max_entry).next();
            gain_bits = tied_entry.map_or(weighted_gain.to_bits(), |&(bits, _)| bits);
        }
        self.0.insert((gain_bits, Reverse(leaf_index)));
    }

    pub fn pop(&mut self) -> Option<usize> {
        self.0.pop_last().map(|(_, Reverse(leaf_index))| leaf_index)
    }
}

impl TreeBuilder {
    #[simd]
    pub(super) fn build_best_first<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        root: NodeState,
        max_leaf_count: usize,
        writer: &mut TreeWriter,
    ) -> Result<()> {
        self.load_rank_block(simd, context, &root)?;
        let criterion = context.params.criterion;
        let mut nodes = Vec::new();
        let mut queue = SplitQueue::default();
        let mut new_leaves = vec![root];
        for leaf_count in 1..=max_leaf_count {
            let can_split = leaf_count < max_leaf_count;
            for mut state in new_leaves.drain(..) {
                let candidate =
                    if can_split { self.find_best_split(simd, context, &mut state)? } else { None };
                if let Some(candidate) = &candidate {
                    let tolerance = compute_rounding_tolerance(criterion, &self.stats)
                        * compute_gain_unit(criterion, &self.stats);
                    queue.push(
                        self.compute_weighted_gain(context, candidate),
                        tolerance,
                        nodes.len(),
                    );
                }
                try_push(&mut nodes, BestFirstNode::Leaf { state, candidate })?;
            }
            let Some(index) = queue.pop().filter(|_| can_split) else {
                break;
            };
            if let BestFirstNode::Leaf { state, candidate: Some(candidate) } = &nodes[index] {
                self.stats.load_node(simd, context, &self.row_table, &state.rows);
                let value = self.compute_internal_value(context);
                let bounds = state.bounds;
                let (split, children) = self.apply_split(simd, context, state, candidate, false);
                nodes[index] =
                    BestFirstNode::Split { split, value, bounds, left_index: nodes.len() };
                new_leaves.extend(children);
            }
        }
        self.write_in_preorder(simd, context, &mut nodes, writer)
    }

    #[inline(always)]
    fn write_in_preorder<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        nodes: &mut [BestFirstNode],
        writer: &mut TreeWriter,
    ) -> Result<()> {
        let mut stack = vec![0];
        while let Some(index) = stack.pop() {
            context.job.check_cancelled()?;
            match &mut nodes[index] {
                BestFirstNode::Leaf { state, .. } => {
                    self.stats.load_node(simd, context, &self.row_table, &state.rows);
                    self.write_leaf(context, state, writer);
                }
                BestFirstNode::Split { split, value, bounds, left_index } => {
                    let stored_value =
                        value.as_mut().map(|value| value.finalize_value(context, *bounds));
                    writer.write_split(split, stored_value);
                    stack.extend([*left_index + 1, *left_index]);
                }
            }
        }
        Ok(())
    }
}
