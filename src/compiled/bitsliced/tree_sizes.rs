//! Decides how much of each tree is bit-sliced, and when compiling pays.

/// Up to this mean number of splits, evaluating whole trees is faster than traversing a part.
const MAX_WHOLE_TREE_SPLITS: usize = 1024;
/// If more splits than this would be compiled, which take about 10 MB, only small trees stay whole.
const MAX_WHOLE_MODEL_SPLITS: usize = 1 << 18;
/// The mean number of splits up to which a tree is small.
const MAX_SMALL_TREE_SPLITS: usize = 256;
/// Leaves are mostly pure if there is at most one stored value per this many nodes.
const MIN_NODES_PER_IMPURE_LEAF: usize = 16;
/// A split in the top of a large tree has at least this fraction of the tree below it. Fractions
/// from 1/24 to 1/80 are about as fast, and a smaller top compiles sooner.
const TOP_DIVISOR: usize = 32;
/// Compiling a split takes about as long as this many rows save in its tree.
const BREAK_EVEN_ROWS_PER_SPLIT: usize = 8;
/// The same for the top of a large tree: about 15 µs, of which each row saves 8 ns on AVX2.
const TOP_BREAK_EVEN_ROWS: usize = 2048;

/// The totals over a model's trees.
#[derive(Clone, Copy)]
pub(crate) struct TreeSizes {
    pub tree_count: usize,
    pub node_count: usize,
    pub stored_value_count: usize,
}

impl TreeSizes {
    /// Whether all splits are compiled.
    pub fn keeps_whole_trees(self) -> bool {
        let small_splits = MAX_SMALL_TREE_SPLITS * self.tree_count;
        // Large pure leaves are near the root, and adding one is fast without dense values.
        let max_splits = if MIN_NODES_PER_IMPURE_LEAF * self.stored_value_count <= self.node_count {
            small_splits
        } else {
            MAX_WHOLE_MODEL_SPLITS.clamp(small_splits, MAX_WHOLE_TREE_SPLITS * self.tree_count)
        };
        self.node_count / 2 <= max_splits
    }

    pub(super) fn select_top_divisor(self) -> Option<usize> {
        (!self.keeps_whole_trees()).then_some(TOP_DIVISOR)
    }

    /// The number of rows whose savings pay for compiling.
    pub fn estimate_break_even_rows(self) -> usize {
        if self.keeps_whole_trees() {
            BREAK_EVEN_ROWS_PER_SPLIT * (self.node_count / self.tree_count / 2)
        } else {
            TOP_BREAK_EVEN_ROWS
        }
    }
}
