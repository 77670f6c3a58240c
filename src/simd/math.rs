//! Lane-wise conversions and elementary functions.

use fearless_simd::prelude::*;

use super::{load, store};

/// Adding this to a float below `2^51` leaves the nearest integer in the low bits.
pub(crate) const ROUNDING_BIAS: f64 = 1.5 * (1u64 << 52) as f64;

/// Converts integers below `2^51` in magnitude to floats. Most instruction sets have no such cast.
#[inline(always)]
pub(crate) fn to_float<S: Simd>(x: S::i64s) -> S::f64s {
    (x + ROUNDING_BIAS.to_bits() as i64).bitcast::<S::f64s>() - ROUNDING_BIAS
}

/// Rounds floats below `2^51` in magnitude.
#[inline(always)]
pub(crate) fn to_int<S: Simd>(x: S::f64s) -> S::i64s {
    (x + ROUNDING_BIAS).bitcast::<S::i64s>() - ROUNDING_BIAS.to_bits() as i64
}

/// The natural logarithm of positive, normal numbers, to about 1e-16. Zero gives a finite result.
#[inline(always)]
pub(crate) fn ln<S: Simd>(x: S::f64s) -> S::f64s {
    use std::f64::consts::{FRAC_1_SQRT_2, LN_2};
    // Decompose x into mantissa * 2^exponent, with the mantissa within a factor of sqrt(2) from 1.
    let shifted = x.to_bits() + (1f64.to_bits() - FRAC_1_SQRT_2.to_bits());
    let exponent = S::f64s::from_bits((shifted >> 52) | (2f64.powi(52)).to_bits());
    let exponent = exponent - (2f64.powi(52) + 1023.0);
    let mantissa = S::f64s::from_bits((shifted & ((1 << 52) - 1)) + FRAC_1_SQRT_2.to_bits());
    // ln(mantissa) = 2 atanh s, whose series in s^2 < 0.03 converges in nine terms.
    let s = (mantissa - 1.0) / (mantissa + 1.0);
    let s_squared = s * s;
    let s_fourth = s_squared * s_squared;
    let even_terms = (((s_fourth * (2.0 / 17.0) + 2.0 / 13.0) * s_fourth + 2.0 / 9.0) * s_fourth
        + 2.0 / 5.0)
        * s_fourth
        + 2.0;
    let odd_terms =
        ((s_fourth * (2.0 / 15.0) + 2.0 / 11.0) * s_fourth + 2.0 / 7.0) * s_fourth + 2.0 / 3.0;
    exponent * LN_2 + s * (even_terms + odd_terms * s_squared)
}

/// The exponential to about 1e-16, of numbers that are first clamped to 700 in magnitude.
#[inline(always)]
pub(crate) fn exp<S: Simd>(simd: S, x: S::f64s) -> S::f64s {
    exp_batch(simd, [x])[0]
}

/// Replaces each of `values` by its [`exp`]. Their number must be a multiple of 32.
#[inline(always)]
pub(crate) fn exp_in_place<S: Simd>(simd: S, values: &mut [f64]) {
    /// Two polynomials for each of this many vectors keep the floating-point units busy.
    const BATCH_LEN: usize = 4;
    for chunk in values.chunks_exact_mut(BATCH_LEN * S::f64s::LEN) {
        let mut batch = [S::f64s::splat(simd, 0.0); BATCH_LEN];
        for (index, x) in batch.iter_mut().enumerate() {
            *x = load(simd, chunk, index * S::f64s::LEN);
        }
        for (index, &result) in exp_batch(simd, batch).iter().enumerate() {
            store(result, chunk, index * S::f64s::LEN);
        }
    }
}

/// Interleaves the steps of several vectors, because each step depends on the previous one.
#[inline(always)]
fn exp_batch<S: Simd, const LEN: usize>(simd: S, inputs: [S::f64s; LEN]) -> [S::f64s; LEN] {
    use std::f64::consts::{LN_2, LOG2_E};
    // The first part of ln 2 has trailing zeros, so that its multiples are exact.
    const LN_2_HIGH: f64 = f64::from_bits(LN_2.to_bits() >> 21 << 21);
    const LN_2_LOW: f64 = 1.908_214_929_270_587_7e-10;
    /// The coefficients of the Taylor series, which converges in 13 terms up to ln 2 / 2.
    const TAYLOR_COEFFICIENTS: [f64; 13] = {
        let mut coefficients = [1.0; 13];
        let mut degree = 1;
        while degree < 13 {
            coefficients[degree] = coefficients[degree - 1] / degree as f64;
            degree += 1;
        }
        coefficients
    };
    let mut remainders = inputs;
    let mut results = inputs;
    for index in 0..LEN {
        let x = inputs[index].max(-700.0).min(700.0);
        let exponent = to_int::<S>(x * LOG2_E);
        remainders[index] =
            x - to_float::<S>(exponent) * LN_2_HIGH - to_float::<S>(exponent) * LN_2_LOW;
        results[index] = ((exponent + 1023) << 52).bitcast::<S::f64s>();
    }
    let mut even_terms = [S::f64s::splat(simd, TAYLOR_COEFFICIENTS[12]); LEN];
    let mut odd_terms = [S::f64s::splat(simd, TAYLOR_COEFFICIENTS[11]); LEN];
    for degree in [10, 8, 6, 4, 2] {
        for index in 0..LEN {
            let square = remainders[index] * remainders[index];
            even_terms[index] = even_terms[index] * square + TAYLOR_COEFFICIENTS[degree];
            odd_terms[index] = odd_terms[index] * square + TAYLOR_COEFFICIENTS[degree - 1];
        }
    }
    for index in 0..LEN {
        let remainder = remainders[index];
        results[index] *= (even_terms[index] * remainder + odd_terms[index]) * remainder + 1.0;
    }
    results
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::simd::detect_simd_levels;

    fn compute_scalar_ln<S: Simd>(simd: S, x: f64) -> f64 {
        ln::<S>(S::f64s::splat(simd, x))[0]
    }

    #[test]
    fn ln_is_accurate_and_identical_on_every_simd_level() {
        for step in -600..600 {
            let x = 1.07f64.powi(step);
            let compute_ln = |simd_level| dispatch!(simd_level, simd => compute_scalar_ln(simd, x));
            let results = Vec::from_iter(
                detect_simd_levels().into_iter().map(|(_, simd_level)| compute_ln(simd_level)),
            );
            assert!((results[0] - x.ln()).abs() <= 2e-15 * x.ln().abs().max(1.0), "{x}");
            assert!(results.iter().all(|&result| result == results[0]));
        }
    }
}
