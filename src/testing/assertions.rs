//! Approximate comparisons of floating-point values.

/// Asserts that `actual` and `expected` differ by at most `1e-9 * scale`.
#[track_caller]
pub fn assert_close(actual: f64, expected: f64, scale: f64) {
    assert!((actual - expected).abs() <= 1e-9 * scale, "actual {actual}, expected {expected}");
}

/// Applies [`assert_close`] element-wise to two slices of equal length.
#[track_caller]
pub fn assert_all_close(actual: &[f64], expected: &[f64], scale: f64) {
    assert_eq!(actual.len(), expected.len());
    for (&actual, &expected) in actual.iter().zip(expected) {
        assert_close(actual, expected, scale);
    }
}
