//! One node per SIMD lane, for rows that are at different nodes of a tree.

use fearless_simd::prelude::*;

use super::Node;
use super::node::{CATEGORICAL_BIT, INDIRECT_PAYLOAD_BIT, MISSING_RIGHT_BIT, SLOT_SHIFT};
use crate::simd::SIMD_PADDING;

/// The size of a [`Node`] in 32-bit words. A node's word offset is its index times this.
pub(crate) const NODE_WORDS: u32 = (size_of::<Node>() / size_of::<u32>()) as u32;

/// The fields of [`Node`], transposed.
#[derive(Clone, Copy)]
pub(crate) struct NodeLanes<S: Simd> {
    pub splits: SplitLanes<S>,
    pub left_offsets: S::u32s,
}

/// The fields of [`Node`] that hold the split condition.
#[derive(Clone, Copy)]
pub(crate) struct SplitLanes<S: Simd> {
    pub payloads: S::u32s,
    pub slots_and_flags: S::u32s,
}

impl<S: Simd> NodeLanes<S> {
    /// Loads the nodes at the first vector of `word_offsets`.
    ///
    /// # Safety
    /// Each of those offsets must be that of an element of `nodes` other than the first.
    #[inline(always)]
    pub unsafe fn gather_nodes(simd: S, nodes: &[Node], word_offsets: &[u32]) -> Self {
        let word_offsets = &word_offsets[..S::u32s::LEN];
        // SAFETY: the caller guarantees the offsets.
        let vectors = unsafe {
            [
                load_node_blocks(simd, nodes, word_offsets),
                load_node_blocks(simd, nodes, &word_offsets[1..]),
                load_node_blocks(simd, nodes, &word_offsets[2..]),
                load_node_blocks(simd, nodes, &word_offsets[3..]),
            ]
        };
        let [_, payloads, slots_and_flags, left_offsets] = transpose_blocks(simd, vectors);
        NodeLanes { splits: SplitLanes { payloads, slots_and_flags }, left_offsets }
    }
}

/// Loads the node at every fourth of `word_offsets` into a 128-bit block, after the preceding word.
///
/// # Safety
/// As for [`NodeLanes::gather_nodes`].
#[inline(always)]
unsafe fn load_node_blocks<S: Simd>(simd: S, nodes: &[Node], word_offsets: &[u32]) -> S::u32s {
    let preceding_word = nodes.as_ptr().cast::<u32>().wrapping_sub(1);
    let mut blocks = [[0; 4]; SIMD_PADDING / 4];
    for block in 0..S::u32s::LEN / 4 {
        // SAFETY: the caller guarantees the node and its predecessor. A volatile read prevents
        // slower extractions from a vector.
        blocks[block] = unsafe {
            let offset = (&raw const word_offsets[4 * block]).read_volatile();
            preceding_word.wrapping_add(offset as usize).cast::<[u32; 4]>().read()
        };
    }
    let words: [u32; SIMD_PADDING] = bytemuck::cast(blocks);
    S::u32s::from_slice(simd, &words[..S::u32s::LEN])
}

/// Transposes the 4 by 4 matrices that the corresponding 128-bit blocks of `vectors` form.
#[inline(always)]
fn transpose_blocks<S: Simd>(simd: S, vectors: [S::u32s; 4]) -> [S::u32s; 4] {
    let [first, second, third, fourth] = vectors;
    let upper_left = shuffle_blocks(simd, first, second, [0, 1]);
    let upper_right = shuffle_blocks(simd, first, second, [2, 3]);
    let lower_left = shuffle_blocks(simd, third, fourth, [0, 1]);
    let lower_right = shuffle_blocks(simd, third, fourth, [2, 3]);
    [
        shuffle_blocks(simd, upper_left, lower_left, [0, 2]),
        shuffle_blocks(simd, upper_left, lower_left, [1, 3]),
        shuffle_blocks(simd, upper_right, lower_right, [0, 2]),
        shuffle_blocks(simd, upper_right, lower_right, [1, 3]),
    ]
}

/// In each 128-bit block, returns the two `words` of `low`, and then those of `high`. With constant
/// `words`, this compiles to one shuffle.
#[inline(always)]
fn shuffle_blocks<S: Simd>(simd: S, low: S::u32s, high: S::u32s, words: [u32; 2]) -> S::u32s {
    let byte_indices =
        S::u32s::from_fn(simd, |lane| 0x0302_0100 + 0x0404_0404 * words[lane % 2]).to_bytes();
    let is_low = S::u32s::from_fn(simd, |lane| lane as u32 & 2).simd_eq(0);
    is_low.select(
        low.swizzle_dyn_within_blocks(byte_indices),
        high.swizzle_dyn_within_blocks(byte_indices),
    )
}

impl<S: Simd> SplitLanes<S> {
    /// Copies the split of `node` to every lane.
    #[inline(always)]
    pub fn splat_node(simd: S, node: &Node) -> Self {
        SplitLanes {
            payloads: S::u32s::splat(simd, node.payload),
            slots_and_flags: S::u32s::splat(simd, node.slot_and_flags),
        }
    }

    /// [`Node::slot`] of each lane.
    #[inline(always)]
    pub fn get_slots(&self) -> S::u32s {
        self.slots_and_flags >> SLOT_SHIFT
    }

    #[inline(always)]
    fn test_flag(&self, bit: u32) -> S::mask32s {
        (self.slots_and_flags << (31 - bit)).bitcast::<S::i32s>().simd_lt(0)
    }

    /// [`Node::has_indirect_payload`] of each lane.
    #[inline(always)]
    pub fn has_indirect_payload(&self) -> S::mask32s {
        self.test_flag(INDIRECT_PAYLOAD_BIT)
    }

    /// [`Node::exceeds_threshold`] of each lane.
    #[inline(always)]
    pub fn exceeds_threshold(&self, values: S::f32s) -> S::mask32s {
        values.simd_gt(self.payloads.bitcast::<S::f32s>())
    }

    /// [`super::Tree::goes_right`] of each lane without an indirect payload. Negative infinity goes
    /// left at a leaf.
    #[inline(always)]
    pub fn goes_right(&self, values: S::f32s) -> S::mask32s {
        let missing_right = self.test_flag(MISSING_RIGHT_BIT);
        let categories = values.max(0.0).to_int::<S::i32s>().bitcast::<S::u32s>() & 31;
        let is_in_mask = (self.payloads >> categories & 1).simd_eq(1) & values.simd_lt(32.0);
        let is_categorical = self.test_flag(CATEGORICAL_BIT);
        let threshold_goes_right = self.exceeds_threshold(values) | values.is_nan() & missing_right;
        is_categorical.select(is_in_mask ^ missing_right, threshold_goes_right)
    }
}
