//! The distinct thresholds of one feature, and their comparison with a column of a tile.

use fearless_simd::prelude::*;

use super::bitmap::{TILE_ROWS, WORD_COUNT};
use crate::error::Result;
use crate::memory::{try_push, try_resize, try_with_capacity};

/// The number of thresholds in a node of the search tree: one vector.
const NODE_LEN: usize = WORD_COUNT;
/// Up to this size, comparing the column with every threshold is faster than a search per row.
const MAX_COMPARED_BYTES: usize = 256;

/// A static B+ tree. Level 0 has all thresholds in ascending order, and each further level has the
/// last one of each full node of the previous level. Levels are padded with infinity.
pub(super) struct Thresholds<T> {
    levels: Vec<Vec<T>>,
    count: usize,
}

pub(super) type MaskInts<S, V> = <<V as SimdBase<S>>::Mask as SimdMask<S>>::Ints;

impl<T: Copy + From<f32>> Thresholds<T> {
    /// `values` must be distinct and ascending.
    pub fn new(values: impl ExactSizeIterator<Item = T>) -> Result<Thresholds<T>> {
        let count = values.len();
        let mut levels = Vec::new();
        let mut level = try_with_capacity(count + NODE_LEN)?;
        level.extend(values);
        loop {
            let full_node_count = level.len() / NODE_LEN;
            try_resize(&mut level, (full_node_count + 1) * NODE_LEN, f32::INFINITY.into())?;
            if full_node_count == 0 || count * size_of::<T>() <= MAX_COMPARED_BYTES {
                try_push(&mut levels, level)?;
                return Ok(Thresholds { levels, count });
            }
            let mut parent = try_with_capacity(full_node_count + NODE_LEN)?;
            parent.extend((1..=full_node_count).map(|node| level[node * NODE_LEN - 1]));
            try_push(&mut levels, std::mem::replace(&mut level, parent))?;
        }
    }

    /// Whether rows are ranked with [`Thresholds::rank_values`], rather than compared with each of
    /// [`Thresholds::list_pairs`].
    pub fn is_searched(&self) -> bool {
        self.levels.len() > 1
    }

    /// The thresholds in ascending order, padded to an even count.
    #[inline(always)]
    pub fn list_pairs(&self) -> &[[T; 2]] {
        &self.levels[0].as_chunks().0[..self.count.div_ceil(2)]
    }

    /// Estimates the cycles to gather and compare a whole tile's column, as measured on AVX2.
    pub fn estimate_tile_cycles(&self) -> usize {
        let compare_cycles = if self.is_searched() {
            TILE_ROWS * (4 + self.levels.len() * (1 + size_of::<T>() / 4))
        } else {
            8 * size_of::<T>() * self.count
        };
        TILE_ROWS + compare_cycles
    }

    /// Writes the number of thresholds that each of `values` exceeds to `ranks`. It is 0 for NaN.
    #[inline(always)]
    pub fn rank_values<S: Simd, V: SimdFloat<S, Element = T>>(
        &self,
        simd: S,
        values: &[T],
        ranks: &mut [u32],
    ) {
        assert!(V::LEN == NODE_LEN);
        ranks.fill(0);
        for level in self.levels.iter().rev() {
            for (rank, &value) in ranks.iter_mut().zip(values) {
                let start = *rank as usize * NODE_LEN;
                // SAFETY: no value exceeds the padding, so the rank in the level above is at most
                // the number of full nodes in this level, which has one more node.
                let node =
                    V::from_slice(simd, unsafe { level.get_unchecked(start..start + NODE_LEN) });
                *rank =
                    start as u32 + node.simd_lt(V::splat(simd, value)).to_bitmask().count_ones();
            }
        }
    }
}

/// Returns the bitmap words of the values that exceed each of two `thresholds`.
#[inline(always)]
pub(super) fn compare_blocks<S: Simd, V: SimdFloat<S>>(
    simd: S,
    blocks: &[[V::Element; WORD_COUNT]],
    thresholds: [V::Element; 2],
) -> [MaskInts<S, V>; 2] {
    let mut words = [V::Mask::splat(simd, false).to_vector(); 2];
    for block in blocks.iter().rev() {
        let values = V::from_slice(simd, block);
        for index in 0..2 {
            // A true lane is -1, so this shifts it into the lowest bit.
            let exceeds = values.simd_gt(V::splat(simd, thresholds[index])).to_vector();
            words[index] = words[index] + words[index] - exceeds;
        }
    }
    words
}
