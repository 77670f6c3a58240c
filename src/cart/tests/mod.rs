//! Fits trees on random problems and compares them with reference implementations and each other.

mod best_split;
mod categorical;
mod constraints;
mod invariance;
mod missing_values;
mod sampled_search;
mod support;
