//! Checks the blend and the symmetric trees against naive implementations.

mod blend;
mod symmetric_trees;
