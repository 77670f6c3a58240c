//! The splits of a tree without its values, and the leaf of each training row.

use crate::data::RankedFeatures;
use crate::error::Result;
use crate::memory::{try_collect, try_zeroed};
use crate::parallel::Job;
use crate::tree::{Split, Tree};

/// An internal node.
pub(crate) struct ShapeSplit {
    pub split: Split,
    /// The right child has the next index.
    pub left_child: usize,
}

/// The structure of a tree. A parent precedes its children.
pub(crate) struct TreeShape {
    /// Indexed by node. A leaf is `None`.
    pub splits: Vec<Option<ShapeSplit>>,
}

impl TreeShape {
    pub(super) fn from_root() -> TreeShape {
        TreeShape { splits: vec![None] }
    }

    /// Returns the shape of `tree`, and writes the leaf of every row of `features` to `row_nodes`.
    pub fn from_tree(
        tree: &Tree,
        features: &RankedFeatures,
        row_nodes: &mut [u32],
        job: &Job,
    ) -> Result<TreeShape> {
        let mut rows = try_collect(0..features.row_count() as u32)?;
        let mut right_rows = try_zeroed(rows.len())?;
        let mut stack = vec![(0, &mut rows[..])];
        while let Some((node, rows)) = stack.pop() {
            job.check_cancelled()?;
            let Some(left_child) = tree.left_child(node) else {
                rows.iter().for_each(|&row| row_nodes[row as usize] = node as u32);
                continue;
            };
            let column = &features.columns[tree.split_feature(node)];
            let packed_node = &tree.nodes()[node];
            let mut left_count = 0;
            for index in 0..rows.len() {
                let row = rows[index];
                let goes_right = tree.goes_right(packed_node, column.value(column.ranks.get(row)));
                rows[left_count] = row;
                right_rows[index - left_count] = row;
                left_count += usize::from(!goes_right);
            }
            let (left, right) = rows.split_at_mut(left_count);
            right.copy_from_slice(&right_rows[..right.len()]);
            stack.extend([(left_child + 1, right), (left_child, left)]);
        }
        let splits = (0..tree.node_count()).map(|node| {
            Some(ShapeSplit { split: tree.split(node)?, left_child: tree.left_child(node)? })
        });
        Ok(TreeShape { splits: try_collect(splits)? })
    }

    pub fn node_count(&self) -> usize {
        self.splits.len()
    }

    /// Gives `leaf` two children, and returns the left one.
    pub(super) fn split_leaf(&mut self, leaf: usize, split: Split) -> usize {
        let left_child = self.splits.len();
        self.splits[leaf] = Some(ShapeSplit { split, left_child });
        self.splits.extend([None, None]);
        left_child
    }
}
