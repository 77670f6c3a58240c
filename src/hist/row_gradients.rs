//! The quantized gradients of the rows of a shard, which each tree recomputes.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::gradient_sum::{CountBits, GradientSum, NARROW_COUNT_BITS};
use super::objective::{Objective, PageDerivatives};
use super::page::{ACCUMULATOR_COUNT, PAGE_ROWS, PageSum};
use super::quantization::{GradientMoments, QuantizationScale};
use crate::error::Result;
use crate::memory::{try_filled, try_resize};
use crate::simd::{ROUNDING_BIAS, load, store, to_int};

/// The inputs of [`RowGradients::compute_gradients`].
#[derive(Clone, Copy)]
pub(super) struct GradientRequest<'a> {
    pub objective: &'a Objective,
    pub output: usize,
    /// The raw predictions of `output`, for all rows.
    pub raw_predictions: &'a [f64],
    pub scale: QuantizationScale,
    pub count_bits: CountBits,
}

/// The [`GradientSum`] of each row of a shard.
pub(crate) struct RowGradients {
    /// Two words per row, or with a `constant_hessian` one narrow word, which halves the memory
    /// traffic. It is padded to a multiple of [`PAGE_ROWS`] rows.
    pub words: Vec<i64>,
    /// The second word of the sums, if it is the same for all rows.
    pub constant_hessian: Option<i64>,
    /// Indexed by page.
    pub moments: Vec<GradientMoments>,
}

impl RowGradients {
    pub fn new(row_count: usize) -> Result<RowGradients> {
        let moments = try_filled(GradientMoments::default(), row_count.div_ceil(PAGE_ROWS))?;
        Ok(RowGradients { words: Vec::new(), constant_hessian: None, moments })
    }

    /// The number of rows, including the padding.
    pub fn padded_row_count(&self) -> usize {
        self.moments.len() * PAGE_ROWS
    }

    #[inline(always)]
    pub fn get_row_sum(&self, row_id: usize) -> GradientSum {
        match self.constant_hessian {
            Some(hessian) => GradientSum::from_narrow_row(self.words[row_id], hessian),
            None => GradientSum(self.words.as_chunks().0[row_id]),
        }
    }

    /// Computes the sums and the moments of the rows from `start_row` on, and returns their total.
    /// The sums are valid only if `request.scale` matches the moments.
    #[simd]
    pub(super) fn compute_gradients<S: Simd>(
        &mut self,
        simd: S,
        request: GradientRequest,
        start_row: usize,
    ) -> Result<GradientSum> {
        let GradientRequest { objective, output, raw_predictions, scale, count_bits } = request;
        let is_narrow = objective.has_constant_hessian();
        let page_len = if is_narrow { PAGE_ROWS } else { 2 * PAGE_ROWS };
        try_resize(&mut self.words, self.moments.len() * page_len, 0)?;
        let mut derivatives = PageDerivatives::new();
        let mut total = GradientSum::default();
        let pages = self.words.chunks_exact_mut(page_len).zip(&mut self.moments);
        for ((words, moments), page_start) in pages.zip((start_row..).step_by(PAGE_ROWS)) {
            // One loop for both steps would have a dependency chain too long for its iterations
            // to overlap.
            objective.compute_page(simd, output, raw_predictions, page_start, &mut derivatives);
            let weights = objective.get_page_weights(page_start);
            let page = Page { simd, derivatives: &derivatives, weights, scale, count_bits };
            total += match objective.weighting.get_sample_weight() {
                Some(unit) => page.quantize_rows::<false>(Some(unit), words, moments),
                None if is_narrow => page.quantize_rows::<true>(None, words, moments),
                None => page.quantize_rows::<false>(None, words, moments),
            };
        }
        // The shard's first row has a hessian and a weight of 1.
        let hessian = to_int::<S>(S::f64s::splat(simd, scale.hessian.max(1.0)));
        self.constant_hessian = is_narrow.then_some(((hessian << count_bits.0) + 1)[0]);
        Ok(total)
    }
}

/// The inputs of the quantization of one page.
struct Page<'a, S: Simd> {
    simd: S,
    derivatives: &'a PageDerivatives,
    weights: &'a [f64; PAGE_ROWS],
    scale: QuantizationScale,
    count_bits: CountBits,
}

impl<S: Simd> Page<'_, S> {
    /// Writes the `words` and the `moments` of the rows, and returns their sum. `sample_weight` is the
    /// weight of one sample, if a row counts as several.
    #[inline(always)]
    fn quantize_rows<const IS_NARROW: bool>(
        &self,
        sample_weight: Option<f64>,
        words: &mut [i64],
        moments: &mut GradientMoments,
    ) -> GradientSum {
        let Page { simd, derivatives, weights, scale, count_bits } = *self;
        let words = &mut words[..if IS_NARROW { PAGE_ROWS } else { 2 * PAGE_ROWS }];
        let inverse_sample_weight = sample_weight.map_or(1.0, f64::recip);
        let lane_count = S::f64s::LEN;
        let zero = S::i64s::splat(simd, 0);
        let mut gradient_total = zero;
        let mut packed_total = zero;
        let mut absolute_sum = PageSum::new(simd);
        let mut squared_sum = PageSum::new(simd);
        let mut hessian_sum = PageSum::new(simd);
        for block in 0..PAGE_ROWS / ACCUMULATOR_COUNT {
            // This loop is unrolled, which keeps the accumulators in registers.
            for vector in 0..ACCUMULATOR_COUNT / lane_count {
                let lane = vector * lane_count;
                let offset = block * ACCUMULATOR_COUNT + lane;
                let weight: S::f64s = load(simd, weights, offset);
                let gradient: S::f64s = load(simd, &derivatives.gradients, offset);
                let hessian: S::f64s = load(simd, &derivatives.hessians, offset);
                // Every quantized hessian is at least 1, so that no Newton step divides by zero.
                let (gradient, packed) = if let Some(unit) = sample_weight {
                    // Rounding before the multiplication gives exactly the sums of repeated rows.
                    let count = weight * inverse_sample_weight;
                    let gradient = gradient * unit;
                    let hessian = hessian * unit;
                    absolute_sum.add_terms(lane, gradient.abs() * count);
                    squared_sum.add_terms(lane, gradient * gradient * count);
                    hessian_sum.add_terms(lane, hessian * count);
                    let hessian =
                        ((hessian * scale.hessian).max(1.0) + ROUNDING_BIAS) - ROUNDING_BIAS;
                    let gradient = (gradient * scale.gradient + ROUNDING_BIAS) - ROUNDING_BIAS;
                    let packed =
                        (to_int::<S>(hessian * count) << count_bits.0) + to_int::<S>(count);
                    (to_int::<S>(gradient * count), packed)
                } else {
                    let gradient = gradient * weight;
                    let hessian = hessian * weight;
                    absolute_sum.add_terms(lane, gradient.abs());
                    squared_sum.add_terms(lane, gradient * gradient);
                    hessian_sum.add_terms(lane, hessian);
                    let hessian = to_int::<S>((hessian * scale.hessian).max(1.0));
                    let packed = weight.simd_gt(0.0).select((hessian << count_bits.0) + 1, zero);
                    (to_int::<S>(gradient * scale.gradient), packed)
                };
                gradient_total += gradient;
                packed_total += packed;
                if IS_NARROW {
                    store((gradient << NARROW_COUNT_BITS) + 1, words, offset);
                } else {
                    let (low, high) = gradient.interleave(packed);
                    store(low, words, 2 * offset);
                    store(high, words, 2 * offset + lane_count);
                }
            }
        }
        *moments = GradientMoments {
            absolute_gradient: absolute_sum.compute_total(),
            squared_gradient: squared_sum.compute_total(),
            hessian: hessian_sum.compute_total(),
        };
        GradientSum([gradient_total.reduce_sum(), packed_total.reduce_sum()])
    }
}
