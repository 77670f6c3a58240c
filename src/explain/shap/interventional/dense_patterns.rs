//! The kernel for small trees. It tracks the pattern of every explained row and background row, and
//! merges equal patterns on both sides, so its time is linear in the sum of the two row counts.

use fearless_simd::prelude::*;

use super::bit_sets::{MASK_ROWS, RowMask};
use super::columns::{Columns, KernelInput};
use super::leaf_solver::{LeafBackground, LeafSolver};
use super::pattern_set::PatternSet;
use super::shap_sums::ShapSums;
use super::tree_group::GroupTree;
use crate::error::Result;
use crate::memory::{try_push, try_resize};
use crate::simd::{load, store};

/// A node that the traversal has yet to visit.
struct PendingNode {
    node: usize,
    slot_count: usize,
}

/// The buffers of the kernel. A path must have at most 32 slots.
#[derive(Default)]
pub(super) struct DensePatterns {
    stack: Vec<PendingNode>,
    /// For each entry of `stack`, the patterns of the explained rows and then the background rows.
    patterns: Vec<u32>,
    background_patterns: PatternSet,
    background_masks: Vec<RowMask>,
    multiplicities: Vec<f64>,
    solver: LeafSolver,
}

impl DensePatterns {
    #[inline(always)]
    pub fn add_tree<S: Simd>(
        &mut self,
        simd: S,
        input: &KernelInput,
        sums: &mut ShapSums,
    ) -> Result<()> {
        let KernelInput { tree, rows, background, job } = *input;
        let stride = rows.stride() + background.stride();
        try_resize(&mut self.patterns, (tree.tree.depth() + 1) * stride, 0)?;
        self.patterns[..stride].fill(0);
        try_push(&mut self.stack, PendingNode { node: 0, slot_count: 0 })?;
        while let Some(PendingNode { node, slot_count }) = self.stack.pop() {
            job.check_cancelled()?;
            let offset = self.stack.len() * stride;
            let Some(left_child) = tree.tree.left_child(node) else {
                if sums.select_leaf(tree, node) {
                    self.add_leaf(simd, input, offset, slot_count, sums)?;
                }
                continue;
            };
            let slot = self.solver.path.assign_slot(slot_count, tree.column_by_node[node]);
            let (patterns, left_patterns) = self.patterns[offset..].split_at_mut(stride);
            let split = PatternSplit { tree, node, slot };
            split.apply(simd, rows, patterns, left_patterns);
            split.apply(
                simd,
                background,
                &mut patterns[rows.stride()..],
                &mut left_patterns[rows.stride()..],
            );
            let slot_count = slot_count.max(slot + 1);
            try_push(&mut self.stack, PendingNode { node: left_child + 1, slot_count })?;
            try_push(&mut self.stack, PendingNode { node: left_child, slot_count })?;
        }
        Ok(())
    }

    /// Adds the selected leaf, whose patterns start at `offset`.
    #[inline(always)]
    fn add_leaf<S: Simd>(
        &mut self,
        simd: S,
        input: &KernelInput,
        offset: usize,
        slot_count: usize,
        sums: &mut ShapSums,
    ) -> Result<()> {
        let (row_patterns, background_patterns) =
            self.patterns[offset..].split_at(input.rows.stride());
        let row_patterns = &row_patterns[..input.rows.row_count()];
        let background_patterns = &background_patterns[..input.background.row_count()];
        self.solver.patterns.assign_rows(row_patterns.iter().map(|&pattern| pattern.into()))?;
        self.background_patterns
            .assign_rows(background_patterns.iter().map(|&pattern| pattern.into()))?;

        let distinct_patterns = self.background_patterns.patterns();
        self.multiplicities.clear();
        try_resize(&mut self.multiplicities, distinct_patterns.len(), 0.0)?;
        for &index in self.background_patterns.indices() {
            self.multiplicities[index as usize] += 1.0;
        }
        self.background_masks.clear();
        for chunk in distinct_patterns.chunks(MASK_ROWS) {
            for slot in 0..slot_count {
                let append_row =
                    |mask: RowMask, pattern: &u64| mask << 1 | RowMask::from(!pattern >> slot & 1);
                try_push(&mut self.background_masks, chunk.iter().rev().fold(0, append_row))?;
            }
        }
        let background = LeafBackground {
            slot_count,
            masks: &self.background_masks,
            multiplicities: &self.multiplicities,
        };
        sums.add_to_all_rows(&self.solver.solve_leaf(simd, &background, input.job)?);
        Ok(())
    }
}

/// A split, and the slot of its feature.
struct PatternSplit<'a> {
    tree: &'a GroupTree<'a>,
    node: usize,
    slot: usize,
}

impl PatternSplit<'_> {
    /// Writes the left child's patterns, and replaces `patterns` with the right child's.
    #[inline(always)]
    fn apply<S: Simd>(
        &self,
        simd: S,
        rows: &Columns,
        patterns: &mut [u32],
        left_patterns: &mut [u32],
    ) {
        let column = rows.get_split_column(self.tree, self.node);
        for start_row in (0..rows.row_count()).step_by(S::u32s::LEN) {
            let goes_right = column.route_from(simd, start_row);
            let parent: S::u32s = load(simd, patterns, start_row);
            let failed = parent | 1 << self.slot;
            store(goes_right.select(failed, parent), left_patterns, start_row);
            store(goes_right.select(parent, failed), patterns, start_row);
        }
    }
}
