//! Absolute error, whose gain is not a function of sums.

mod criterion;
mod error_table;
mod segment_tree;

pub(in crate::cart) use self::criterion::AbsoluteError;
