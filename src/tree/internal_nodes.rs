//! Derives the records and values of internal nodes from those that a tree stores.

use super::criterion::ChildValue;
use super::{LeafValue, NodeRecord, Outputs, PreorderNode, Tree};

/// The statistics of a node whose subtree has been visited.
#[derive(Clone, Copy)]
struct NodeSummary {
    record: NodeRecord,
    /// The offset of the node's prediction in the stack of `(index, value)` entries.
    entry_offset: usize,
}

/// An internal node on the path from the root to the current node.
struct Ancestor<'a> {
    node: PreorderNode<'a>,
    /// `None` until the left subtree has been visited.
    left_child: Option<NodeSummary>,
}

impl Tree {
    /// Returns the record of every node, including its impurity.
    pub fn compute_records(&self) -> Vec<NodeRecord> {
        let mut records = vec![NodeRecord::default(); self.node_count()];
        self.for_each_postorder(|node, record, _| records[node] = record);
        records
    }

    /// Calls `visit` with each node's index, record and prediction, in postorder.
    /// The cost per node is proportional to the number of classes that occur in it.
    pub fn for_each_postorder(&self, mut visit: impl FnMut(usize, NodeRecord, LeafValue)) {
        let header = &self.header;
        let mut ancestors = Vec::<Ancestor>::new();
        // The predictions of the ancestors' visited left children, then that of the current node.
        let mut entries = Vec::new();
        let mut regression_values = Vec::new();
        for mut node in self.preorder() {
            if self.left_child(node.index).is_some() {
                ancestors.push(Ancestor { node, left_child: None });
                continue;
            }
            let mut summary =
                NodeSummary { record: NodeRecord::default(), entry_offset: entries.len() };
            loop {
                if let Some((record, value)) = node.stored {
                    entries.truncate(summary.entry_offset);
                    value.for_each_entry(|index, value| entries.push((index as u32, value)));
                    summary.record = record;
                }
                let node_entries = &entries[summary.entry_offset..];
                if header.criterion.is_classification() && !header.stores_internal_nodes {
                    summary.record.impurity =
                        header.criterion.compute_class_impurity(node_entries, &header.outputs);
                }
                let value = match (&header.outputs, node_entries) {
                    (Outputs::Classification(_), _) => LeafValue::Probabilities(node_entries),
                    (_, [(_, value)]) => LeafValue::Regression(std::slice::from_ref(value)),
                    _ => {
                        regression_values.clear();
                        regression_values.extend(node_entries.iter().map(|&(_, value)| value));
                        LeafValue::Regression(&regression_values)
                    }
                };
                visit(node.index, summary.record, value);
                let Some(Ancestor { node: parent, left_child: Some(left) }) =
                    ancestors.pop_if(|ancestor| ancestor.left_child.is_some())
                else {
                    break;
                };
                node = parent;
                summary = self.merge_children(left, summary, &mut entries);
            }
            if let Some(parent) = ancestors.last_mut() {
                parent.left_child = Some(summary);
            }
        }
    }

    /// Computes a parent from its children. Their predictions must be the last two in `entries`,
    /// and are replaced by the parent's.
    #[inline(always)]
    fn merge_children(
        &self,
        left: NodeSummary,
        right: NodeSummary,
        entries: &mut Vec<(u32, f64)>,
    ) -> NodeSummary {
        let weight = left.record.weight + right.record.weight;
        let left_fraction = left.record.weight / weight;
        let right_fraction = right.record.weight / weight;
        let mut between_impurity = 0.0;
        let mut merge_values = |left_value: f64, right_value: f64| {
            let mean = if left_value == right_value {
                left_value
            } else {
                left_fraction * left_value + right_fraction * right_value
            };
            between_impurity += self.header.criterion.compute_between_impurity(
                ChildValue { value: left_value, weight_fraction: left_fraction },
                ChildValue { value: right_value, weight_fraction: right_fraction },
                mean,
                self.header.target_unit,
            );
            mean
        };
        if let Outputs::Regression(_) = self.header.outputs {
            let (left_entries, right_entries) =
                entries[left.entry_offset..].split_at_mut(right.entry_offset - left.entry_offset);
            for ((_, left_value), (_, right_value)) in left_entries.iter_mut().zip(right_entries) {
                *left_value = merge_values(*left_value, *right_value);
            }
            entries.truncate(right.entry_offset);
        } else {
            merge_probabilities(entries, left.entry_offset, right.entry_offset, merge_values);
        }
        let within_impurity =
            left_fraction * left.record.impurity + right_fraction * right.record.impurity;
        let output_count = self.header.outputs.output_count() as f64;
        let record = NodeRecord {
            row_count: left.record.row_count.saturating_add(right.record.row_count),
            weight,
            impurity: within_impurity + between_impurity.max(0.0) / output_count,
        };
        NodeSummary { record, entry_offset: left.entry_offset }
    }
}

/// Replaces the two sparse probability vectors at `left_start..right_start` and `right_start..` of
/// `entries` by their elementwise `merge_values`.
#[inline(always)]
fn merge_probabilities(
    entries: &mut Vec<(u32, f64)>,
    left_start: usize,
    right_start: usize,
    mut merge_values: impl FnMut(f64, f64) -> f64,
) {
    const END_SENTINEL: (u32, f64) = (u32::MAX, 0.0);
    let right_end = entries.len();
    let mut left_index = left_start;
    let mut right_index = right_start;
    while left_index < right_start || right_index < right_end {
        let get_entry =
            |index: usize, end: usize| if index < end { entries[index] } else { END_SENTINEL };
        let (left_class, left_probability) = get_entry(left_index, right_start);
        let (right_class, right_probability) = get_entry(right_index, right_end);
        let class = left_class.min(right_class);
        let probability = merge_values(
            if left_class == class { left_probability } else { 0.0 },
            if right_class == class { right_probability } else { 0.0 },
        );
        entries.push((class, probability));
        left_index += usize::from(left_class == class);
        right_index += usize::from(right_class == class);
    }
    entries.drain(left_start..right_end);
}
