//! A recursive form of [`super::traversal`] for one row and one channel. With so little work per
//! split, explicit stacks would dominate the run time. Both forms give the same bits.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::output_channels::OutputChannels;
use super::quadrature::QuadraturePoints;
use super::split_terms::{ChildMeans, ChildWeight, RowOperands, Side, SplitTerms};
use super::tile_layout::add_lanes;
use super::tree_view::TreeView;

/// A deeper tree could overflow a thread's stack.
const MAX_RECURSION_DEPTH: usize = 96;
/// The recursion does not check for cancellation, so its run time must be bounded.
const MAX_RECURSIVE_NODES: usize = 1 << 22;
/// Bounds the cost of initializing a [`PathFeature`] per feature for each tree.
const MAX_RECURSIVE_FEATURES: usize = 4096;

/// The state of one feature on the path from the root.
#[derive(Clone, Copy)]
pub(super) struct PathFeature {
    pub value: f64,
    /// 1 if the row follows all of the path's splits on this feature, and otherwise 0.
    pub one_fraction: f64,
    /// The fraction of the training weight that follows those splits.
    pub zero_fraction: f64,
    pub shap_value: f64,
}

pub(super) struct RecursiveShap<'a> {
    pub view: &'a TreeView<'a>,
    pub channels: &'a OutputChannels,
    pub points: &'a QuadraturePoints,
    pub features: &'a mut [PathFeature],
}

impl RecursiveShap<'_> {
    /// Whether recursion is applicable and faster for a tree with one channel.
    pub fn supports_tree(view: &TreeView) -> bool {
        let node_count = view.nodes.len();
        !view.splits_missing_fractionally
            && view.tree.depth() <= MAX_RECURSION_DEPTH
            && node_count <= MAX_RECURSIVE_NODES
            && view.tree.header().feature_count <= MAX_RECURSIVE_FEATURES.min(node_count)
    }

    /// Returns the mean of `node`, which is its expectation if no feature is known, and the
    /// deviation from that mean at each quadrature point.
    #[inline(always)]
    pub fn compute_expectation<S: Simd>(
        &mut self,
        simd: S,
        node: usize,
        reach_probability: f64x8<S>,
    ) -> (f64, f64x8<S>) {
        if !self.view.nodes[node].is_leaf() {
            return self.visit_split(simd, node, reach_probability);
        }
        let mut mean = 0.0;
        let leaf_value = self.view.values.get(self.view.nodes[node].value_index());
        self.channels.for_each_value(leaf_value, |_, value| mean = value);
        (mean, f64x8::splat(simd, 0.0))
    }

    #[simd]
    fn visit_split<S: Simd>(
        &mut self,
        simd: S,
        node: usize,
        reach_probability: f64x8<S>,
    ) -> (f64, f64x8<S>) {
        let split = &self.view.nodes[node];
        let weight_fraction = self.view.left_fractions[node];
        let feature = split.slot() - 1;
        let left_child = node + split.left_offset();
        let PathFeature { value, one_fraction, zero_fraction, .. } = self.features[feature];
        let row_fraction = self.view.left_fraction(node, value);
        let terms = SplitTerms::for_full_row(simd, self.points, zero_fraction);
        let fraction_difference =
            f64x8::splat(simd, (row_fraction - weight_fraction) * one_fraction);

        let left = ChildWeight::new(weight_fraction, Side::Left);
        let left_one_fraction = one_fraction * row_fraction;
        self.set_fractions(feature, left_one_fraction, zero_fraction * left.fraction);
        let left_reach =
            reach_probability * terms.compute_child_probability(left, fraction_difference);
        let (left_mean, left_deviation) = self.compute_expectation(simd, left_child, left_reach);

        let right = ChildWeight::new(weight_fraction, Side::Right);
        let right_one_fraction = one_fraction - left_one_fraction;
        self.set_fractions(feature, right_one_fraction, zero_fraction * right.fraction);
        let right_reach =
            reach_probability * terms.compute_child_probability(right, fraction_difference);
        let (right_mean, right_deviation) =
            self.compute_expectation(simd, left_child + 1, right_reach);
        self.set_fractions(feature, one_fraction, zero_fraction);

        let means = ChildMeans::new(left_mean, right_mean, weight_fraction);
        let operands =
            RowOperands { fraction_difference, reach_probability, left_deviation, right_deviation };
        let combined = terms.combine_children(means, operands);
        let shap_value = &mut self.features[feature].shap_value;
        *shap_value = add_lanes(*shap_value, combined.contribution);
        (means.parent_mean, combined.deviation)
    }

    #[inline(always)]
    fn set_fractions(&mut self, feature: usize, one_fraction: f64, zero_fraction: f64) {
        let path_feature = &mut self.features[feature];
        path_feature.one_fraction = one_fraction;
        path_feature.zero_fraction = zero_fraction;
    }
}
