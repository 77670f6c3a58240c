//! Predicts from a sample of rows whether a column is ranked faster by sorting than by hashing.

use std::ops::Range;

use super::DenseMatrix;

/// A sample of `m` rows from `k` equally frequent values has about `m² / 2k` repeated values. At
/// this size that is 4 for the 8,192 values at which the interner stops.
const MAX_SAMPLE_ROWS: usize = 256;
/// The maximum number of values that repeat in the sample of a high-cardinality column. It allows
/// for one frequent value, such as zero, and one coincidence.
const MAX_REPEATED_VALUES: usize = 2;

/// Returns for each of `features` whether it probably has too many distinct values for hashing.
pub(super) fn find_high_cardinality_features(
    dense: &dyn DenseMatrix,
    row_indices: &[u32],
    features: Range<usize>,
) -> impl Iterator<Item = bool> {
    // With this size, 4 values repeat if each occurs twice in the column.
    let sample_size = (2 * row_indices.len().isqrt()).min(MAX_SAMPLE_ROWS).min(row_indices.len());
    let stride = row_indices.len() / sample_size;
    let rows = Vec::from_iter(row_indices.iter().copied().step_by(stride).take(sample_size));
    let mut sample = vec![0.0; sample_size * features.len()];
    dense.read_tile(&rows, features.clone(), &mut sample);
    (0..features.len())
        .map(move |index| has_high_cardinality(&sample[index * sample_size..][..sample_size]))
}

fn has_high_cardinality(sample: &[f64]) -> bool {
    // Small integers are interned without hashing.
    if sample.iter().all(|&value| f64::from(value as i16) == value) {
        return false;
    }
    let mut sorted_bits = Vec::from_iter(sample.iter().map(|value| value.to_bits()));
    sorted_bits.sort_unstable();
    let run_lengths = sorted_bits.chunk_by(u64::eq).map(<[u64]>::len);
    let repeated_count = run_lengths.clone().filter(|&len| len > 1).count();
    repeated_count <= MAX_REPEATED_VALUES && 2 * run_lengths.count() > sample.len()
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::rng::RngKey;

    #[test]
    fn only_columns_of_mostly_distinct_floats_have_high_cardinality() {
        let mut rng = RngKey(0).to_rng();
        let x = Array2::from_shape_fn((3000, 5), |(row, feature)| match feature {
            0 => rng.next_f64(),
            1 => (rng.next_f64() - 0.2).max(0.0),
            2 => (rng.next_f64() - 0.9).max(0.0),
            3 => rng.next_below(100) as f64 / 7.0,
            _ => row as f64,
        });
        let rows = Vec::from_iter(0..3000);
        let actual = Vec::from_iter(find_high_cardinality_features(&x.view(), &rows, 0..5));
        assert_eq!(actual, [true, true, false, false, false]);
    }
}
