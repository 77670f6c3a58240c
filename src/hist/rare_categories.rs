//! Decides, for each tree, whether the rare categories of a feature predict the gradient.
//!
//! A category with a few rows is not significant by itself, and an identifier feature has only such
//! categories. Many of them can be tested together: if they have an effect, the gradients of rows in
//! the same category are correlated. A tree splits on them only while that correlation is significant.

use std::ops::Add;

use super::gradient_sum::{CountBits, GradientSum};
use crate::data::RankedColumn;
use crate::error::Result;
use crate::memory::{try_filled, try_with_capacity};

/// The minimum row count of a category that can show a correlation.
pub(crate) const MIN_RARE_ROWS: usize = 2;
/// The z-score above which the correlation is significant. Noise exceeds it in about 0.2% of tests.
const MIN_Z_SCORE: f64 = 3.0;
/// A z-score is at most the square root of the number of pairs, so the test has little power on few
/// pairs. There, a correlation of about this size is accepted instead.
const MIN_CORRELATION: f64 = 0.15;

/// The rows of the rare categories of one feature.
pub(crate) struct RareCategories {
    pub feature: usize,
    /// Pairs of a category's rank and a row, in ascending order.
    entries: Vec<(u32, u32)>,
}

impl RareCategories {
    /// Collects the rows whose rank is in `rare_ranks`. `row_counts` is indexed by rank.
    pub fn new(
        feature: usize,
        column: &RankedColumn,
        rare_ranks: &[u32],
        row_counts: &[u32],
    ) -> Result<RareCategories> {
        let mut is_rare = try_filled(false, row_counts.len())?;
        rare_ranks.iter().for_each(|&rank| is_rare[rank as usize] = true);
        let entry_count = rare_ranks.iter().map(|&rank| row_counts[rank as usize] as usize).sum();
        let mut entries = try_with_capacity(entry_count)?;
        let all_entries = (0..row_counts.iter().sum()).map(|row| (column.ranks.get(row), row));
        entries.extend(all_entries.filter(|&(rank, _)| is_rare[rank as usize]));
        entries.sort_unstable();
        Ok(RareCategories { feature, entries })
    }

    /// Tests the sum of the products of gradients over all pairs of rows in the same category.
    ///
    /// The sum is normalized by the squares of its own terms, so the test also holds for gradients
    /// with heavy tails or unequal variances.
    pub fn is_significant(
        &self,
        count_bits: CountBits,
        get_gradient: impl Fn(usize) -> GradientSum,
    ) -> bool {
        let gradients = self.entries.iter().map(|&(_, row)| get_gradient(row as usize));
        let (total_gradient, total_hessian) = count_bits
            .gradient_and_hessian(gradients.fold(GradientSum::default(), GradientSum::add));
        let mean = total_gradient / total_hessian;
        let mut product_sum = 0.0;
        let mut variance = 0.0;
        let mut pair_count = 0;
        for category in self.entries.chunk_by(|a, b| a.0 == b.0) {
            pair_count += category.len() * (category.len() - 1) / 2;
            let mut sum = 0.0;
            let mut square_sum = 0.0;
            for &(_, row) in category {
                let (gradient, hessian) =
                    count_bits.gradient_and_hessian(get_gradient(row as usize));
                let residual = gradient - mean * hessian;
                product_sum += residual * sum;
                variance += residual * residual * square_sum;
                sum += residual;
                square_sum += residual * residual;
            }
        }
        let min_z_score = MIN_Z_SCORE.min(MIN_CORRELATION * (pair_count as f64).sqrt());
        product_sum > min_z_score * variance.sqrt()
    }
}
