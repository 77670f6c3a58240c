//! Forms of a model's trees that predict faster than the trees themselves. They are compiled on
//! demand and never stored.

mod bitsliced;
mod cache;
mod flat_trees;

pub(crate) use bitsliced::{BitslicedTrees, TILE_ROWS, TileIndices, TileScratch, TreeSizes};
pub(crate) use cache::CompiledCache;
pub(crate) use flat_trees::{EncodedRow, FlatTrees};
