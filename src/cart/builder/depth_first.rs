//! Builds a tree in preorder, splitting every node that can be split.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::fork::should_fork;
use super::tree_builder::TreeBuilder;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::row_mask::MAX_SUBTREE_ROWS;
use crate::error::Result;
use crate::tree::TreeWriter;

impl TreeBuilder {
    /// Builds the subtrees of the nodes on `stack`. It returns early, and leaves the remaining nodes
    /// there, if an idle thread should take some of them.
    #[simd]
    pub(super) fn build_depth_first<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        stack: &mut Vec<NodeState>,
        writer: &mut TreeWriter,
    ) -> Result<()> {
        let uses_leaf_shortcut = context.allows_pure_leaf_shortcut();
        let uses_subtree_kernels = context.allows_subtree_kernels();
        while let Some(mut node) = stack.pop() {
            while !(uses_leaf_shortcut && self.try_write_pure_leaf(context, &node, writer)) {
                // After a fork, both threads load a smaller block at the same time. The
                // regression kernel needs the block.
                if node.rows.len() <= MAX_SUBTREE_ROWS || !should_fork(context, &node) {
                    self.load_rank_block(simd, context, &node)?;
                }
                let sampler = &mut self.splitter.feature_sampler;
                if uses_subtree_kernels
                    && self.subtree_builder.try_build(
                        simd,
                        context,
                        &self.row_table,
                        sampler,
                        &mut node,
                    )
                {
                    self.write_subtree(simd, context, &node, writer);
                    break;
                }
                let Some(candidate) = self.find_best_split(simd, context, &mut node)? else {
                    self.write_leaf(context, &node, writer);
                    break;
                };
                // `apply_split` may load the children into `stats`, so the value is computed first.
                let mut value = self.compute_internal_value(context);
                let (split, [left, right]) =
                    self.apply_split(simd, context, &node, &candidate, true);
                let stored_value =
                    value.as_mut().map(|value| value.finalize_value(context, node.bounds));
                writer.write_split(&split, stored_value);
                stack.push(right);
                if should_fork(context, &node) {
                    stack.push(left);
                    return Ok(());
                }
                node = left;
            }
        }
        Ok(())
    }
}
