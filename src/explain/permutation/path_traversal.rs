//! Traverses permuted paths to their leaves, interleaved and without branches.

use std::hint::select_unpredictable;

use super::row_router::RowRouter;
use crate::tree::{Node, Tree};

/// The number of traversals that are interleaved to overlap their loads. They fit in registers.
pub(super) const INTERLEAVE_WIDTH: usize = 8;
/// The number of steps between two checks for paths that have reached a leaf.
const STEPS_PER_LEAF_CHECK: usize = 5;

/// The traversal of a row that reads the features of `group` from its donor.
#[derive(Clone, Copy, Default)]
pub(super) struct PermutedPath<Handle> {
    /// The current node.
    pub node: *const Node,
    pub row_handle: Handle,
    pub donor_handle: Handle,
    pub group: u32,
    /// The index of the path's [`LeafResult`].
    pub result_index: u32,
}

/// The leaf of a [`PermutedPath`].
#[derive(Clone, Copy, Default)]
pub(super) struct LeafResult {
    /// The row's index in the batch.
    pub row_index: u32,
    pub group: u32,
    /// The index of the leaf's value.
    pub value_index: u32,
}

pub(super) struct PathTraversal<'a, R> {
    pub tree: &'a Tree,
    pub rows: &'a R,
    pub group_by_slot: &'a [u32],
}

impl<R: RowRouter> PathTraversal<'_, R> {
    /// Advances one of `paths` per element of `results` to its leaf, and sets that element's value
    /// index. `paths` must have capacity for padding to a multiple of [`INTERLEAVE_WIDTH`]. With
    /// `SINGLETON_GROUPS`, `group_by_slot` is the identity.
    ///
    /// # Safety
    /// Those paths must point to nodes of the tree. Their handles and `group_by_slot` must cover
    /// every slot of the tree.
    #[inline(never)]
    pub unsafe fn traverse_to_leaves<const SINGLETON_GROUPS: bool>(
        &self,
        paths: &mut [PermutedPath<R::Handle>],
        results: &mut [LeafResult],
    ) {
        let mut active_count = results.len();
        // Lanes past the active ones are stale but valid, so the last group needs no special case.
        let padding_path = paths[0];
        paths[active_count..active_count.next_multiple_of(INTERLEAVE_WIDTH)].fill(padding_path);
        while active_count > 0 {
            let lane_groups = paths.as_chunks_mut::<INTERLEAVE_WIDTH>().0;
            for lanes in &mut lane_groups[..active_count.div_ceil(INTERLEAVE_WIDTH)] {
                // SAFETY: every lane holds one of the caller's paths, at its node or a descendant.
                unsafe { self.advance_lanes::<SINGLETON_GROUPS>(lanes) };
            }
            let active_paths = &mut paths[..active_count];
            active_count = 0;
            for index in 0..active_paths.len() {
                let path = active_paths[index];
                // SAFETY: a path always points to a node of the tree.
                let node = unsafe { &*path.node };
                // At a split this is no value index, and a later round overwrites it.
                results[path.result_index as usize].value_index = node.value_index();
                active_paths[active_count] = path;
                active_count += usize::from(!node.is_leaf());
            }
        }
    }

    /// Advances each of `lanes` by [`STEPS_PER_LEAF_CHECK`] steps.
    ///
    /// # Safety
    /// As for [`PathTraversal::traverse_to_leaves`].
    #[inline(always)]
    unsafe fn advance_lanes<const SINGLETON_GROUPS: bool>(
        &self,
        lanes: &mut [PermutedPath<R::Handle>; INTERLEAVE_WIDTH],
    ) {
        let mut node_ptrs = [std::ptr::null(); INTERLEAVE_WIDTH];
        for lane in 0..INTERLEAVE_WIDTH {
            node_ptrs[lane] = lanes[lane].node;
        }
        for _ in 0..STEPS_PER_LEAF_CHECK {
            // Hiding the address keeps the compiler from copying all handles to the stack.
            let lanes = std::hint::black_box(&*lanes);
            for lane in 0..INTERLEAVE_WIDTH {
                let path = &lanes[lane];
                // SAFETY: `TreeWriter` gives every split two children, and a slot that the handles
                // and `group_by_slot` cover. A leaf routes left, to itself.
                unsafe {
                    let node: &Node = &*node_ptrs[lane];
                    let group = if SINGLETON_GROUPS {
                        node.slot() as u32
                    } else {
                        *self.group_by_slot.get_unchecked(node.slot())
                    };
                    let is_permuted = group == path.group;
                    let handle =
                        select_unpredictable(is_permuted, path.donor_handle, path.row_handle);
                    let goes_right = self.rows.goes_right(self.tree, node, handle);
                    node_ptrs[lane] = node_ptrs[lane].add(node.child_offset(goes_right));
                }
            }
        }
        for lane in 0..INTERLEAVE_WIDTH {
            lanes[lane].node = node_ptrs[lane];
        }
    }
}
