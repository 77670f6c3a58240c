//! Tests of the binary model format.

mod bounded_load;
mod corrupt_input;
mod exercise;
mod memory;
mod round_trip;
