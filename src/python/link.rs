//! Bindings that convert a boosted classifier's raw predictions, which have shape (rows, outputs).

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::predict::{apply_softmax, compute_sigmoid, find_top_class};
use crate::python::arrays::{NumpyMatrix, create_filled_array};
use crate::python::job::run_job;

/// Fewer values take less time than the interpreter's switch interval, so they keep the GIL.
const MIN_DETACHED_VALUES: usize = 1 << 12;

/// Returns a matrix whose rows `convert_row` computes from those of `raw`.
fn convert_rows<'py, T: numpy::Element>(
    raw: &PyReadonlyArray2<'py, f64>,
    column_count: usize,
    convert_row: impl Fn(ndarray::ArrayView1<f64>, &mut [T]) + Sync,
) -> PyResult<NumpyMatrix<'py, T>> {
    let py = raw.py();
    let raw = raw.as_array();
    if raw.ncols() == 0 {
        return Err(PyValueError::new_err("raw has 0 columns, expected at least 1"));
    }
    create_filled_array(py, raw.nrows(), column_count, |output| {
        let mut rows = raw.outer_iter().zip(output.chunks_mut(column_count));
        if raw.len() < MIN_DETACHED_VALUES {
            rows.for_each(|(row, output_row)| convert_row(row, output_row));
            return Ok(());
        }
        run_job(py, 1, |job| {
            rows.try_for_each(|(row, output_row)| {
                convert_row(row, output_row);
                job.check_cancelled()
            })
        })
    })
}

/// Returns the softmax of each row.
#[pyfunction]
pub(crate) fn compute_softmax<'py>(
    raw: PyReadonlyArray2<'py, f64>,
) -> PyResult<NumpyMatrix<'py, f64>> {
    convert_rows(&raw, raw.as_array().ncols(), |row, probabilities| {
        probabilities.iter_mut().zip(row).for_each(|(probability, value)| *probability = *value);
        apply_softmax(probabilities);
    })
}

/// Returns the probabilities of two classes, from the log odds of the second in column 0. With
/// `uses_complement`, the first is 1 minus the second, as in LightGBM and XGBoost.
#[pyfunction]
#[pyo3(signature = (raw, *, uses_complement=false))]
pub(crate) fn compute_binary_probabilities<'py>(
    raw: PyReadonlyArray2<'py, f64>,
    uses_complement: bool,
) -> PyResult<NumpyMatrix<'py, f64>> {
    convert_rows(&raw, 2, |row, probabilities| {
        probabilities[1] = compute_sigmoid(row[0]);
        probabilities[0] =
            if uses_complement { 1.0 - probabilities[1] } else { compute_sigmoid(-row[0]) };
    })
}

/// Returns the class index of each row, with shape (rows, 1).
#[pyfunction]
pub(crate) fn find_top_classes<'py>(
    raw: PyReadonlyArray2<'py, f64>,
) -> PyResult<NumpyMatrix<'py, i64>> {
    convert_rows(&raw, 1, |row, class| class[0] = find_top_class(row.iter().copied()) as i64)
}
