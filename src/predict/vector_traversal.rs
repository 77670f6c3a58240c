//! Traverses one tree with a row in each SIMD lane.
//!
//! A step is two passes over all lanes: one gathers their nodes, and the other gathers and compares
//! their feature values. No load in a pass depends on another, so cache misses overlap.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::row_view::VectorRows;
use crate::simd::{LaneCompression, SIMD_PADDING, load, store};
use crate::tree::{NODE_WORDS, NodeLanes, SplitLanes, Tree};

/// The number of concurrent traversals. From 64 to 128, they are about as fast.
const LANE_COUNT: usize = 128;
/// The number of steps between two compactions of the lanes.
const STEPS_PER_COMPACTION: usize = 2;
/// Finished lanes are reported once there are this many.
const MIN_REPORTED_LANES: usize = 128;

type LaneArray = [u32; LANE_COUNT + SIMD_PADDING];
type FinishedArray = [u32; MIN_REPORTED_LANES + LANE_COUNT + SIMD_PADDING];

/// Receives row indices, and the [`LeafId`] of each one's leaf.
pub(super) type TreeLeafCallback<'a> = &'a mut dyn FnMut(&[u32], &[u32]);

/// The number by which a leaf is reported.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LeafId {
    NodeIndex,
    ValueIndex,
}

/// The rows to traverse, each with the index of the node at which it starts. That is not the root,
/// unless the tree has no other node.
#[derive(Clone, Copy)]
pub(super) struct StartNodes<'a> {
    pub rows: &'a [u32],
    pub nodes: &'a [u32],
}

/// The state of the lanes. Nodes are word offsets. Every lane up to the end of the last vector has
/// a row of the batch, and a node of the tree other than the root.
#[repr(C, align(64))]
pub(super) struct VectorTraversal {
    rows: LaneArray,
    nodes: LaneArray,
    // The node pass writes these for the value pass.
    value_offsets: LaneArray,
    payloads: LaneArray,
    slots_and_flags: LaneArray,
    left_children: LaneArray,
    finished_rows: FinishedArray,
    finished_leaves: FinishedArray,
    lane_count: usize,
    finished_count: usize,
    leaf_id: LeafId,
}

/// Returns the mask of the first `count` bits.
#[inline(always)]
fn mask_low_bits(count: usize) -> u32 {
    (1 << count) - 1
}

impl VectorTraversal {
    pub fn new(leaf_id: LeafId) -> VectorTraversal {
        VectorTraversal {
            rows: [0; _],
            nodes: [0; _],
            value_offsets: [0; _],
            payloads: [0; _],
            slots_and_flags: [0; _],
            left_children: [0; _],
            finished_rows: [0; _],
            finished_leaves: [0; _],
            lane_count: 0,
            finished_count: 0,
            leaf_id,
        }
    }

    /// Routes each row of `starts` to its leaf. `on_leaf` receives the rows in any order.
    pub fn traverse_to_leaves(
        &mut self,
        simd_level: Level,
        rows: VectorRows,
        tree: &Tree,
        starts: StartNodes,
        on_leaf: TreeLeafCallback,
    ) {
        dispatch!(simd_level, simd => self.run_lanes(simd, rows, tree, starts, on_leaf));
    }

    #[simd]
    fn run_lanes<S: Simd>(
        &mut self,
        simd: S,
        rows: VectorRows,
        tree: &Tree,
        starts: StartNodes,
        on_leaf: TreeLeafCallback,
    ) {
        rows.f32_view.assert_covers_features(tree);
        assert!(tree.node_count() <= (u32::MAX / NODE_WORDS) as usize);
        if let [leaf] = tree.nodes() {
            let leaves = [if self.leaf_id == LeafId::NodeIndex { 0 } else { leaf.value_index() };
                LANE_COUNT];
            return starts
                .rows
                .chunks(LANE_COUNT)
                .for_each(|rows| on_leaf(rows, &leaves[..rows.len()]));
        }
        let has_only_thresholds = tree.has_only_numeric_splits() && !rows.has_missing;
        let mut start = 0;
        self.lane_count = 0;
        self.finished_count = 0;
        while start < starts.rows.len() || self.lane_count > 0 {
            start = self.add_lanes(simd, rows, tree, starts, start);
            // SAFETY: `add_lanes` has clamped the rows and nodes of the new lanes.
            unsafe {
                if has_only_thresholds {
                    self.advance_lanes::<S, true>(simd, rows, tree);
                } else {
                    self.advance_lanes::<S, false>(simd, rows, tree);
                }
            }
            if self.finished_count >= MIN_REPORTED_LANES || self.lane_count == 0 {
                self.report_finished_lanes(on_leaf);
            }
        }
    }

    /// Fills the free lanes from index `start` of `starts`, and returns the next such index.
    #[inline(always)]
    fn add_lanes<S: Simd>(
        &mut self,
        simd: S,
        rows: VectorRows,
        tree: &Tree,
        starts: StartNodes,
        start: usize,
    ) -> usize {
        let end = starts.rows.len().min(start + LANE_COUNT - self.lane_count);
        let last_row = rows.f32_view.row_count() as u32 - 1;
        let last_node = tree.node_count() as u32 - 1;
        let lanes = self.rows[self.lane_count..].iter_mut().zip(&mut self.nodes[self.lane_count..]);
        let sources = starts.rows[start..end].iter().zip(&starts.nodes[start..end]);
        for ((lane_row, lane_node), (&row, &node)) in lanes.zip(sources) {
            *lane_row = row.min(last_row);
            *lane_node = node.max(1).min(last_node) * NODE_WORDS;
        }
        self.lane_count += end - start;
        store(S::u32s::splat(simd, 0), &mut self.rows, self.lane_count);
        // The last node is a leaf.
        store(S::u32s::splat(simd, last_node * NODE_WORDS), &mut self.nodes, self.lane_count);
        end
    }

    /// The index of the first lane of each vector in use.
    #[inline(always)]
    fn iter_vector_starts<S: Simd>(&self) -> impl Iterator<Item = usize> + use<S> {
        let vector_count = self.lane_count.min(LANE_COUNT).div_ceil(S::u32s::LEN);
        (0..vector_count).map(|index| index * S::u32s::LEN)
    }

    /// Advances all lanes, and moves those that were at a leaf before the last step to the finished.
    ///
    /// # Safety
    /// The lanes must have rows of `rows` and nodes of `tree`, whose features `rows` must cover.
    #[inline(always)]
    unsafe fn advance_lanes<S: Simd, const ONLY_THRESHOLDS: bool>(
        &mut self,
        simd: S,
        rows: VectorRows,
        tree: &Tree,
    ) {
        // SAFETY: `TreeWriter` gives every split two children. A leaf reads the sentinel, so it
        // routes left, to itself.
        unsafe {
            for _ in 1..STEPS_PER_COMPACTION {
                self.gather_nodes::<S, ONLY_THRESHOLDS>(simd, rows, tree);
                for start in self.iter_vector_starts::<S>() {
                    let children = self.select_children::<S, ONLY_THRESHOLDS>(simd, rows, start);
                    store(children, &mut self.nodes, start);
                }
            }
            self.gather_nodes::<S, ONLY_THRESHOLDS>(simd, rows, tree);
        }
        let mut retained_count = 0;
        let mut finished_count = self.finished_count;
        for start in self.iter_vector_starts::<S>() {
            // SAFETY: the nodes have been gathered.
            let children = unsafe { self.select_children::<S, ONLY_THRESHOLDS>(simd, rows, start) };
            let lane_rows: S::u32s = load(simd, &self.rows, start);
            let nodes: S::u32s = load(simd, &self.nodes, start);
            let is_leaf = nodes.simd_eq(load::<S, S::u32s>(simd, &self.left_children, start));
            let leaf_bits = is_leaf.to_bitmask() as u32;
            let split_bits = leaf_bits ^ mask_low_bits(S::u32s::LEN);
            let retained = LaneCompression::new(simd, split_bits);
            let finished = LaneCompression::new(simd, leaf_bits);
            store(retained.apply(lane_rows), &mut self.rows, retained_count);
            store(retained.apply(children), &mut self.nodes, retained_count);
            store(finished.apply(lane_rows), &mut self.finished_rows, finished_count);
            let leaves = if self.leaf_id == LeafId::NodeIndex {
                nodes
            } else {
                load(simd, &self.payloads, start)
            };
            store(finished.apply(leaves), &mut self.finished_leaves, finished_count);
            retained_count += split_bits.count_ones() as usize;
            finished_count += leaf_bits.count_ones() as usize;
        }
        // The padding lanes are the last of the finished.
        let padding_count = self.lane_count.next_multiple_of(S::u32s::LEN) - self.lane_count;
        self.finished_count = finished_count - padding_count;
        self.lane_count = retained_count;
    }

    /// The node pass.
    ///
    /// # Safety
    /// As for [`VectorTraversal::advance_lanes`].
    #[inline(always)]
    unsafe fn gather_nodes<S: Simd, const ONLY_THRESHOLDS: bool>(
        &mut self,
        simd: S,
        rows: VectorRows,
        tree: &Tree,
    ) {
        let stride = rows.f32_view.row_offset(1);
        let mut indirect_lanes = [0u16; LANE_COUNT / 4];
        let mut indirect_union = 0;
        for start in self.iter_vector_starts::<S>() {
            // SAFETY: no lane is at the root.
            let NodeLanes { splits, left_offsets } =
                unsafe { NodeLanes::gather_nodes(simd, tree.nodes(), &self.nodes[start..]) };
            let row_offsets = load::<S, S::u32s>(simd, &self.rows, start) * stride;
            let nodes: S::u32s = load(simd, &self.nodes, start);
            store(row_offsets + splits.get_slots(), &mut self.value_offsets, start);
            store(nodes + left_offsets * NODE_WORDS, &mut self.left_children, start);
            store(splits.payloads, &mut self.payloads, start);
            if !ONLY_THRESHOLDS {
                store(splits.slots_and_flags, &mut self.slots_and_flags, start);
            }
            let bits = splits.has_indirect_payload().to_bitmask();
            indirect_lanes[start / S::u32s::LEN] = bits as u16;
            indirect_union |= bits;
        }
        if indirect_union != 0 {
            self.route_indirect_lanes::<ONLY_THRESHOLDS>(
                rows,
                tree,
                &indirect_lanes[..LANE_COUNT / S::u32s::LEN],
            );
        }
    }

    /// Routes the lanes whose condition is stored outside the node, with `f64` values. They then
    /// read the sentinel, and their left child is the selected one. `masks` has one element per vector.
    #[inline(always)]
    fn route_indirect_lanes<const ONLY_THRESHOLDS: bool>(
        &mut self,
        rows: VectorRows,
        tree: &Tree,
        masks: &[u16],
    ) {
        let vector_len = LANE_COUNT / masks.len();
        for (masks, start) in masks.chunks(64 / vector_len).zip((0..).step_by(64)) {
            let mut bits =
                masks.iter().rfold(0, |bits, &mask| bits << vector_len | u64::from(mask));
            while bits != 0 {
                let lane = start + bits.trailing_zeros() as usize;
                bits &= bits - 1;
                let value = rows.f64_values[self.value_offsets[lane] as usize];
                let goes_right = if ONLY_THRESHOLDS {
                    value > tree.f64_thresholds()[self.payloads[lane] as usize]
                } else {
                    tree.goes_right(&tree.nodes()[(self.nodes[lane] / NODE_WORDS) as usize], value)
                };
                self.left_children[lane] += NODE_WORDS * u32::from(goes_right);
                self.value_offsets[lane] = 0;
                self.payloads[lane] = 0;
                if !ONLY_THRESHOLDS {
                    self.slots_and_flags[lane] = 0;
                }
            }
        }
    }

    /// The value pass for the vector at `start`. Returns the next nodes.
    ///
    /// # Safety
    /// The node pass must have run with the same `rows`.
    #[inline(always)]
    unsafe fn select_children<S: Simd, const ONLY_THRESHOLDS: bool>(
        &self,
        simd: S,
        rows: VectorRows,
        start: usize,
    ) -> S::u32s {
        let offsets = &self.value_offsets[start..start + S::u32s::LEN];
        // SAFETY: the offsets are slots of rows. Volatile reads prevent a slower hardware gather.
        let read_lane = |lane: usize| unsafe {
            *rows.f32_view.row_ptr((&raw const offsets[lane]).read_volatile())
        };
        let values = S::f32s::from_fn(simd, read_lane);
        let splits = SplitLanes::<S> {
            payloads: load(simd, &self.payloads, start),
            slots_and_flags: load(simd, &self.slots_and_flags, start),
        };
        let goes_right = if ONLY_THRESHOLDS {
            splits.exceeds_threshold(values)
        } else {
            splits.goes_right(values)
        };
        let left_children: S::u32s = load(simd, &self.left_children, start);
        left_children + (goes_right.to_vector().bitcast::<S::u32s>() & NODE_WORDS)
    }

    #[inline(always)]
    fn report_finished_lanes(&mut self, on_leaf: TreeLeafCallback) {
        let count = std::mem::take(&mut self.finished_count);
        let leaves = &mut self.finished_leaves[..count];
        if self.leaf_id == LeafId::NodeIndex {
            leaves.iter_mut().for_each(|leaf| *leaf /= NODE_WORDS);
        }
        on_leaf(&self.finished_rows[..count], leaves);
    }
}
