//! Order-preserving conversion between floats and integer sort keys.

/// Returns an integer that sorts like `value`. NaN sorts first, and -0.0 equals 0.0.
#[inline(always)]
pub(crate) fn to_order_key(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    if value.is_nan() { 0 } else { bits ^ ((bits as i64 >> 63) as u64 | 1 << 63) }
}

/// The inverse of [`to_order_key`].
#[inline(always)]
pub(crate) fn from_order_key(key: u64) -> f64 {
    f64::from_bits(key ^ ((!key as i64 >> 63) as u64 | 1 << 63))
}

/// [`to_order_key`] for `f32`.
#[inline(always)]
pub(super) fn to_f32_order_key(value: f32) -> u32 {
    let bits = (value + 0.0).to_bits();
    if value.is_nan() { 0 } else { bits ^ ((bits as i32 >> 31) as u32 | 1 << 31) }
}

/// The inverse of [`to_f32_order_key`].
#[inline(always)]
pub(super) fn from_f32_order_key(key: u32) -> f32 {
    f32::from_bits(key ^ ((!key as i32 >> 31) as u32 | 1 << 31))
}
