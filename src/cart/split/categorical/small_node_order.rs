//! Computes the ordinal rank of each row of a small node with one-dimensional targets.
//!
//! The ranks equal those of [`super::CategoryOrder`], whose loops over the categories have another
//! length for each feature, and so are mispredicted. Here every loop is over the rows.

use fearless_simd::f64x2;
use fearless_simd::prelude::*;

use super::category_order::{compute_mean_tolerance, to_ordinal_ranks};
use super::category_sums::MeanLayout;
use crate::cart::node_stats::NodeStats;
use crate::cart::split::pairwise::MAX_PAIRWISE_ROWS;
use crate::simd::{load, store, to_int};

/// The denominator and the numerator of a mean. Both are integers, so their sums are exact.
type Fraction = [f64; 2];

#[derive(Default)]
pub(in crate::cart::split) struct SmallNodeOrder {
    row_fractions: [Fraction; MAX_PAIRWISE_ROWS],
    /// The sum of each row's category.
    row_category_sums: [Fraction; MAX_PAIRWISE_ROWS],
    /// Indexed by rank. All zero between uses.
    category_sums: Vec<Fraction>,
    row_count: usize,
    tolerance: f64,
}

impl SmallNodeOrder {
    /// Prepares for the node of `stats`. Returns `false` if its targets are not one-dimensional.
    #[inline(always)]
    pub fn load_node(&mut self, stats: &NodeStats) -> bool {
        let Some(layout) = MeanLayout::from_stats(stats) else { return false };
        self.row_count = stats.row_count;
        self.tolerance = compute_mean_tolerance(stats);
        self.row_fractions = Default::default();
        let mut channel_index = 0;
        stats.for_each_run(
            #[inline(always)]
            |_, rows, terms| {
                for (fraction, &term) in
                    self.row_fractions[rows.clone()].iter_mut().zip(&terms[rows])
                {
                    let [denominator, numerator] = layout.compute_row_fraction(channel_index, term);
                    *fraction = [fraction[0] + denominator as f64, fraction[1] + numerator as f64];
                }
                channel_index += 1;
            },
        );
        true
    }

    /// Replaces the first [`NodeStats::row_count`] of `ranks`, which are below `rank_count`, by their
    /// ordinal ranks. Returns the number of categories.
    #[inline(always)]
    pub fn order_rows<S: Simd>(
        &mut self,
        simd: S,
        ranks: &mut [u32; MAX_PAIRWISE_ROWS],
        rank_count: usize,
    ) -> usize {
        if self.category_sums.len() < rank_count {
            self.category_sums.resize(rank_count, [0.0; 2]);
        }
        let category_sums = &mut self.category_sums[..];
        let row_ranks = &ranks[..self.row_count];
        let mut category_count = 0;
        for (&rank, fraction) in row_ranks.iter().zip(&self.row_fractions) {
            let sums = &mut category_sums[rank as usize];
            category_count += usize::from(sums[0].to_bits() == 0);
            (f64x2::from_slice(simd, sums) + f64x2::from_slice(simd, fraction)).store_slice(sums);
        }
        // The padding repeats the first row, so that it does not widen the range of the means.
        let lane_count = S::u32s::LEN;
        let vector_offsets = (0..self.row_count).step_by(lane_count);
        let last_offset = (self.row_count - 1) / lane_count * lane_count;
        self.row_category_sums[last_offset..][..lane_count].fill(category_sums[ranks[0] as usize]);
        for (&rank, sums) in row_ranks.iter().zip(&mut self.row_category_sums) {
            *sums = category_sums[rank as usize];
        }
        for &rank in row_ranks {
            category_sums[rank as usize] = [0.0; 2];
        }

        let mut means = [0.0; MAX_PAIRWISE_ROWS];
        let mut min_means = S::f64s::splat(simd, f64::INFINITY);
        let mut max_means = S::f64s::splat(simd, f64::NEG_INFINITY);
        let fractions = self.row_category_sums.as_flattened();
        for offset in vector_offsets.clone() {
            for offset in [offset, offset + S::f64s::LEN] {
                let first: S::f64s = load(simd, fractions, 2 * offset);
                let second: S::f64s = load(simd, fractions, 2 * offset + S::f64s::LEN);
                let (denominators, numerators) = first.deinterleave(second);
                let row_means = numerators / denominators;
                min_means = min_means.min(row_means);
                max_means = max_means.max(row_means);
                store(row_means, &mut means, offset);
            }
        }
        let min_mean = min_means.reduce_min();
        let max_mean = max_means.reduce_max();
        if max_mean - min_mean < self.tolerance {
            ranks[..self.row_count].iter_mut().for_each(|rank| *rank += 1);
            return category_count;
        }
        for offset in vector_offsets {
            let low = to_ordinal_ranks::<S>(load(simd, &means, offset), min_mean, max_mean);
            let high = load(simd, &means, offset + S::f64s::LEN);
            let high = to_ordinal_ranks::<S>(high, min_mean, max_mean);
            let ordinal_ranks = to_int::<S>(low).narrow(to_int::<S>(high));
            store(ordinal_ranks.bitcast::<S::u32s>(), ranks, offset);
        }
        category_count
    }
}
