//! Fixed-point sample weights.

/// The fixed-point representation of a weight of 1.
pub(crate) const WEIGHT_SCALE: f64 = (1u64 << 32) as f64;

/// Converts a weight below 2 to a positive integer, so that sums do not depend on their order.
#[inline(always)]
pub(crate) fn quantize_weight(weight: f64) -> u64 {
    ((weight * WEIGHT_SCALE) as i64).max(1) as u64
}
