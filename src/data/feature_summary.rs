//! Properties of all features that determine how many rows a sample needs to represent them.

use super::RankedColumn;

/// The maximum number of features, and of row pairs per feature, that are compared. A rough
/// estimate suffices, and this takes a few microseconds.
const MAX_PROBE_COUNT: usize = 64;

/// It is the same for sparse and dense input.
#[derive(Clone, Copy)]
pub(crate) struct FeatureSummary {
    /// The highest number of categories of any feature, or 0 if none is categorical.
    pub max_category_count: usize,
    /// An estimate of the probability that two rows differ in a feature. It is 1 for continuous
    /// features, and near 0 for sparse ones.
    pub variation: f64,
}

impl FeatureSummary {
    pub(super) fn new(columns: &[RankedColumn], row_count: usize) -> FeatureSummary {
        let categorical_columns = columns.iter().filter(|column| column.is_categorical);
        let max_category_count = categorical_columns.map(|column| column.rank_count).max();
        let pair_distance = row_count / 2;
        let rows = (0..row_count - pair_distance).step_by(row_count.div_ceil(2 * MAX_PROBE_COUNT));
        let probed_columns = columns.iter().step_by(columns.len().div_ceil(MAX_PROBE_COUNT));
        let pair_count = rows.len() * probed_columns.len();
        let count_differences = |RankedColumn { ranks, .. }: &RankedColumn| {
            let differs =
                |&row: &usize| ranks.get(row as u32) != ranks.get((row + pair_distance) as u32);
            rows.clone().filter(differs).count()
        };
        let difference_count: usize = probed_columns.map(count_differences).sum();
        FeatureSummary {
            max_category_count: max_category_count.unwrap_or(0) as usize,
            variation: difference_count as f64 / pair_count as f64,
        }
    }
}
