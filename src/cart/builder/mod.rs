//! Builds a tree node by node, depth first or best first.

mod apply_split;
mod best_first;
mod build_tree;
mod create_context;
mod depth_first;
mod fork;
mod shallow;
mod split_rule;
mod tree_builder;
mod tree_shape;
mod write_nodes;

pub(crate) use self::shallow::{BinIndex, ShallowTreeBuilder, ShallowTreeInput};
pub use self::tree_builder::TreeBuilder;
pub(crate) use self::tree_shape::TreeShape;
