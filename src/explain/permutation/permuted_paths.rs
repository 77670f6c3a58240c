//! Finds the paths of a batch that diverge under permutation.

use super::path_traversal::{INTERLEAVE_WIDTH, LeafResult, PathTraversal, PermutedPath};
use super::row_router::RowRouter;
use super::shuffled_rows::BATCH_ROWS;
use crate::tree::{Node, Tree};

/// The number of path steps whose divergence flags fit in one `u64`.
const STEPS_PER_MASK: usize = u64::BITS as usize;

/// A split on a row's original path. It holds a copy of the node, so that the scan for divergences
/// reads memory sequentially.
#[derive(Clone, Copy, Default)]
struct PathStep {
    node: Node,
    /// The row's index in the batch.
    row_index: u8,
    goes_right: bool,
}

/// Where the path starts that diverges at a [`PathStep`].
#[derive(Clone, Copy, Default)]
struct Divergence {
    /// The child that the row itself does not reach.
    other_child: u32,
    group: u32,
}

/// A row that has not reached its leaf.
#[derive(Clone, Copy, Default)]
struct ActiveRow {
    node_index: u32,
    row_index: u8,
}

/// The traversal state of one tree, reused for each batch.
pub(super) struct PermutedPaths<'a, R: RowRouter> {
    tree: &'a Tree,
    rows: &'a R,
    group_by_slot: &'a [u32],
    /// Whether `group_by_slot` is the identity, so that the lookup can be skipped.
    has_singleton_groups: bool,
    /// Whether a path exists for each group and row of the batch. All false between calls.
    has_diverged: &'a mut [[bool; BATCH_ROWS]],
    row_count: usize,
    row_handles: [R::Handle; BATCH_ROWS],
    leaves: [u32; BATCH_ROWS],
    /// The first `step_count` elements are the original paths of the batch, ordered by depth.
    path_steps: Vec<PathStep>,
    /// One element for each of `path_steps`.
    divergences: Vec<Divergence>,
    step_count: usize,
    paths: Vec<PermutedPath<R::Handle>>,
    results: Vec<LeafResult>,
}

/// Grows `items` to at least `min_len` elements, and returns all of them.
#[inline]
fn ensure_len<T: Clone + Default>(items: &mut Vec<T>, min_len: usize) -> &mut [T] {
    if items.len() < min_len {
        items.resize(2 * min_len, T::default());
    }
    items
}

/// The modulo changes no value, and removes a bounds check.
#[inline(always)]
pub(super) fn to_batch_index(row_index: impl Into<u32>) -> usize {
    row_index.into() as usize % BATCH_ROWS
}

impl<'a, R: RowRouter> PermutedPaths<'a, R> {
    pub fn new(
        tree: &'a Tree,
        rows: &'a R,
        group_by_slot: &'a [u32],
        has_diverged: &'a mut [[bool; BATCH_ROWS]],
    ) -> Self {
        assert!(group_by_slot.len() > tree.header().feature_count);
        PermutedPaths {
            tree,
            rows,
            group_by_slot,
            has_singleton_groups: group_by_slot.iter().zip(0..).all(|(&group, slot)| group == slot),
            has_diverged,
            row_count: 0,
            row_handles: [R::Handle::default(); BATCH_ROWS],
            leaves: [0; BATCH_ROWS],
            path_steps: Vec::new(),
            divergences: Vec::new(),
            step_count: 0,
            paths: Vec::new(),
            results: Vec::new(),
        }
    }

    /// Records the original path of each row of `batch`, and returns the node index of its leaf.
    #[inline(never)]
    pub fn start_batch(&mut self, batch: &[u32]) -> &[u32] {
        assert!(batch.len() <= BATCH_ROWS);
        let tree = self.tree;
        let nodes = tree.nodes();
        let rows = self.rows;
        let group_by_slot = self.group_by_slot;
        let mut active_rows = [ActiveRow::default(); BATCH_ROWS];
        for (row_index, &row) in batch.iter().enumerate() {
            self.row_handles[row_index] = rows.row_handle(row, group_by_slot.len());
            active_rows[row_index].row_index = row_index as u8;
        }
        let mut active_count = batch.len();
        let mut step_count = 0;
        while active_count > 0 {
            let min_len = step_count + BATCH_ROWS;
            let steps = &mut ensure_len(&mut self.path_steps, min_len)[step_count..min_len];
            let divergences = &mut ensure_len(&mut self.divergences, min_len)[step_count..min_len];
            // A row at a leaf is overwritten by the next row.
            let mut retained_count = 0u32;
            for index in 0..active_count.min(BATCH_ROWS) {
                let ActiveRow { node_index, row_index } = active_rows[index];
                let node = nodes[node_index as usize];
                let handle = self.row_handles[to_batch_index(row_index)];
                // SAFETY: the handle covers all slots of the tree, as `new` checked.
                let goes_right = unsafe { rows.goes_right(tree, &node, handle) };
                let left_child = node_index + node.left_offset() as u32;
                let retained_index = to_batch_index(retained_count);
                self.leaves[to_batch_index(row_index)] = node_index;
                steps[retained_index] = PathStep { node, row_index, goes_right };
                divergences[retained_index] = Divergence {
                    other_child: left_child + u32::from(!goes_right),
                    group: group_by_slot[node.slot()],
                };
                active_rows[retained_index] =
                    ActiveRow { node_index: left_child + u32::from(goes_right), row_index };
                retained_count += u32::from(!node.is_leaf());
            }
            active_count = retained_count as usize;
            step_count += active_count;
        }
        self.row_count = batch.len();
        self.step_count = step_count;
        &self.leaves[..batch.len()]
    }

    /// Returns the leaf of each diverging path, if row `i` of the batch has the donor `i + shift`,
    /// modulo the batch size.
    pub fn traverse_with_shift(&mut self, shift: usize) -> &[LeafResult] {
        let path_count = self.start_paths(shift);
        if path_count == 0 {
            return &[];
        }
        let traversal =
            PathTraversal { tree: self.tree, rows: self.rows, group_by_slot: self.group_by_slot };
        let paths = &mut self.paths[..];
        let results = &mut self.results[..path_count];
        // SAFETY: `start_paths` starts each path at a child of a split, with the handles of
        // `start_batch`. `new` checked that they and `group_by_slot` cover the slots of the tree.
        unsafe {
            if self.has_singleton_groups {
                traversal.traverse_to_leaves::<true>(paths, results);
            } else {
                traversal.traverse_to_leaves::<false>(paths, results);
            }
        }
        results
    }

    /// For each row and group, starts a path at the first split that routes the donor differently.
    /// Returns the number of paths.
    #[inline(never)]
    fn start_paths(&mut self, shift: usize) -> usize {
        let root = self.tree.nodes().as_ptr();
        let row_handles = &self.row_handles;
        let mut donor_handles = *row_handles;
        donor_handles[..self.row_count].rotate_left(shift);
        let has_diverged = &mut *self.has_diverged;
        let step_chunks = self.path_steps[..self.step_count].chunks(STEPS_PER_MASK);
        let mut path_count = 0;
        for (steps, divergences) in step_chunks.zip(self.divergences.chunks(STEPS_PER_MASK)) {
            let mut divergence_mask = 0u64;
            for step in steps.iter().rev() {
                let donor_handle = donor_handles[to_batch_index(step.row_index)];
                // SAFETY: the handle covers all slots of the tree, as `new` checked.
                let goes_right =
                    unsafe { self.rows.goes_right(self.tree, &step.node, donor_handle) };
                divergence_mask = divergence_mask << 1 | u64::from(goes_right != step.goes_right);
            }
            let min_len = path_count + STEPS_PER_MASK + INTERLEAVE_WIDTH;
            let paths = &mut ensure_len(&mut self.paths, min_len)[..min_len];
            let results = &mut ensure_len(&mut self.results, min_len)[..min_len];
            while divergence_mask != 0 {
                let step_index = divergence_mask.trailing_zeros() as usize;
                divergence_mask &= divergence_mask - 1;
                let row_index = to_batch_index(steps[step_index].row_index);
                let Divergence { other_child, group } = divergences[step_index];
                paths[path_count] = PermutedPath {
                    node: root.wrapping_add(other_child as usize),
                    row_handle: row_handles[row_index],
                    donor_handle: donor_handles[row_index],
                    group,
                    result_index: path_count as u32,
                };
                results[path_count].row_index = row_index as u32;
                results[path_count].group = group;
                // A later divergence of the same row and group is overwritten by the next path.
                let flag = &mut has_diverged[group as usize][row_index];
                path_count += usize::from(!std::mem::replace(flag, true));
            }
        }
        for result in &self.results[..path_count] {
            has_diverged[result.group as usize][to_batch_index(result.row_index)] = false;
        }
        path_count
    }
}
