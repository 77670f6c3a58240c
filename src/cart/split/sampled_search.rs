//! Searches a large node on a sample of its rows. The sample's best split is either applied as it
//! is, or it selects the only feature that is then searched on all rows.

use fearless_simd::prelude::*;

use super::candidate::SplitCandidate;
use super::node_sample::{MIN_SAMPLED_NODE_ROWS, NodeSample};
use super::splitter::Splitter;
use crate::cart::context::{NodeState, TreeContext};
use crate::cart::feature_sampler::SampledFeature;
use crate::cart::node_view::NodeView;
use crate::cart::params::ThresholdMode;
use crate::cart::row_table::RowTable;
use crate::error::Result;

/// The result of a search on a sample.
pub(in crate::cart) enum SampleSplit {
    /// The split of the node.
    Final(SplitCandidate),
    /// The feature whose threshold remains to be searched on all rows.
    Feature(SampledFeature),
}

/// Whether `split` of a sample routes all rows of its node, which may have other categories and
/// missing values.
fn routes_all_rows(context: &TreeContext, split: &SplitCandidate) -> bool {
    let column = context.column(split.sampled_feature.feature);
    !column.is_categorical && (!column.has_missing || split.missing_left.is_some())
}

impl Splitter {
    /// Returns the best split of a sample of the node's rows, or `None` if all features must be
    /// searched on all rows.
    #[inline(always)]
    pub fn find_sample_split<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        state: &NodeState,
    ) -> Result<Option<SampleSplit>> {
        if state.rows.len() < MIN_SAMPLED_NODE_ROWS
            || context.params.threshold_mode != ThresholdMode::Binned
        {
            return Ok(None);
        }
        let mut sample = self.node_sample.take().unwrap_or_default();
        let best_split = self.search_sample(simd, context, row_table, state, &mut sample)?;
        self.node_sample = Some(sample);
        Ok(best_split)
    }

    #[inline(never)]
    fn search_sample<S: Simd>(
        &mut self,
        simd: S,
        context: &TreeContext,
        row_table: &RowTable,
        state: &NodeState,
        sample: &mut NodeSample,
    ) -> Result<Option<SampleSplit>> {
        let Some(rows) = sample.load_rows(simd, context, row_table, state)? else {
            return Ok(None);
        };
        let view = NodeView { context, row_table: &sample.row_table, stats: &sample.stats };
        // A feature that is constant in the sample may vary in the node, so `state` is not updated.
        let mut sample_state = NodeState { rows, ..*state };
        // The marks of active features and the loaded ranks refer to positions in one table.
        self.active_features.reset();
        let best_split = self.search_features(simd, view, &mut sample_state, true)?;
        self.active_features.reset();
        self.best_slot = None;
        sample.row_table.release_sample(&sample_state.rows);
        Ok(best_split.map(|split| {
            if sample.selects_threshold && routes_all_rows(context, &split) {
                SampleSplit::Final(split)
            } else {
                SampleSplit::Feature(split.sampled_feature)
            }
        }))
    }
}
