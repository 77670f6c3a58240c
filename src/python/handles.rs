//! The Python classes that several bindings share. Each wraps an immutable core value, so any
//! number of threads can use it. Their methods are in `dataset`, `model` and `sampler`.

use pyo3::prelude::*;

use crate::data::Dataset;
use crate::model::Model;
use crate::sampling::BootstrapSampler;

/// Ranked training data, which several fits can share.
#[pyclass(name = "Dataset", module = "rustforest._core", frozen)]
pub(crate) struct PyDataset(pub Dataset);

/// Fitted trees and their aggregation.
#[pyclass(name = "Model", module = "rustforest._core", frozen)]
pub(crate) struct PyModel(pub Model);

/// Draws the bootstrap sample of each tree.
#[pyclass(name = "BootstrapSampler", module = "rustforest._core", frozen)]
pub(crate) struct PyBootstrapSampler(pub BootstrapSampler);
