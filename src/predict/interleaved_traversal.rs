//! Traverses trees for many rows in lockstep.
//!
//! A single traversal stalls on a memory load at every node. Interleaving independent traversals
//! overlaps their loads, and each step is branchless. A lane is a pair of row and tree, so one row
//! in many trees is as fast as many rows in one tree.

use super::feature_value::FeatureValue;
use super::row_view::RowView;
use crate::simd::prefetch;
use crate::tree::{Node, Tree};

/// The maximum number of concurrent traversals.
pub(super) const LANE_COUNT: usize = 256;
/// The number of traversals whose state fits in registers.
const INTERLEAVE_WIDTH: usize = 8;
/// The number of steps between two checks for lanes that have reached a leaf.
const STEPS_PER_LEAF_CHECK: usize = 4;

/// Up to [`LANE_COUNT`] traversals, one per lane.
pub(super) struct InterleavedTraversal<'a, T> {
    rows: RowView<'a, T>,
    /// The current node of each lane.
    nodes: [*const Node; LANE_COUNT],
    /// `insertion_index << 32 | row_offset` for each lane. A tag moves when lanes are compacted.
    lane_tags: [u64; LANE_COUNT],
    /// The tree of each traversal, by insertion index.
    trees: [&'a Tree; LANE_COUNT],
    /// The leaf of each traversal, by insertion index.
    leaves: [*const Node; LANE_COUNT],
    active_lane_count: usize,
    /// An upper bound on the remaining steps of any lane.
    max_remaining_depth: usize,
    /// Whether the trees are expected to miss the cache. All lanes then advance one step at a time,
    /// which executes more instructions but overlaps more loads.
    pub is_cache_cold: bool,
}

#[inline(always)]
fn get_insertion_index(lane_tag: u64) -> usize {
    usize::from((lane_tag >> 32) as u8)
}

impl<'a, T: FeatureValue> InterleavedTraversal<'a, T> {
    /// Creates an empty traversal. Idle lanes refer to row 0 and the root of `tree`.
    pub fn new(rows: RowView<'a, T>, tree: &'a Tree) -> Self {
        rows.assert_covers_features(tree);
        let nodes = [tree.nodes().as_ptr(); LANE_COUNT];
        InterleavedTraversal {
            rows,
            nodes,
            lane_tags: [0; LANE_COUNT],
            trees: [tree; LANE_COUNT],
            leaves: nodes,
            active_lane_count: 0,
            max_remaining_depth: 0,
            is_cache_cold: true,
        }
    }

    /// The number of free lanes.
    #[inline(always)]
    pub fn remaining_capacity(&self) -> usize {
        LANE_COUNT - self.active_lane_count
    }

    /// Adds a lane for each of `row_offsets`, at the root of `tree`.
    ///
    /// # Safety
    /// Each of `row_offsets` must be a valid row offset of the traversal's [`RowView`].
    #[inline(always)]
    pub unsafe fn push_rows(&mut self, tree: &'a Tree, row_offsets: &[u32]) {
        self.rows.assert_covers_features(tree);
        assert!(row_offsets.len() <= self.remaining_capacity());
        let root = tree.nodes().as_ptr();
        let free_lanes = self.active_lane_count..LANE_COUNT;
        for (&row_offset, lane) in row_offsets.iter().zip(free_lanes) {
            self.nodes[lane] = root;
            self.trees[lane] = tree;
            self.lane_tags[lane] = (lane as u64) << 32 | u64::from(row_offset);
        }
        self.active_lane_count += row_offsets.len();
        self.max_remaining_depth = self.max_remaining_depth.max(tree.depth());
    }

    /// Completes all traversals, and returns their leaves in insertion order.
    pub fn traverse_to_leaves(&mut self) -> &[&'a Node] {
        let lane_count = std::mem::take(&mut self.active_lane_count);
        let mut remaining_depth = std::mem::take(&mut self.max_remaining_depth);
        // Padding lanes duplicate lane 0, so the last group needs no special case.
        for lane in lane_count..lane_count.next_multiple_of(INTERLEAVE_WIDTH) {
            self.nodes[lane] = self.nodes[0];
            self.lane_tags[lane] = self.lane_tags[0];
        }
        let is_shallow = remaining_depth <= 2 * STEPS_PER_LEAF_CHECK;
        if is_shallow {
            self.advance_lanes::<false>(lane_count, remaining_depth);
        }
        let mut active_count = if is_shallow { 0 } else { lane_count };
        while active_count > 0 {
            let step_count = STEPS_PER_LEAF_CHECK.min(remaining_depth);
            if self.is_cache_cold {
                (0..step_count).for_each(|_| self.advance_lanes::<true>(active_count, 1));
            } else {
                self.advance_lanes::<false>(active_count, step_count);
            }
            let mut retained_count = 0;
            for lane in 0..active_count.min(LANE_COUNT) {
                let node = self.nodes[lane];
                let lane_tag = self.lane_tags[lane];
                self.leaves[get_insertion_index(lane_tag)] = node;
                self.nodes[retained_count % LANE_COUNT] = node;
                self.lane_tags[retained_count % LANE_COUNT] = lane_tag;
                // SAFETY: a lane always points to a node of a tree that outlives `'a`.
                retained_count += usize::from(!unsafe { &*node }.is_leaf());
            }
            active_count = retained_count;
            remaining_depth -= step_count;
        }
        let pointers =
            if is_shallow { &self.nodes[..lane_count] } else { &self.leaves[..lane_count] };
        // SAFETY: each pointer refers to a node of a tree that outlives `'a`, and a reference has
        // the layout of a pointer.
        let leaves: &[&Node] =
            unsafe { std::slice::from_raw_parts(pointers.as_ptr().cast(), lane_count) };
        if self.is_cache_cold && !is_shallow {
            for (leaf, tree) in leaves.iter().zip(&self.trees) {
                tree.values().prefetch(leaf.value_index());
            }
        }
        leaves
    }

    /// Advances the first `lane_count` lanes, rounded up to a full group, by `step_count` nodes.
    #[inline(always)]
    fn advance_lanes<const PREFETCH: bool>(&mut self, lane_count: usize, step_count: usize) {
        let node_groups = self.nodes.as_chunks_mut::<INTERLEAVE_WIDTH>().0.iter_mut();
        let groups = node_groups.zip(self.lane_tags.as_chunks::<INTERLEAVE_WIDTH>().0);
        for (node_group, lane_tags) in groups.take(lane_count.div_ceil(INTERLEAVE_WIDTH)) {
            let mut node_ptrs = *node_group;
            let row_ptrs = lane_tags.map(|lane_tag| self.rows.row_ptr(lane_tag as u32));
            for _ in 0..step_count {
                let lanes = node_ptrs.iter_mut().zip(row_ptrs).zip(lane_tags);
                for ((node_ptr, row_ptr), lane_tag) in lanes {
                    let get_tree = || self.trees[get_insertion_index(*lane_tag)];
                    // SAFETY: `row_ptr` points to a row that contains every slot of the node's tree,
                    // and `TreeWriter` gives every split two children. A leaf reads the sentinel,
                    // so it routes left, to itself.
                    unsafe {
                        let node = &**node_ptr;
                        let value = &*row_ptr.add(self.rows.slot_offset(node.slot()));
                        let goes_right = value.goes_right(node, get_tree);
                        *node_ptr = node_ptr.add(node.child_offset(goes_right));
                        if PREFETCH {
                            prefetch(&**node_ptr);
                        }
                    }
                }
            }
            *node_group = node_ptrs;
        }
    }
}
