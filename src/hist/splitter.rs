//! Finds the best split in a node's histogram, by the second-order gain of Chen and Guestrin (2016).

use std::ops::Range;

use fearless_simd::prelude::*;

use super::binning::BinEdges;
use super::category_sorter::CategorySorter;
use super::cumulative_histogram::CumulativeHistogram;
use super::feature_groups::{FeatureGroup, GroupedFeature};
use super::gain_filter::{BLOCK_LEN, GainFilter};
use super::gradient_sum::GradientSum;
use super::split_params::SplitParams;
use super::threshold::create_threshold_rule;
use crate::error::Result;
use crate::memory::{try_resize, try_with_capacity};
use crate::simd::{load, to_float};
use crate::tree::{Bounds, Split, SplitRule};

/// A gain below this fraction of the parent's score is a rounding error.
const RELATIVE_GAIN_TOLERANCE: f64 = 1e-13;

/// A candidate split of a node.
#[derive(Clone, Copy, Default)]
pub(crate) struct SplitInfo {
    /// The gain minus any category penalty. Zero if there is no split.
    pub penalized_gain: f64,
    pub feature: usize,
    pub group_index: usize,
    pub index_in_group: usize,
    /// The index among the candidate splits of the feature.
    pub candidate_index: usize,
    /// The sum of the left child.
    pub left_sum: GradientSum,
}

impl SplitInfo {
    /// Keeps the split with the larger gain. The lower feature index wins a tie.
    pub fn update_if_better(&mut self, other: SplitInfo) {
        if other.penalized_gain > self.penalized_gain
            || other.penalized_gain == self.penalized_gain && other.feature < self.feature
        {
            *self = other;
        }
    }
}

/// The split search of one node.
#[derive(Clone, Copy)]
pub(crate) struct LeafSplitter<'a> {
    pub params: &'a SplitParams<'a>,
    pub total: GradientSum,
    pub value: f64,
    pub bounds: Bounds,
    /// Whether each feature is allowed. Empty if all are.
    pub allowed_features: &'a [bool],
}

impl LeafSplitter<'_> {
    /// Updates `best` with the candidate splits of `group`.
    #[inline(always)]
    pub fn find_best_split<S: Simd>(
        &self,
        simd: S,
        group_index: usize,
        group: &FeatureGroup,
        histogram: &CumulativeHistogram,
        sorter: &mut CategorySorter,
        best: &mut SplitInfo,
    ) -> Result<()> {
        let features = &group.features[..];
        let is_allowed =
            |feature: &GroupedFeature| self.allowed_features.get(feature.feature) != Some(&false);
        let is_numeric =
            |feature: &GroupedFeature| matches!(feature.edges, BinEdges::Numeric { .. });
        // `None` for the features that the numeric scan skips.
        let get_scan_sign = |feature: &GroupedFeature| {
            (is_numeric(feature) && is_allowed(feature))
                .then(|| self.params.monotonic_sign(feature.feature))
        };
        let create_split =
            |penalized_gain, index_in_group: usize, candidate_index, left_sum| SplitInfo {
                penalized_gain,
                feature: features[index_in_group].feature,
                group_index,
                index_in_group,
                candidate_index,
                left_sum,
            };
        // The candidates of adjacent features are contiguous, so one scan covers a run of features.
        for run in features.chunk_by(|a, b| get_scan_sign(a) == get_scan_sign(b)) {
            let Some(monotonic_sign) = get_scan_sign(&run[0]) else { continue };
            let candidates = run[0].sum_range.start..run[run.len() - 1].sum_range.end;
            let (gain, sum_index) = self.scan_candidates(
                simd,
                histogram,
                candidates,
                monotonic_sign,
                best.penalized_gain,
            );
            if gain > 0.0 && gain >= best.penalized_gain {
                let index_in_group =
                    features.partition_point(|feature| feature.sum_range.end <= sum_index);
                let candidate_index = sum_index - features[index_in_group].sum_range.start;
                let left_sum = histogram.get(sum_index);
                best.update_if_better(create_split(
                    gain,
                    index_in_group,
                    candidate_index,
                    left_sum,
                ));
            }
        }
        for (index_in_group, feature) in features.iter().enumerate() {
            if is_numeric(feature) || !is_allowed(feature) {
                continue;
            }
            let max_score =
                sorter.collect_categories(self.params, self.total, feature, histogram)?;
            let max_gain = max_score - self.parent_score();
            let candidate_count = sorter.category_count().saturating_sub(1);
            let penalty = self.params.compute_category_penalty(sorter.category_count());
            let cannot_improve =
                self.params.monotonic_cst.is_empty() && max_gain - penalty < best.penalized_gain;
            if candidate_count == 0 || cannot_improve {
                continue;
            }
            sorter.sort_and_accumulate(feature, histogram)?;
            let min_gain = penalty + best.penalized_gain;
            let (gain, index) =
                self.scan_candidates(simd, &sorter.left_sums, 0..candidate_count, 0, min_gain);
            if gain > penalty {
                let left_sum = sorter.left_sums.get(index);
                best.update_if_better(create_split(
                    gain - penalty,
                    index_in_group,
                    index,
                    left_sum,
                ));
            }
        }
        Ok(())
    }

    /// The score of the node without a split.
    fn parent_score(&self) -> f64 {
        let (gradient, _) = self.params.count_bits.gradient_and_hessian(self.total);
        -gradient * self.value
    }

    /// Returns the largest gain among `candidates`, and the first index that has it. If that gain is below
    /// `min_gain`, the result is any gain below `min_gain`.
    #[inline(always)]
    fn scan_candidates<S: Simd>(
        &self,
        simd: S,
        left_sums: &CumulativeHistogram,
        candidates: Range<usize>,
        monotonic_sign: i8,
        min_gain: f64,
    ) -> (f64, usize) {
        // Clamping only lowers a gain, so the slower kernel is needed only if it affects the best split.
        if self.params.monotonic_cst.is_empty() {
            let (gain, index) = self.scan_candidates_kernel::<S, false>(
                simd,
                left_sums,
                candidates.clone(),
                monotonic_sign,
                min_gain,
            );
            let is_in_bounds = |child: GradientSum| {
                let value = self.params.compute_node_value(child, Bounds::UNBOUNDED);
                self.bounds.clamp(value) == value
            };
            if gain < min_gain
                || is_in_bounds(left_sums.get(index))
                    && is_in_bounds(self.total - left_sums.get(index))
            {
                return (gain, index);
            }
        }
        self.scan_candidates_kernel::<S, true>(
            simd,
            left_sums,
            candidates,
            monotonic_sign,
            min_gain,
        )
    }

    /// The kernel of [`LeafSplitter::scan_candidates`]. It applies the bounds and `monotonic_sign` only
    /// if `CLAMP`.
    #[inline(always)]
    fn scan_candidates_kernel<S: Simd, const CLAMP: bool>(
        &self,
        simd: S,
        left_sums: &CumulativeHistogram,
        candidates: Range<usize>,
        monotonic_sign: i8,
        min_gain: f64,
    ) -> (f64, usize) {
        let SplitParams { count_bits, min_samples_leaf, min_hessian, l2_regularization, .. } =
            *self.params;
        let splat = |value: f64| S::f64s::splat(simd, value);
        let (gradient, hessian) = count_bits.gradient_and_hessian(self.total);
        let max_left_count = count_bits.row_count(self.total) as i64 - min_samples_leaf as i64;
        let low = splat(self.bounds.low);
        let high = splat(self.bounds.high);
        let lane_indices = S::i64s::from_fn(simd, |lane| lane as i64);
        let mut best_scores = splat(f64::NEG_INFINITY);
        let mut best_indices = lane_indices + candidates.start as i64;
        let CumulativeHistogram { gradients, packed_hessians } = left_sums;
        let parent_score = self.parent_score();
        let mut filter = GainFilter::new(self.params, self.total, parent_score + min_gain);
        for block_start in candidates.clone().step_by(BLOCK_LEN) {
            if !CLAMP && !filter.accepts_block(simd, left_sums, block_start) {
                continue;
            }
            let block_end = candidates.end.min(block_start + BLOCK_LEN);
            for offset in (block_start..block_end).step_by(S::f64s::LEN) {
                let indices = lane_indices + offset as i64;
                let packed: S::i64s = load(simd, packed_hessians, offset);
                let left_count = packed & ((1 << count_bits.0) - 1);
                let left_gradient = to_float::<S>(load(simd, gradients, offset));
                let left_hessian = to_float::<S>(packed >> count_bits.0);
                let right_gradient = splat(gradient) - left_gradient;
                let right_hessian = splat(hessian) - left_hessian;
                let mut is_valid = left_count.simd_ge(min_samples_leaf as i64)
                    & left_count.simd_le(max_left_count)
                    & left_hessian.min(right_hessian).simd_ge(min_hessian)
                    & indices.simd_lt(candidates.end as i64);
                let left_hessian = left_hessian + l2_regularization;
                let right_hessian = right_hessian + l2_regularization;
                let score = if CLAMP {
                    let left_value = (-left_gradient / left_hessian).max(low).min(high);
                    let right_value = (-right_gradient / right_hessian).max(low).min(high);
                    is_valid &=
                        ((right_value - left_value) * f64::from(monotonic_sign)).simd_ge(0.0);
                    -(left_gradient * left_value + right_gradient * right_value)
                } else {
                    let left_term = left_gradient * left_gradient * right_hessian;
                    let right_term = right_gradient * right_gradient * left_hessian;
                    (left_term + right_term) / (left_hessian * right_hessian)
                };
                let is_better = is_valid & score.simd_gt(best_scores);
                best_scores = is_better.select(score, best_scores);
                best_indices = is_better.select(indices, best_indices);
            }
            filter.raise_min_score(best_scores.reduce_max());
        }
        let best_score = best_scores.reduce_max();
        let no_index = S::i64s::splat(simd, i64::MAX);
        let best_index =
            best_scores.simd_eq(best_score).select(best_indices, no_index).reduce_min();
        let gain = best_score - parent_score - RELATIVE_GAIN_TOLERANCE * parent_score.abs();
        (gain, best_index as usize)
    }

    /// Converts `split` to its form in the tree. Also returns whether each bin of `feature` goes left.
    pub fn build_split(
        &self,
        split: &SplitInfo,
        feature: &GroupedFeature,
        histogram: &CumulativeHistogram,
    ) -> Result<(Split, Vec<bool>)> {
        let count_rows = |sum| self.params.count_bits.row_count(sum);
        let row_count = count_rows(self.total);
        // If the node has no missing values, they are routed to the larger child.
        let mut missing_right = 2 * count_rows(split.left_sum) <= row_count;
        let mut goes_left = try_with_capacity(feature.bin_range.len())?;
        let rule = match &feature.edges {
            BinEdges::Numeric { value_ranges, has_missing } => {
                let bin_count = value_ranges.len();
                let last_left_bin = split.candidate_index % bin_count;
                let get_cumulative_count = |bin: usize| {
                    if bin + 1 < bin_count || *has_missing {
                        count_rows(histogram.get(feature.sum_range.start + bin))
                    } else {
                        row_count
                    }
                };
                if get_cumulative_count(bin_count - 1) < row_count {
                    missing_right = split.candidate_index < bin_count;
                }
                goes_left.extend(has_missing.then_some(!missing_right));
                let left_count = get_cumulative_count(last_left_bin);
                let first_right_bin = (last_left_bin + 1..bin_count)
                    .find(|&bin| get_cumulative_count(bin) > left_count);
                // Out-of-bag rows may be in the bins between, so the threshold must not divide one.
                let adjacent_bins = first_right_bin.map(|first_right_bin| {
                    let middle_bin = last_left_bin.midpoint(first_right_bin);
                    if self.params.is_subsampled {
                        [middle_bin, middle_bin + 1]
                    } else {
                        [last_left_bin, first_right_bin]
                    }
                });
                let left_bin_count = adjacent_bins.map_or(bin_count, |[left, _]| left + 1);
                goes_left.extend((0..bin_count).map(|bin| bin < left_bin_count));
                adjacent_bins.map_or(SplitRule::NON_MISSING_LEFT, |[left, right]| {
                    create_threshold_rule(value_ranges[left].max, value_ranges[right].min)
                })
            }
            BinEdges::Categorical { categories, .. } => {
                let mut sorter = CategorySorter::default();
                sorter.collect_categories(self.params, self.total, feature, histogram)?;
                sorter.sort_and_accumulate(feature, histogram)?;
                if let Some(index) = sorter.iter_bins().position(|bin| bin == 0) {
                    missing_right = index > split.candidate_index;
                }
                try_resize(&mut goes_left, feature.bin_range.len(), !missing_right)?;
                for (index, bin) in sorter.iter_bins().enumerate() {
                    goes_left[bin] = index <= split.candidate_index;
                }
                let non_default = categories
                    .iter()
                    .zip(&goes_left[1..])
                    .filter(|&(_, &is_left)| is_left == missing_right)
                    .map(|(&category, _)| category);
                let mut non_default_categories = try_with_capacity(non_default.clone().count())?;
                non_default_categories.extend(non_default);
                non_default_categories.sort_unstable();
                SplitRule::Categories { non_default_categories, default_categories: Vec::new() }
            }
        };
        Ok((Split { feature: feature.feature, rule, missing_right }, goes_left))
    }
}
