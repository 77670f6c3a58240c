//! Borrowed input matrices, and the ranked features and targets that trees are fitted to.

mod column;
mod dataset;
mod dense;
mod impute;
mod intern;
mod matrix;
mod order_key;
mod packing;
mod radix;
mod rank;
mod ranked_features;
mod ranks;
mod risk_table;
mod row_selection;
mod row_subset;
mod sort;
mod sparse;
mod sparsity_pattern;
mod survival;
mod targets;

pub(crate) use column::RankedColumn;
pub use dataset::Dataset;
pub use dense::{DenseMatrix, MatrixElement};
pub use matrix::Matrix;
pub(crate) use order_key::{from_order_key, to_order_key};
pub(crate) use packing::{RankField, RankPacking};
pub(crate) use radix::scatter_by_digit;
pub use ranked_features::{FeatureConfig, MAX_FEATURES, MAX_ROWS, MissingStrategy, RankedFeatures};
pub(crate) use ranks::Ranks;
pub(crate) use risk_table::RiskTable;
pub(crate) use row_selection::select_rows;
pub use sparse::{Indices, SparseMatrix};
pub(crate) use sparsity_pattern::SparsityPattern;
pub use survival::SurvivalTargets;
pub(crate) use survival::{get_time_index, is_event};
pub use targets::{MAX_CLASSES, ScaledTargets, Targets};
