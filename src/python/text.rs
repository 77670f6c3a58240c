//! Bindings for parsing and hashing the text of a column.

use std::borrow::Cow;
use std::hash::BuildHasher;

use numpy::prelude::*;
use numpy::{PyArray1, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyFloat, PyList, PyString, PyTuple};
use rustc_hash::FxBuildHasher;

use crate::memory::{try_collect, try_with_capacity};
use crate::text::{
    ParsedTexts, TextFactorizer, TextKind, TextPattern, find_indices, sort_distinct,
};

/// The number of texts that are parsed between two checks for Ctrl-C.
const SIGNAL_CHECK_INTERVAL: usize = 1 << 16;

/// The properties of a text from which its column's format is inferred.
#[pyclass(name = "TextPattern", module = "rustforest._core", frozen, eq, hash)]
#[derive(PartialEq, Eq, Hash)]
pub(super) struct PyTextPattern(TextPattern);

#[pymethods]
impl PyTextPattern {
    #[getter]
    fn kind(&self) -> &'static str {
        match self.0.kind {
            TextKind::Unparsed => "unparsed",
            TextKind::Missing => "missing",
            TextKind::Boolean => "boolean",
            TextKind::Numeric => "numeric",
            TextKind::Datetime => "datetime",
            TextKind::DatetimeTz => "datetime_tz",
            TextKind::Time => "time",
            TextKind::Duration => "duration",
        }
    }

    #[getter]
    fn convention_mask(&self) -> u8 {
        self.0.convention_mask
    }

    #[getter]
    fn is_ambiguous(&self) -> bool {
        self.0.is_ambiguous
    }

    #[getter]
    fn is_float_literal(&self) -> bool {
        self.0.is_float_literal
    }

    #[getter]
    fn unit(&self) -> &'static str {
        self.0.unit
    }

    #[getter]
    fn short_year_decade(&self) -> Option<u8> {
        self.0.short_year_decade
    }
}

/// A list of texts, parsed under every convention and grouped by pattern.
#[pyclass(name = "ParsedTexts", module = "rustforest._core", frozen)]
pub(super) struct PyParsedTexts(ParsedTexts);

#[pymethods]
impl PyParsedTexts {
    #[new]
    fn new(texts: &Bound<PyList>) -> PyResult<PyParsedTexts> {
        let mut parsed = ParsedTexts::with_capacity(texts.len())?;
        for (index, text) in texts.iter().enumerate() {
            parsed.push(&text.cast::<PyString>()?.to_string_lossy());
            if (index + 1) % SIGNAL_CHECK_INTERVAL == 0 {
                texts.py().check_signals()?;
            }
        }
        Ok(PyParsedTexts(parsed))
    }

    /// The distinct patterns.
    #[getter]
    fn patterns(&self) -> Vec<PyTextPattern> {
        self.0.patterns.iter().copied().map(PyTextPattern).collect()
    }

    /// For each text, its index in `patterns`.
    #[getter]
    fn pattern_indices<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyArray1<u32>>> {
        Ok(try_collect(self.0.pattern_indices.iter().copied())?.into_pyarray(py))
    }

    /// Returns each text's value under the convention that `conventions` gives for its pattern.
    fn select_values<'py>(
        &self,
        py: Python<'py>,
        conventions: Vec<usize>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let select_value = |(values, &pattern_index): (&[f64; _], &u32)| {
            let convention = conventions.get(pattern_index as usize);
            convention.and_then(|&index| values.get(index)).copied().unwrap_or(f64::NAN)
        };
        let values = self.0.values.iter().zip(&self.0.pattern_indices).map(select_value);
        Ok(try_collect(values)?.into_pyarray(py))
    }
}

/// The distinct strings of a column, and each row's index among them, or -1 if it is missing.
type FactorizedTexts<'py> = (Bound<'py, PyList>, Bound<'py, PyArray1<i64>>);

/// Factorizes a list of strings, `None` and NaN. Returns `None` if it holds anything else.
#[pyfunction]
pub(super) fn factorize_texts<'py>(
    values: &Bound<'py, PyList>,
) -> PyResult<Option<FactorizedTexts<'py>>> {
    let objects = try_collect(values.iter())?;
    let distinct = PyList::empty(values.py());
    let mut codes = try_with_capacity(objects.len())?;
    let mut factorizer = TextFactorizer::default();
    for object in &objects {
        if let Ok(string) = object.cast_exact::<PyString>()
            && let Ok(text) = string.to_str()
        {
            let code = factorizer.assign_code(text)?;
            if code as usize == distinct.len() {
                distinct.append(object)?;
            }
            codes.push(code);
        } else if object.is_none()
            || object.cast::<PyFloat>().is_ok_and(|float| float.value().is_nan())
        {
            codes.push(-1);
        } else {
            return Ok(None);
        }
    }
    Ok(Some((distinct, codes.into_pyarray(values.py()))))
}

/// Returns the distinct strings of `texts` in ascending order.
#[pyfunction]
pub(super) fn sort_distinct_texts<'py>(texts: &Bound<'py, PyList>) -> PyResult<Bound<'py, PyList>> {
    let objects = try_collect(texts.iter())?;
    let indices = sort_distinct(&encode_utf8(&objects)?)?;
    PyList::new(texts.py(), indices.into_iter().map(|index| &objects[index]))
}

/// Returns the index of each of `texts` in `categories`, or -1 if it is absent.
#[pyfunction]
pub(super) fn find_texts<'py>(
    categories: &Bound<'py, PyTuple>,
    texts: &Bound<'py, PyList>,
) -> PyResult<Bound<'py, PyArray1<i64>>> {
    let text_objects = try_collect(texts.iter())?;
    let category_objects = try_collect(categories.iter())?;
    let indices = find_indices(&encode_utf8(&category_objects)?, &encode_utf8(&text_objects)?)?;
    Ok(indices.into_pyarray(texts.py()))
}

/// Returns the UTF-8 bytes of each string. They sort as Python sorts the strings.
fn encode_utf8<'a>(strings: &'a [Bound<PyAny>]) -> PyResult<Vec<Cow<'a, [u8]>>> {
    let mut encoded = try_with_capacity(strings.len())?;
    for string in strings {
        encoded.push(match string.cast::<PyString>()?.to_str() {
            Ok(text) => Cow::Borrowed(text.as_bytes()),
            Err(_) => {
                Cow::Owned(string.call_method1("encode", ("utf-8", "surrogatepass"))?.extract()?)
            }
        });
    }
    Ok(encoded)
}

/// Returns a hash of each string of an Arrow array, given its `offsets` and `data` buffers.
#[pyfunction]
pub(super) fn hash_texts<'py>(
    offsets: PyReadonlyArray1<'py, i64>,
    data: PyReadonlyArray1<'py, u8>,
) -> PyResult<Bound<'py, PyArray1<u64>>> {
    let bytes = data.as_slice()?;
    let mut hashes = try_with_capacity(offsets.len())?;
    for &[start, end] in offsets.as_slice()?.array_windows() {
        let text = bytes.get(start as usize..end as usize).ok_or_else(|| {
            PyValueError::new_err(format!("string offsets {start}..{end} are out of range"))
        })?;
        hashes.push(FxBuildHasher.hash_one(text));
    }
    Ok(hashes.into_pyarray(offsets.py()))
}
