//! Selection of the SIMD level by name.

use fearless_simd::Level;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::simd::detect_simd_levels;

/// Returns the names of the SIMD levels that this CPU supports, fastest first.
#[pyfunction]
pub(crate) fn list_simd_levels() -> Vec<&'static str> {
    detect_simd_levels().into_iter().map(|(name, _)| name).collect()
}

/// Returns the SIMD level named `requested_name`, or the fastest one if that is `None`.
pub(crate) fn parse_simd_level(requested_name: Option<&str>) -> PyResult<Level> {
    for (name, simd_level) in detect_simd_levels() {
        if requested_name.is_none_or(|requested_name| requested_name == name) {
            return Ok(simd_level);
        }
    }
    Err(PyValueError::new_err(format!(
        "RUSTFOREST_KERNEL must be one of {:?} on this CPU, got {:?}",
        list_simd_levels(),
        requested_name.unwrap_or_default()
    )))
}
