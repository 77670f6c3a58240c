//! A stable, branchless partition of row ids.

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::feature_bundle::MAX_CODE_COUNT;
use crate::simd::{LaneCompression, load, store};

/// The number of rows whose codes are gathered before any of them is moved. Two short loops overlap
/// more cache misses than one long loop.
const BLOCK_ROWS: usize = 256;
/// The rows that are tested together. It is a multiple of every lane count.
const CHUNK_ROWS: usize = 16;

/// A set of byte codes. Code `c` is bit `c / 16 % 8` of byte `c % 16` in half `c / 128`, so that byte
/// shuffles test a vector of codes.
#[derive(Clone, Copy)]
pub(super) struct CodeSet([[u8; 16]; 2]);

impl CodeSet {
    /// `is_member` has one element per code, from code 0 on.
    pub fn from_members(is_member: impl Iterator<Item = bool>) -> CodeSet {
        let mut flags = [0; MAX_CODE_COUNT];
        flags.iter_mut().zip(is_member).for_each(|(flag, is_member)| *flag = u8::from(is_member));
        let mut halves = [[0; 16]; 2];
        for (index, chunk) in flags.as_chunks::<16>().0.iter().enumerate() {
            for (byte, flag) in halves[index / 8].iter_mut().zip(chunk) {
                *byte |= flag << (index % 8);
            }
        }
        CodeSet(halves)
    }

    /// Returns one bit per code, which is set for a member.
    #[inline(always)]
    fn test_codes<S: Simd>(self, codes: u8x16<S>) -> u32 {
        let simd = codes.simd;
        let byte_indices = codes & 15;
        let low_bytes = u8x16::load_array(simd, self.0[0]).swizzle_dyn_within_blocks(byte_indices);
        let high_bytes = u8x16::load_array(simd, self.0[1]).swizzle_dyn_within_blocks(byte_indices);
        let bits =
            u8x16::from_fn(simd, |lane| 1 << (lane % 8)).swizzle_dyn_within_blocks(codes >> 4);
        let bytes = codes.simd_lt(128).select(low_bytes, high_bytes);
        (bytes & bits).simd_eq(bits).to_bitmask() as u32
    }
}

/// Moves the rows whose code is in `left_codes` to the front, and returns their number.
/// `gather_codes` writes the code of each of a block of rows. `right_buffer` is scratch space for all rows.
#[inline(always)]
pub(super) fn partition_row_ids<S: Simd>(
    simd: S,
    row_ids: &mut [u32],
    right_buffer: &mut [u32],
    left_codes: CodeSet,
    gather_codes: impl Fn(&[u32], &mut [u8]),
) -> usize {
    let lane_count = S::u32s::LEN;
    let row_count = row_ids.len();
    let right_buffer = &mut right_buffer[..row_count];
    let mut left_count = 0;
    let mut codes = [0; BLOCK_ROWS];
    for block_start in (0..row_count).step_by(BLOCK_ROWS) {
        let block_len = BLOCK_ROWS.min(row_count - block_start);
        gather_codes(&row_ids[block_start..][..block_len], &mut codes[..block_len]);
        for chunk_index in 0..block_len.div_ceil(CHUNK_ROWS) {
            let chunk_start = block_start + chunk_index * CHUNK_ROWS;
            let mask = left_codes.test_codes(load(simd, &codes, chunk_index * CHUNK_ROWS));
            let Some(&chunk) = row_ids[chunk_start..].first_chunk::<CHUNK_ROWS>() else {
                for index in chunk_start..row_count {
                    let row_id = row_ids[index];
                    row_ids[left_count] = row_id;
                    right_buffer[index - left_count] = row_id;
                    left_count += (mask >> (index - chunk_start) & 1) as usize;
                }
                break;
            };
            let right_count = chunk_start - left_count;
            let left_output = &mut row_ids[left_count..][..CHUNK_ROWS];
            let right_output = &mut right_buffer[right_count..][..CHUNK_ROWS];
            for vector_index in 0..CHUNK_ROWS / lane_count {
                let lane = vector_index * lane_count;
                let vector: S::u32s = load(simd, &chunk, lane);
                let left_offset = (mask & ((1 << lane) - 1)).count_ones() as usize;
                let left_ids = LaneCompression::new(simd, mask >> lane).apply(vector);
                let right_ids = LaneCompression::new(simd, !mask >> lane).apply(vector);
                store(left_ids, left_output, left_offset);
                store(right_ids, right_output, lane - left_offset);
            }
            left_count += mask.count_ones() as usize;
        }
    }
    row_ids[left_count..].copy_from_slice(&right_buffer[..row_count - left_count]);
    left_count
}

/// Copies the element of `codes` at each of the ascending `row_ids` to `output`.
#[inline(always)]
pub(super) fn gather_dense_codes(codes: &[u8], row_ids: &[u32], output: &mut [u8]) {
    let first_id = row_ids[0] as usize;
    let last_id = row_ids[row_ids.len() - 1] as usize;
    if last_id - first_id < row_ids.len() {
        return output.copy_from_slice(&codes[first_id..=last_id]);
    }
    // This check is vectorized. One for each row would slow the whole fit by over 10%.
    assert!((row_ids.iter().copied().fold(0, u32::max) as usize) < codes.len());
    for (code, &row_id) in output.iter_mut().zip(row_ids) {
        // SAFETY: the largest of `row_ids` is in bounds.
        *code = unsafe { *codes.get_unchecked(row_id as usize) };
    }
}

#[cfg(test)]
mod tests {
    use fearless_simd::dispatch;

    use super::*;
    use crate::rng::RngKey;
    use crate::simd::detect_simd_levels;

    #[test]
    fn partition_matches_filter_for_any_set_of_codes() {
        let mut rng = RngKey(0).to_rng();
        for row_count in (0..40).chain([255, 256, 257, 700]) {
            let codes = Vec::from_iter((0..row_count).map(|_| rng.next_below(256) as u8));
            let is_left = Vec::from_iter((0..MAX_CODE_COUNT).map(|_| rng.next_f64() < 0.5));
            let left_codes = CodeSet::from_members(is_left.iter().copied());
            for density in [1.0, 0.99, 0.5] {
                let row_ids = Vec::from_iter((0..row_count).filter(|_| rng.next_f64() < density));
                let (left, right): (Vec<u32>, Vec<u32>) = row_ids
                    .iter()
                    .partition(|&&row_id| is_left[usize::from(codes[row_id as usize])]);
                let gather_codes = |row_ids: &[u32], output: &mut [u8]| {
                    gather_dense_codes(&codes, row_ids, output)
                };
                for (_, simd_level) in detect_simd_levels() {
                    let mut actual = row_ids.clone();
                    let mut buffer = row_ids.clone();
                    let left_count = dispatch!(simd_level, simd => {
                        partition_row_ids(simd, &mut actual, &mut buffer, left_codes, gather_codes)
                    });
                    assert_eq!(actual.split_at(left_count), (&left[..], &right[..]));
                }
            }
        }
    }
}
