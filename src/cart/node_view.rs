//! Read-only access to the current node.

use super::context::TreeContext;
use super::node_stats::NodeStats;
use super::row_table::RowTable;

/// The inputs of a split search. `stats` must be loaded with the node's rows.
#[derive(Clone, Copy)]
pub(super) struct NodeView<'a> {
    pub context: &'a TreeContext<'a>,
    pub row_table: &'a RowTable,
    pub stats: &'a NodeStats,
}
