//! Bit-sliced evaluation of the top of each tree, for a tile of 256 rows.
//!
//! A bitmap has one bit per row, so one vector instruction evaluates a split for the whole tile.
//! An exit is a node at which this evaluation ends. A small tree's exits are its leaves.
//!
//! 1. `index_layout` lists the bitmaps from which every split condition follows.
//! 2. `index_builder` computes them for a tile.
//! 3. `tree_top` selects each tree's exits, and `tree_compiler` stores them with its splits.
//! 4. `evaluation` finds the exit of each row.

mod bitmap;
mod evaluation;
mod index_builder;
mod index_layout;
mod leaf_values;
mod thresholds;
mod tree_compiler;
mod tree_sizes;
mod tree_top;
mod trees;

pub(crate) use bitmap::TILE_ROWS;
pub(crate) use tree_sizes::TreeSizes;
pub(crate) use trees::{BitslicedTrees, TileIndices, TileScratch};
