//! Exports a tree as arrays with one entry per node.

use std::collections::BTreeMap;

use numpy::prelude::*;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::allocator::acquire_reserve;
use crate::memory::{try_filled, try_zeroed};
use crate::python::arrays::create_filled_array;
use crate::python::handles::PyModel;
use crate::tree::{SplitRule, Tree};

/// The number of nodes between two checks for pending signals.
const NODES_PER_SIGNAL_CHECK: usize = 1 << 16;

/// Returns the fields of `_nodes.TreeArrays`.
pub(crate) fn export_tree<'py>(py: Python<'py>, tree: &Tree) -> PyResult<Bound<'py, PyDict>> {
    acquire_reserve()?;
    let header = tree.header();
    let node_count = tree.node_count();
    let output_count = header.outputs.prediction_len();
    let fields = PyDict::new(py);
    let categories = PyDict::new(py);
    // The initial values are scikit-learn's sentinels for a leaf.
    let mut left = try_filled(-1i64, node_count)?;
    let mut feature = try_filled(-2i64, node_count)?;
    let mut threshold = try_filled(-2.0, node_count)?;
    let mut missing_left = try_zeroed::<bool>(node_count)?;
    for node in 0..node_count {
        if node % NODES_PER_SIGNAL_CHECK == 0 {
            py.check_signals()?;
        }
        if let (Some(child), Some(split)) = (tree.left_child(node), tree.split(node)) {
            left[node] = child as i64;
            feature[node] = split.feature as i64;
            threshold[node] = split.rule.threshold();
            missing_left[node] = !split.missing_right;
            if let SplitRule::Categories { non_default_categories, .. } = split.rule {
                categories.set_item(node, non_default_categories)?;
            }
        }
    }
    let mut row_count = try_zeroed::<i64>(node_count)?;
    let mut weight = try_zeroed::<f64>(node_count)?;
    let mut impurity = try_zeroed::<f64>(node_count)?;
    let value = create_filled_array(py, node_count, output_count, |values: &mut [f64]| {
        py.detach(|| {
            tree.for_each_postorder(|node, record, value| {
                row_count[node] = record.row_count.into();
                weight[node] = record.weight * header.weight_unit;
                impurity[node] =
                    header.criterion.unscale_impurity(record.impurity, header.target_unit);
                value.add_to(&mut values[node * output_count..], 1.0);
            });
        });
        Ok(())
    })?;
    macro_rules! insert_arrays {
        ($($name:ident),*) => { $(fields.set_item(stringify!($name), $name.into_pyarray(py))?;)* };
    }
    insert_arrays!(left, feature, threshold, missing_left, row_count, weight, impurity);
    fields.set_item("value", value)?;
    fields.set_item("categories", categories)?;
    Ok(fields)
}

/// Returns, for each categorical feature, one more than the largest category code in any split.
#[pyfunction]
pub(crate) fn count_categories(py: Python, model: &PyModel) -> PyResult<BTreeMap<usize, u64>> {
    let mut category_counts = BTreeMap::new();
    for tree in model.0.trees().iter().filter(|tree| !tree.has_only_f32_splits()) {
        py.check_signals()?;
        for split in (0..tree.node_count()).filter_map(|node| tree.split(node)) {
            if let SplitRule::Categories { non_default_categories, default_categories } = split.rule
            {
                let max_code = non_default_categories.last().max(default_categories.last());
                let min_category_count = max_code.map_or(0, |&code| u64::from(code) + 1);
                let category_count = category_counts.entry(split.feature).or_default();
                *category_count = min_category_count.max(*category_count);
            }
        }
    }
    Ok(category_counts)
}

/// Returns the fewest significant digits, from `min_count` to `max_count`, at which `number` is
/// rounded by at most `tolerance`. Returns `max_count` if there are none.
#[pyfunction]
pub(crate) fn count_sufficient_digits(
    number: f64,
    tolerance: f64,
    min_count: u8,
    max_count: u8,
) -> usize {
    let digit_counts = Vec::from_iter(usize::from(min_count.max(1))..usize::from(max_count));
    let is_too_short = |digit_count: &usize| {
        let text = format!("{number:.precision$e}", precision = digit_count - 1);
        !text.parse().is_ok_and(|rounded: f64| (rounded - number).abs() <= tolerance)
    };
    // More digits never increase the error.
    digit_counts
        .get(digit_counts.partition_point(is_too_short))
        .map_or(max_count.into(), |&count| count)
}
