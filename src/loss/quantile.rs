//! Quantiles and tied targets, for the absolute-error, quantile and Huber losses.

use crate::error::Result;
use crate::memory::{try_collect, try_filled};
use crate::weights::{Weighting, quantize_weight};

/// A target value with less than this fraction of the weight is too rare to stall the boosting.
const MIN_TIED_FRACTION: f64 = 0.005;

fn compare_values<T>(a: &(f64, T), b: &(f64, T)) -> std::cmp::Ordering {
    a.0.total_cmp(&b.0)
}

fn sum_weights(rows: &[(f64, f64)]) -> u64 {
    rows.iter().map(|row| quantize_weight(row.1)).sum()
}

/// Computes a quantile of pairs of a value and a weight. As in scikit-learn, it is not interpolated
/// under non-integer weights.
pub(crate) fn compute_quantile(
    rows: &mut [(f64, f64)],
    quantile: f64,
    weighting: Weighting,
) -> f64 {
    match weighting {
        Weighting::Uniform => {
            let position = quantile * (rows.len() - 1) as f64;
            let (_, &mut (low, _), above) =
                rows.select_nth_unstable_by(position as usize, compare_values);
            let high = above.iter().map(|row| row.0).reduce(f64::min).unwrap_or(low);
            low + (high - low) * position.fract()
        }
        Weighting::Frequency { sample_weight } => {
            let unit = quantize_weight(sample_weight);
            let position = quantile * (sum_weights(rows) / unit - 1) as f64;
            let low = select_by_weight(rows, (position as u64 + 1) * unit);
            let high = select_by_weight(rows, (position as u64 + 2) * unit);
            low + (high - low) * position.fract()
        }
        Weighting::Float => {
            select_by_weight(rows, (quantile * sum_weights(rows) as f64).ceil() as u64)
        }
    }
}

/// Returns the smallest value at which the cumulative weight reaches `target`, or else the largest.
fn select_by_weight(mut rows: &mut [(f64, f64)], mut target: u64) -> f64 {
    loop {
        let (below, &mut (value, weight), above) =
            rows.select_nth_unstable_by(rows.len() / 2, compare_values);
        let weight_below = sum_weights(below);
        if target <= weight_below && !below.is_empty() {
            rows = below;
        } else if target > weight_below + quantize_weight(weight) && !above.is_empty() {
            target -= weight_below + quantize_weight(weight);
            rows = above;
        } else {
            return value;
        }
    }
}

/// Returns the threshold of the Huber loss: a `quantile` of pairs of an absolute error and a weight.
///
/// A threshold of 0 would make every gradient 0, so then only the nonzero errors count.
pub(crate) fn compute_huber_delta(mut errors: Vec<(f64, f64)>, quantile: f64) -> f64 {
    let delta = compute_quantile(&mut errors, quantile, Weighting::Float);
    if delta > 0.0 {
        return delta;
    }
    errors.retain(|&(error, _)| error > 0.0);
    if errors.is_empty() { 0.0 } else { compute_quantile(&mut errors, quantile, Weighting::Float) }
}

/// Returns, for each row, the inverse of half the distance from its target to the nearest other one.
///
/// Within that distance the gradient shrinks linearly to zero. The sign of the residual alone cannot
/// separate a tied target from the larger ones: a prediction starts at it, or approaches it from one side
/// and never crosses. The result is empty if no target value has [`MIN_TIED_FRACTION`] of the weight.
pub(crate) fn compute_tie_slopes(
    y: &[f64],
    weights: &[f64],
    padded_len: usize,
) -> Result<Vec<f64>> {
    let mut sorted = try_collect(y.iter().enumerate().map(|(row, &target)| (target, row)))?;
    sorted.sort_unstable_by(compare_values);
    let sum_group = |group: &[(f64, usize)]| {
        group.iter().map(|&(_, row)| quantize_weight(weights[row])).sum::<u64>() as f64
    };
    let min_tied_weight = MIN_TIED_FRACTION * sum_group(&sorted);
    if sorted.chunk_by(|a, b| a.0 == b.0).all(|group| sum_group(group) < min_tied_weight) {
        return Ok(Vec::new());
    }
    let mut slopes = try_filled(0.0, padded_len)?;
    let mut groups = sorted.chunk_by(|a, b| a.0 == b.0).peekable();
    let mut distance_below = f64::INFINITY;
    while let Some(group) = groups.next() {
        let distance_above = groups.peek().map_or(f64::INFINITY, |next| next[0].0 - group[0].0);
        let slope = (2.0 / distance_below.min(distance_above)).min(f64::MAX);
        group.iter().for_each(|&(_, row)| slopes[row] = slope);
        distance_below = distance_above;
    }
    Ok(slopes)
}
