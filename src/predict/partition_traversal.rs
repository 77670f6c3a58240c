//! Traverses the top of one tree for many rows, by partitioning the rows at each split.
//!
//! All rows of a node share its split condition, so they are compared and moved with SIMD. For a
//! node with many rows, this is faster than a step of the vector traversal.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::row_view::VectorRows;
use super::vector_traversal::StartNodes;
use crate::error::Result;
use crate::memory::try_filled;
use crate::simd::{LaneCompression, SIMD_PADDING, load, prefetch, store};
use crate::tree::{SplitLanes, Tree};

/// Up to this row count, the vector traversal is faster.
const MAX_UNPARTITIONED_ROWS: usize = 48;

/// The rows of a node. They are the top `row_count` entries of one of the two stacks.
#[derive(Clone, Copy)]
struct NodeRows {
    node: usize,
    stack_index: usize,
    row_count: usize,
}

/// Rows that are not partitioned further, each with the node at which it stopped.
struct StoppedRows {
    /// Row offsets while the rows are partitioned, and then row indices.
    rows: Vec<u32>,
    nodes: Vec<u32>,
    len: usize,
}

impl StoppedRows {
    fn try_with_capacity(capacity: usize) -> Result<StoppedRows> {
        Ok(StoppedRows { rows: try_filled(0, capacity)?, nodes: try_filled(0, capacity)?, len: 0 })
    }

    /// Appends the first `row_count` of `row_offsets`. The minimum iteration count keeps the loop
    /// branch predictable.
    #[inline(always)]
    fn push_rows<S: Simd>(&mut self, simd: S, row_offsets: &[u32], row_count: usize, node: usize) {
        for index in (0..row_count.max(SIMD_PADDING)).step_by(S::u32s::LEN) {
            let offsets = load::<S, S::u32s>(simd, row_offsets, index);
            store(offsets, &mut self.rows, self.len + index);
            store(S::u32s::splat(simd, node as u32), &mut self.nodes, self.len + index);
        }
        self.len += row_count;
    }
}

pub(super) struct PartitionTraversal<'a> {
    rows: VectorRows<'a>,
    /// Row offsets. Every entry, padding included, is a valid offset, so full vectors can be read.
    /// Rows that go left stay in their stack, and rows that go right are pushed onto the other.
    stacks: [Vec<u32>; 2],
    /// One bit for each row of the current node, set if the row goes right.
    right_masks: Vec<u16>,
    pending: Vec<NodeRows>,
    /// Element 0 holds the rows that stopped at a split with few rows, and element 1 those at a leaf.
    stopped_rows: [StoppedRows; 2],
}

impl<'a> PartitionTraversal<'a> {
    pub fn try_new(rows: VectorRows<'a>) -> Result<Self> {
        let capacity = rows.f32_view.row_count() + SIMD_PADDING;
        Ok(PartitionTraversal {
            rows,
            stacks: [try_filled(0, capacity)?, try_filled(0, capacity)?],
            right_masks: try_filled(0, capacity / 4)?,
            pending: Vec::new(),
            stopped_rows: [
                StoppedRows::try_with_capacity(capacity)?,
                StoppedRows::try_with_capacity(capacity)?,
            ],
        })
    }

    /// The rows that have stopped at a split, and those that have stopped at a leaf, in preorder.
    pub fn get_stopped_rows(&self) -> [StartNodes<'_>; 2] {
        self.stopped_rows.each_ref().map(|stopped| StartNodes {
            rows: &stopped.rows[..stopped.len],
            nodes: &stopped.nodes[..stopped.len],
        })
    }

    /// Partitions `rows` at the root of `tree`, and at each other split that many of them reach.
    #[simd]
    pub fn partition_rows<S: Simd>(&mut self, simd: S, tree: &Tree, rows: &[u32]) {
        let VectorRows { f32_view: row_view, f64_values, has_missing } = self.rows;
        let lane_count = S::u32s::LEN;
        row_view.assert_covers_features(tree);
        self.stopped_rows.iter_mut().for_each(|stopped| stopped.len = 0);
        if rows.is_empty() {
            return;
        }
        for (row_offset, &row) in self.stacks[0].iter_mut().zip(rows) {
            *row_offset = row_view.row_offset(row);
        }
        let mut stack_lens = [rows.len(), 0];
        let mut current = NodeRows { node: 0, stack_index: 0, row_count: rows.len() };
        loop {
            let left_stack = current.stack_index & 1;
            let right_stack = !current.stack_index & 1;
            let [row_offsets, right_offsets] = self
                .stacks
                .get_disjoint_mut([left_stack, right_stack])
                .expect("the stack indices are distinct");
            let row_offsets = &mut row_offsets[stack_lens[left_stack] - current.row_count..];
            let node = &tree.nodes()[current.node];
            let is_small = (current.row_count <= MAX_UNPARTITIONED_ROWS) & (current.node != 0);
            if is_small | node.is_leaf() {
                let stopped = &mut self.stopped_rows[usize::from(node.is_leaf())];
                stopped.push_rows(simd, row_offsets, current.row_count, current.node);
                stack_lens[left_stack] -= current.row_count;
                let Some(next) = self.pending.pop() else { break };
                current = next;
                continue;
            }
            let left_child = current.node + node.left_offset();
            let right_child = left_child + 1;
            tree.nodes()[left_child..][..2].iter().for_each(prefetch);
            let right_offsets = &mut right_offsets[stack_lens[right_stack]..];
            let feature_ptr = row_view.row_ptr(0).wrapping_add(node.slot());
            let split = SplitLanes::splat_node(simd, node);
            let masks = &mut self.right_masks[..current.row_count.div_ceil(lane_count)];
            let offset_vectors = row_offsets[..masks.len() * lane_count].chunks_exact(lane_count);
            for (offsets, mask) in offset_vectors.zip(&mut *masks) {
                // SAFETY: the stacks hold only zeros and results of `RowView::row_offset`, and every
                // row has this slot. Volatile reads prevent a slower hardware gather instruction.
                let read_lane = |lane: usize| unsafe {
                    *feature_ptr.add((&raw const offsets[lane]).read_volatile() as usize)
                };
                let goes_right = if node.has_f32_threshold() && !has_missing {
                    split.exceeds_threshold(S::f32s::from_fn(simd, read_lane))
                } else if node.has_indirect_payload() {
                    tree.goes_right_simd(simd, node, |lane| {
                        f64_values[offsets[lane] as usize + node.slot()]
                    })
                } else {
                    split.goes_right(S::f32s::from_fn(simd, read_lane))
                };
                *mask = goes_right.to_bitmask() as u16;
            }
            // The last vector may extend past the node's rows.
            let padding_lanes = lane_count * masks.len() - current.row_count;
            masks[masks.len() - 1] &= u16::MAX >> (16 - lane_count) >> padding_lanes;
            let mut right_count = 0;
            for (index, &mask) in (0..).step_by(lane_count).zip(&*masks) {
                let left_lanes = LaneCompression::new(simd, (!mask).into());
                let right_lanes = LaneCompression::new(simd, mask.into());
                let offsets = load(simd, row_offsets, index);
                store(left_lanes.apply(offsets), row_offsets, index - right_count);
                store(right_lanes.apply(offsets), right_offsets, right_count);
                right_count += mask.count_ones() as usize;
            }
            stack_lens[left_stack] -= right_count;
            stack_lens[right_stack] += right_count;
            current = NodeRows {
                node: left_child,
                row_count: current.row_count - right_count,
                ..current
            };
            prefetch(&tree.nodes()[right_child + tree.nodes()[right_child].left_offset()]);
            self.pending.push(NodeRows {
                node: right_child,
                stack_index: right_stack,
                row_count: right_count,
            });
        }
        for stopped in &mut self.stopped_rows {
            stopped.rows[..stopped.len].iter_mut().for_each(|row| *row = row_view.row_index(*row));
        }
    }
}
