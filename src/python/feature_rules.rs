//! Applies another library's rules for missing values and category codes to a dense matrix.

use numpy::prelude::*;
use numpy::{Element, PyArray2};
use pyo3::prelude::*;

use crate::error::{Result, ensure};

/// The attributes of `_convert.input_rules.CodeRule`: how numbers map to category codes.
#[derive(FromPyObject)]
struct CodeRule {
    casts_to_float32: bool,
    /// The smallest value that is truncated to code 0.
    min_value: f64,
    code_count: u32,
    /// The result for a value that is no code, or `None` if such a value is an error.
    fallback: Option<f64>,
}

/// The attributes of `_convert.input_rules.FeatureRule`.
#[derive(FromPyObject)]
struct FeatureRule {
    column: usize,
    /// The reference to the feature in error messages.
    description: String,
    /// The inclusive bounds of the values that become NaN.
    missing_range: Option<[f64; 2]>,
    codes: Option<CodeRule>,
}

impl FeatureRule {
    #[inline]
    fn map_value(&self, value: f64) -> Result<f64> {
        let is_in_range = |[low, high]: [f64; 2]| low <= value && value <= high;
        if value.is_nan() || self.missing_range.is_some_and(is_in_range) {
            return Ok(f64::NAN);
        }
        let Some(codes) = &self.codes else { return Ok(value) };
        let code = if codes.casts_to_float32 { f64::from(value as f32) } else { value };
        if codes.min_value <= code && code < f64::from(codes.code_count) {
            return Ok(f64::from(code as u32));
        }
        ensure!(
            codes.fallback.is_some(),
            "{} holds {value}, but a numeric matrix must hold its category codes, 0 to {}",
            self.description,
            codes.code_count.saturating_sub(1)
        );
        Ok(codes.fallback.unwrap_or(f64::NAN))
    }
}

/// The rules of the features that have any.
#[pyclass(frozen, name = "FeatureRules", module = "rustforest._core")]
pub(crate) struct PyFeatureRules(Vec<FeatureRule>);

#[pymethods]
impl PyFeatureRules {
    #[new]
    fn new(rules: &Bound<PyAny>) -> PyResult<Self> {
        Ok(PyFeatureRules(rules.extract()?))
    }

    /// Returns `x`, an aligned float matrix, if no value changes, and otherwise a changed copy.
    fn apply<'py>(&self, x: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        if let Ok(matrix) = x.cast::<PyArray2<f32>>() {
            return self.apply_typed(matrix, |value| value as f32);
        }
        self.apply_typed(x.cast::<PyArray2<f64>>()?, |value| value)
    }
}

impl PyFeatureRules {
    fn apply_typed<'py, T: Element + Copy + Into<f64>>(
        &self,
        matrix: &Bound<'py, PyArray2<T>>,
        from_f64: impl Fn(f64) -> T,
    ) -> PyResult<Bound<'py, PyAny>> {
        if !self.changes_any_value(matrix.try_readonly()?.as_array())? {
            return Ok(matrix.clone().into_any());
        }
        let copy = matrix.call_method0("copy")?.cast_into::<PyArray2<T>>()?;
        for mut row in copy.try_readwrite()?.as_array_mut().rows_mut() {
            for rule in &self.0 {
                row[rule.column] = from_f64(rule.map_value(row[rule.column].into())?);
            }
        }
        Ok(copy.into_any())
    }

    fn changes_any_value<T: Copy + Into<f64>>(
        &self,
        matrix: numpy::ndarray::ArrayView2<T>,
    ) -> Result<bool> {
        let column_count = matrix.ncols();
        ensure!(
            self.0.iter().all(|rule| rule.column < column_count),
            "X has {column_count} columns, fewer than its feature rules require"
        );
        for row in matrix.rows() {
            for rule in &self.0 {
                let value: f64 = row[rule.column].into();
                if rule.map_value(value)? != value && !value.is_nan() {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }
}
