//! Gathers the values of columns at a node's rows.

use fearless_simd::prelude::*;

use super::feature_sampler::SampledFeature;
use crate::data::{PackedRows, Ranks};

/// Row ids, padded to a multiple of 8. All are below `row_limit`, including the padding.
#[derive(Clone, Copy)]
pub(super) struct RowIds<'a> {
    padded_ids: &'a [[u32; 8]],
    row_limit: usize,
}

impl<'a> RowIds<'a> {
    /// Selects the first `row_count` of `ids`.
    ///
    /// # Safety
    /// All of `ids` must be below `row_limit`, including those after the first `row_count`.
    #[inline(always)]
    pub unsafe fn new(ids: &'a [u32], row_count: usize, row_limit: usize) -> Self {
        RowIds { padded_ids: &ids.as_chunks().0[..row_count.div_ceil(8)], row_limit }
    }

    /// Copies the elements of `source` at these rows to `output`.
    #[inline(always)]
    pub fn gather_values<T: Copy + Into<U>, U>(self, source: &[T], output: &mut [U]) {
        assert!(self.row_limit <= source.len());
        let output_chunks = &mut output.as_chunks_mut::<8>().0[..self.padded_ids.len()];
        for (ids, output_chunk) in self.padded_ids.iter().zip(output_chunks) {
            for (&id, value) in ids.iter().zip(output_chunk) {
                // SAFETY: every id is below `row_limit`, which is at most `source.len()`.
                *value = unsafe { *source.get_unchecked(id as usize) }.into();
            }
        }
    }

    /// Copies the ranks of `features` at these rows to columns of `output`, which are `stride`
    /// apart. Each column must have room for whole vectors.
    #[inline(always)]
    pub fn gather_packed_ranks<S: Simd>(
        self,
        simd: S,
        source: &PackedRows,
        features: &[SampledFeature],
        output: &mut [u32],
        stride: usize,
    ) {
        let mut index = 0;
        while index < features.len() {
            let output = &mut output[index * stride..];
            let features = &features[index..];
            index += match features.len() {
                1 => self.gather_words::<1>(source, features, output, stride),
                2 => self.gather_words::<2>(source, features, output, stride),
                3 | 5 | 6 => self.gather_words::<3>(source, features, output, stride),
                _ => self.gather_words::<4>(source, features, output, stride),
            };
        }
        let padded_len = self.padded_ids.as_flattened().len().next_multiple_of(S::u32s::LEN);
        for (index, sampled_feature) in features.iter().enumerate() {
            let field = source.get_field(sampled_feature.feature);
            for words in output[index * stride..][..padded_len].chunks_exact_mut(S::u32s::LEN) {
                ((S::u32s::from_slice(simd, words) >> field.shift) & field.mask).store_slice(words);
            }
        }
    }

    /// Copies the words of the first `N` of `features` in one pass over the rows, and returns `N`.
    #[inline(never)]
    fn gather_words<const N: usize>(
        self,
        source: &PackedRows,
        features: &[SampledFeature],
        output: &mut [u32],
        stride: usize,
    ) -> usize {
        assert!(self.row_limit <= source.row_count());
        let fields: [_; N] = std::array::from_fn(|index| source.get_field(features[index].feature));
        let mut columns = output.chunks_mut(stride);
        let mut columns = fields.map(|_| {
            let column = columns.next().expect("`output` has a column for each feature");
            &mut column.as_chunks_mut::<8>().0[..self.padded_ids.len()]
        });
        for (chunk_index, ids) in self.padded_ids.iter().enumerate() {
            for (lane, &id) in ids.iter().enumerate() {
                for (column, field) in columns.iter_mut().zip(fields) {
                    // SAFETY: every id is below `row_limit`, and `field` is from `source`.
                    column[chunk_index][lane] = unsafe { source.read_word(id, field) };
                }
            }
        }
        N
    }

    /// Copies the ranks of a dense column at these rows to `output`. It is not inlined into SIMD
    /// kernels, where it would compile to a slower hardware gather.
    #[inline(never)]
    pub fn gather_ranks(self, source: &Ranks, output: &mut [u32]) {
        match source {
            Ranks::U8(ranks) => self.gather_values(ranks, output),
            Ranks::U16(ranks) => self.gather_values(ranks, output),
            Ranks::U32(ranks) => self.gather_values(ranks, output),
            Ranks::Sparse { .. } => unreachable!("sparse columns are read by their entries"),
        }
    }
}
