//! Decodes arbitrary bytes as a model, and exercises the model if decoding succeeds.
//!
//! From the repository's root, on stable Rust:
//!
//! ```sh
//! cargo install cargo-fuzz --locked
//! cargo run --manifest-path fuzz/Cargo.toml --example seed
//! RUSTC_BOOTSTRAP=1 cargo fuzz run --dev read_model -- \
//!     -max_total_time=120 -timeout=10 -malloc_limit_mb=64
//! ```

#![no_main]

#[path = "../../src/format/tests/exercise.rs"]
mod exercise;

// `exercise.rs` imports these modules from `crate`.
use rustforest::{data, explain, format, model, parallel, predict, tree};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Ok(model) = format::from_bytes(bytes, &parallel::Job::inline()) {
        exercise::exercise_model(&model);
    }
});
