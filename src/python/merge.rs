//! Bindings for aligning category and class codes before forests are merged.

use std::collections::HashMap;
use std::sync::Arc;

use pyo3::prelude::*;

use crate::model::Model;
use crate::python::handles::PyModel;
use crate::python::job::run_job;
use crate::tree::{Outputs, Recoding};

/// Returns a copy of `model` with remapped category codes and class indices.
#[pyfunction]
#[pyo3(signature = (model, *, category_codes, class_indices, class_counts, thread_count))]
pub(crate) fn remap_codes(
    model: &Bound<PyModel>,
    category_codes: HashMap<usize, Vec<u32>>,
    class_indices: Vec<u32>,
    class_counts: Option<Vec<usize>>,
    thread_count: usize,
) -> PyResult<PyModel> {
    let source_model = &model.get().0;
    let outputs =
        class_counts.map_or_else(|| source_model.outputs().clone(), Outputs::Classification);
    let recoding = Recoding { category_maps: category_codes, class_map: class_indices, outputs };
    run_job(model.py(), thread_count, |job| {
        let trees =
            job.map(source_model.trees(), |tree| tree.recode_features(&recoding).map(Arc::new))?;
        Model::new(trees, source_model.aggregation().clone()).map(PyModel)
    })
}
