//! Fitted trees: their storage, routing rules, construction and transformations.

mod category_set;
mod criterion;
mod header;
mod internal_nodes;
mod leaf_value;
mod leaf_value_store;
mod monotonic;
mod node;
mod node_lanes;
mod node_record;
mod node_weights;
mod outputs;
mod path_features;
mod preorder;
pub mod prune;
mod routing;
mod split;
mod structure;
mod transform;
mod writer;

pub use criterion::Criterion;
pub use header::TreeHeader;
pub use leaf_value::LeafValue;
pub(crate) use leaf_value_store::LeafValueStore;
pub(crate) use monotonic::Bounds;
pub(crate) use node::Node;
pub(crate) use node_lanes::{NODE_WORDS, NodeLanes, SplitLanes};
pub use node_record::NodeRecord;
pub use outputs::Outputs;
pub use preorder::PreorderNode;
pub(crate) use split::round_down_to_f32;
pub use split::{Split, SplitRule};
pub(crate) use structure::SplitKey;
pub use structure::Tree;
pub use transform::Recoding;
pub use writer::TreeWriter;
