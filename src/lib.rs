//! The core of rustforest: it fits, evaluates, explains and serializes tree models.
//!
//! Outside tests, a module imports only from its own layer and earlier ones, and no import cycle
//! exists. `.ci/check_imports.py` enforces both.
//!
//! 1. Utilities: `error`, `allocator`, `memory`, `rng`, `simd`, `bytes`, `weights`.
//! 2. Threads and text parsing: `parallel`, `text`.
//! 3. Fitted trees and input data: `tree`, then `data`, then `compiled`, then `model`.
//! 4. Training: `sampling`, then `loss`.
//! 5. Two separate tree learners: `cart` (per-node split search) and `hist` (fixed bins).
//! 6. Readers of fitted models: `predict`, `explain`, `format`.
//! 7. Training loops and out-of-bag estimates: `ensemble`.
//! 8. Bindings: `python`, the only module that depends on Python.

pub mod allocator;
mod bytes;
pub mod cart;
mod compiled;
pub mod data;
pub mod ensemble;
pub mod error;
pub mod explain;
pub mod format;
pub mod hist;
pub mod loss;
pub mod memory;
pub mod model;
pub mod parallel;
pub mod predict;
#[cfg(feature = "python")]
mod python;
pub mod rng;
pub mod sampling;
pub mod simd;
#[cfg(test)]
mod testing;
pub mod text;
pub mod tree;
mod weights;
