//! Copies of a tree with the same structure but different splits or node values.

use std::collections::HashMap;

use super::{Criterion, LeafValue, Outputs, Split, SplitRule, Tree, TreeHeader, TreeWriter};
use crate::error::{Result, ensure};

/// A mapping of category codes and class indices, which aligns trees from different fits.
pub struct Recoding {
    /// By categorical feature, the new code of each category. Other features are unchanged.
    pub category_maps: HashMap<usize, Vec<u32>>,
    /// The new index of each class, counted across all outputs. Empty for a regressor.
    pub class_map: Vec<u32>,
    /// The outputs of the recoded tree.
    pub outputs: Outputs,
}

impl Tree {
    /// Returns a copy for rows with `feature_count` features, with `map_split` applied to each
    /// split.
    pub fn map_splits(
        &self,
        feature_count: usize,
        map_split: impl FnMut(&mut Split) -> Result<()>,
    ) -> Result<Tree> {
        let header = TreeHeader { feature_count, ..self.header.clone() };
        self.map_nodes(header, map_split, |_, value, _: &mut ()| value)
    }

    /// Returns a single-output regression tree with the same splits. `map_leaf` computes each
    /// leaf's new value from its node index and its current value.
    pub fn map_leaves(&self, mut map_leaf: impl FnMut(usize, LeafValue) -> f64) -> Result<Tree> {
        let header = TreeHeader {
            outputs: Outputs::Regression(1),
            criterion: Criterion::SquaredError,
            stores_internal_nodes: false,
            ..self.header.clone()
        };
        self.map_nodes(
            header,
            |_| Ok(()),
            |node_index, value, buffer: &mut [f64; 1]| {
                *buffer = [map_leaf(node_index, value)];
                LeafValue::Regression(buffer)
            },
        )
    }

    /// Returns a copy of a regression tree, with each stored value divided by `divisor`.
    pub fn divide_values(&self, divisor: f64) -> Result<Tree> {
        self.map_nodes(
            self.header.clone(),
            |_| Ok(()),
            |_, value, quotients: &mut Vec<f64>| {
                let LeafValue::Regression(values) = value else { return value };
                quotients.clear();
                quotients.extend(values.iter().map(|value| value / divisor));
                LeafValue::Regression(quotients)
            },
        )
    }

    /// Returns a copy with `recoding` applied. A category that the tree has not seen follows the
    /// missing values, and a class that it has not seen has probability zero.
    pub fn recode_features(&self, recoding: &Recoding) -> Result<Tree> {
        let Recoding { category_maps, class_map, outputs } = recoding;
        let is_compatible = match (&self.header.outputs, outputs) {
            (Outputs::Classification(_), Outputs::Classification(_)) => {
                class_map.len() == self.header.outputs.prediction_len()
                    && class_map.is_sorted_by(|a, b| a < b)
                    && class_map.iter().all(|&class| (class as usize) < outputs.prediction_len())
            }
            (old_outputs, new_outputs) => old_outputs == new_outputs,
        };
        ensure!(
            is_compatible,
            "cannot recode outputs {:?} to {outputs:?} with a class_map of {} entries",
            self.header.outputs,
            class_map.len()
        );
        let header = TreeHeader { outputs: outputs.clone(), ..self.header.clone() };
        let map_split = |split: &mut Split| {
            if let SplitRule::Categories { non_default_categories, default_categories } =
                &mut split.rule
                && let Some(category_map) = category_maps.get(&split.feature)
            {
                remap_categories(non_default_categories, category_map)?;
                remap_categories(default_categories, category_map)?;
            }
            Ok(())
        };
        self.map_nodes(header, map_split, |_, value, probabilities: &mut Vec<(u32, f64)>| {
            if let LeafValue::Regression(_) = value {
                return value;
            }
            probabilities.clear();
            value.for_each_entry(|class, probability| {
                probabilities.push((class_map[class], probability))
            });
            LeafValue::Probabilities(probabilities)
        })
    }

    /// Copies the nodes into a tree with `header`. `map_value` is called for each node whose value
    /// that tree stores, and can return a value that borrows from its reusable `Buffer`.
    fn map_nodes<Buffer: Default>(
        &self,
        header: TreeHeader,
        mut map_split: impl FnMut(&mut Split) -> Result<()>,
        mut map_value: impl for<'a> FnMut(usize, LeafValue<'a>, &'a mut Buffer) -> LeafValue<'a>,
    ) -> Result<Tree> {
        let stores_internal_nodes = header.stores_internal_nodes;
        let mut writer = TreeWriter::new(header);
        let mut buffer = Buffer::default();
        for node in self.preorder() {
            let split = self.split(node.index);
            let stored = node
                .stored
                .filter(|_| split.is_none() || stores_internal_nodes)
                .map(|(record, value)| (record, map_value(node.index, value, &mut buffer)));
            if let Some(mut split) = split {
                map_split(&mut split)?;
                writer.write_split(&split, stored);
            } else {
                let (record, value) = stored.expect("every leaf has a record and a value");
                writer.write_leaf(record, value);
            }
        }
        writer.try_finish()
    }
}

fn remap_categories(categories: &mut [u32], category_map: &[u32]) -> Result<()> {
    for category in categories.iter_mut() {
        ensure!(
            (*category as usize) < category_map.len(),
            "a split tests category {category}, but its feature has only {} categories",
            category_map.len()
        );
        *category = category_map[*category as usize];
    }
    categories.sort_unstable();
    Ok(())
}
