//! Path lengths, and the anomaly score that follows from their mean.

use std::f64::consts::EULER_GAMMA;

use crate::data::Matrix;
use crate::error::Result;
use crate::memory::try_zeroed;
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::predict;

/// Path lengths are multiples of its reciprocal, so their sums are exact. Identical training rows
/// then score exactly -0.5, and rounding does not decide whether they are outliers.
const PATH_LENGTH_SCALE: f64 = (1u64 << 32) as f64;
const ROWS_PER_TASK: usize = 1 << 13;

/// The mean number of random splits that isolate one of `row_count` rows.
pub(super) fn compute_remaining_path_length(row_count: usize) -> f64 {
    if row_count <= 2 {
        return row_count.saturating_sub(1) as f64;
    }
    let other_count = (row_count - 1) as f64;
    let harmonic_number = libm::log(other_count) + EULER_GAMMA;
    let path_length = 2.0 * (harmonic_number - other_count / row_count as f64);
    (path_length * PATH_LENGTH_SCALE).round() / PATH_LENGTH_SCALE
}

/// The mean path length that scores -0.5, for trees of `sample_size` rows. It is at least 1.
pub fn compute_expected_path_length(sample_size: usize) -> f64 {
    compute_remaining_path_length(sample_size.max(2))
}

/// Returns `-2^(-mean_path_length / expected_path_length)` for each row.
pub fn compute_scores(
    model: &Model,
    matrix: Matrix,
    expected_path_length: f64,
    job: &Job,
) -> Result<Vec<f64>> {
    let mut scores = try_zeroed(matrix.shape().0)?;
    predict(model, matrix, &mut scores, job)?;
    job.map(scores.chunks_mut(ROWS_PER_TASK), |values| {
        values.iter_mut().for_each(|value| *value = -libm::exp2(-*value / expected_path_length));
        Ok(())
    })?;
    Ok(scores)
}
