//! Finds the best split of a categorical feature, whose bins are its categories.

use super::histogram::RowSums;
use super::threshold_search::{FeatureSearch, Scan, Threshold};
use crate::cart::split::{count_penalized_categories, to_ordinal_rank};

/// A category that occurs in the node.
#[derive(Clone, Copy)]
pub(super) struct OrderedCategory {
    pub rank: u32,
    pub ordinal_rank: u32,
}

impl FeatureSearch<'_> {
    /// Returns the node's categories by ascending mean target, or none if all means are equal.
    pub fn order_categories(&self) -> Vec<OrderedCategory> {
        let bins = self.histogram[..self.bins.bins.len()].iter().zip(0..);
        let means = bins
            .filter(|(sums, _)| sums.row_count() > 0.0)
            .map(|(sums, rank)| (rank, sums.target() / sums.weight()));
        let min_mean = means.clone().fold(f64::INFINITY, |min, (_, mean)| min.min(mean));
        let max_mean = means.clone().fold(f64::NEG_INFINITY, |max, (_, mean)| max.max(mean));
        if min_mean == max_mean {
            return Vec::new();
        }
        let mut categories = Vec::from_iter(means.map(|(rank, mean)| OrderedCategory {
            rank,
            ordinal_rank: to_ordinal_rank(mean, min_mean, max_mean),
        }));
        categories.sort_unstable_by_key(|category| category.ordinal_rank);
        categories
    }

    /// Returns the best threshold on the ordinal ranks, if its penalized gain is at least `min_gain`.
    pub fn find_best_category_threshold(&self, min_gain: f64) -> Option<Threshold> {
        let categories = self.order_categories();
        let mut scan = Scan::new(0.0);
        let mut left = RowSums::default();
        for group in categories.chunk_by(|a, b| a.ordinal_rank == b.ordinal_rank) {
            left = group
                .iter()
                .fold(left, |left, category| left + self.histogram[category.rank as usize]);
            self.evaluate_threshold(&mut scan, left, group[0].ordinal_rank);
        }
        let best = scan.best?;
        let penalty = self.rows.variance * count_penalized_categories(categories.len());
        Some(Threshold { gain: best.gain - penalty, penalty, ..best })
            .filter(|threshold| threshold.gain >= min_gain)
    }
}
