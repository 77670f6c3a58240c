//! A depth-first traversal of one tree, for a block of rows and up to eight quadrature points.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::expectations::ExpectationStack;
use super::interactions::InteractionTerms;
use super::output_channels::OutputChannels;
use super::partial_values::{PartialShapValues, ShapKind};
use super::path::{Path, PathFrame};
use super::quadrature::{LANE_COUNT, QuadraturePoints};
use super::recursive::{PathFeature, RecursiveShap};
use super::split_terms::Side;
use super::tile_layout::TileLayout;
use super::tree_view::TreeView;
use crate::error::Result;
use crate::explain::row_store::{RowStore, ValueLookup};
use crate::memory::try_reserve;
use crate::parallel::Job;
use crate::tree::Tree;

/// Accumulates SHAP values or interaction values over any number of trees.
pub(super) struct ShapTraversal<'a, S: Simd, const SINGLE_ROW: bool> {
    rows: &'a RowStore,
    row_count: usize,
    channels: &'a OutputChannels,
    /// For each feature, 1 plus its index in [`PartialShapValues::features`], or 0 if it is absent.
    feature_indices: &'a mut [u32],
    partial: PartialShapValues,
    /// For each feature index, the value of each padded row.
    feature_values: Vec<f64>,
    path: Path<S, SINGLE_ROW>,
    expectations: ExpectationStack<S, SINGLE_ROW>,
    /// `None` for [`ShapKind::Values`].
    interactions: Option<InteractionTerms<S, SINGLE_ROW>>,
}

impl<'a, S: Simd, const SINGLE_ROW: bool> ShapTraversal<'a, S, SINGLE_ROW> {
    /// `feature_indices` must hold a zero for each feature. [`ShapTraversal::finish`] restores it.
    pub fn new(
        kind: ShapKind,
        rows: &'a RowStore,
        row_count: usize,
        channels: &'a OutputChannels,
        feature_indices: &'a mut [u32],
    ) -> Self {
        ShapTraversal {
            rows,
            row_count,
            channels,
            feature_indices,
            partial: PartialShapValues::new(kind, row_count, channels.count),
            feature_values: Vec::new(),
            path: Path::new(),
            expectations: ExpectationStack::new(),
            interactions: (kind == ShapKind::Interactions).then(InteractionTerms::new),
        }
    }

    pub fn finish(self) -> PartialShapValues {
        self.partial.features.iter().for_each(|&feature| self.feature_indices[feature] = 0);
        self.partial
    }

    /// Adds the contributions of `tree`, whose first output belongs to `start_channel`.
    #[simd]
    pub fn add_tree(
        &mut self,
        simd: S,
        tree: &Tree,
        start_channel: usize,
        rule: &[QuadraturePoints],
        job: &Job,
    ) -> Result<()> {
        let view = TreeView::new(tree)?;
        let channel_count =
            tree.header().outputs.prediction_len() - usize::from(self.channels.is_binary);
        let has_one_sum = SINGLE_ROW && channel_count == 1 && self.interactions.is_none();
        if has_one_sum && RecursiveShap::supports_tree(&view) {
            self.add_tree_recursively(simd, &view, start_channel, rule)?;
            return job.check_cancelled();
        }
        for points in rule {
            let padded_row_count = self.partial.padded_row_count;
            let layout = TileLayout { simd, points, padded_row_count, is_fractional: false };
            // Each call is inlined with a constant `is_fractional`, and one without loops over
            // row groups.
            if view.splits_missing_fractionally {
                let layout = TileLayout { is_fractional: true, ..layout };
                self.traverse_tree(layout, &view, start_channel, job)?;
            } else if !SINGLE_ROW && padded_row_count == LANE_COUNT {
                let layout = TileLayout { padded_row_count: LANE_COUNT, ..layout };
                self.traverse_tree(layout, &view, start_channel, job)?;
            } else {
                self.traverse_tree(layout, &view, start_channel, job)?;
            }
        }
        for expectation in self.expectations.entries() {
            self.partial.expected_values[expectation.channel] += expectation.mean;
        }
        Ok(())
    }

    #[inline(always)]
    fn traverse_tree(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        view: &TreeView,
        start_channel: usize,
        job: &Job,
    ) -> Result<()> {
        self.path.reset(layout, view.tree.depth())?;
        self.expectations.reset(layout)?;
        if let Some(interactions) = &mut self.interactions {
            interactions.reset(layout, view.tree.depth())?;
        }
        let mut node = 0;
        loop {
            while !view.nodes[node].is_leaf() {
                self.push_split(layout, view, node)?;
                node += view.nodes[node].left_offset();
            }
            let leaf_value = view.values.get(view.nodes[node].value_index());
            self.expectations.push_leaf(self.channels, start_channel, leaf_value)?;
            node = loop {
                let Some(frame) = self.path.last_frame_mut() else { return Ok(()) };
                if frame.side == Side::Left {
                    frame.side = Side::Right;
                    break frame.right_child;
                }
                let frame = *frame;
                self.pop_split(layout, &frame)?;
                job.check_cancelled()?;
            };
        }
    }

    #[inline(always)]
    fn push_split(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        view: &TreeView,
        node: usize,
    ) -> Result<()> {
        let feature_index = self.get_or_insert_feature(view.nodes[node].slot() - 1)?;
        let values = &self.feature_values[feature_index * layout.padded_row_count..];
        let values = &values[..layout.padded_row_count];
        self.path.push_split(layout, view, node, feature_index, values)?;
        if let Some(interactions) = &mut self.interactions {
            interactions.push_split(layout, &self.path);
        }
        Ok(())
    }

    /// Adds the contributions of the path's last split, whose frame is `frame`, and removes it.
    #[inline(always)]
    fn pop_split(&mut self, layout: TileLayout<S, SINGLE_ROW>, frame: &PathFrame) -> Result<()> {
        let ShapTraversal { path, expectations, interactions, partial, .. } = self;
        expectations.merge_children(
            layout,
            frame.weight_fraction,
            #[inline(always)]
            |merge| {
                if let Some(interactions) = interactions {
                    return interactions.add_split(layout, path, frame, &merge, partial);
                }
                let shap_values = partial.get_row_sums_mut(frame.feature_index, merge.channel);
                let shap_values = &mut shap_values[..layout.padded_row_count];
                merge.combine_children(
                    layout,
                    &path.get_split_state(layout, frame),
                    #[inline(always)]
                    |_, group, contribution| layout.add_to_rows(shap_values, group, contribution),
                );
                Ok(())
            },
        )?;
        path.pop_split(frame);
        Ok(())
    }

    /// Adds the SHAP values of a tree whose only output belongs to `channel`.
    #[inline(always)]
    fn add_tree_recursively(
        &mut self,
        simd: S,
        view: &TreeView,
        channel: usize,
        rule: &[QuadraturePoints],
    ) -> Result<()> {
        let feature_count = self.feature_indices.len();
        let channels = self.channels;
        let mut path_features = Vec::with_capacity(feature_count);
        for feature in 0..feature_count {
            let feature_index = self.get_or_insert_feature(feature)?;
            path_features.push(PathFeature {
                value: self.feature_values[feature_index],
                one_fraction: 1.0,
                zero_fraction: 1.0,
                shap_value: self.partial.get_row_sums(feature_index, channel)[0],
            });
        }
        let mut mean = 0.0;
        for points in rule {
            let mut recursion =
                RecursiveShap { view, channels, points, features: &mut path_features };
            (mean, _) = recursion.compute_expectation(simd, 0, f64x8::splat(simd, 1.0));
        }
        self.partial.expected_values[channel] += mean;
        for (feature, path_feature) in path_features.into_iter().enumerate() {
            let feature_index = self.get_or_insert_feature(feature)?;
            self.partial.get_row_sums_mut(feature_index, channel)[0] = path_feature.shap_value;
        }
        Ok(())
    }

    /// The index of `feature` in [`PartialShapValues::features`].
    #[inline(always)]
    fn get_or_insert_feature(&mut self, feature: usize) -> Result<usize> {
        if self.feature_indices[feature] == 0 {
            self.insert_feature(feature)?;
        }
        Ok(self.feature_indices[feature] as usize - 1)
    }

    #[cold]
    fn insert_feature(&mut self, feature: usize) -> Result<()> {
        let padded_row_count = self.partial.padded_row_count;
        // Padding lanes repeat the last row.
        let last_row = self.row_count - 1;
        let rows = (0..padded_row_count).map(|row| row.min(last_row));
        try_reserve(&mut self.feature_values, padded_row_count)?;
        self.feature_values.extend(rows.map(|row| self.rows.get(row, feature + 1)));
        self.path.push_feature()?;
        self.partial.push_feature(feature)?;
        self.feature_indices[feature] = self.partial.features.len() as u32;
        Ok(())
    }
}
