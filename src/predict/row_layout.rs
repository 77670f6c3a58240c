//! Selects the fastest copy of a batch's rows that routes them exactly in a tree.

use std::sync::Arc;

use super::row_batch::RowBatch;
use crate::tree::Tree;

/// Each variant is named after its [`super::feature_value::FeatureValue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum RowLayout {
    F32,
    InterleavedF32,
    F32Pair,
    NumericF64,
    F64,
}

impl RowBatch {
    /// The layout that `tree` reads. The batch must have been loaded for a model with this tree.
    pub(super) fn select_layout(&self, tree: &Tree) -> RowLayout {
        // Without `f64_rows`, the tree is not read, which might miss the cache.
        let reads_f32 = !self.f64_rows.is_filled || tree.has_only_f32_splits();
        if reads_f32 && self.f32_rows.is_filled {
            RowLayout::F32
        } else if reads_f32 && self.sparse_block.is_filled {
            RowLayout::InterleavedF32
        } else if reads_f32 && self.f32_pair_rows.is_filled {
            RowLayout::F32Pair
        } else if tree.has_only_numeric_splits() && !self.has_missing {
            RowLayout::NumericF64
        } else {
            RowLayout::F64
        }
    }

    /// Splits `trees` into runs that read the same layout.
    pub(super) fn group_by_layout<'a>(
        &self,
        trees: &'a [Arc<Tree>],
    ) -> impl Iterator<Item = &'a [Arc<Tree>]> {
        trees.chunk_by(|tree, next_tree| self.select_layout(tree) == self.select_layout(next_tree))
    }
}
