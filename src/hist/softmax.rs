//! The normalization of the raw predictions of a multinomial loss.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::page::{PAGE_ROWS, get_page, iter_page_offsets};
use crate::simd::{exp_in_place, ln, load, store};

/// Writes the log-sum-exp over the outputs of `raw_predictions`, for the pages from `start_row` on.
#[simd]
pub(super) fn compute_log_sum_exp<S: Simd>(
    simd: S,
    raw_predictions: &[Vec<f64>],
    start_row: usize,
    result: &mut [f64],
) {
    let mut terms = [0.0; PAGE_ROWS];
    let pages = result.as_chunks_mut::<PAGE_ROWS>().0;
    for (maxima, page_start) in pages.iter_mut().zip((start_row..).step_by(PAGE_ROWS)) {
        maxima.fill(f64::MIN);
        for predictions in raw_predictions {
            let predictions = get_page(predictions, page_start);
            for offset in iter_page_offsets::<S>() {
                let max: S::f64s = load(simd, maxima, offset);
                store(max.max(load::<S, S::f64s>(simd, predictions, offset)), maxima, offset);
            }
        }
        let mut sums = [0.0; PAGE_ROWS];
        for predictions in raw_predictions {
            exp_differences(simd, get_page(predictions, page_start), maxima, &mut terms);
            sums.iter_mut().zip(&terms).for_each(|(sum, term)| *sum += term);
        }
        for offset in iter_page_offsets::<S>() {
            let max: S::f64s = load(simd, maxima, offset);
            store(max + ln::<S>(load(simd, &sums, offset)), maxima, offset);
        }
    }
}

/// Writes the exponential of each of `values` minus its element of `shifts`.
#[inline(always)]
pub(super) fn exp_differences<S: Simd>(
    simd: S,
    values: &[f64; PAGE_ROWS],
    shifts: &[f64; PAGE_ROWS],
    result: &mut [f64; PAGE_ROWS],
) {
    for row in 0..PAGE_ROWS {
        result[row] = values[row] - shifts[row];
    }
    exp_in_place(simd, result);
}
