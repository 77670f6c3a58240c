//! Loads a model under a memory limit.

use super::exercise::{MAX_EXERCISED_FEATURES, exercise_model};
use super::memory::measure_peak_memory;
use crate::format::from_bytes;
use crate::parallel::Job;

/// Decodes and exercises `bytes`, and asserts that peak memory is proportional to their length.
/// Returns whether decoding succeeded.
pub fn load_and_exercise(bytes: &[u8]) -> bool {
    let input_len = bytes.len();
    let (result, decode_peak) = measure_peak_memory(|| from_bytes(bytes, &Job::inline()));
    assert!(
        decode_peak <= 64 * input_len + 2048,
        "decoding {input_len} bytes allocated {decode_peak}"
    );
    let Ok(model) = result else { return false };
    let ((), exercise_peak) = measure_peak_memory(|| exercise_model(&model));
    let row_len = model.feature_count().min(MAX_EXERCISED_FEATURES) + model.prediction_len();
    assert!(
        exercise_peak <= 128 * (input_len + row_len) + (32 << 10),
        "exercising a model of {input_len} bytes allocated {exercise_peak}"
    );
    true
}
