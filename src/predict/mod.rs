//! Prediction for a batch of rows or a single row. Trees are always summed in index order, so a
//! row's result does not depend on the other rows or on the thread count.

mod aggregate;
mod batching;
mod class_sum;
#[cfg(test)]
mod compiled_tests;
mod decision_paths;
mod feature_value;
mod interleaved_traversal;
mod leaf_encoding;
mod leaf_sums;
mod link;
mod method;
mod partition_traversal;
mod per_tree;
mod preload;
mod route;
mod row_batch;
mod row_layout;
mod row_selection;
mod row_view;
mod single_row;
mod sparse_block;
#[cfg(test)]
mod tests;
mod tiled_prediction;
mod top_class;
mod traversal_queue;
mod vector_traversal;
mod vote_counter;

pub(crate) use aggregate::add_tree_predictions;
pub use aggregate::predict;
pub(crate) use batching::{
    compute_batch_rows, for_each_batch, validate_matrix, validate_output_len,
};
pub use decision_paths::DecisionPaths;
pub use leaf_encoding::predict_leaf_columns;
pub use link::{apply_softmax, compute_sigmoid, find_top_class};
pub use method::{estimate_row_work, is_short_prediction};
pub use per_tree::{predict_leaves, predict_per_tree};
pub(crate) use row_batch::RowBatch;
pub(crate) use row_selection::RowSelection;
pub use single_row::SingleRow;
pub use top_class::predict_classes;
pub(crate) use vote_counter::VoteCounter;
pub use vote_counter::count_votes;
