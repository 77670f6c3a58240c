//! The preorder state of a traversal: the splits between the root and the current node.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::feature_state::{FeatureState, FeatureStates};
use super::quadrature::LANE_COUNT;
use super::split_terms::{ChildWeight, Side};
use super::tile_layout::TileLayout;
use super::tree_view::TreeView;
use crate::error::Result;
use crate::memory::{try_grow, try_push};

/// A split on the path.
#[derive(Clone, Copy)]
pub(super) struct PathFrame {
    pub right_child: usize,
    /// The index of the split's feature in `PartialShapValues::features`.
    pub feature_index: usize,
    /// The fraction of the training weight that went left.
    pub weight_fraction: f64,
    /// The child that is being traversed.
    pub side: Side,
    /// The depth of the nearest ancestor that splits on the same feature, or 0.
    previous_depth: usize,
}

/// The preorder terms of the path's last split.
pub(super) struct SplitState<'a, S: Simd> {
    /// The split's feature, before the split.
    pub feature: FeatureState<'a, S>,
    /// For each row, `r - s` as defined in [`super::split_terms`]. Without fractional splits, it is
    /// multiplied by the one-fraction.
    pub fraction_differences: &'a [f64x8<S>],
    /// A tile of the probabilities that the rows reach the split.
    pub reach_probabilities: &'a [f64x8<S>],
}

/// The splits from the root to the current node. The root has depth 1.
pub(super) struct Path<S: Simd, const SINGLE_ROW: bool> {
    frames: Vec<PathFrame>,
    /// For each feature index, the depth of the deepest split on the path that tests it, or 0.
    last_split_depths: Vec<usize>,
    /// The distinct feature indices of `frames`.
    feature_indices: Vec<usize>,
    states: FeatureStates<S, SINGLE_ROW>,
    /// For each depth, the fraction of each row that goes left.
    row_fractions: Vec<f64x8<S>>,
    /// For each depth, [`SplitState::fraction_differences`].
    fraction_differences: Vec<f64x8<S>>,
    /// For each depth, [`SplitState::reach_probabilities`].
    reach_probabilities: Vec<f64x8<S>>,
}

impl<S: Simd, const SINGLE_ROW: bool> Path<S, SINGLE_ROW> {
    pub fn new() -> Self {
        Path {
            frames: Vec::new(),
            last_split_depths: Vec::new(),
            feature_indices: Vec::new(),
            states: FeatureStates::new(),
            row_fractions: Vec::new(),
            fraction_differences: Vec::new(),
            reach_probabilities: Vec::new(),
        }
    }

    /// Prepares the empty path for a tree with at most `max_depth` splits on a path.
    #[inline(always)]
    pub fn reset(&mut self, layout: TileLayout<S, SINGLE_ROW>, max_depth: usize) -> Result<()> {
        let one = layout.splat(1.0);
        // The root's depth is included even if it is a leaf.
        let depth_count = max_depth.max(1) + 1;
        self.states.reset(layout, depth_count)?;
        try_grow(&mut self.row_fractions, depth_count * layout.group_count(), one)?;
        try_grow(&mut self.fraction_differences, depth_count * layout.group_count(), one)?;
        try_grow(&mut self.reach_probabilities, depth_count * layout.tile_len(), one)?;
        self.reach_probabilities[layout.tile_len()..][..layout.tile_len()].fill(one);
        Ok(())
    }

    /// Makes the next feature index valid.
    pub fn push_feature(&mut self) -> Result<()> {
        try_push(&mut self.last_split_depths, 0)
    }

    /// The number of splits.
    #[inline(always)]
    pub fn depth(&self) -> usize {
        self.frames.len()
    }

    #[inline(always)]
    pub fn last_frame_mut(&mut self) -> Option<&mut PathFrame> {
        self.frames.last_mut()
    }

    /// The distinct feature indices on the path.
    #[inline(always)]
    pub fn feature_indices(&self) -> &[usize] {
        &self.feature_indices
    }

    /// The depth of the deepest split on a feature of the path.
    #[inline(always)]
    pub fn get_last_split_depth(&self, feature_index: usize) -> usize {
        self.last_split_depths[feature_index]
    }

    /// The state of the feature of the split at `depth`, in the child that is on the path.
    #[inline(always)]
    pub fn get_feature_state(
        &self,
        layout: TileLayout<S, SINGLE_ROW>,
        depth: usize,
    ) -> FeatureState<'_, S> {
        self.states.get_state(layout, depth)
    }

    /// The terms of the last split, whose frame is `frame`.
    #[inline(always)]
    pub fn get_split_state(
        &self,
        layout: TileLayout<S, SINGLE_ROW>,
        frame: &PathFrame,
    ) -> SplitState<'_, S> {
        let depth = self.depth();
        SplitState {
            feature: self.states.get_state(layout, frame.previous_depth),
            fraction_differences: layout.get_groups(&self.fraction_differences, depth),
            reach_probabilities: &self.reach_probabilities[depth * layout.tile_len()..],
        }
    }

    /// Appends the split `node`, which is the current child of the last split. `feature_values`
    /// holds each padded row's value of its feature.
    #[inline(always)]
    pub fn push_split(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        view: &TreeView,
        node: usize,
        feature_index: usize,
        feature_values: &[f64],
    ) -> Result<()> {
        if let Some(&parent) = self.frames.last() {
            self.enter_child(layout, &parent);
        }
        let depth = self.depth() + 1;
        let weight_fraction = view.left_fractions[node];
        let previous_depth = std::mem::replace(&mut self.last_split_depths[feature_index], depth);
        if previous_depth == 0 {
            try_push(&mut self.feature_indices, feature_index)?;
        }
        let row_fractions = layout.get_groups_mut(&mut self.row_fractions, depth);
        if SINGLE_ROW {
            row_fractions[0] = layout.splat(view.left_fraction(node, feature_values[0]));
        } else {
            let value_vectors = feature_values.as_chunks::<LANE_COUNT>().0;
            view.tree.compute_left_fractions(layout.simd, node, value_vectors, row_fractions);
        }
        let one_fractions = self.states.get_state(layout, previous_depth).one_fractions;
        let differences = layout.get_groups_mut(&mut self.fraction_differences, depth);
        for group in 0..layout.group_count() {
            let difference = row_fractions[group] - weight_fraction;
            differences[group] =
                if layout.is_fractional { difference } else { difference * one_fractions[group] };
        }
        let frame = PathFrame {
            right_child: node + view.nodes[node].left_offset() + 1,
            feature_index,
            weight_fraction,
            side: Side::Left,
            previous_depth,
        };
        try_push(&mut self.frames, frame)
    }

    /// Removes the last split, whose frame is `frame`.
    #[inline(always)]
    pub fn pop_split(&mut self, frame: &PathFrame) {
        self.frames.pop();
        self.last_split_depths[frame.feature_index] = frame.previous_depth;
        self.feature_indices
            .truncate(self.feature_indices.len() - usize::from(frame.previous_depth == 0));
    }

    /// Computes the feature state and the reach probabilities of the last split's current child.
    /// A leaf needs neither.
    #[inline(always)]
    fn enter_child(&mut self, layout: TileLayout<S, SINGLE_ROW>, frame: &PathFrame) {
        let depth = self.depth();
        let child = ChildWeight::new(frame.weight_fraction, frame.side);
        let row_fractions = layout.get_groups(&self.row_fractions, depth);
        self.states.enter_child(layout, depth, frame.previous_depth, child, row_fractions);
        let feature = self.states.get_state(layout, frame.previous_depth);
        let differences = layout.get_groups(&self.fraction_differences, depth);
        let (parent_tile, child_tile) =
            self.reach_probabilities[depth * layout.tile_len()..].split_at_mut(layout.tile_len());
        for point in 0..layout.point_count() {
            let state = feature.select_point(layout, point);
            let parent_probabilities = layout.get_groups(parent_tile, point);
            let child_probabilities = layout.get_groups_mut(child_tile, point);
            for group in 0..layout.group_count() {
                let terms = state.compute_terms(group);
                child_probabilities[group] = parent_probabilities[group]
                    * terms.compute_child_probability(child, differences[group]);
            }
        }
    }
}
