//! Validation and scale-invariant normalization of sample weights.

use crate::error::{Result, ensure};
use crate::memory::try_collect;

/// The maximum sum of integer weights, which are accumulated in 32-bit lanes.
pub(crate) const MAX_INTEGER_WEIGHT_SUM: f64 = i32::MAX as f64;

/// Checks that there is one finite, non-negative weight per row, and that one is positive.
pub(crate) fn validate_weights(weights: &[f64], row_count: usize) -> Result<()> {
    ensure!(
        weights.len() == row_count,
        "sample_weight has {} rows, but X has {row_count}",
        weights.len()
    );
    for (row, &weight) in weights.iter().enumerate() {
        ensure!(
            weight.is_finite() && weight >= 0.0,
            "sample_weight must be finite and non-negative, got {weight} at row {row}"
        );
    }
    ensure!(weights.iter().any(|&weight| weight > 0.0), "all sample weights are zero");
    Ok(())
}

/// Divides weights by a unit, and returns both. If the weights are small multiples of some
/// number, as 0.2 and 0.3 are of 0.1, they become integers and act as repeated rows.
/// Otherwise the maximum becomes 1.
pub(crate) fn normalize_weights(weights: &[f64]) -> Result<(Vec<f64>, f64)> {
    let max_weight = weights.iter().fold(0.0, |max: f64, &weight| max.max(weight));
    let mut ratios = try_collect(weights.iter().map(|weight| weight / max_weight))?;
    let Some(denominator) = find_common_denominator(&ratios) else {
        return Ok((ratios, max_weight));
    };
    ratios.iter_mut().for_each(|ratio| *ratio = (*ratio * denominator).round());
    Ok((ratios, max_weight / denominator))
}

/// Returns the least common denominator of `ratios`, if it is small.
fn find_common_denominator(ratios: &[f64]) -> Option<f64> {
    // Any number is within 1e-14 of a fraction whose denominator is much larger than this.
    const MAX_DENOMINATOR: f64 = 65536.0;
    let is_integer = |x: f64| (x - x.round()).abs() <= 1e-14 * x;
    let mut denominator = 1.0;
    for &ratio in ratios {
        if !is_integer(ratio * denominator) {
            let mut multiples = (2..=(MAX_DENOMINATOR / denominator) as u32)
                .map(|factor| denominator * f64::from(factor));
            denominator = multiples.find(|&denominator| is_integer(ratio * denominator))?;
        }
    }
    (ratios.iter().sum::<f64>() * denominator <= MAX_INTEGER_WEIGHT_SUM).then_some(denominator)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn normalize_weights_maps_multiples_of_a_unit_to_integers() {
        for unit in [1.0, 0.1, 1e-200, 7e200] {
            assert_eq!(
                normalize_weights(&[4.0 * unit, 0.0, 6.0 * unit, 10.0 * unit]).unwrap().0,
                [2.0, 0.0, 3.0, 5.0]
            );
        }
    }

    #[test]
    fn normalize_weights_preserves_ratios_without_common_unit() {
        let pi = std::f64::consts::PI;
        assert_eq!(normalize_weights(&[1.0, pi]).unwrap(), (vec![1.0 / pi, 1.0], pi));
        assert_eq!(normalize_weights(&[1.0, 1e-30]).unwrap().0, [1.0, 1e-30]);
    }
}
