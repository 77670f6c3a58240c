//! The probability that a feature is known, given the path's splits on it.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::split_terms::{ChildWeight, SplitTerms};
use super::tile_layout::TileLayout;
use crate::error::Result;
use crate::memory::try_grow;

/// The state of one feature after some splits on it.
pub(super) struct FeatureState<'a, S: Simd> {
    /// The fraction of each row that follows those splits.
    pub one_fractions: &'a [f64x8<S>],
    /// The same for the training weight.
    zero_fraction: f64,
    /// The terms of a row whose one-fraction is 1, with a lane for each quadrature point. They
    /// are unused with fractional splits.
    full_row_terms: &'a SplitTerms<S>,
}

/// A [`FeatureState`] at one quadrature point.
pub(super) struct PointState<'a, S: Simd> {
    is_fractional: bool,
    one_fractions: &'a [f64x8<S>],
    zero_fraction: f64,
    abscissa: f64x8<S>,
    weight: f64x8<S>,
    full_row_terms: SplitTerms<S>,
}

impl<'a, S: Simd> FeatureState<'a, S> {
    #[inline(always)]
    pub fn select_point<const SINGLE_ROW: bool>(
        &self,
        layout: TileLayout<S, SINGLE_ROW>,
        point: usize,
    ) -> PointState<'a, S> {
        let SplitTerms { known_probability, integrand_weight } = self.full_row_terms;
        PointState {
            is_fractional: layout.is_fractional,
            one_fractions: self.one_fractions,
            zero_fraction: self.zero_fraction,
            abscissa: layout.select_point(&layout.points.abscissas, point),
            weight: layout.select_point(&layout.points.weights, point),
            full_row_terms: SplitTerms {
                known_probability: layout.select_point(known_probability, point),
                integrand_weight: layout.select_point(integrand_weight, point),
            },
        }
    }
}

impl<S: Simd> PointState<'_, S> {
    /// The terms of the feature's next split. Without fractional splits every one-fraction is 0 or
    /// 1, so all rows share one division, and the caller multiplies by the one-fraction.
    #[inline(always)]
    pub fn compute_terms(&self, group: usize) -> SplitTerms<S> {
        if !self.is_fractional {
            return self.full_row_terms;
        }
        SplitTerms::new(self.abscissa, self.weight, self.one_fractions[group], self.zero_fraction)
    }

    /// The probability that the feature is known, given that the row follows the splits.
    #[inline(always)]
    pub fn compute_known_probability(&self, group: usize) -> f64x8<S> {
        let probability = self.compute_terms(group).known_probability;
        if self.is_fractional { probability } else { probability * self.one_fractions[group] }
    }
}

/// For each depth, the state of that depth's feature in the child that is on the path. Depth 0
/// holds the state of a feature with no split.
pub(super) struct FeatureStates<S: Simd, const SINGLE_ROW: bool> {
    one_fractions: Vec<f64x8<S>>,
    zero_fractions: Vec<f64>,
    full_row_terms: Vec<SplitTerms<S>>,
}

impl<S: Simd, const SINGLE_ROW: bool> FeatureStates<S, SINGLE_ROW> {
    pub fn new() -> Self {
        FeatureStates {
            one_fractions: Vec::new(),
            zero_fractions: Vec::new(),
            full_row_terms: Vec::new(),
        }
    }

    /// Allocates `depth_count` states, and initializes the one at depth 0.
    #[inline(always)]
    pub fn reset(&mut self, layout: TileLayout<S, SINGLE_ROW>, depth_count: usize) -> Result<()> {
        let terms = SplitTerms::for_full_row(layout.simd, layout.points, 1.0);
        try_grow(&mut self.one_fractions, depth_count * layout.group_count(), layout.splat(1.0))?;
        try_grow(&mut self.zero_fractions, depth_count, 1.0)?;
        try_grow(&mut self.full_row_terms, depth_count, terms)?;
        self.full_row_terms[0] = terms;
        Ok(())
    }

    #[inline(always)]
    pub fn get_state(
        &self,
        layout: TileLayout<S, SINGLE_ROW>,
        depth: usize,
    ) -> FeatureState<'_, S> {
        FeatureState {
            one_fractions: layout.get_groups(&self.one_fractions, depth),
            zero_fraction: self.zero_fractions[depth],
            full_row_terms: &self.full_row_terms[depth],
        }
    }

    /// Sets the state at `depth` to that at `previous_depth`, followed by a step to `child`.
    /// `row_fractions` holds the fraction of each row that goes left.
    #[inline(always)]
    pub fn enter_child(
        &mut self,
        layout: TileLayout<S, SINGLE_ROW>,
        depth: usize,
        previous_depth: usize,
        child: ChildWeight,
        row_fractions: &[f64x8<S>],
    ) {
        let zero_fraction = self.zero_fractions[previous_depth] * child.fraction;
        self.zero_fractions[depth] = zero_fraction;
        if !layout.is_fractional {
            self.full_row_terms[depth] =
                SplitTerms::for_full_row(layout.simd, layout.points, zero_fraction);
        }
        // `r * sign + offset` is the row's left fraction `r`, or `1 - r` for the right child.
        let offset = (1.0 - child.sign) / 2.0;
        let (earlier_fractions, later_fractions) =
            self.one_fractions.split_at_mut(depth * layout.group_count());
        let previous_fractions = layout.get_groups(earlier_fractions, previous_depth);
        let one_fractions = layout.get_groups_mut(later_fractions, 0);
        for group in 0..layout.group_count() {
            let child_fraction = row_fractions[group] * child.sign + offset;
            one_fractions[group] = previous_fractions[group] * child_fraction;
        }
    }
}
