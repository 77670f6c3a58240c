//! Out-of-bag permutation importance (Breiman 2001).
//!
//! Each tree shuffles its out-of-bag rows, which assigns each row a *donor*. Replacing a feature
//! group with the donor's values has no effect until a split on the row's original path routes the
//! donor to the other child. Only those diverging paths are traversed, so a feature that the
//! original path does not test costs nothing.

mod concordance_loss;
mod importance;
mod loss_increases;
mod path_traversal;
mod permuted_paths;
mod row_router;
mod shuffled_rows;
mod single_output_loss;

pub use importance::PermutationImportance;
