//! Selects the subtree kernel for a node.

use fearless_simd::prelude::*;

use super::classification::ClassificationSubtree;
use super::node::SubtreeNode;
use super::regression::RegressionSubtree;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::feature_sampler::FeatureSampler;
use crate::cart::row_mask::MAX_SUBTREE_ROWS;
use crate::cart::row_table::RowTable;

#[derive(Default)]
pub(in crate::cart) struct SubtreeBuilder {
    /// The nodes of the last subtree, in preorder.
    pub nodes: Vec<SubtreeNode>,
    classification: Box<ClassificationSubtree>,
    regression: RegressionSubtree,
}

impl SubtreeBuilder {
    /// Builds the subtree of `root` into `nodes`. Returns `false` if it exceeds the kernel's
    /// limits.
    #[inline(always)]
    pub fn try_build<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        sampler: &mut FeatureSampler,
        root: &mut NodeState,
    ) -> bool {
        self.nodes.clear();
        if root.rows.len() > MAX_SUBTREE_ROWS {
            false
        } else if context.params.criterion.is_classification() {
            self.classification.try_build(simd, context, row_table, sampler, root, &mut self.nodes)
        } else {
            self.regression.try_build(simd, context, row_table, sampler, root, &mut self.nodes)
        }
    }
}
