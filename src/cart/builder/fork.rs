//! Forks subtrees to idle threads, so that a few trees use all cores.
//!
//! A node's split depends only on its rows and its path, so the tree is the same whichever thread
//! builds it. The nodes that are last in preorder are forked, and their subtrees are appended.

use fearless_simd::{Level, dispatch};

use super::tree_builder::TreeBuilder;
use crate::cart::context::{NodeState, TreeContext};
use crate::error::Result;
use crate::tree::{Tree, TreeHeader, TreeWriter};

/// A subtree of this many rows takes several times as long as setting up another builder. The tests
/// fork their small trees too.
const MIN_FORKED_ROWS: usize = if cfg!(test) { 8 } else { 1024 };
/// A fork takes at least one in this many pending rows, which bounds the recursion depth.
const MAX_FORK_IMBALANCE: usize = 8;

/// Whether to look for nodes to fork, once `node` is split.
#[inline(always)]
pub(super) fn should_fork(context: &TreeContext, node: &NodeState) -> bool {
    node.rows.len() >= MIN_FORKED_ROWS && context.job.has_idle_thread()
}

/// The number of nodes to fork from the bottom of `stack`: those that hold nearest to half of
/// the remaining work, unless either part would be too small.
fn count_forked_nodes(context: &TreeContext, stack: &[NodeState]) -> Option<usize> {
    let count_open_rows = |node: &NodeState| {
        if context.should_stop(node.path.depth, node.rows.len()) { 0 } else { node.rows.len() }
    };
    let total_rows: usize = stack.iter().map(count_open_rows).sum();
    let smaller_parts = stack.iter().scan(0, |forked_rows, node| {
        *forked_rows += count_open_rows(node);
        Some((total_rows - *forked_rows).min(*forked_rows))
    });
    let (smaller_part, node_count) = smaller_parts.zip(1..).max()?;
    (smaller_part >= MIN_FORKED_ROWS.max(total_rows / MAX_FORK_IMBALANCE)).then_some(node_count)
}

impl TreeBuilder {
    /// Writes the subtrees of the nodes on `stack`, from its top.
    pub(super) fn build_subtrees(
        &mut self,
        simd_level: Level,
        context: &TreeContext,
        mut stack: Vec<NodeState>,
        writer: &mut TreeWriter,
    ) -> Result<()> {
        let forked_count = loop {
            dispatch!(simd_level, simd => self.build_depth_first(simd, context, &mut stack, writer))?;
            if stack.is_empty() {
                return Ok(());
            }
            if let Some(forked_count) = count_forked_nodes(context, &stack) {
                break forked_count;
            }
        };
        let kept_nodes = stack.split_off(forked_count);
        let fork = self.create_fork(stack)?;
        let header = writer.header().clone();
        let (kept_result, forked_trees) = context.job.join(
            || self.build_subtrees(simd_level, context, kept_nodes, writer),
            || fork.build_trees(simd_level, context, header),
        );
        kept_result?;
        forked_trees?.iter().for_each(|tree| writer.write_subtree(tree));
        Ok(())
    }

    /// Copies the rows of `stack`, whose nodes are adjacent, to a new builder.
    fn create_fork(&self, mut stack: Vec<NodeState>) -> Result<Fork> {
        stack.reverse();
        let rows = stack[0].rows.start..stack[stack.len() - 1].rows.end;
        for node in &mut stack {
            node.rows = node.rows.start - rows.start..node.rows.end - rows.start;
        }
        let builder = Box::new(TreeBuilder {
            row_table: self.row_table.copy_rows(&rows)?,
            splitter: self.splitter.create_fork(),
            ..TreeBuilder::default()
        });
        Ok(Fork { builder, roots: stack, row_count: rows.len() })
    }
}

/// Nodes that another thread builds.
struct Fork {
    builder: Box<TreeBuilder>,
    /// In preorder.
    roots: Vec<NodeState>,
    row_count: usize,
}

impl Fork {
    /// Returns one tree for each root.
    fn build_trees(
        mut self,
        simd_level: Level,
        context: &TreeContext,
        header: TreeHeader,
    ) -> Result<Vec<Tree>> {
        self.builder.reserve(context, self.row_count)?;
        let build_tree = |root| {
            let mut writer = TreeWriter::new(header.clone());
            self.builder.build_subtrees(simd_level, context, vec![root], &mut writer)?;
            writer.try_finish()
        };
        self.roots.into_iter().map(build_tree).collect()
    }
}
