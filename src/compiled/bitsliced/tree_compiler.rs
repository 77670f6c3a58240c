//! Compiles the top of each tree, and the layout that their conditions refer to.

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::evaluation::{CompiledSplit, MAX_EXIT_COUNT};
use super::index_layout::{Condition, IndexLayout, SplitList};
use super::leaf_values::DenseLeafValues;
use super::tree_top::{TopLimits, TreeTop};
use crate::error::Result;
use crate::memory::{try_collect, try_filled, try_to_vec, try_with_capacity};
use crate::parallel::Job;
use crate::tree::{SplitKey, Tree};

/// The maximum number of recently listed splits that are recognized. Boosted trees repeat a few
/// hundred thresholds per feature.
const MAX_CACHE_LEN: usize = 1 << 13;
/// Limits the top of a large tree whose splits separate few rows each.
const MAX_TOP_SPLITS: usize = 1024;

/// What a compiled tree stores for each exit.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ExitKind {
    /// Some exits of the model are splits.
    NodeIndex,
    ValueIndex,
    /// A [`DenseLeafValues`] vector of this length.
    DenseValues {
        width: usize,
    },
}

/// The top of one tree. It has one more exit than splits.
pub(super) struct CompiledTree {
    pub splits: Vec<CompiledSplit>,
    /// Empty for [`ExitKind::DenseValues`].
    pub exits: Vec<u32>,
    /// Empty except for [`ExitKind::DenseValues`].
    pub leaf_values: DenseLeafValues,
}

#[derive(Clone, Copy, Default)]
struct CacheEntry {
    key: SplitKey,
    list_index: u32,
}

/// Compiles consecutive trees on one thread.
struct TreeCompiler {
    /// Each condition is an index into `split_list`.
    trees: Vec<CompiledTree>,
    split_list: SplitList,
    /// A direct-mapped cache, whose length is a power of two. A miss lists a split again.
    cache: Vec<CacheEntry>,
    top: TreeTop,
}

impl TreeCompiler {
    /// `split_count` estimates the splits in the tops of all `tree_count` trees.
    fn try_new(tree_count: usize, split_count: usize) -> Result<TreeCompiler> {
        let cache_len = (split_count / 4).next_power_of_two().min(MAX_CACHE_LEN);
        Ok(TreeCompiler {
            trees: try_with_capacity(tree_count)?,
            split_list: SplitList::try_with_capacity(split_count)?,
            cache: try_filled(CacheEntry::default(), cache_len)?,
            top: TreeTop::default(),
        })
    }

    /// Compiles `tree`, and returns whether it is supported.
    fn add_tree(&mut self, tree: &Tree, limits: TopLimits, exit_kind: ExitKind) -> Result<bool> {
        let TreeCompiler { trees, split_list, cache, top } = self;
        top.select_splits(tree, limits)?;
        let mut splits = try_with_capacity(top.exits.len() - 1)?;
        for top_split in top.iter_splits() {
            let key = tree.get_split_key(top_split.node_index);
            let cache_index = FxBuildHasher.hash_one(key) as usize & (cache.len() - 1);
            let entry = &mut cache[cache_index];
            if key != Some(entry.key) {
                let split = tree.split(top_split.node_index).expect("the node is a split");
                let Some(list_index) = split_list.add_split(split)? else { return Ok(false) };
                *entry = CacheEntry { key: key.unwrap_or_default(), list_index };
            }
            let condition = Condition::from_list_index(entry.list_index);
            splits.push(CompiledSplit { condition, exit_range: top_split.exit_range });
        }
        let mut compiled =
            CompiledTree { splits, exits: Vec::new(), leaf_values: DenseLeafValues::default() };
        match exit_kind {
            ExitKind::NodeIndex => compiled.exits = try_to_vec(&top.exits)?,
            ExitKind::ValueIndex => {
                let get_value_index = |&leaf: &u32| tree.nodes()[leaf as usize].value_index();
                compiled.exits = try_collect(top.exits.iter().map(get_value_index))?;
            }
            ExitKind::DenseValues { width } => {
                compiled.leaf_values = DenseLeafValues::try_new(tree, &top.exits, width)?;
            }
        }
        trees.push(compiled);
        Ok(true)
    }
}

/// Compiles the splits that have at least `1 / top_divisor` of their tree below them, or else whole
/// trees. Returns `None` if some split is unsupported.
pub(super) fn compile_in_parallel(
    trees: &[Arc<Tree>],
    top_divisor: Option<usize>,
    exit_kind: ExitKind,
    job: &Job,
) -> Result<Option<(IndexLayout, Vec<CompiledTree>)>> {
    let max_splits = if top_divisor.is_some() { MAX_TOP_SPLITS } else { MAX_EXIT_COUNT - 1 };
    let compilers = job.map(trees.chunks(trees.len().div_ceil(job.thread_count())), |trees| {
        // A top has about two splits per fraction of its tree.
        let estimate_splits =
            |tree: &Arc<Tree>| top_divisor.map_or(tree.node_count() / 2, |divisor| 2 * divisor);
        let mut compiler =
            TreeCompiler::try_new(trees.len(), trees.iter().map(estimate_splits).sum())?;
        for tree in trees {
            job.check_cancelled()?;
            let min_descendants = top_divisor.map_or(0, |divisor| tree.node_count() / divisor);
            if !compiler.add_tree(tree, TopLimits { min_descendants, max_splits }, exit_kind)? {
                return Ok(None);
            }
        }
        Ok(Some(compiler))
    })?;
    let mut split_list = SplitList::try_with_capacity(0)?;
    let mut parts = Vec::new();
    for compiler in compilers {
        let Some(compiler) = compiler else { return Ok(None) };
        parts.push((split_list.split_count(), compiler.trees));
        if !split_list.append_list(compiler.split_list)? {
            return Ok(None);
        }
    }
    let (layout, conditions) = split_list.build_layout(job)?;
    let mut compiled_trees = try_with_capacity(trees.len())?;
    for (list_offset, mut trees) in parts {
        for split in trees.iter_mut().flat_map(|tree| &mut tree.splits) {
            split.condition = conditions[list_offset + split.condition.to_list_index()];
        }
        compiled_trees.append(&mut trees);
    }
    Ok(Some((layout, compiled_trees)))
}
