//! Conversion of core errors to Python exceptions.

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::error::Error;

pyo3::create_exception!(
    rustforest._core,
    InfinityError,
    PyValueError,
    "A feature contains an infinite value. The argument is the feature index."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> PyErr {
        match error {
            Error::InfiniteValue { feature } => InfinityError::new_err(feature),
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            Error::OutOfMemory | Error::ThreadSpawn { .. } => {
                PyMemoryError::new_err(error.to_string())
            }
            Error::Invalid(_) | Error::Corrupt(_) => PyValueError::new_err(error.to_string()),
        }
    }
}

/// Returns a `ValueError` for an unsupported `value` of a string parameter.
pub(crate) fn reject_unknown_option<T>(parameter_name: &str, value: &str) -> PyResult<T> {
    Err(PyValueError::new_err(format!("unknown {parameter_name} {value:?}")))
}
