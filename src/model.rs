//! A fitted model: trees, and the aggregation of their predictions.

use std::ops::Range;
use std::sync::Arc;

use crate::compiled::{BitslicedTrees, CompiledCache, FlatTrees, TreeSizes};
use crate::error::{Result, ensure};
use crate::tree::{Outputs, Tree};

/// How the trees' predictions are combined.
#[derive(Debug, Clone, PartialEq)]
pub enum Aggregation {
    /// The mean over all trees.
    Mean,
    /// Boosting with this baseline. Each tree predicts one value, and tree `i` adds it to output
    /// `i % baseline.len()`.
    Sum(Vec<f64>),
}

/// One or more trees with the same features and outputs.
#[derive(Debug, Clone)]
pub struct Model {
    trees: Vec<Arc<Tree>>,
    aggregation: Aggregation,
    prediction_len: usize,
    requirements: PredictionRequirements,
    compiled: Arc<CompiledForms>,
}

#[derive(Debug, Default)]
struct CompiledForms {
    flat_trees: CompiledCache<FlatTrees>,
    bitsliced_trees: CompiledCache<BitslicedTrees>,
}

/// Properties of all trees together, which determine the prediction method and its buffers.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct PredictionRequirements {
    /// Whether any tree has only `f32` thresholds.
    pub needs_f32: bool,
    /// Whether any tree has `f64` thresholds or categorical splits.
    pub needs_f64: bool,
    /// Whether any tree divides a row with a missing value between both children.
    pub splits_missing_fractionally: bool,
    /// Whether every class probability in a leaf is in `[0, 1]`.
    pub has_unit_probabilities: bool,
    pub node_count: usize,
    /// The number of predictions that the trees store. A pure leaf has none.
    pub stored_value_count: usize,
}

impl Model {
    /// Validates that `trees` are compatible with each other and with `aggregation`.
    pub fn new(trees: Vec<Arc<Tree>>, aggregation: Aggregation) -> Result<Model> {
        ensure!(!trees.is_empty(), "a model needs at least one tree, got 0");
        let first_header = trees[0].header();
        for (index, header) in trees.iter().map(|tree| tree.header()).enumerate() {
            ensure!(
                header.feature_count == first_header.feature_count,
                "tree {index} has {} features, but tree 0 has {}",
                header.feature_count,
                first_header.feature_count
            );
            ensure!(
                header.outputs == first_header.outputs,
                "tree {index} has outputs {:?}, but tree 0 has {:?}",
                header.outputs,
                first_header.outputs
            );
        }
        if let Aggregation::Sum(baseline) = &aggregation {
            ensure!(
                !baseline.is_empty() && trees.len().is_multiple_of(baseline.len()),
                "the tree count {} is not a multiple of the baseline length {}",
                trees.len(),
                baseline.len()
            );
            ensure!(
                first_header.outputs == Outputs::Regression(1),
                "boosted trees must have one regression output, got {:?}",
                first_header.outputs
            );
        }
        let mut requirements =
            PredictionRequirements { has_unit_probabilities: true, ..Default::default() };
        for tree in &trees {
            requirements.needs_f32 |= tree.has_only_f32_splits();
            requirements.needs_f64 |= !tree.has_only_f32_splits();
            requirements.splits_missing_fractionally |= tree.header().splits_missing_fractionally;
            requirements.has_unit_probabilities &= tree.has_unit_probabilities();
            requirements.stored_value_count += tree.values().count_values();
            requirements.node_count += tree.node_count();
        }
        let prediction_len = match &aggregation {
            Aggregation::Mean => first_header.outputs.prediction_len(),
            Aggregation::Sum(baseline) => baseline.len(),
        };
        Ok(Model { trees, aggregation, prediction_len, requirements, compiled: Arc::default() })
    }

    /// The trees as compiled for a few rows.
    pub(crate) fn flat_trees(&self) -> &CompiledCache<FlatTrees> {
        &self.compiled.flat_trees
    }

    /// The trees as compiled for many rows.
    pub(crate) fn bitsliced_trees(&self) -> &CompiledCache<BitslicedTrees> {
        &self.compiled.bitsliced_trees
    }

    pub(crate) fn get_tree_sizes(&self) -> TreeSizes {
        let PredictionRequirements { node_count, stored_value_count, .. } = self.requirements;
        TreeSizes { tree_count: self.trees.len(), node_count, stored_value_count }
    }

    pub(crate) fn requirements(&self) -> PredictionRequirements {
        self.requirements
    }

    /// The trees, in the order in which they are summed.
    pub fn trees(&self) -> &[Arc<Tree>] {
        &self.trees
    }

    /// How the trees' predictions are combined.
    pub fn aggregation(&self) -> &Aggregation {
        &self.aggregation
    }

    /// The number of input features.
    pub fn feature_count(&self) -> usize {
        self.trees[0].header().feature_count
    }

    /// The shape of one tree's prediction.
    pub fn outputs(&self) -> &Outputs {
        &self.trees[0].header().outputs
    }

    /// The number of values that the model predicts per row.
    pub fn prediction_len(&self) -> usize {
        self.prediction_len
    }

    /// The range of the model's prediction that the tree at `tree_index` adds to.
    #[inline]
    pub fn prediction_range(&self, tree_index: usize) -> Range<usize> {
        match &self.aggregation {
            Aggregation::Mean => 0..self.prediction_len,
            Aggregation::Sum(baseline) if baseline.len() == 1 => 0..1,
            Aggregation::Sum(baseline) => {
                let output = tree_index % baseline.len();
                output..output + 1
            }
        }
    }

    /// The initial values of the sums over trees.
    pub fn baseline(&self) -> Vec<f64> {
        match &self.aggregation {
            Aggregation::Mean => vec![0.0; self.prediction_len()],
            Aggregation::Sum(baseline) => baseline.clone(),
        }
    }

    /// The divisor of the sums over all trees.
    pub fn divisor(&self) -> f64 {
        if self.aggregation == Aggregation::Mean { self.trees.len() as f64 } else { 1.0 }
    }
}
