//! Selects the splits of a tree that are bit-sliced, and numbers their exits from left to right.
//!
//! Leaves and splits alternate unpredictably, so no pass branches on the kind of a node.

use std::hint::select_unpredictable;

use super::bitmap::BitmapOffset;
use crate::error::Result;
use crate::memory::{try_grow, try_resize};
use crate::tree::Tree;

/// A split whose left child has the exits `start..middle`, and whose right child has `middle..end`.
#[derive(Clone, Copy)]
pub(super) struct ExitRange {
    pub start: BitmapOffset,
    pub middle: BitmapOffset,
    pub end: BitmapOffset,
}

pub(super) struct TopSplit {
    pub node_index: usize,
    pub exit_range: ExitRange,
}

/// A top has up to `max_splits` splits. Each but the root has at least `min_descendants` nodes
/// below it.
#[derive(Clone, Copy)]
pub(super) struct TopLimits {
    pub min_descendants: usize,
    pub max_splits: usize,
}

#[derive(Clone, Copy, Default)]
struct SelectedSplit {
    node_index: u32,
    /// The exclusive end of the node's descendants, which are contiguous in the tree.
    descendant_end: u32,
    /// The index in [`TreeTop::spans`].
    span_index: u32,
}

/// The exits below a node.
#[derive(Clone, Copy)]
struct ExitSpan {
    start: u32,
    count: u32,
}

/// The top of the last selected tree.
#[derive(Default)]
pub(super) struct TreeTop {
    /// In breadth-first order, so that consecutive splits are independent.
    splits: Vec<SelectedSplit>,
    /// The root, and then the two children of each split.
    spans: Vec<ExitSpan>,
    /// The node index of each exit.
    pub exits: Vec<u32>,
}

impl TreeTop {
    /// Replaces the top with that of `tree`.
    pub fn select_splits(&mut self, tree: &Tree, limits: TopLimits) -> Result<()> {
        let split_count = self.list_splits(tree, limits)?;
        let TreeTop { splits, spans, exits } = self;
        spans.clear();
        try_resize(spans, 2 * split_count + 1, ExitSpan { start: 0, count: 1 })?;
        exits.clear();
        try_resize(exits, split_count + 1, 0)?;
        let splits = splits[..split_count].iter().enumerate();
        for (index, split) in splits.clone().rev() {
            spans[split.span_index as usize].count =
                spans[2 * index + 1].count + spans[2 * index + 2].count;
        }
        for (index, split) in splits {
            let start = spans[split.span_index as usize].start;
            let middle = start + spans[2 * index + 1].count;
            spans[2 * index + 1].start = start;
            spans[2 * index + 2].start = middle;
            // A child that is a split of the top is overwritten by its first exit.
            let left =
                split.node_index + tree.nodes()[split.node_index as usize].left_offset() as u32;
            exits[start as usize] = left;
            exits[middle as usize] = left + 1;
        }
        Ok(())
    }

    /// Writes the selected splits to the start of `self.splits`, and returns their count.
    fn list_splits(&mut self, tree: &Tree, limits: TopLimits) -> Result<usize> {
        let nodes = tree.nodes();
        let max_splits = limits.max_splits.min(nodes.len() / 2);
        let min_descendants = limits.min_descendants.max(1);
        let splits = &mut self.splits;
        try_grow(splits, max_splits + 2, SelectedSplit::default())?;
        splits[0] = SelectedSplit { descendant_end: nodes.len() as u32, ..Default::default() };
        let mut split_count = 1;
        let mut index = 0;
        while index < split_count && split_count < max_splits {
            let node_index = splits[index].node_index as usize;
            let end = splits[index].descendant_end as usize;
            let left = node_index + nodes[node_index].left_offset();
            let right = &nodes[left + 1];
            let middle = select_unpredictable(right.is_leaf(), end, left + 1 + right.left_offset());
            for (side, descendants) in [left + 2..middle, middle..end].into_iter().enumerate() {
                splits[split_count] = SelectedSplit {
                    node_index: (left + side) as u32,
                    descendant_end: descendants.end as u32,
                    span_index: (2 * index + 1 + side) as u32,
                };
                split_count += usize::from(descendants.len() >= min_descendants);
            }
            index += 1;
        }
        Ok(split_count.min(max_splits))
    }

    /// The splits in breadth-first order.
    #[inline]
    pub fn iter_splits(&self) -> impl Iterator<Item = TopSplit> {
        self.splits.iter().zip(self.spans[1..].as_chunks().0).map(|(split, [left, right])| {
            TopSplit {
                node_index: split.node_index as usize,
                exit_range: ExitRange {
                    start: BitmapOffset::from_index(left.start as usize),
                    middle: BitmapOffset::from_index(right.start as usize),
                    end: BitmapOffset::from_index((right.start + right.count) as usize),
                },
            }
        })
    }
}
