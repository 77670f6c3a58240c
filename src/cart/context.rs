//! The state of a tree and of its unfinished nodes, and the rules that every builder shares:
//! child keys, stopping and the default direction of missing values.

use std::ops::Range;

use super::criterion::CriterionProperties;
use super::feature_sampler::ConstantFeatures;
use super::params::TreeParams;
use super::rank_layout::RankLayout;
use super::sample::Weights;
use crate::data::{MissingStrategy, RankedColumn, RankedFeatures, ScaledTargets, Targets};
use crate::parallel::Job;
use crate::rng::RngKey;
use crate::tree::{Bounds, Outputs};

/// The values that are constant while one tree is built.
pub(super) struct TreeContext<'a> {
    pub features: &'a RankedFeatures,
    pub targets: &'a ScaledTargets,
    pub params: &'a TreeParams,
    pub job: &'a Job,
    pub criterion_properties: CriterionProperties,
    pub outputs: Outputs,
    pub weights: Weights<'a>,
    /// Whether a weight of 2 represents two observations.
    pub has_frequency_weights: bool,
    /// Whether the tree is one of many independent ones.
    pub is_averaged: bool,
    pub total_weight: f64,
    /// Whether internal nodes store their values, which are not the mean of their children's.
    pub stores_internal_nodes: bool,
    /// `params.max_features`, limited to the number of features that the tree may use.
    pub max_features: usize,
    pub min_leaf_weight: f64,
    /// The minimum impurity decrease of a split, multiplied by the node's weight.
    pub min_gain: f64,
    pub has_categorical: bool,
    pub rank_layout: RankLayout<'a>,
}

impl TreeContext<'_> {
    /// One channel for the weight, and one for the row count.
    pub const EXTRA_CHANNEL_COUNT: usize = 2;

    /// The number of channels that suffices for any layout.
    pub fn channel_count(&self) -> usize {
        self.outputs.prediction_len() + Self::EXTRA_CHANNEL_COUNT
    }

    #[inline(always)]
    pub fn column(&self, feature: u32) -> &RankedColumn {
        &self.features.columns[feature as usize]
    }

    /// Whether rows with a missing value are excluded from the split search.
    #[inline(always)]
    pub fn skips_missing(&self) -> bool {
        self.features.missing_strategy == MissingStrategy::Skip
    }

    #[inline(always)]
    pub fn has_monotonic_constraints(&self) -> bool {
        !self.params.monotonic_cst.is_empty()
    }

    /// The monotonic constraint on `feature`: 1 for increasing, -1 for decreasing, 0 for none.
    #[inline(always)]
    pub fn monotonic_sign(&self, feature: u32) -> i8 {
        self.params.monotonic_cst.get(feature as usize).copied().unwrap_or(0)
    }

    /// Whether a node is too deep or has too few rows to be split.
    #[inline(always)]
    pub fn should_stop(&self, depth: usize, row_count: usize) -> bool {
        let params = self.params;
        depth >= params.max_depth
            || row_count < params.min_samples_split
            || row_count / 2 < params.min_samples_leaf
    }

    /// Whether a leaf whose rows have equal targets can be written without computing its statistics.
    pub fn allows_pure_leaf_shortcut(&self) -> bool {
        self.weights.is_integer()
            && !self.stores_internal_nodes
            && !matches!(self.targets.values, Targets::Survival(_))
    }

    /// Whether small subtrees may be built by the subtree kernels.
    pub fn allows_subtree_kernels(&self) -> bool {
        self.has_only_size_limits()
            && self.allows_pure_leaf_shortcut()
            && self.criterion_properties.has_subtree_kernel
            && !self.has_categorical
    }

    /// Whether a threshold that was found on a sample may be applied without reading the targets of
    /// the other rows. In a boosted tree, its error would lower the score.
    pub fn allows_sampled_thresholds(&self) -> bool {
        self.is_averaged && self.has_only_size_limits() && !self.stores_internal_nodes
    }

    /// Whether no rule other than [`TreeContext::should_stop`] and `min_samples_leaf` restricts the
    /// splits or depends on their gains.
    fn has_only_size_limits(&self) -> bool {
        // The pattern has no `..`, so a new parameter does not compile until it is handled here.
        let TreeParams {
            monotonic_cst,
            max_leaf_nodes,
            // Checked below through the values derived from them.
            criterion: _,
            min_weight_fraction_leaf: _,
            min_impurity_decrease: _,
            // Supported by the subtree kernels and by samples.
            threshold_mode: _,
            max_depth: _,
            min_samples_split: _,
            min_samples_leaf: _,
            max_features: _,
            // Applied to the finished tree.
            ccp_alpha: _,
        } = self.params;
        monotonic_cst.is_empty()
            && max_leaf_nodes.is_none()
            && self.min_leaf_weight <= 1.0
            && self.min_gain == 0.0
            && !self.skips_missing()
    }

    /// Whether missing values go right at a split whose node has none: they follow the child with
    /// the larger weight, and the right child in a tie.
    #[inline(always)]
    pub fn is_default_direction_right(left_weight: i64, total_weight: i64) -> bool {
        2 * left_weight <= total_weight
    }
}

/// What a node derives from its path from the root. It does not depend on the order of nodes.
#[derive(Clone, Copy)]
pub(super) struct NodePath {
    pub depth: usize,
    /// The key of the node's random streams.
    pub key: RngKey,
}

impl NodePath {
    /// The key that selects a sample of the node's rows. Lower indices belong to the children and
    /// the features.
    #[inline(always)]
    pub fn sample_key(self) -> RngKey {
        self.key.child(1 << u32::BITS)
    }

    #[inline(always)]
    pub fn left_child(self) -> NodePath {
        NodePath { depth: self.depth + 1, key: self.key.child(0) }
    }

    #[inline(always)]
    pub fn right_child(self) -> NodePath {
        NodePath { depth: self.depth + 1, key: self.key.child(1) }
    }
}

/// A node whose rows are assigned, and which is not yet a split or a leaf.
pub(super) struct NodeState {
    /// The node's positions in the row table.
    pub rows: Range<usize>,
    /// The sum of the rows' integer weights, or the row count if the weights are floats.
    pub sample_count: u32,
    pub path: NodePath,
    pub constant_features: ConstantFeatures,
    pub bounds: Bounds,
}

impl NodeState {
    /// Creates the left and the right child. The first `left_row_count` rows go left.
    #[inline(always)]
    pub fn create_children(&self, left_row_count: usize, left_sample_count: u32) -> [NodeState; 2] {
        let right_start = self.rows.start + left_row_count;
        let left = NodeState {
            rows: self.rows.start..right_start,
            sample_count: left_sample_count,
            path: self.path.left_child(),
            ..*self
        };
        let right = NodeState {
            rows: right_start..self.rows.end,
            sample_count: self.sample_count - left_sample_count,
            path: self.path.right_child(),
            ..*self
        };
        [left, right]
    }
}
