//! The postorder state of a traversal: the expected predictions of the completed subtrees.

use std::cell::Cell;

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::output_channels::OutputChannels;
use super::path::SplitState;
use super::split_terms::{ChildMeans, RowOperands};
use super::tile_layout::TileLayout;
use crate::error::Result;
use crate::memory::{try_grow, try_push, try_reserve};
use crate::tree::LeafValue;

/// A subtree's expected prediction in one channel. Channels in which it is zero are omitted.
#[derive(Clone, Copy)]
pub(super) struct SubtreeExpectation {
    pub channel: usize,
    /// The expectation if no feature is known.
    pub mean: f64,
    /// The offset of the tile of deviations from `mean`. The tile at offset 0 holds zeros.
    tile_offset: usize,
}

/// The expectation of a child that has no entry in a channel. It sorts after all channels.
const ABSENT: SubtreeExpectation =
    SubtreeExpectation { channel: usize::MAX, mean: 0.0, tile_offset: 0 };

/// The expectations of a split and its children in one channel.
pub(super) struct ChannelMerge<'a, S: Simd> {
    pub channel: usize,
    means: ChildMeans,
    left_deviations: &'a [Cell<f64x8<S>>],
    right_deviations: &'a [Cell<f64x8<S>>],
    /// The split's tile, which may be that of a child.
    deviations: &'a [Cell<f64x8<S>>],
}

impl<S: Simd> ChannelMerge<'_, S> {
    /// Computes the split's deviations, and calls `visit` with the point, the row group and the
    /// contribution of each vector of a tile.
    #[inline(always)]
    pub fn combine_children<const SINGLE_ROW: bool>(
        &self,
        layout: TileLayout<S, SINGLE_ROW>,
        split: &SplitState<S>,
        mut visit: impl FnMut(usize, usize, f64x8<S>),
    ) {
        for point in 0..layout.point_count() {
            let state = split.feature.select_point(layout, point);
            let reach_probabilities = layout.get_groups(split.reach_probabilities, point);
            let left_deviations = layout.get_groups(self.left_deviations, point);
            let right_deviations = layout.get_groups(self.right_deviations, point);
            let deviations = layout.get_groups(self.deviations, point);
            for group in 0..layout.group_count() {
                let operands = RowOperands {
                    fraction_difference: split.fraction_differences[group],
                    reach_probability: reach_probabilities[group],
                    left_deviation: left_deviations[group].get(),
                    right_deviation: right_deviations[group].get(),
                };
                let combined = state.compute_terms(group).combine_children(self.means, operands);
                deviations[group].set(combined.deviation);
                visit(point, group, combined.contribution);
            }
        }
    }
}

/// A stack of completed subtrees.
pub(super) struct ExpectationStack<S: Simd, const SINGLE_ROW: bool> {
    /// The entries of all subtrees, in ascending channel order within a subtree.
    entries: Vec<SubtreeExpectation>,
    /// The index of each subtree's first entry.
    subtree_starts: Vec<usize>,
    tiles: Vec<f64x8<S>>,
    /// The number of vectors of `tiles` that have been assigned since the last reset.
    assigned_len: usize,
    free_tiles: Vec<usize>,
}

impl<S: Simd, const SINGLE_ROW: bool> ExpectationStack<S, SINGLE_ROW> {
    pub fn new() -> Self {
        ExpectationStack {
            entries: Vec::new(),
            subtree_starts: Vec::new(),
            tiles: Vec::new(),
            assigned_len: 0,
            free_tiles: Vec::new(),
        }
    }

    #[inline(always)]
    pub fn reset(&mut self, layout: TileLayout<S, SINGLE_ROW>) -> Result<()> {
        self.entries.clear();
        self.subtree_starts.clear();
        self.free_tiles.clear();
        self.assigned_len = layout.tile_len();
        try_grow(&mut self.tiles, layout.tile_len(), layout.splat(0.0))?;
        self.tiles[..layout.tile_len()].fill(layout.splat(0.0));
        Ok(())
    }

    /// The entries of all subtrees. After a complete traversal, they are those of the root.
    pub fn entries(&self) -> &[SubtreeExpectation] {
        &self.entries
    }

    /// Pushes a leaf of a tree whose first output belongs to `start_channel`.
    #[inline(always)]
    pub fn push_leaf(
        &mut self,
        channels: &OutputChannels,
        start_channel: usize,
        leaf_value: LeafValue,
    ) -> Result<()> {
        try_push(&mut self.subtree_starts, self.entries.len())?;
        try_reserve(&mut self.entries, channels.count)?;
        channels.for_each_value(leaf_value, |tree_channel, mean| {
            let channel = start_channel + tree_channel;
            self.entries.push(SubtreeExpectation { channel, mean, tile_offset: 0 });
        });
        Ok(())
    }

    /// Replaces the last two subtrees with their parent, in which `weight_fraction` of the training
    /// weight went left. `merge_channel` must call [`ChannelMerge::combine_children`].
    #[inline(always)]
    pub fn merge_children(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        weight_fraction: f64,
        mut merge_channel: impl FnMut(ChannelMerge<S>) -> Result<()>,
    ) -> Result<()> {
        let subtree_count = self.subtree_starts.len();
        let start = self.subtree_starts[subtree_count - 2];
        let right_start = self.subtree_starts[subtree_count - 1];
        self.subtree_starts.pop();
        let end = self.entries.len();
        let mut left_index = start;
        let mut right_index = right_start;
        while left_index < right_start || right_index < end {
            let mut left = if left_index < right_start { self.entries[left_index] } else { ABSENT };
            let mut right = if right_index < end { self.entries[right_index] } else { ABSENT };
            let channel = left.channel.min(right.channel);
            if left.channel == channel {
                left_index += 1;
            } else {
                left = ABSENT;
            }
            if right.channel == channel {
                right_index += 1;
            } else {
                right = ABSENT;
            }
            let tile_offset = self.assign_parent_tile(layout, left, right)?;
            let means = ChildMeans::new(left.mean, right.mean, weight_fraction);
            let tiles = Cell::from_mut(&mut self.tiles[..]).as_slice_of_cells();
            merge_channel(ChannelMerge {
                channel,
                means,
                left_deviations: &tiles[left.tile_offset..][..layout.tile_len()],
                right_deviations: &tiles[right.tile_offset..][..layout.tile_len()],
                deviations: &tiles[tile_offset..][..layout.tile_len()],
            })?;
            let parent = SubtreeExpectation { channel, mean: means.parent_mean, tile_offset };
            let is_only_channel =
                left_index == right_start && right_index == end && self.entries.len() == end;
            if is_only_channel {
                self.entries[start] = parent;
                self.entries.truncate(start + 1);
                return Ok(());
            }
            try_push(&mut self.entries, parent)?;
        }
        self.entries.copy_within(end.., start);
        self.entries.truncate(self.entries.len() - (end - start));
        Ok(())
    }

    /// Returns the offset of a child's tile, and frees the other's. If both children have the zero
    /// tile, it returns that of an unused tile.
    #[inline(always)]
    fn assign_parent_tile(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        left: SubtreeExpectation,
        right: SubtreeExpectation,
    ) -> Result<usize> {
        let min_offset = left.tile_offset.min(right.tile_offset);
        let max_offset = left.tile_offset.max(right.tile_offset);
        if min_offset != 0 {
            try_push(&mut self.free_tiles, min_offset)?;
        }
        if max_offset != 0 {
            return Ok(max_offset);
        }
        if let Some(offset) = self.free_tiles.pop() {
            return Ok(offset);
        }
        let offset = self.assigned_len;
        self.assigned_len += layout.tile_len();
        try_grow(&mut self.tiles, self.assigned_len, layout.splat(0.0))?;
        Ok(offset)
    }
}
