//! The values of a column before it is ranked, as 32-bit sort keys.

use super::column::is_exact_as_f32;
use super::f32_values::is_in_f32_range;
use super::order_key::{from_f32_order_key, from_order_key, to_f32_order_key, to_order_key};
use crate::error::Result;
use crate::memory::{try_reserve, try_with_capacity};

/// The remainder of a value that is exact as `f32`.
const ZERO_REMAINDER: u32 = 1 << 31;

/// How a value is divided into a key and a remainder. Values sort by their key, then by their
/// remainder.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum KeyEncoding {
    /// The key is that of an exact `f32`, and no remainders are stored.
    #[default]
    F32,
    /// The key is that of the nearest `f32`, and the remainder counts the `f64` steps from there.
    RoundedF32,
    /// The two halves of the key of an `f64`, for values outside the range of `f32`.
    F64,
}

impl KeyEncoding {
    #[inline(always)]
    fn encode_key(self, value: f64) -> u32 {
        match self {
            KeyEncoding::F32 | KeyEncoding::RoundedF32 => to_f32_order_key(value as f32),
            KeyEncoding::F64 => (to_order_key(value) >> u32::BITS) as u32,
        }
    }

    #[inline(always)]
    fn encode_remainder(self, value: f64) -> u32 {
        match self {
            KeyEncoding::F32 | KeyEncoding::RoundedF32 => {
                let steps = to_order_key(value).wrapping_sub(to_order_key(f64::from(value as f32)));
                steps as u32 ^ ZERO_REMAINDER
            }
            KeyEncoding::F64 => to_order_key(value) as u32,
        }
    }

    #[inline(always)]
    pub fn decode_value(self, key: u32, remainder: u32) -> f64 {
        from_order_key(match self {
            KeyEncoding::F32 | KeyEncoding::RoundedF32 => {
                let steps = (remainder ^ ZERO_REMAINDER) as i32;
                to_order_key(from_f32_order_key(key).into()).wrapping_add_signed(steps.into())
            }
            KeyEncoding::F64 => u64::from(key) << u32::BITS | u64::from(remainder),
        })
    }
}

/// One key per row, and one remainder unless the encoding is [`KeyEncoding::F32`]. Their memory
/// later holds the column's distinct values and its ranks, which saves page faults.
#[derive(Default)]
pub(super) struct UnsortedColumn {
    pub encoding: KeyEncoding,
    pub keys: Vec<u32>,
    pub remainders: Vec<u32>,
}

impl UnsortedColumn {
    /// Appends `values` to a column that will have `row_count` rows.
    #[inline(always)]
    pub fn append_values(&mut self, values: &[f64], row_count: usize) -> Result<()> {
        if self.encoding == KeyEncoding::F32 && !is_exact_as_f32(values) {
            self.remainders = try_with_capacity(row_count)?;
            self.remainders.resize(self.keys.len(), ZERO_REMAINDER);
            self.encoding = KeyEncoding::RoundedF32;
        }
        if self.encoding == KeyEncoding::RoundedF32 && !is_in_f32_range(values) {
            self.convert_to_f64_keys();
        }
        let missing_row_count = row_count - self.keys.len();
        try_reserve(&mut self.keys, missing_row_count)?;
        let encoding = self.encoding;
        self.keys.extend(values.iter().map(|&value| encoding.encode_key(value)));
        if encoding != KeyEncoding::F32 {
            self.remainders.extend(values.iter().map(|&value| encoding.encode_remainder(value)));
        }
        Ok(())
    }

    #[cold]
    fn convert_to_f64_keys(&mut self) {
        for (key, remainder) in self.keys.iter_mut().zip(&mut self.remainders) {
            let value = self.encoding.decode_value(*key, *remainder);
            *key = KeyEncoding::F64.encode_key(value);
            *remainder = KeyEncoding::F64.encode_remainder(value);
        }
        self.encoding = KeyEncoding::F64;
    }
}
