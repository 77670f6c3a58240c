//! Orders the categories of a node by their mean gradient. The best subset of the categories is a
//! prefix of that order (Fisher 1958).

use super::binning::BinEdges;
use super::cumulative_histogram::CumulativeHistogram;
use super::feature_groups::GroupedFeature;
use super::gradient_sum::GradientSum;
use super::rare_categories::MIN_RARE_ROWS;
use super::split_params::SplitParams;
use crate::error::Result;

/// Categories are ordered as if each had this many additional rows at the node's mean gradient.
const CATEGORY_SMOOTHING: f64 = 10.0;

/// Scratch space for the categories of one feature in one node.
#[derive(Default)]
pub(crate) struct CategorySorter {
    /// The order key of a mean gradient in the high 32 bits, and a bin in the low 32 bits.
    sort_keys: Vec<u64>,
    /// The sum of bin 0 and of the categories that have too few rows.
    rare_category_sum: GradientSum,
    /// The sum of each prefix of the sorted categories.
    pub left_sums: CumulativeHistogram,
}

impl CategorySorter {
    #[inline(always)]
    pub fn category_count(&self) -> usize {
        self.sort_keys.len()
    }

    /// The bins of the collected categories, in their current order.
    pub fn iter_bins(&self) -> impl Iterator<Item = usize> {
        self.sort_keys.iter().map(|&key| key as u32 as usize)
    }

    /// Collects the categories of a node whose sum is `total`. Returns an upper bound on the score of
    /// any split of them.
    #[inline(always)]
    pub fn collect_categories(
        &mut self,
        params: &SplitParams,
        total: GradientSum,
        feature: &GroupedFeature,
        histogram: &CumulativeHistogram,
    ) -> Result<f64> {
        let SplitParams { count_bits, min_category_rows, significant_features, .. } = *params;
        let frequent_end = match feature.edges {
            BinEdges::Categorical { frequent_count, .. } => frequent_count + 1,
            BinEdges::Numeric { .. } => unreachable!("only a categorical feature has categories"),
        };
        let is_significant = significant_features.binary_search(&feature.feature).is_ok();
        let bin_count = if is_significant { feature.sum_range.len() } else { frequent_end };
        let (total_gradient, total_hessian) = count_bits.gradient_and_hessian(total);
        let mean = total_gradient / total_hessian;
        let prior_hessian = CATEGORY_SMOOTHING * total_hessian / count_bits.row_count(total) as f64;
        let mut max_score = 0.0;
        self.sort_keys.clear();
        self.sort_keys.try_reserve(bin_count)?;
        let mut add_category = |bin: usize, sum: GradientSum| {
            let (gradient, hessian) = count_bits.gradient_and_hessian(sum);
            max_score += gradient * gradient / hessian;
            let bits = (((gradient - mean * hessian) / (hessian + prior_hessian)) as f32).to_bits();
            let order_key = bits ^ ((bits as i32 >> 31) as u32 | 1 << 31);
            self.sort_keys.push(u64::from(order_key) << 32 | bin as u64);
        };
        let mut remainder = total;
        for (bins, min_rows) in
            [(1..frequent_end, min_category_rows), (frequent_end..bin_count, MIN_RARE_ROWS)]
        {
            for bin in bins {
                let sum = histogram.get(feature.sum_range.start + bin);
                if count_bits.row_count(sum) >= min_rows {
                    add_category(bin, sum);
                    remainder = remainder - sum;
                }
            }
        }
        if count_bits.row_count(remainder) > 0 {
            add_category(0, remainder);
        }
        self.rare_category_sum = remainder;
        Ok(max_score * (1.0 + 1e-9))
    }

    /// Sorts the collected categories, and fills `left_sums`.
    pub fn sort_and_accumulate(
        &mut self,
        feature: &GroupedFeature,
        histogram: &CumulativeHistogram,
    ) -> Result<()> {
        self.sort_keys.sort_unstable();
        self.left_sums.resize(self.sort_keys.len())?;
        let mut left_sum = GradientSum::default();
        for (index, &key) in self.sort_keys.iter().enumerate() {
            left_sum += match key as u32 as usize {
                0 => self.rare_category_sum,
                bin => histogram.get(feature.sum_range.start + bin),
            };
            self.left_sums.set(index, left_sum);
        }
        Ok(())
    }
}
