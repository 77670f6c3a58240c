//! Proximities (Breiman 2003): the fraction of trees in which two rows share a leaf.

mod matrices;
mod neighbor_search;
mod partial_counts;
mod reference_index;
mod row_groups;

pub use matrices::{NeighborGraph, ProximityQuery};
