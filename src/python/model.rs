//! Bindings for prediction, inspection and serialization of a fitted model.

use std::sync::Arc;

use numpy::prelude::*;
use numpy::{PyArray2, PyReadonlyArray2, PyUntypedArray};
use pyo3::exceptions::PyIndexError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyDict};

use crate::allocator::acquire_reserve;
use crate::data::Matrix;
use crate::ensemble::oob::OutOfBag;
use crate::error::Result;
use crate::memory::{try_collect, try_from_iter};
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::python::arrays::{NumpyMatrix, NumpyVector, create_filled_array, with_matrix};
use crate::python::handles::{PyBootstrapSampler, PyModel};
use crate::python::job::run_job;
use crate::python::tree_export::export_tree;
use crate::tree::{Outputs, Tree};
use crate::{explain, format, predict};

impl PyModel {
    fn get_tree(&self, index: usize) -> PyResult<&Arc<Tree>> {
        let trees = self.0.trees();
        trees.get(index).ok_or_else(|| {
            let tree_count = trees.len();
            PyIndexError::new_err(format!(
                "tree index {index} is out of range for {tree_count} trees"
            ))
        })
    }

    /// Implements `try_predict_row` for one element type.
    fn try_predict_typed_row<'py, T: numpy::Element + Copy + Into<f64>>(
        &self,
        x: &Bound<'py, PyArray2<T>>,
    ) -> PyResult<Option<NumpyMatrix<'py, f64>>> {
        if x.shape()[0] != 1 {
            return Ok(None);
        }
        // SAFETY: `x` keeps the elements alive, and no Python code runs while they are borrowed.
        let values = unsafe { x.as_slice() }.ok();
        let Some(row) = values.and_then(|values| predict::SingleRow::try_new(&self.0, values))
        else {
            return Ok(None);
        };
        acquire_reserve()?;
        create_filled_array(x.py(), 1, self.0.prediction_len(), |output| Ok(row.predict(output)?))
            .map(Some)
    }

    /// Returns a matrix of `column_count` values per row of `x`, written by `compute`.
    fn compute_per_row<'py, T: numpy::Element>(
        &self,
        x: &Bound<'py, PyAny>,
        column_count: usize,
        thread_count: usize,
        compute: impl FnOnce(&Model, Matrix, &mut [T], &Job) -> Result<()> + Send,
    ) -> PyResult<NumpyMatrix<'py, T>> {
        with_matrix(x, |matrix| {
            create_filled_array(x.py(), matrix.shape().0, column_count, |output| {
                run_job(x.py(), thread_count, |job| compute(&self.0, matrix, output, job))
            })
        })
    }

    /// Like [`PyModel::compute_per_row`], on the calling thread if the prediction is short.
    fn run_prediction<'py, T: numpy::Element>(
        &self,
        x: &Bound<'py, PyAny>,
        column_count: usize,
        thread_count: usize,
        predict: impl FnOnce(&Model, Matrix, &mut [T], &Job) -> Result<()> + Send,
    ) -> PyResult<NumpyMatrix<'py, T>> {
        let is_short = |array: &Bound<PyUntypedArray>| {
            array
                .shape()
                .first()
                .is_some_and(|&row_count| predict::is_short_prediction(&self.0, row_count))
        };
        let is_serial = thread_count > 1 && x.cast().is_ok_and(is_short);
        self.compute_per_row(x, column_count, if is_serial { 1 } else { thread_count }, predict)
    }
}

#[pymethods]
impl PyModel {
    /// Returns a model that averages the trees of all `models`.
    #[staticmethod]
    fn concatenate(models: Vec<Bound<PyModel>>) -> PyResult<PyModel> {
        let trees = models.iter().flat_map(|model| model.get().0.trees()).cloned();
        Ok(PyModel(Model::new(try_from_iter(trees)?, Aggregation::Mean)?))
    }

    /// Returns a model that averages the trees at `indices`.
    fn select_trees(&self, indices: Vec<usize>) -> PyResult<PyModel> {
        let trees = indices.into_iter().map(|index| self.get_tree(index).cloned());
        Ok(PyModel(Model::new(trees.collect::<PyResult<_>>()?, Aggregation::Mean)?))
    }

    #[staticmethod]
    fn from_bytes(py: Python, data: &[u8], thread_count: usize) -> PyResult<PyModel> {
        run_job(py, thread_count, |job| format::from_bytes(data, job)).map(PyModel)
    }

    fn to_bytes<'py>(&self, py: Python<'py>, thread_count: usize) -> PyResult<Bound<'py, PyBytes>> {
        let bytes = run_job(py, thread_count, |job| format::to_bytes(&self.0, job))?;
        // `PyBytes::new` panics if its allocation fails.
        PyBytes::new_with(py, bytes.len(), |buffer| {
            buffer.copy_from_slice(&bytes);
            Ok(())
        })
    }

    fn __len__(&self) -> usize {
        self.0.trees().len()
    }

    #[getter]
    fn n_features(&self) -> usize {
        self.0.feature_count()
    }

    /// The number of values that `predict` returns per row.
    #[getter]
    fn output_count(&self) -> usize {
        self.0.prediction_len()
    }

    /// The number of classes of each output, or `None` for regression.
    #[getter]
    fn class_counts(&self) -> Option<Vec<usize>> {
        match self.0.outputs() {
            Outputs::Classification(counts) => Some(counts.clone()),
            Outputs::Regression(_) => None,
        }
    }

    /// The initial raw predictions that the trees are added to, or `None` if they are averaged.
    #[getter]
    fn baseline(&self) -> Option<Vec<f64>> {
        (*self.0.aggregation() != Aggregation::Mean).then(|| self.0.baseline())
    }

    #[getter]
    fn tree_keys(&self) -> Vec<u64> {
        self.0.trees().iter().map(|tree| tree.header().key.0).collect()
    }

    #[getter]
    fn node_counts(&self) -> Vec<usize> {
        self.0.trees().iter().map(|tree| tree.node_count()).collect()
    }

    /// The work of predicting one row, in the unit of `resolve_thread_count`.
    #[getter]
    fn row_work(&self) -> usize {
        predict::estimate_row_work(&self.0)
    }

    #[getter]
    fn depths(&self) -> Vec<usize> {
        self.0.trees().iter().map(|tree| tree.depth()).collect()
    }

    /// Whether a row with a missing value is routed to both children in any tree.
    #[getter]
    fn splits_missing_fractionally(&self) -> bool {
        self.0.trees().iter().any(|tree| tree.header().splits_missing_fractionally)
    }

    fn predict<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        thread_count: usize,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        self.run_prediction(x, self.0.prediction_len(), thread_count, predict::predict)
    }

    /// Returns the index of the first maximum in each row of `predict`, with shape (rows, 1).
    fn predict_classes<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        thread_count: usize,
    ) -> PyResult<NumpyMatrix<'py, i64>> {
        self.run_prediction(x, 1, thread_count, predict::predict_classes)
    }

    /// Returns what `predict` does, if `x` is one valid row in a float array and the trees are
    /// compiled for it. Otherwise returns `None`. It accepts any object, and keeps the GIL.
    fn try_predict_row<'py>(
        &self,
        x: &Bound<'py, PyAny>,
    ) -> PyResult<Option<NumpyMatrix<'py, f64>>> {
        // A subclass, such as a masked array, may give its elements another meaning.
        if !x.get_type().is(x.py().get_type::<PyUntypedArray>()) {
            return Ok(None);
        }
        if let Ok(array) = x.cast::<PyArray2<f64>>() {
            return self.try_predict_typed_row(array);
        }
        x.cast::<PyArray2<f32>>().map_or(Ok(None), |array| self.try_predict_typed_row(array))
    }

    /// Returns the predictions of all trees, concatenated along each row.
    fn predict_per_tree<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        thread_count: usize,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        self.compute_per_row(
            x,
            self.__len__() * self.0.outputs().prediction_len(),
            thread_count,
            predict::predict_per_tree,
        )
    }

    fn apply<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        thread_count: usize,
    ) -> PyResult<NumpyMatrix<'py, i64>> {
        self.compute_per_row(x, self.__len__(), thread_count, predict::predict_leaves)
    }

    /// Returns the CSR `indices` of the one-hot encoded leaves, with shape (rows, trees).
    fn predict_leaf_columns<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        uses_i64: bool,
        thread_count: usize,
    ) -> PyResult<Bound<'py, PyAny>> {
        let tree_count = self.__len__();
        if uses_i64 {
            let predict = predict::predict_leaf_columns::<i64>;
            return Ok(self.compute_per_row(x, tree_count, thread_count, predict)?.into_any());
        }
        let predict = predict::predict_leaf_columns::<i32>;
        Ok(self.compute_per_row(x, tree_count, thread_count, predict)?.into_any())
    }

    fn count_votes<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        thread_count: usize,
    ) -> PyResult<NumpyMatrix<'py, i64>> {
        self.compute_per_row(
            x,
            self.0.prediction_len(),
            thread_count,
            |model, matrix, output, job| {
                let votes = predict::count_votes(model, matrix, None, job)?;
                output.iter_mut().zip(votes).for_each(|(element, count)| *element = count.into());
                Ok(())
            },
        )
    }

    /// Returns the CSR `indptr` and `indices` of the node indicator matrix.
    fn compute_decision_paths<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        thread_count: usize,
    ) -> PyResult<(NumpyVector<'py, i64>, NumpyVector<'py, i64>)> {
        let py = x.py();
        let paths = with_matrix(x, |matrix| {
            run_job(py, thread_count, |job| predict::DecisionPaths::new(&self.0, matrix, job))
        })?;
        let entry_count = paths.node_count();
        let mut row_offsets = Vec::new();
        let nodes = create_filled_array(py, entry_count, 1, |output| {
            row_offsets = run_job(py, thread_count, |job| paths.write_csr(output, job))?;
            Ok(())
        })?;
        Ok((row_offsets.into_pyarray(py), nodes.reshape(entry_count)?))
    }

    /// Returns each training row's sum of out-of-bag predictions, and its out-of-bag tree count.
    fn predict_oob<'py>(
        &self,
        x: &Bound<'py, PyAny>,
        sampler: &PyBootstrapSampler,
        hard_voting: bool,
        thread_count: usize,
    ) -> PyResult<(NumpyMatrix<'py, f64>, NumpyVector<'py, u32>)> {
        let py = x.py();
        let model = &self.0;
        let out_of_bag = run_job(py, thread_count, |job| OutOfBag::new(model, &sampler.0, job))?;
        let sums = with_matrix(x, |matrix| {
            run_job(py, thread_count, |job| {
                out_of_bag.sum_predictions(model, matrix, hard_voting, job)
            })
        })?;
        let sums = sums
            .into_pyarray(py)
            .reshape([out_of_bag.oob_tree_counts.len(), model.prediction_len()])?;
        Ok((sums, out_of_bag.oob_tree_counts.into_pyarray(py)))
    }

    /// Unless `normalize_trees`, a tree counts in proportion to its impurity decrease.
    #[pyo3(signature = (thread_count, *, normalize_trees=true))]
    fn compute_importances<'py>(
        &self,
        py: Python<'py>,
        thread_count: usize,
        normalize_trees: bool,
    ) -> PyResult<NumpyVector<'py, f64>> {
        let compute = if normalize_trees {
            explain::compute_impurity_importances
        } else {
            explain::compute_pooled_importances
        };
        Ok(run_job(py, thread_count, |job| compute(&self.0, job))?.into_pyarray(py))
    }

    /// Returns the mean prediction with `features` set to each row of `grid`.
    fn compute_partial_dependence<'py>(
        &self,
        grid: PyReadonlyArray2<'py, f64>,
        features: Vec<usize>,
        thread_count: usize,
    ) -> PyResult<NumpyMatrix<'py, f64>> {
        let py = grid.py();
        let points = try_collect(grid.as_array().iter().copied())?;
        let means = run_job(py, thread_count, |job| {
            explain::compute_partial_dependence(&self.0, &features, &points, job)
        })?;
        means.into_pyarray(py).reshape([grid.shape()[0], self.0.prediction_len()])
    }

    /// Returns the node arrays of the tree at `tree_index`, keyed by name.
    fn get_tree_arrays<'py>(
        &self,
        py: Python<'py>,
        tree_index: usize,
    ) -> PyResult<Bound<'py, PyDict>> {
        export_tree(py, self.get_tree(tree_index)?)
    }

    /// Returns the first tree's cost-complexity pruning path, as rows of `ccp_alpha` and impurity.
    fn compute_pruning_path<'py>(&self, py: Python<'py>) -> PyResult<NumpyMatrix<'py, f64>> {
        let steps = run_job(py, 0, |job| {
            crate::tree::prune::compute_pruning_path(&self.0.trees()[0], job)
        })?;
        let values = try_from_iter(steps.iter().flat_map(|&(alpha, impurity)| [alpha, impurity]))?;
        values.into_pyarray(py).reshape([steps.len(), 2])
    }
}
