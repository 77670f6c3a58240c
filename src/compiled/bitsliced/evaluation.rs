//! Finds the exit of every row of a tile in one tree.
//!
//! Boundary `i` is the bitmap of the rows whose exit is at least `i`. Each split computes the
//! boundary between its children from the two around it. Bit `p` of a row's exit is then the parity
//! of the boundaries at the multiples of `2^p`, and a bit transposition yields the exits.

use fearless_simd::prelude::*;
use fearless_simd::u32x8;

use super::bitmap::{Bitmap, TILE_ROWS, WORD_COUNT};
use super::index_layout::Condition;
use super::tree_top::ExitRange;

/// The bits of an exit index.
const PLANE_COUNT: usize = 16;
pub(super) const MAX_EXIT_COUNT: usize = 1 << PLANE_COUNT;
/// The number of boundaries that one iteration of the parity computation reads.
pub(super) const BOUNDARY_BLOCK_LEN: usize = 8;

#[derive(Clone, Copy)]
pub(super) struct CompiledSplit {
    pub condition: Condition,
    pub exit_range: ExitRange,
}

/// The exit index of each row of a tile.
#[repr(align(64))]
pub(super) struct ExitIndices(pub [u32; TILE_ROWS]);

/// Writes the exit index of each row, which is at most `splits.len()`, to `exit_indices`.
///
/// # Safety
/// `splits` must be those of one tree top, in its order, and `index` must have every bitmap of the
/// layout that assigned their conditions.
#[inline(always)]
pub(super) unsafe fn find_exits<S: Simd>(
    simd: S,
    splits: &[CompiledSplit],
    index: &[Bitmap],
    boundaries: &mut [Bitmap],
    exit_indices: &mut ExitIndices,
) {
    let exit_count = splits.len() + 1;
    let boundaries = &mut boundaries[..exit_count + BOUNDARY_BLOCK_LEN];
    boundaries[0] = Bitmap::FULL;
    boundaries[exit_count..][..BOUNDARY_BLOCK_LEN].fill(Bitmap::EMPTY);
    let boundaries_ptr = boundaries.as_mut_ptr();
    for CompiledSplit { condition, exit_range } in splits {
        // SAFETY: the caller guarantees the conditions' offsets. No range ends after `exit_count`.
        unsafe {
            let high = condition.high.resolve_pointer(index.as_ptr());
            let low = condition.low.resolve_pointer(index.as_ptr());
            let goes_right = (*high.add(1)).load(simd) | (*high).load(simd) & (*low).load(simd);
            let start = (*exit_range.start.resolve_pointer(boundaries_ptr)).load(simd);
            let end = (*exit_range.end.resolve_pointer(boundaries_ptr)).load(simd);
            let middle = exit_range.middle.resolve_pointer(boundaries_ptr).cast_mut();
            *middle = Bitmap::from_vector(end | start & goes_right);
        }
    }
    let planes =
        compute_bit_planes(simd, &boundaries[..exit_count.next_multiple_of(BOUNDARY_BLOCK_LEN)]);
    let blocks = exit_indices.0.as_chunks_mut::<WORD_COUNT>().0;
    let low_bytes = transpose_bits(planes[0]);
    if exit_count <= 1 << 8 {
        for bit in 0..8 {
            for byte in 0..4 {
                (low_bytes[bit] >> (8 * byte as u32) & 0xff)
                    .store_array(&mut blocks[8 * byte + bit]);
            }
        }
        return;
    }
    let high_bytes = transpose_bits(planes[1]);
    for bit in 0..8 {
        let even_bytes = low_bytes[bit] & 0x00ff_00ff | high_bytes[bit] << 8 & 0xff00_ff00;
        let odd_bytes = low_bytes[bit] >> 8 & 0x00ff_00ff | high_bytes[bit] & 0xff00_ff00;
        (even_bytes & 0xffff).store_array(&mut blocks[bit]);
        (odd_bytes & 0xffff).store_array(&mut blocks[8 + bit]);
        (even_bytes >> 16).store_array(&mut blocks[16 + bit]);
        (odd_bytes >> 16).store_array(&mut blocks[24 + bit]);
    }
}

/// Returns the bitmap of each bit of the exit indices, for their low and their high byte.
#[inline(always)]
fn compute_bit_planes<S: Simd>(simd: S, boundaries: &[Bitmap]) -> [[u32x8<S>; 8]; 2] {
    let no_rows = Bitmap::EMPTY.load(simd);
    // A parity covers the boundaries whose index has the same number of trailing zeros.
    let mut low_parities = [no_rows; 3];
    let mut high_parities = [no_rows; PLANE_COUNT - 2];
    for (block_index, block) in boundaries.as_chunks::<BOUNDARY_BLOCK_LEN>().0.iter().enumerate() {
        low_parities[0] ^=
            block[1].load(simd) ^ block[3].load(simd) ^ block[5].load(simd) ^ block[7].load(simd);
        low_parities[1] ^= block[2].load(simd) ^ block[6].load(simd);
        low_parities[2] ^= block[4].load(simd);
        // Boundary 0 goes to the last element, which is not read.
        let zero_count = (block_index | 1 << (PLANE_COUNT - 3)).trailing_zeros();
        high_parities[zero_count as usize] ^= block[0].load(simd);
    }
    let mut planes = [[no_rows; 8]; 2];
    let mut parity = no_rows;
    for bit in (0..PLANE_COUNT).rev() {
        parity ^= if bit < 3 { low_parities[bit] } else { high_parities[bit - 3] };
        planes[bit / 8][bit % 8] = parity;
    }
    planes
}

/// Transposes the 8 by 8 bit matrices that the corresponding bytes of `vectors` form.
#[inline(always)]
fn transpose_bits<S: Simd>(mut vectors: [u32x8<S>; 8]) -> [u32x8<S>; 8] {
    swap_bit_blocks::<S, 4>(&mut vectors, 0x0f0f_0f0f);
    swap_bit_blocks::<S, 2>(&mut vectors, 0x3333_3333);
    swap_bit_blocks::<S, 1>(&mut vectors, 0x5555_5555);
    vectors
}

#[inline(always)]
fn swap_bit_blocks<S: Simd, const WIDTH: usize>(vectors: &mut [u32x8<S>; 8], low_mask: u32) {
    for pair in 0..4 {
        let first = pair / WIDTH * 2 * WIDTH + pair % WIDTH;
        let difference = (vectors[first] >> WIDTH as u32 ^ vectors[first + WIDTH]) & low_mask;
        vectors[first + WIDTH] ^= difference;
        vectors[first] ^= difference << WIDTH as u32;
    }
}
