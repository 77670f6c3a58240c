//! The state of the split search in one node.

use super::candidate::SplitCandidate;
use super::constraints::SplitConstraints;
use crate::cart::context::NodeState;
use crate::cart::feature_sampler::{ConstantFeatures, SearchProgress};
use crate::cart::node_view::NodeView;
use crate::rng::RngKey;

pub(super) struct NodeSearch<'a> {
    pub node: NodeView<'a>,
    pub key: RngKey,
    pub constraints: SplitConstraints,
    pub constant_features: ConstantFeatures,
    /// Whether any drawn feature varies in the node.
    pub has_varying_feature: bool,
    /// Whether only the thresholds between bins are candidates.
    pub is_binned: bool,
    pub best_split: SplitCandidate,
    /// The node's impurity on the scale of gains, cached when a category penalty first needs it.
    pub impurity: Option<f64>,
}

impl<'a> NodeSearch<'a> {
    #[inline(always)]
    pub fn new(node: NodeView<'a>, state: &NodeState, is_binned: bool) -> Self {
        NodeSearch {
            node,
            key: state.path.key,
            constraints: SplitConstraints::new(node.context, node.stats, state.bounds),
            constant_features: state.constant_features,
            has_varying_feature: false,
            is_binned,
            best_split: SplitCandidate::NONE,
            impurity: None,
        }
    }

    #[inline(always)]
    pub fn has_split(&self) -> bool {
        self.best_split.penalized_gain > f64::NEG_INFINITY
    }

    #[inline(always)]
    pub fn progress(&self) -> SearchProgress {
        // A categorical split whose gain is below its penalty is used only if no other is found.
        let is_fallback = self.best_split.penalty > 0.0
            && self.has_split()
            && self.constraints.is_better(0.0, self.best_split.penalized_gain);
        SearchProgress {
            row_count: self.node.stats.row_count,
            has_split: self.has_split(),
            has_usable_feature: self.has_varying_feature && !is_fallback,
        }
    }
}
