//! Bindings for building a training dataset.

use numpy::{PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use crate::data::{
    Dataset, FeatureConfig, MissingStrategy, RankingOptions, SurvivalTargets, Targets,
};
use crate::error::{Result, ensure};
use crate::memory::try_collect;
use crate::python::arrays::{as_optional_slice, with_matrix};
use crate::python::exceptions::reject_unknown_option;
use crate::python::handles::PyDataset;
use crate::python::job::run_job;

/// Reads a column of event indicators and a column of times.
pub(crate) fn read_survival_targets(y: &PyReadonlyArray2<f64>) -> Result<SurvivalTargets> {
    let y = y.as_array();
    ensure!(y.ncols() == 2, "y has {} columns, expected event and time", y.ncols());
    let read_column = |index: usize| try_collect(y.column(index).iter().copied());
    SurvivalTargets::new(&read_column(0)?, &read_column(1)?)
}

/// Reads survival targets if `is_survival`, and otherwise one column per output. Those are class
/// indices if `class_counts` is given.
pub(crate) fn read_targets(
    y: &PyReadonlyArray2<f64>,
    class_counts: Option<Vec<usize>>,
    is_survival: bool,
) -> Result<Targets> {
    if is_survival {
        return read_survival_targets(y).map(Targets::Survival);
    }
    let y = y.as_array();
    let columns = y.columns().into_iter();
    let Some(class_counts) = class_counts else {
        let outputs = columns.map(|column| try_collect(column.iter().copied()));
        return outputs.collect::<Result<_>>().map(Targets::Regression);
    };
    let mut next_offset = 0;
    let labels = columns.zip(&class_counts).map(|(column, &class_count)| {
        let class_offset = next_offset;
        next_offset += class_count;
        try_collect(column.iter().map(|&class| (class_offset + class as usize) as u32))
    });
    Ok(Targets::Classification { labels: labels.collect::<Result<_>>()?, class_counts })
}

#[pymethods]
impl PyDataset {
    #[new]
    #[pyo3(signature = (x, y, *, class_counts, weights, categorical_features, missing, rounds_values, thread_count, is_survival=false))]
    #[expect(clippy::too_many_arguments, reason = "Python passes them by keyword")]
    fn new(
        x: &Bound<PyAny>,
        y: PyReadonlyArray2<f64>,
        class_counts: Option<Vec<usize>>,
        weights: Option<PyReadonlyArray1<f64>>,
        categorical_features: Vec<usize>,
        missing: &str,
        rounds_values: bool,
        thread_count: usize,
        is_survival: bool,
    ) -> PyResult<Self> {
        let missing_strategy = match missing {
            "learn" => MissingStrategy::Learn,
            "impute" => MissingStrategy::Impute,
            "skip" => MissingStrategy::Skip,
            _ => return reject_unknown_option("missing", missing),
        };
        let targets = read_targets(&y, class_counts, is_survival)?;
        let weights = as_optional_slice(&weights)?;
        let feature_config = FeatureConfig { categorical_features, missing_strategy };
        let options = || RankingOptions { rounds_values, ..RankingOptions::EXACT };
        with_matrix(x, |matrix| {
            run_job(x.py(), thread_count, |job| {
                Dataset::with_options(matrix, &feature_config, &targets, weights, options(), job)
                    .map(PyDataset)
            })
        })
    }

    /// Returns the features that lose many distinct values in a cast to `float32`.
    fn find_float32_lossy_features(&self) -> Vec<usize> {
        self.0.features.find_f32_lossy_features()
    }
}
