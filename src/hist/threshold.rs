//! Converts a boundary between two bins to a threshold.

use crate::tree::SplitRule;

/// Returns a threshold between two adjacent feature values.
///
/// An infinite feature value is represented by the largest finite `f64`. The threshold next to it is at
/// the end of the `f32` range, so that unseen finite values are routed like the finite training values,
/// also in `f32` exports.
pub(super) fn create_threshold_rule(low: f64, high: f64) -> SplitRule {
    let target_threshold = low.midpoint(high);
    let f32_range = f32::MIN.next_up()..f32::MAX;
    let clip_infinity = |value: f64, other: f64| {
        let is_clipped = other.abs() == f64::MAX || f32_range.contains(&(other as f32));
        if value.abs() == f64::MAX && is_clipped {
            f64::from(f32::MAX).copysign(value)
        } else {
            value
        }
    };
    SplitRule::from_adjacent_values(
        clip_infinity(low, high),
        clip_infinity(high, low),
        target_threshold,
    )
}
