//! The contribution of one split to a SHAP value.
//!
//! Let each feature be known with probability t. A Shapley value is the integral over t of the
//! change in the expected prediction when its feature becomes known. At a split, let `s` be the
//! fraction of the training weight that went left, `r` the fraction of the row that goes left, and
//! `k` the probability that the split's feature is known, given that the row reaches the split. The
//! row then goes left with probability `s + k (r - s)`, and the split contributes
//!
//! ```text
//! P(the row reaches the split) * (r - s) * k (1 - k) / (t (1 - t)) * (E[left] - E[right]).
//! ```
//!
//! The last factor is computed in postorder, and the first in preorder.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::quadrature::QuadraturePoints;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Left,
    Right,
}

/// The fraction of a split's training weight in one child, and the sign of `r - s` for that child.
#[derive(Clone, Copy)]
pub(super) struct ChildWeight {
    pub fraction: f64,
    pub sign: f64,
}

impl ChildWeight {
    /// `weight_fraction` is `s`.
    #[inline(always)]
    pub fn new(weight_fraction: f64, side: Side) -> ChildWeight {
        match side {
            Side::Left => ChildWeight { fraction: weight_fraction, sign: 1.0 },
            Side::Right => ChildWeight { fraction: 1.0 - weight_fraction, sign: -1.0 },
        }
    }
}

/// The expectations of a split's children if no feature is known.
#[derive(Clone, Copy)]
pub(super) struct ChildMeans {
    /// `s`.
    weight_fraction: f64,
    /// The left mean minus the right mean.
    difference: f64,
    /// The split's mean minus the right mean.
    shift: f64,
    pub parent_mean: f64,
}

impl ChildMeans {
    #[inline(always)]
    pub fn new(left_mean: f64, right_mean: f64, weight_fraction: f64) -> ChildMeans {
        let difference = left_mean - right_mean;
        let shift = weight_fraction * difference;
        ChildMeans { weight_fraction, difference, shift, parent_mean: right_mean + shift }
    }
}

/// The operands of [`SplitTerms::combine_children`] that depend on the row.
///
/// A deviation is a node's expectation minus its mean, so a target offset costs no precision.
pub(super) struct RowOperands<S: Simd> {
    /// `r - s`.
    pub fraction_difference: f64x8<S>,
    pub reach_probability: f64x8<S>,
    pub left_deviation: f64x8<S>,
    pub right_deviation: f64x8<S>,
}

/// The result of [`SplitTerms::combine_children`].
pub(super) struct CombinedChildren<S: Simd> {
    pub contribution: f64x8<S>,
    pub deviation: f64x8<S>,
}

/// The factors of a split that depend on the path's earlier splits on the same feature.
#[derive(Clone, Copy)]
pub(super) struct SplitTerms<S: Simd> {
    /// `k`.
    pub known_probability: f64x8<S>,
    /// The quadrature weight times `k (1 - k) / (t (1 - t))`.
    pub integrand_weight: f64x8<S>,
}

impl<S: Simd> SplitTerms<S> {
    /// `one_fraction` is the fraction of the row that follows the path's splits on the feature, and
    /// `zero_fraction` that of the training weight.
    #[inline(always)]
    pub fn new(
        abscissas: f64x8<S>,
        weights: f64x8<S>,
        one_fraction: f64x8<S>,
        zero_fraction: f64,
    ) -> SplitTerms<S> {
        let joint_probability = abscissas * one_fraction;
        // The lower bound prevents 0 / 0 in a branch that neither the row nor any weight follows.
        let unknown_probability = (-abscissas + 1.0) * zero_fraction.max(1e-290);
        let known_probability = joint_probability / (joint_probability + unknown_probability);
        let integrand_weight = weights * known_probability * (-known_probability + 1.0);
        SplitTerms { known_probability, integrand_weight }
    }

    /// The terms for a one-fraction of 1, with a lane for each of `points`.
    #[inline(always)]
    pub fn for_full_row(simd: S, points: &QuadraturePoints, zero_fraction: f64) -> SplitTerms<S> {
        let abscissas = f64x8::load_array_ref(simd, &points.abscissas);
        let weights = f64x8::load_array_ref(simd, &points.weights);
        SplitTerms::new(abscissas, weights, f64x8::splat(simd, 1.0), zero_fraction)
    }

    /// The probability that the row goes to `child`. `fraction_difference` is `r - s`.
    #[inline(always)]
    pub fn compute_child_probability(
        &self,
        child: ChildWeight,
        fraction_difference: f64x8<S>,
    ) -> f64x8<S> {
        self.known_probability * child.sign * fraction_difference + child.fraction
    }

    /// Returns the split's contribution and deviation, given the deviations of its children.
    #[inline(always)]
    pub fn combine_children(&self, means: ChildMeans, row: RowOperands<S>) -> CombinedChildren<S> {
        let left_child = ChildWeight::new(means.weight_fraction, Side::Left);
        let left_probability = self.compute_child_probability(left_child, row.fraction_difference);
        let difference = row.left_deviation - row.right_deviation + means.difference;
        let coefficient = self.integrand_weight * row.fraction_difference * row.reach_probability;
        CombinedChildren {
            contribution: coefficient * difference,
            deviation: row.right_deviation - means.shift + left_probability * difference,
        }
    }
}
