//! Test support that several modules share.

mod assertions;
mod model_contents;
mod problem;
mod random_cases;
pub mod reference;

pub use assertions::{assert_all_close, assert_close};
pub use model_contents::{collect_node_values, serialize_model};
pub use problem::{
    FeatureKind, OwnedSparseMatrix, Problem, ProblemConfig, WeightKind, choose_random,
};
pub use random_cases::{create_proptest_config, for_random_configs};
