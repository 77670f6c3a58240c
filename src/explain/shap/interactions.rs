//! The contribution of one split to the interactions of its feature.
//!
//! The Shapley interaction index of two features is the integral over t of the mixed derivative of
//! the expected prediction by their probabilities of being known. A path's probability is a product
//! with one linear factor per feature. In the notation of [`super::split_terms`], the logarithmic
//! derivative of a feature's factor is `(k - t) / (t (1 - t))`. So for each other feature on the
//! path, a split adds its SHAP contribution times that feature's logarithmic derivative to their
//! pair. No term is divided by a fraction of the training weight, so depth costs no precision.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::expectations::ChannelMerge;
use super::partial_values::PartialShapValues;
use super::path::{Path, PathFrame};
use super::tile_layout::TileLayout;
use crate::error::Result;
use crate::memory::try_grow;

/// The state that a traversal needs for interaction values, in addition to its [`Path`].
pub(super) struct InteractionTerms<S: Simd, const SINGLE_ROW: bool> {
    /// For each depth, a tile of the logarithmic derivatives of that depth's feature.
    log_derivatives: Vec<f64x8<S>>,
    /// A tile of the current split's SHAP contributions.
    contributions: Vec<f64x8<S>>,
}

impl<S: Simd, const SINGLE_ROW: bool> InteractionTerms<S, SINGLE_ROW> {
    pub fn new() -> Self {
        InteractionTerms { log_derivatives: Vec::new(), contributions: Vec::new() }
    }

    /// Allocates the tiles for a tree with at most `max_depth` splits on a path.
    #[inline(always)]
    pub fn reset(&mut self, layout: TileLayout<S, SINGLE_ROW>, max_depth: usize) -> Result<()> {
        try_grow(&mut self.log_derivatives, max_depth * layout.tile_len(), layout.splat(0.0))?;
        try_grow(&mut self.contributions, layout.tile_len(), layout.splat(0.0))
    }

    /// Computes the logarithmic derivatives of the parent of the split that `path` just appended.
    #[inline(always)]
    pub fn push_split(&mut self, layout: TileLayout<S, SINGLE_ROW>, path: &Path<S, SINGLE_ROW>) {
        let parent_depth = path.depth() - 1;
        let feature = path.get_feature_state(layout, parent_depth);
        let tile = &mut self.log_derivatives[parent_depth * layout.tile_len()..];
        for point in 0..layout.point_count() {
            let state = feature.select_point(layout, point);
            let abscissa = layout.select_point(&layout.points.abscissas, point);
            let scale = layout.select_point(&layout.points.inverse_variances, point);
            for (group, derivative) in layout.get_groups_mut(tile, point).iter_mut().enumerate() {
                *derivative = (state.compute_known_probability(group) - abscissa) * scale;
            }
        }
    }

    /// Completes `merge` for the last split of `path`, whose frame is `frame`. Adds the split's
    /// contributions to the SHAP value and to the interactions of its feature.
    #[inline(always)]
    pub fn add_split(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        path: &Path<S, SINGLE_ROW>,
        frame: &PathFrame,
        merge: &ChannelMerge<S>,
        partial: &mut PartialShapValues,
    ) -> Result<()> {
        let contributions = &mut self.contributions[..layout.tile_len()];
        let value_entry = partial.get_or_insert_pair(frame.feature_index, frame.feature_index)?;
        let shap_values = partial.get_row_sums_mut(value_entry, merge.channel);
        merge.combine_children(
            layout,
            &path.get_split_state(layout, frame),
            #[inline(always)]
            |point, group, contribution| {
                layout.add_to_rows(shap_values, group, contribution);
                contributions[point * layout.group_count() + group] = contribution;
            },
        );
        for &other_index in path.feature_indices() {
            if other_index == frame.feature_index {
                continue;
            }
            let depth = path.get_last_split_depth(other_index);
            let tile = &self.log_derivatives[depth * layout.tile_len()..][..layout.tile_len()];
            let pair_entry = partial.get_or_insert_pair(frame.feature_index, other_index)?;
            let interactions = partial.get_row_sums_mut(pair_entry, merge.channel);
            layout.add_products_to_rows(interactions, contributions, tile);
        }
        Ok(())
    }
}
