//! Finds the columns of a matrix that already hold the codes of their categories.

use super::DenseMatrix;
use crate::error::Result;
use crate::parallel::Job;
use crate::simd::ROUNDING_BIAS;

/// The rows that stay in the cache while each of their features is read.
const TILE_ROWS: usize = 256;
/// The rows of one task.
const TASK_ROWS: usize = 16 * TILE_ROWS;

/// A feature whose categories are the integers below `category_count`.
pub struct CodedFeature {
    /// The index of the column.
    pub feature: usize,
    /// At most `2^24`.
    pub category_count: u32,
}

impl CodedFeature {
    /// Whether each of `values` is a category or NaN.
    fn accepts_values(&self, values: &[f64]) -> bool {
        let max_code = f64::from(self.category_count) - 1.0;
        // Adding the bias rounds a small value to an integer, also without SSE4.
        let round_value = |value: f64| value + ROUNDING_BIAS - ROUNDING_BIAS;
        let is_code =
            |value: f64| (value >= 0.0) & (value <= max_code) & (round_value(value) == value);
        values.iter().fold(true, |is_valid, &value| is_valid & (is_code(value) | value.is_nan()))
    }
}

/// Returns those of `features` that have only their categories and NaN in `dense`.
pub fn find_valid_coded_features(
    dense: &dyn DenseMatrix,
    features: &[CodedFeature],
    job: &Job,
) -> Result<Vec<usize>> {
    let row_count = dense.shape().0;
    let check_rows = |start_row: usize| {
        let rows = Vec::from_iter(start_row as u32..row_count.min(start_row + TASK_ROWS) as u32);
        let mut buffer = [0.0; TILE_ROWS];
        let mut is_valid = vec![true; features.len()];
        for tile_rows in rows.chunks(TILE_ROWS) {
            let values = &mut buffer[..tile_rows.len()];
            for (coded, is_valid) in features.iter().zip(&mut is_valid) {
                dense.gather_column(coded.feature, tile_rows, values);
                *is_valid &= coded.accepts_values(values);
            }
        }
        Ok(is_valid)
    };
    let results = job.map((0..row_count).step_by(TASK_ROWS), check_rows)?;
    let valid_indices =
        (0..features.len()).filter(|&index| results.iter().all(|is_valid| is_valid[index]));
    Ok(valid_indices.map(|index| features[index].feature).collect())
}
