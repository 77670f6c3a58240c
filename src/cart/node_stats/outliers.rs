//! Limits the influence of outliers on a node under absolute error.
//!
//! The size of an outlier has no effect on a median, so it must not set the tolerance for equal
//! gains, the order of categories or their penalty. Those use winsorized targets. Gains and leaf
//! values use the targets themselves.

use super::stats::NodeStats;
use crate::parallel::Job;

/// A target is an outlier if it is more than this many median absolute deviations from the median.
/// Rounding errors at that distance are still below `2^-37` of a typical deviation.
const MAX_DEVIATION_RATIO: f64 = 256.0;

/// The lower median of `values`, which it reorders.
fn select_median(values: &mut [f64]) -> f64 {
    *values.select_nth_unstable_by((values.len() - 1) / 2, f64::total_cmp).1
}

impl NodeStats {
    /// Finds each output's median. If the node has outliers, the medians become the origins and
    /// `max_deviation` becomes the winsorization limit. Returns early if `job` is interrupted.
    pub(super) fn winsorize_targets(&mut self, job: &Job) {
        let mut deviation = 0.0f64;
        for output in 0..self.output_count {
            if job.check_cancelled().is_err() {
                return;
            }
            let values = &mut self.winsorized[..self.row_count];
            values.copy_from_slice(&self.targets[output * self.stride..][..self.row_count]);
            let median = select_median(values);
            values.iter_mut().for_each(|value| *value = (*value - median).abs());
            self.medians[output] = median;
            deviation = deviation.max(select_median(values));
        }
        if deviation == 0.0 {
            deviation = self.find_nonzero_deviation();
        }
        let limit = MAX_DEVIATION_RATIO * deviation;
        self.has_outliers = self.max_deviation > limit;
        if self.has_outliers {
            self.max_deviation = limit;
            self.origins.clone_from(&self.medians);
            for (output, median) in self.medians.iter().enumerate() {
                for index in output * self.stride..output * self.stride + self.row_count {
                    self.winsorized[index] =
                        self.targets[index].clamp(median - limit, median + limit);
                }
            }
        }
    }

    /// The median of the nonzero absolute deviations of all outputs. The node must not be pure.
    fn find_nonzero_deviation(&mut self) -> f64 {
        let mut nonzero_count = 0;
        for (output, median) in self.medians.iter().enumerate() {
            for target in &self.targets[output * self.stride..][..self.row_count] {
                self.winsorized[nonzero_count] = (target - median).abs();
                nonzero_count += usize::from(target != median);
            }
        }
        select_median(&mut self.winsorized[..nonzero_count])
    }

    /// One output's targets, within `max_deviation` of its origin.
    #[inline(always)]
    pub fn get_winsorized_targets(&self, output: usize) -> &[f64] {
        let targets = if self.has_outliers { &self.winsorized } else { &self.targets };
        &targets[output * self.stride..][..self.row_count]
    }

    /// The weighted absolute error of the winsorized targets, on the scale of gains.
    pub fn compute_winsorized_error(&self) -> f64 {
        let errors = self.medians.iter().enumerate().flat_map(|(output, median)| {
            let rows = self.get_winsorized_targets(output).iter().zip(self.weights.iter());
            rows.map(move |(target, &weight)| weight as f64 * (target - median).abs())
        });
        errors.sum()
    }
}
