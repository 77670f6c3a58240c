//! The isolation forest (Liu, Ting and Zhou 2008). Each leaf stores its path length, so the model
//! predicts the mean path length.

mod builder;
mod categorical_split;
mod score;
mod trainer;

pub use score::{compute_expected_path_length, compute_scores};
pub use trainer::{IsolationTrainer, draw_feature_subset};
