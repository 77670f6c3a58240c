//! The impurity decreases of a tree whose impurity is a variance.
//!
//! The squared error is the variance of the targets, and the Gini impurity that of the one-hot
//! labels. A split then decreases the weighted impurity by `w_left w_right / w` times the squared
//! distance between its children's means. So no node needs an impurity or a sparse vector.

use crate::tree::{Criterion, Tree};

/// The training weight and the mean prediction of a subtree, padded with zeros.
#[derive(Clone, Copy)]
struct SubtreeMean<const LEN: usize> {
    weight: f64,
    /// In the tree's target unit.
    mean: [f64; LEN],
}

/// A split on the path from the root to the current node.
struct Ancestor {
    node: usize,
    is_left_child_complete: bool,
}

/// Calls `visit` with each split of `tree` and its decrease in weighted impurity. Returns false
/// without calling it unless the decreases follow from at most 32 means per leaf. Beyond that, the
/// sparse vectors of [`Tree::for_each_postorder`] are faster.
pub(super) fn visit_variance_decreases(tree: &Tree, visit: impl FnMut(usize, f64)) -> bool {
    let header = tree.header();
    let is_variance = match header.criterion {
        Criterion::Gini | Criterion::SquaredError | Criterion::LogRank => true,
        Criterion::Entropy | Criterion::AbsoluteError | Criterion::Poisson => false,
    };
    if !is_variance || header.stores_internal_nodes {
        return false;
    }
    match header.outputs.prediction_len() {
        1 => merge_leaves::<1>(tree, visit),
        2 => merge_leaves::<2>(tree, visit),
        3..=8 => merge_leaves::<8>(tree, visit),
        9..=16 => merge_leaves::<16>(tree, visit),
        17..=32 => merge_leaves::<32>(tree, visit),
        _ => return false,
    }
    true
}

/// Merges the subtrees in postorder. A prediction must have at most `LEN` entries.
#[inline(never)]
fn merge_leaves<const LEN: usize>(tree: &Tree, mut visit: impl FnMut(usize, f64)) {
    let header = tree.header();
    let output_weight = 1.0 / header.outputs.output_count() as f64;
    let mut ancestors = Vec::new();
    // The complete left children of the ancestors.
    let mut left_children = Vec::<SubtreeMean<LEN>>::new();
    for node in tree.preorder() {
        let Some((record, value)) = node.stored else {
            ancestors.push(Ancestor { node: node.index, is_left_child_complete: false });
            continue;
        };
        let mut subtree = SubtreeMean { weight: record.weight, mean: [0.0; LEN] };
        value.for_each_entry(|index, entry| subtree.mean[index] = entry / header.target_unit);
        while let Some(parent) = ancestors.last_mut() {
            if !parent.is_left_child_complete {
                parent.is_left_child_complete = true;
                left_children.push(subtree);
                break;
            }
            let left = left_children.last().expect("the left child is complete");
            visit(parent.node, subtree.merge_left_sibling(left) * output_weight);
            left_children.pop();
            ancestors.pop();
        }
    }
}

impl<const LEN: usize> SubtreeMean<LEN> {
    /// Replaces a right child with its parent, and returns the decrease in weighted variance.
    #[inline(always)]
    fn merge_left_sibling(&mut self, left: &SubtreeMean<LEN>) -> f64 {
        // Independent sums, so that the loop is vectorized.
        const SUM_COUNT: usize = 4;
        let right_weight = self.weight;
        self.weight += left.weight;
        let left_fraction = if self.weight > 0.0 { left.weight / self.weight } else { 0.0 };
        let mut squared_distances = [0.0; SUM_COUNT];
        for index in 0..LEN {
            let difference = left.mean[index] - self.mean[index];
            self.mean[index] += left_fraction * difference;
            squared_distances[index % SUM_COUNT] += difference * difference;
        }
        left_fraction * right_weight * squared_distances[..LEN.min(SUM_COUNT)].iter().sum::<f64>()
    }
}
