//! Computes the SHAP values of one leaf's indicator function, once for each distinct pattern.
//!
//! Let the background row fail `a` slots, and the explained row `b` other slots. Each of the first
//! kind gets `1 / (a C(a + b, a))`, and each of the second kind `-1 / (b C(a + b, a))`.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::bit_sets::{MASK_ROWS, MAX_SLOTS, PathColumns, RowMask, mask_first_rows};
use super::pattern_set::PatternSet;
use super::shap_sums::LeafTable;
use crate::error::Result;
use crate::memory::try_resize;
use crate::parallel::Job;
use crate::simd::store;

/// The slots of one byte of a pattern, which are the lanes of one vector.
const SLOTS_PER_BYTE: usize = 8;

/// The magnitudes of the Shapley values for one pair of patterns.
#[derive(Clone, Copy)]
struct ShapleyWeights {
    /// For each slot that the background row fails.
    positive: f64,
    /// For each slot that the explained row fails.
    negative: f64,
}

/// Indexed by `b` and then by `a`.
static SHAPLEY_WEIGHTS: [[ShapleyWeights; MAX_SLOTS + 1]; MAX_SLOTS + 1] = {
    let zero = ShapleyWeights { positive: 0.0, negative: 0.0 };
    let mut weights = [[zero; MAX_SLOTS + 1]; MAX_SLOTS + 1];
    let mut b = 0;
    while b <= MAX_SLOTS {
        let mut binomial: u128 = 1;
        let mut a = 0;
        while a + b <= MAX_SLOTS {
            if a > 0 {
                binomial = binomial * (a + b) as u128 / a as u128;
                weights[b][a].positive = 1.0 / (a as u128 * binomial) as f64;
            }
            if b > 0 {
                weights[b][a].negative = 1.0 / (b as u128 * binomial) as f64;
            }
            a += 1;
        }
        b += 1;
    }
    weights
};

#[repr(align(64))]
struct ByteIndicators([[f64; SLOTS_PER_BYTE]; 256]);

/// The bits of each byte, as 0.0 and 1.0.
static BYTE_INDICATORS: ByteIndicators = {
    let mut indicators = [[0.0; SLOTS_PER_BYTE]; 256];
    let mut index = 0;
    while index < 256 * SLOTS_PER_BYTE {
        let byte = index / SLOTS_PER_BYTE;
        let bit = index % SLOTS_PER_BYTE;
        indicators[byte][bit] = (byte >> bit & 1) as f64;
        index += 1;
    }
    ByteIndicators(indicators)
};

/// The background rows at a leaf.
pub(super) struct LeafBackground<'a> {
    /// At least 1.
    pub slot_count: usize,
    /// For each chunk of [`MASK_ROWS`] rows and each slot, the rows that do not fail it.
    pub masks: &'a [RowMask],
    /// The number of original rows that each row represents.
    pub multiplicities: &'a [f64],
}

/// The patterns of one chunk of background rows, for paths of up to `8 * BYTES` slots.
struct ChunkPatterns<const BYTES: usize> {
    /// Each byte of each row's pattern.
    bytes: [[u8; MASK_ROWS]; BYTES],
    failure_counts: [u8; MASK_ROWS],
    /// For each half of each byte of a pattern, and each value of it, the rows that fail none of
    /// those slots.
    disjoint_rows: [[[RowMask; 16]; 2]; BYTES],
}

impl<const BYTES: usize> ChunkPatterns<BYTES> {
    const EMPTY: Self = ChunkPatterns {
        bytes: [[0; MASK_ROWS]; BYTES],
        failure_counts: [0; MASK_ROWS],
        disjoint_rows: [[[0; 16]; 2]; BYTES],
    };

    /// `masks` has, for each slot, the rows that do not fail it.
    #[inline(always)]
    fn load<S: Simd>(&mut self, simd: S, masks: &[RowMask], row_count: usize) {
        let zero = S::u8s::splat(simd, 0);
        let one = S::u8s::splat(simd, 1);
        for start_row in (0..row_count).step_by(S::u8s::LEN) {
            let mut failure_counts = zero;
            for (byte_index, masks) in masks.chunks(SLOTS_PER_BYTE).enumerate() {
                let mut byte = zero;
                for &mask in masks.iter().rev() {
                    let failures =
                        S::mask8s::from_bitmask(simd, (mask >> start_row) as u64).select(zero, one);
                    byte = byte + byte + failures;
                    failure_counts += failures;
                }
                store(byte, &mut self.bytes[byte_index], start_row);
            }
            store(failure_counts, &mut self.failure_counts, start_row);
        }
        for (nibble, rows) in self.disjoint_rows.as_flattened_mut().iter_mut().enumerate() {
            rows[0] = mask_first_rows(row_count);
            for bit in 0..4 {
                let Some(&mask) = masks.get(4 * nibble + bit) else { break };
                for value in 0..1 << bit {
                    rows[value | 1 << bit] = rows[value] & mask;
                }
            }
        }
    }

    /// Returns the rows whose pattern is disjoint from `pattern`.
    #[inline(always)]
    fn find_disjoint_rows(&self, pattern: u64) -> RowMask {
        let mut disjoint_rows = RowMask::MAX;
        for (nibble, rows) in self.disjoint_rows.as_flattened().iter().enumerate() {
            disjoint_rows &= rows[(pattern >> (4 * nibble)) as usize % 16];
        }
        disjoint_rows
    }
}

/// The buffers for the table of one leaf.
#[derive(Default)]
pub(super) struct LeafSolver {
    /// The patterns of the explained rows at the current leaf.
    pub patterns: PatternSet,
    pub path: PathColumns,
    /// The SHAP value of each slot for each pattern, for a leaf value of 1.
    table: Vec<f64>,
}

impl LeafSolver {
    /// Returns the table for the rows in `self.patterns`.
    #[inline(always)]
    pub fn solve_leaf<S: Simd>(
        &mut self,
        simd: S,
        background: &LeafBackground,
        job: &Job,
    ) -> Result<LeafTable<'_>> {
        let stride = match background.slot_count.div_ceil(SLOTS_PER_BYTE) {
            1 => self.fill_table::<S, 1>(simd, background, job),
            2 => self.fill_table::<S, 2>(simd, background, job),
            3 => self.fill_table::<S, 3>(simd, background, job),
            4 => self.fill_table::<S, 4>(simd, background, job),
            _ => self.fill_table::<S, 8>(simd, background, job),
        }?;
        Ok(LeafTable {
            values: &self.table,
            stride,
            columns: &self.path.0[..background.slot_count],
            pattern_indices: self.patterns.indices(),
        })
    }

    /// Returns the number of table entries per pattern.
    #[inline(always)]
    fn fill_table<S: Simd, const BYTES: usize>(
        &mut self,
        simd: S,
        background: &LeafBackground,
        job: &Job,
    ) -> Result<usize> {
        let patterns = self.patterns.patterns();
        let stride = BYTES * SLOTS_PER_BYTE;
        if self.table.len() < patterns.len() * stride {
            try_resize(&mut self.table, patterns.len() * stride, 0.0)?;
        }
        let table = &mut self.table[..patterns.len() * stride];
        let table = table.as_chunks_mut::<SLOTS_PER_BYTE>().0.as_chunks_mut::<BYTES>().0;
        let mut chunk = ChunkPatterns::<BYTES>::EMPTY;
        for (chunk_index, multiplicities) in background.multiplicities.chunks(MASK_ROWS).enumerate()
        {
            job.check_cancelled()?;
            let masks = &background.masks[chunk_index * background.slot_count..];
            chunk.load(simd, &masks[..background.slot_count], multiplicities.len());
            for (pattern_index, &pattern) in patterns.iter().enumerate() {
                let mut disjoint_rows = chunk.find_disjoint_rows(pattern);
                let weights = &SHAPLEY_WEIGHTS[pattern.count_ones() as usize];
                let mut positive_sums = [f64x8::splat(simd, 0.0); BYTES];
                let mut negative_sum = 0.0;
                while disjoint_rows != 0 {
                    let row = disjoint_rows.trailing_zeros() as usize % MASK_ROWS;
                    disjoint_rows &= disjoint_rows - 1;
                    let weights = weights[usize::from(chunk.failure_counts[row])];
                    let positive_weight = weights.positive * multiplicities[row];
                    negative_sum += weights.negative * multiplicities[row];
                    for (byte_index, sums) in positive_sums.iter_mut().enumerate() {
                        *sums +=
                            load_indicators(simd, chunk.bytes[byte_index][row]) * positive_weight;
                    }
                }
                for (byte_index, values) in table[pattern_index].iter_mut().enumerate() {
                    let byte = (pattern >> (SLOTS_PER_BYTE * byte_index)) as u8;
                    let mut terms =
                        positive_sums[byte_index] - load_indicators(simd, byte) * negative_sum;
                    if chunk_index > 0 {
                        terms += f64x8::load_array_ref(simd, values);
                    }
                    terms.store_array(values);
                }
            }
        }
        Ok(stride)
    }
}

#[inline(always)]
fn load_indicators<S: Simd>(simd: S, byte: u8) -> f64x8<S> {
    f64x8::load_array_ref(simd, &BYTE_INDICATORS.0[usize::from(byte)])
}
