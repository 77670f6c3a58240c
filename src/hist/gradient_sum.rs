//! Quantized gradient sums. They are integers, so subtraction is exact and addition is associative.

use std::ops::{Add, AddAssign, Sub};

/// A narrow word holds a gradient sum, which is below 2^51 in magnitude, above a row count of this
/// many bits.
pub(super) const NARROW_COUNT_BITS: u32 = 12;

/// The gradient, the hessian and the sample count of a set of rows. The last two are packed into the
/// second word, so that one vector addition accumulates a row.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(crate) struct GradientSum(pub [i64; 2]);

impl GradientSum {
    /// Widens the narrow `word` of one row, whose second word is `packed_hessian`.
    #[inline(always)]
    pub fn from_narrow_row(word: i64, packed_hessian: i64) -> GradientSum {
        GradientSum([word >> NARROW_COUNT_BITS, packed_hessian])
    }
}

impl Add for GradientSum {
    type Output = GradientSum;

    #[inline(always)]
    fn add(self, other: GradientSum) -> GradientSum {
        GradientSum([self.0[0].wrapping_add(other.0[0]), self.0[1].wrapping_add(other.0[1])])
    }
}

impl Sub for GradientSum {
    type Output = GradientSum;

    #[inline(always)]
    fn sub(self, other: GradientSum) -> GradientSum {
        GradientSum([self.0[0] - other.0[0], self.0[1] - other.0[1]])
    }
}

impl AddAssign for GradientSum {
    #[inline(always)]
    fn add_assign(&mut self, other: GradientSum) {
        *self = *self + other;
    }
}

/// The number of low bits in the second word of a [`GradientSum`] that hold the sample count.
#[derive(Clone, Copy)]
pub(crate) struct CountBits(pub u32);

impl CountBits {
    pub fn from_row_count(row_count: usize) -> CountBits {
        CountBits(row_count.bit_width())
    }

    #[inline(always)]
    pub fn row_count(self, sum: GradientSum) -> usize {
        (sum.0[1] & ((1 << self.0) - 1)) as usize
    }

    /// The gradient and the hessian, in quantized units.
    #[inline(always)]
    pub fn gradient_and_hessian(self, sum: GradientSum) -> (f64, f64) {
        (sum.0[0] as f64, self.hessian(sum))
    }

    /// The hessian, in quantized units.
    #[inline(always)]
    pub fn hessian(self, sum: GradientSum) -> f64 {
        (sum.0[1] >> self.0) as f64
    }
}
