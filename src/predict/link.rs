//! Converts the raw predictions of a boosted classifier to probabilities or classes.
//!
//! The arithmetic is that of SciPy's `expit` and `softmax`, which take microseconds per call.

/// The number of partial sums in NumPy's pairwise summation.
const PARTIAL_SUM_COUNT: usize = 8;
/// NumPy halves a longer sum.
const MAX_BLOCK_LEN: usize = 128;

/// Sums `values` in NumPy's order.
fn sum_pairwise(values: &[f64]) -> f64 {
    if values.len() > MAX_BLOCK_LEN {
        let (low, high) = values.split_at(values.len() / 2 / PARTIAL_SUM_COUNT * PARTIAL_SUM_COUNT);
        return sum_pairwise(low) + sum_pairwise(high);
    }
    let (chunks, remainder) = values.as_chunks::<PARTIAL_SUM_COUNT>();
    let mut sums = [0.0; PARTIAL_SUM_COUNT];
    for chunk in chunks {
        sums.iter_mut().zip(chunk).for_each(|(sum, value)| *sum += value);
    }
    let total =
        ((sums[0] + sums[1]) + (sums[2] + sums[3])) + ((sums[4] + sums[5]) + (sums[6] + sums[7]));
    remainder.iter().fold(total, |total, value| total + value)
}

/// Replaces the raw predictions of one row with their softmax.
pub fn apply_softmax(row: &mut [f64]) {
    let max_value = row.iter().copied().fold(f64::NEG_INFINITY, f64::max);
    row.iter_mut().for_each(|value| *value = (*value - max_value).exp());
    let sum = sum_pairwise(row);
    row.iter_mut().for_each(|value| *value /= sum);
}

/// Returns the probability that corresponds to `log_odds`.
pub fn compute_sigmoid(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// Returns the index of the first maximum of one row's raw predictions. A single value is the log
/// odds of class 1.
pub fn find_top_class(row: impl ExactSizeIterator<Item = f64>) -> usize {
    let mut max_value = if row.len() == 1 { 0.0 } else { f64::NEG_INFINITY };
    let first_class = usize::from(row.len() == 1);
    let mut top_class = 0;
    for (class, value) in (first_class..).zip(row) {
        top_class = std::hint::select_unpredictable(value > max_value, class, top_class);
        max_value = max_value.max(value);
    }
    top_class
}
