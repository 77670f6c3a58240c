//! Minimal cost-complexity pruning (Breiman et al. 1984).

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{LeafValue, NodeRecord, Tree, TreeWriter};
use crate::error::Result;
use crate::memory::{try_filled, try_with_capacity};
use crate::parallel::Job;

/// A connected group of splits that are all pruned at the same `ccp_alpha`.
#[derive(Clone, Copy, PartialEq)]
struct PruningStep {
    /// The increase in the tree's weighted mean leaf impurity.
    impurity_increase: f64,
    removed_leaf_count: f64,
    /// The root of the group, which becomes a leaf.
    node: usize,
}

impl PruningStep {
    /// The effective alpha: the impurity increase per removed leaf.
    fn alpha(&self) -> f64 {
        self.impurity_increase / self.removed_leaf_count
    }
}

impl Eq for PruningStep {}

impl PartialOrd for PruningStep {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for PruningStep {
    fn cmp(&self, other: &Self) -> Ordering {
        self.alpha().total_cmp(&other.alpha()).then(other.node.cmp(&self.node))
    }
}

/// Converts an impurity from the tree's target unit. It may overflow, so it is the last operation.
fn unscale_impurity(tree: &Tree, impurity: f64) -> f64 {
    tree.header().criterion.unscale_impurity(impurity, tree.header().target_unit)
}

/// Returns the pruning steps by ascending alpha, and the weighted mean leaf impurity of the
/// unpruned tree, both in the tree's target unit.
///
/// A split's effective alpha is the mean gain of itself and its descendants that are not pruned
/// earlier. So each split, bottom-up, absorbs the steps below it with a greater or equal alpha.
/// Merging the smaller heap into the larger one takes O(n log² n) time at any depth.
fn compute_pruning_steps(tree: &Tree, job: &Job) -> Result<(Vec<PruningStep>, f64)> {
    let mut records = try_filled(NodeRecord::default(), tree.node_count())?;
    tree.for_each_postorder(|node, record, _| records[node] = record);
    let compute_risk =
        |node: usize| records[node].weight / records[0].weight * records[node].impurity;
    let mut subtree_steps = try_filled(BinaryHeap::<PruningStep>::new(), tree.node_count())?;
    let mut leaf_impurity = 0.0;
    for node in (0..tree.node_count()).rev() {
        let Some(left) = tree.left_child(node) else {
            leaf_impurity += compute_risk(node);
            continue;
        };
        let mut steps = std::mem::take(&mut subtree_steps[left]);
        let mut sibling_steps = std::mem::take(&mut subtree_steps[left + 1]);
        job.check_cancelled()?;
        if steps.len() < sibling_steps.len() {
            std::mem::swap(&mut steps, &mut sibling_steps);
        }
        steps.try_reserve(sibling_steps.len() + 1)?;
        steps.append(&mut sibling_steps);
        let gain = compute_risk(node) - compute_risk(left) - compute_risk(left + 1);
        let mut step =
            PruningStep { impurity_increase: gain.max(0.0), removed_leaf_count: 1.0, node };
        while let Some(descendant_step) = steps.peek()
            && descendant_step.alpha() >= step.alpha()
        {
            step.impurity_increase += descendant_step.impurity_increase;
            step.removed_leaf_count += descendant_step.removed_leaf_count;
            steps.pop();
        }
        steps.push(step);
        subtree_steps[node] = steps;
    }
    let mut steps = subtree_steps.swap_remove(0).into_vec();
    steps.sort_unstable();
    Ok((steps, leaf_impurity))
}

/// Returns each alpha at which the optimal subtree changes, with that subtree's mean leaf impurity.
pub fn compute_pruning_path(tree: &Tree, job: &Job) -> Result<Vec<(f64, f64)>> {
    let (steps, mut impurity) = compute_pruning_steps(tree, job)?;
    let mut path = try_with_capacity(steps.len() + 1)?;
    path.push((unscale_impurity(tree, 0.0), unscale_impurity(tree, impurity)));
    for step in steps {
        impurity += step.impurity_increase;
        path.push((unscale_impurity(tree, step.alpha()), unscale_impurity(tree, impurity)));
    }
    Ok(path)
}

/// Returns the smallest subtree that minimizes the mean leaf impurity plus `alpha` per leaf.
pub(crate) fn prune_tree(tree: &Tree, alpha: f64, job: &Job) -> Result<Tree> {
    let header = tree.header();
    let is_collapsed = mark_collapsed_nodes(tree, alpha, job)?;
    let retained_nodes = list_retained_nodes(tree, &is_collapsed)?;
    let mut is_stored = try_filled(false, tree.node_count())?;
    for &node in &retained_nodes {
        is_stored[node] =
            header.stores_internal_nodes || is_collapsed[node] || tree.left_child(node).is_none();
    }
    let stored_nodes = collect_stored_nodes(tree, &is_stored, job)?;
    let mut writer = TreeWriter::new(header.clone());
    let mut regression_values = Vec::new();
    for node in retained_nodes {
        job.check_cancelled()?;
        let stored = stored_nodes[node].as_ref().map(|StoredNode { record, entries }| {
            if header.criterion.is_classification() {
                let impurity = if header.stores_internal_nodes { record.impurity } else { 0.0 };
                (NodeRecord { impurity, ..*record }, LeafValue::Probabilities(entries))
            } else {
                regression_values.clear();
                regression_values.extend(entries.iter().map(|&(_, value)| value));
                (*record, LeafValue::Regression(&regression_values))
            }
        });
        if let Some(split) = tree.split(node).filter(|_| !is_collapsed[node]) {
            writer.write_split(&split, stored);
        } else {
            let (record, value) = stored.expect("every retained leaf has a record and a value");
            writer.write_leaf(record, value);
        }
    }
    writer.try_finish()
}

/// Returns, for each node, whether it is the root of a pruning step at or below `alpha`.
fn mark_collapsed_nodes(tree: &Tree, alpha: f64, job: &Job) -> Result<Vec<bool>> {
    let mut is_collapsed = try_filled(false, tree.node_count())?;
    let (steps, _) = compute_pruning_steps(tree, job)?;
    for step in steps.iter().take_while(|step| unscale_impurity(tree, step.alpha()) <= alpha) {
        is_collapsed[step.node] = true;
    }
    Ok(is_collapsed)
}

/// Returns the nodes without a collapsed ancestor, in preorder.
fn list_retained_nodes(tree: &Tree, is_collapsed: &[bool]) -> Result<Vec<usize>> {
    let mut retained_nodes = try_with_capacity(tree.node_count())?;
    let mut stack = vec![0];
    while let Some(node) = stack.pop() {
        retained_nodes.push(node);
        if let Some(left) = tree.left_child(node)
            && !is_collapsed[node]
        {
            stack.extend([left + 1, left]);
        }
    }
    Ok(retained_nodes)
}

/// An owned copy of a node's record and prediction.
#[derive(Clone)]
struct StoredNode {
    record: NodeRecord,
    entries: Vec<(u32, f64)>,
}

/// Copies the record and prediction of each node for which `is_stored` is true.
fn collect_stored_nodes(
    tree: &Tree,
    is_stored: &[bool],
    job: &Job,
) -> Result<Vec<Option<StoredNode>>> {
    let mut stored_nodes = try_filled(None, tree.node_count())?;
    let mut store_node = |node: usize, record: NodeRecord, value: LeafValue| -> Result<()> {
        job.check_cancelled()?;
        let mut entry_count = 0;
        value.for_each_entry(|_, _| entry_count += 1);
        let mut entries = try_with_capacity(entry_count)?;
        value.for_each_entry(|index, value| entries.push((index as u32, value)));
        stored_nodes[node] = Some(StoredNode { record, entries });
        Ok(())
    };
    let mut status = Ok(());
    tree.for_each_postorder(|node, record, value| {
        if is_stored[node] && status.is_ok() {
            status = store_node(node, record, value);
        }
    });
    status?;
    Ok(stored_nodes)
}
