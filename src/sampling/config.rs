//! The parameters of bootstrap sampling, and their validation.

use super::draw_context::DrawMethod;
use crate::data::MAX_ROWS;
use crate::error::{Result, ensure};
use crate::weights::{MAX_INTEGER_WEIGHT_SUM, validate_weights};

/// The parameters of a bootstrap sampler.
#[derive(Default, Clone, Copy)]
pub struct BootstrapConfig<'a> {
    /// The sampling weight of each row.
    pub weights: Option<&'a [f64]>,
    /// The stratum of each row. If `None`, all rows form one stratum.
    pub strata: Option<&'a [u32]>,
    /// The number of rows to draw from each stratum.
    pub stratum_draw_counts: &'a [usize],
    /// The group of each row. Entire groups are drawn first, and rows only from those.
    pub groups: Option<&'a [u32]>,
    /// The number of groups to draw.
    pub group_draw_count: usize,
    /// The size to which each smaller stratum is oversampled after the draw.
    pub oversampled_size: usize,
    /// For each SMOTE pair: a row, its neighbor, and the number of synthetic rows between them.
    /// A row's pairs are contiguous, nearest first. Synthetic rows are indexed after the real rows,
    /// in this order. Oversampling uses them if any are available, and otherwise repeats rows.
    pub neighbor_pairs: &'a [[u32; 3]],
    /// How the draws become counts.
    pub method: DrawMethod,
}

impl BootstrapConfig<'_> {
    /// Returns the number of synthetic rows of all neighbor pairs.
    pub(super) fn count_synthetic_rows(&self) -> usize {
        self.neighbor_pairs.iter().map(|&[_, _, count]| count as usize).sum()
    }

    /// Checks the size limits, and that all arrays are consistent with `row_count`.
    pub(super) fn validate(&self, row_count: usize) -> Result<()> {
        let total_row_count = row_count.saturating_add(self.count_synthetic_rows());
        ensure!(
            total_row_count <= MAX_ROWS,
            "there are {total_row_count} real and synthetic rows; the limit is {MAX_ROWS}"
        );
        let stratum_sizes =
            self.stratum_draw_counts.iter().map(|&count| count.max(self.oversampled_size) as f64);
        let sample_size = stratum_sizes.sum::<f64>();
        let limit = MAX_INTEGER_WEIGHT_SUM;
        ensure!(
            sample_size <= limit,
            "a bootstrap of {sample_size} rows is too large; the limit is {limit}"
        );
        let group_draw_count = self.group_draw_count;
        ensure!(
            group_draw_count as f64 <= limit,
            "a bootstrap of {group_draw_count} groups is too large; the limit is {limit}"
        );
        if let Some(weights) = self.weights {
            validate_weights(weights, row_count)?;
        }
        let stratum_count = self.stratum_draw_counts.len();
        if let Some(strata) = self.strata {
            validate_row_codes("strata", strata, row_count, stratum_count)?;
        } else {
            ensure!(
                stratum_count == 1,
                "without strata, expected 1 draw count, got {stratum_count}"
            );
        }
        if let Some(groups) = self.groups {
            validate_row_codes("groups", groups, row_count, row_count)?;
        }
        for &[row, neighbor, _] in self.neighbor_pairs {
            ensure!(
                (row.max(neighbor) as usize) < row_count,
                "neighbor pair ({row}, {neighbor}) is out of range for {row_count} rows"
            );
        }
        Ok(())
    }
}

/// Checks that the parameter `name` has one code per row, each below `code_count`.
fn validate_row_codes(
    name: &str,
    codes: &[u32],
    row_count: usize,
    code_count: usize,
) -> Result<()> {
    ensure!(codes.len() == row_count, "{name} has {} entries, expected {row_count}", codes.len());
    for &code in codes {
        ensure!(
            (code as usize) < code_count,
            "{name} contains {code}, expected less than {code_count}"
        );
    }
    Ok(())
}
