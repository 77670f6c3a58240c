//! The builder's buffers, and the steps that both node orders share.

use fearless_simd::prelude::*;

use crate::cart::context::{NodeState, TreeContext};
use crate::cart::criterion::{compute_gain_unit, update_node_value};
use crate::cart::node_stats::NodeStats;
use crate::cart::node_value::NodeValue;
use crate::cart::node_view::NodeView;
use crate::cart::partition::Partition;
use crate::cart::row_table::RowTable;
use crate::cart::split::{SampleSplit, SplitCandidate, Splitter};
use crate::cart::subtree::SubtreeBuilder;
use crate::error::Result;
use crate::tree::TreeWriter;

/// One thread's scratch space. It builds any number of trees on datasets with the same features.
#[derive(Default)]
pub struct TreeBuilder {
    pub(super) row_table: RowTable,
    pub(super) stats: NodeStats,
    pub(super) splitter: Splitter,
    pub(super) partition: Partition,
    pub(super) subtree_builder: SubtreeBuilder,
    pub(super) node_value: NodeValue,
    pub(super) writer: Option<TreeWriter>,
    /// Whether the splitter's feature sampler holds all features.
    pub(super) sampler_has_all_features: bool,
}

impl TreeBuilder {
    /// Allocates the buffers for nodes of up to `row_count` rows.
    pub(super) fn reserve(&mut self, context: &TreeContext, row_count: usize) -> Result<()> {
        self.stats.reserve(context, row_count)?;
        self.splitter.reserve(context, row_count)?;
        self.partition.reserve(row_count)
    }

    /// Copies the ranks of `node` to the rank block, if that makes its subtree faster to build.
    #[inline(always)]
    pub(super) fn load_rank_block<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        node: &NodeState,
    ) -> Result<()> {
        if node.rows.len() <= context.rank_layout.max_block_rows
            && !self.row_table.is_in_block(&node.rows)
            && context.params.max_depth - node.path.depth > 2
            && let Some(packing) = context.features.packing()
        {
            self.row_table.load_rank_block(simd, context.features, packing, &node.rows)?;
        }
        Ok(())
    }

    /// Returns the best split of `node`, unless a stopping rule applies. It loads `node` into
    /// `stats`, unless it returns the split of a sample.
    #[inline(always)]
    pub(super) fn find_best_split<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        node: &mut NodeState,
    ) -> Result<Option<SplitCandidate>> {
        let should_stop = context.should_stop(node.path.depth, node.rows.len());
        let mut sample_split = None;
        if !should_stop {
            sample_split = self.splitter.find_sample_split(simd, context, &self.row_table, node)?;
        }
        let selected_feature = match sample_split {
            Some(SampleSplit::Final(split)) => return Ok(Some(split)),
            Some(SampleSplit::Feature(feature)) => Some(feature),
            None => None,
        };
        self.stats.load_node(simd, context, &self.row_table, &node.rows);
        if self.stats.is_pure || should_stop {
            return Ok(None);
        }
        let view = NodeView { context, row_table: &self.row_table, stats: &self.stats };
        let best_split = self.splitter.find_best_split(simd, view, node, selected_feature)?;
        Ok(best_split.filter(|split| {
            context.min_gain == 0.0
                || self.compute_weighted_gain(context, split) >= context.min_gain
        }))
    }

    /// The impurity decrease of a split of the loaded node, multiplied by the node's weight.
    pub(super) fn compute_weighted_gain(
        &self,
        context: &TreeContext,
        split: &SplitCandidate,
    ) -> f64 {
        split.gain() * compute_gain_unit(context.params.criterion, &self.stats)
    }

    /// The value of the loaded node, if the tree stores the values of internal nodes.
    #[inline(always)]
    pub(super) fn compute_internal_value(&self, context: &TreeContext) -> Option<NodeValue> {
        context.stores_internal_nodes.then(|| {
            let mut value = NodeValue::default();
            update_node_value(&mut value, context, &self.stats, true);
            value
        })
    }
}
