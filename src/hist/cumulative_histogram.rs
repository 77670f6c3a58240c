//! The form of a histogram that the split search reads and that a node caches.

use fearless_simd::prelude::*;
use fearless_simd::{i64x2, i64x4};

use super::gradient_sum::GradientSum;
use crate::error::Result;
use crate::memory::try_resize;
use crate::simd::SIMD_PADDING;

/// The [`GradientSum`]s of a feature group, as a structure of arrays.
///
/// A numeric feature has the sum of the left child for each threshold: first with missing values on
/// the right, then with missing values on the left. A categorical feature has the sum of each bin.
#[derive(Default)]
pub(crate) struct CumulativeHistogram {
    pub gradients: Vec<i64>,
    /// The hessians with the sample counts.
    pub packed_hessians: Vec<i64>,
}

impl CumulativeHistogram {
    /// Resizes it to `sum_count` sums, plus SIMD padding.
    pub fn resize(&mut self, sum_count: usize) -> Result<()> {
        try_resize(&mut self.gradients, sum_count + SIMD_PADDING, 0)?;
        try_resize(&mut self.packed_hessians, sum_count + SIMD_PADDING, 0)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> GradientSum {
        GradientSum([self.gradients[index], self.packed_hessians[index]])
    }

    #[inline(always)]
    pub fn set(&mut self, index: usize, sum: GradientSum) {
        [self.gradients[index], self.packed_hessians[index]] = sum.0;
    }

    /// Subtracts the histogram of a child, which leaves that of its sibling.
    #[inline(always)]
    pub fn subtract(&mut self, child: &CumulativeHistogram) {
        subtract_words(&mut self.gradients, &child.gradients);
        subtract_words(&mut self.packed_hessians, &child.packed_hessians);
    }

    #[inline(always)]
    pub fn write_prefix_sums<S: Simd>(
        &mut self,
        simd: S,
        offset: usize,
        start: GradientSum,
        bins: &[GradientSum],
    ) {
        let (chunks, remainder) = bins.as_chunks::<4>();
        let gradients = self.gradients[offset..].as_chunks_mut().0;
        let packed_hessians = self.packed_hessians[offset..].as_chunks_mut().0;
        let mut sum = i64x2::load_array(simd, start.0);
        for ((gradients, packed_hessians), chunk) in
            gradients.iter_mut().zip(packed_hessians).zip(chunks)
        {
            let first = sum + i64x2::load_array_ref(simd, &chunk[0].0);
            let second = first + i64x2::load_array_ref(simd, &chunk[1].0);
            let third = second + i64x2::load_array_ref(simd, &chunk[2].0);
            sum = third + i64x2::load_array_ref(simd, &chunk[3].0);
            // This order needs no shuffle across the halves of a vector.
            let even = first.combine(third);
            let odd = second.combine(sum);
            i64x4::load_array(simd, [even[0], odd[0], even[2], odd[2]]).store_array(gradients);
            i64x4::load_array(simd, [even[1], odd[1], even[3], odd[3]])
                .store_array(packed_hessians);
        }
        let mut sum = GradientSum(sum.to_array());
        self.write_bins(offset + bins.len() - remainder.len(), remainder, |bin| {
            sum += bin;
            sum
        });
    }

    #[inline(always)]
    pub fn write_bins(
        &mut self,
        offset: usize,
        bins: &[GradientSum],
        mut convert: impl FnMut(GradientSum) -> GradientSum,
    ) {
        let words = self.gradients[offset..].iter_mut().zip(&mut self.packed_hessians[offset..]);
        for ((gradient, packed_hessian), &bin) in words.zip(bins) {
            [*gradient, *packed_hessian] = convert(bin).0;
        }
    }
}

#[inline(always)]
fn subtract_words(parent: &mut [i64], child: &[i64]) {
    for (parent_word, child_word) in parent.iter_mut().zip(child) {
        *parent_word -= child_word;
    }
}
