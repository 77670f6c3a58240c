//! Imports trees from another library's node arrays.

use std::collections::HashMap;
use std::sync::Arc;

use ndarray::{ArrayView1, ArrayView2};
use numpy::PyReadonlyArray1;
use numpy::prelude::*;
use pyo3::prelude::*;

use crate::data::{MAX_CLASSES, MAX_FEATURES};
use crate::error::{Result, ensure};
use crate::memory::{try_from_iter, try_zeroed};
use crate::model::{Aggregation, Model};
use crate::python::handles::PyModel;
use crate::python::job::run_job;
use crate::rng::RngKey;
use crate::tree::{LeafValue, NodeRecord, Outputs, Split, SplitRule, Tree, TreeHeader, TreeWriter};

/// The attributes of `_nodes.ImportedTree`.
#[derive(FromPyObject)]
pub(crate) struct ImportedTree<'py> {
    /// Identifies the tree within its forest.
    key: u64,
    n_features: usize,
    class_counts: Option<Vec<usize>>,
    criterion: String,
    /// Whether internal nodes' values and impurities cannot be derived from their children.
    stores_internal_nodes: bool,
    /// Whether a value is cast to `float32` before it is compared with a threshold.
    casts_to_float32: bool,
    left: PyReadonlyArray1<'py, i64>,
    right: PyReadonlyArray1<'py, i64>,
    feature: PyReadonlyArray1<'py, i64>,
    threshold: PyReadonlyArray1<'py, f64>,
    missing_left: PyReadonlyArray1<'py, bool>,
    row_count: PyReadonlyArray1<'py, i64>,
    weight: PyReadonlyArray1<'py, f64>,
    impurity: PyReadonlyArray1<'py, f64>,
    value: numpy::PyReadonlyArray2<'py, f64>,
    /// For each categorical split, the ascending categories that take the non-default direction.
    categories: HashMap<usize, Vec<u32>>,
}

/// The arrays of an [`ImportedTree`] with valid shapes, which any thread may read.
struct TreeView<'a> {
    header: TreeHeader,
    casts_to_float32: bool,
    left: ArrayView1<'a, i64>,
    right: ArrayView1<'a, i64>,
    feature: ArrayView1<'a, i64>,
    threshold: ArrayView1<'a, f64>,
    missing_left: ArrayView1<'a, bool>,
    row_count: ArrayView1<'a, i64>,
    weight: ArrayView1<'a, f64>,
    impurity: ArrayView1<'a, f64>,
    value: ArrayView2<'a, f64>,
    categories: &'a HashMap<usize, Vec<u32>>,
}

/// Builds the mean of `trees`, in which a value goes left if it is at most the threshold.
#[pyfunction]
pub(crate) fn import_trees(
    py: Python,
    trees: Vec<ImportedTree>,
    thread_count: usize,
) -> PyResult<PyModel> {
    let views = trees.iter().map(ImportedTree::create_view).collect::<Result<Vec<_>>>()?;
    let trees =
        run_job(py, thread_count, |job| job.map(views, |view| view.to_tree().map(Arc::new)))?;
    Ok(PyModel(Model::new(trees, Aggregation::Mean)?))
}

/// Returns a model in which tree `i` of `model` adds to output `i % baseline.len()` of `baseline`.
#[pyfunction]
pub(crate) fn build_additive_model(model: &PyModel, baseline: Vec<f64>) -> PyResult<PyModel> {
    Ok(PyModel(sum_trees(&model.0, baseline)?))
}

fn sum_trees(model: &Model, baseline: Vec<f64>) -> Result<Model> {
    ensure!(
        baseline.iter().all(|value| value.is_finite()),
        "the baseline {baseline:?} has a non-finite value"
    );
    Model::new(try_from_iter(model.trees().iter().cloned())?, Aggregation::Sum(baseline))
}

impl ImportedTree<'_> {
    fn create_view(&self) -> Result<TreeView<'_>> {
        let output_count = self.value.shape()[1];
        let class_counts = self.class_counts.clone();
        let header = TreeHeader {
            key: RngKey(self.key),
            feature_count: self.n_features,
            outputs: class_counts
                .map_or(Outputs::Regression(output_count), Outputs::Classification),
            criterion: self.criterion.parse()?,
            splits_missing_fractionally: false,
            stores_internal_nodes: self.stores_internal_nodes,
            weight_unit: 1.0,
            target_unit: 1.0,
        };
        self.validate_shapes(&header)?;
        Ok(TreeView {
            header,
            casts_to_float32: self.casts_to_float32,
            left: self.left.as_array(),
            right: self.right.as_array(),
            feature: self.feature.as_array(),
            threshold: self.threshold.as_array(),
            missing_left: self.missing_left.as_array(),
            row_count: self.row_count.as_array(),
            weight: self.weight.as_array(),
            impurity: self.impurity.as_array(),
            value: self.value.as_array(),
            categories: &self.categories,
        })
    }

    /// Checks that the array shapes agree with each other and with `header`.
    fn validate_shapes(&self, header: &TreeHeader) -> Result<()> {
        let node_count = self.left.len();
        let lengths = [
            ("right", self.right.len()),
            ("feature", self.feature.len()),
            ("threshold", self.threshold.len()),
            ("missing_left", self.missing_left.len()),
            ("row_count", self.row_count.len()),
            ("weight", self.weight.len()),
            ("impurity", self.impurity.len()),
            ("value", self.value.shape()[0]),
        ];
        for (name, len) in lengths {
            ensure!(
                len == node_count,
                "tree array {name} has {len} entries, expected {node_count}"
            );
        }
        let feature_count = header.feature_count;
        ensure!(
            (1..=MAX_FEATURES).contains(&feature_count),
            "n_features must be in 1..={MAX_FEATURES}, got {feature_count}"
        );
        let is_classification = header.criterion.is_classification();
        ensure!(
            is_classification == self.class_counts.is_some(),
            "criterion {:?} does not match class_counts={:?}",
            self.criterion,
            self.class_counts
        );
        let output_count = header.outputs.prediction_len();
        let column_count = self.value.shape()[1];
        ensure!(output_count > 0, "tree array value has no columns");
        ensure!(
            column_count == output_count,
            "tree array value has {column_count} columns, expected {output_count}"
        );
        ensure!(
            !is_classification || output_count <= MAX_CLASSES,
            "the tree has {output_count} classes; the limit is {MAX_CLASSES}"
        );
        Ok(())
    }
}

impl TreeView<'_> {
    /// Validates and converts the split of the internal `node`.
    fn read_split(&self, node: usize) -> Result<Split> {
        let feature = self.feature[node];
        ensure!(
            (feature as usize) < self.header.feature_count,
            "node {node} splits on feature {feature}, but n_features={}",
            self.header.feature_count
        );
        let rule = if let Some(categories) = self.categories.get(&node) {
            ensure!(
                categories.is_sorted_by(|previous, next| previous < next),
                "the categories of node {node} are not strictly ascending"
            );
            SplitRule::Categories {
                non_default_categories: categories.clone(),
                default_categories: Vec::new(),
            }
        } else {
            let threshold = self.threshold[node];
            ensure!(!threshold.is_nan(), "the threshold of node {node} is NaN");
            // An infinite threshold is the same rule in both precisions.
            if self.casts_to_float32 || threshold == f64::INFINITY {
                SplitRule::from_sklearn_threshold(threshold)
            } else {
                SplitRule::ThresholdF64(threshold)
            }
        };
        Ok(Split { feature: feature as usize, rule, missing_right: !self.missing_left[node] })
    }

    fn to_tree(&self) -> Result<Tree> {
        let node_count = self.left.len();
        let is_classification = self.header.criterion.is_classification();
        let stores_internal_nodes = self.header.stores_internal_nodes;

        let mut writer = TreeWriter::new(self.header.clone());
        let mut stack = vec![0];
        let mut is_visited = try_zeroed::<bool>(node_count)?;
        let mut node_values = Vec::new();
        let mut probabilities = Vec::new();
        while let Some(node) = stack.pop() {
            ensure!(node < node_count, "node index {node} is out of range for {node_count} nodes");
            ensure!(!is_visited[node], "node {node} is reachable by more than one path");
            is_visited[node] = true;

            node_values.clear();
            node_values.extend((0..self.value.ncols()).map(|column| self.value[[node, column]]));
            let weight = self.weight[node];
            let mut impurity = self.impurity[node];
            ensure!(
                node_values.iter().chain(&[weight, impurity]).all(|number| number.is_finite()),
                "node {node} has a non-finite value, weight or impurity"
            );
            ensure!(weight >= 0.0, "node {node} has the negative weight {weight}");
            let value = if is_classification {
                let entries = (0..).zip(node_values.iter().copied());
                probabilities.clear();
                probabilities.extend(entries.filter(|&(_, probability)| probability != 0.0));
                LeafValue::Probabilities(&probabilities)
            } else {
                LeafValue::Regression(&node_values)
            };
            if is_classification && !stores_internal_nodes {
                impurity = 0.0;
            }
            let record = NodeRecord { row_count: self.row_count[node] as u32, weight, impurity };
            if self.left[node] < 0 {
                writer.write_leaf(record, value);
                continue;
            }
            let split = self.read_split(node)?;
            writer.write_split(&split, stores_internal_nodes.then_some((record, value)));
            stack.extend([self.right[node] as usize, self.left[node] as usize]);
        }
        writer.try_finish()
    }
}
