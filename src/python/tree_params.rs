//! Conversion of Python tree parameters.

use pyo3::prelude::*;

use crate::cart::{ThresholdMode, TreeParams};
use crate::python::exceptions::reject_unknown_option;

/// The attributes of `_params.TreeParams`.
#[derive(FromPyObject)]
pub(crate) struct TreeParamsArg {
    criterion: String,
    threshold_mode: String,
    max_depth: Option<usize>,
    min_samples_split: usize,
    min_samples_leaf: usize,
    min_weight_fraction_leaf: f64,
    max_features: usize,
    max_leaf_nodes: Option<usize>,
    min_impurity_decrease: f64,
    ccp_alpha: f64,
    monotonic_signs: Vec<i8>,
}

impl TreeParamsArg {
    pub fn parse(self) -> PyResult<TreeParams> {
        Ok(TreeParams {
            criterion: self.criterion.parse()?,
            threshold_mode: match self.threshold_mode.as_str() {
                "exact" => ThresholdMode::Exact,
                "binned" => ThresholdMode::Binned,
                "random" => ThresholdMode::Random,
                other => return reject_unknown_option("threshold_mode", other),
            },
            max_depth: self.max_depth.unwrap_or(usize::MAX),
            min_samples_split: self.min_samples_split,
            min_samples_leaf: self.min_samples_leaf,
            min_weight_fraction_leaf: self.min_weight_fraction_leaf,
            max_features: self.max_features,
            max_leaf_nodes: self.max_leaf_nodes,
            min_impurity_decrease: self.min_impurity_decrease,
            ccp_alpha: self.ccp_alpha,
            monotonic_cst: self.monotonic_signs,
        })
    }
}
