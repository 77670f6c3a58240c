//! Selects the fastest way to predict a matrix.

use super::batching::compute_batch_rows;
use super::tiled_prediction::TiledModel;
use crate::compiled::FlatTrees;
use crate::data::Matrix;
use crate::error::Result;
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Outputs;

/// The maximum number of leaf value indices that are buffered when threads divide the trees.
const MAX_BUFFERED_LEAVES: usize = 1 << 23;
/// With more rows, a traversal that interleaves the rows of one tree is faster than [`FlatTrees`].
const MAX_FLAT_ROWS: usize = 32;
/// Compiling [`FlatTrees`] takes about as long as this many rows save, so a first request never does.
const FLAT_BREAK_EVEN_ROWS: usize = MAX_FLAT_ROWS + 1;
/// Waking the worker threads takes about half as many cycles.
const MIN_PARALLEL_CYCLES: usize = 300_000;
/// From these node counts, most steps of a small request miss the L2 cache.
const MIN_UNCACHED_NODES: usize = 1 << 17;
const MIN_UNCACHED_MEAN_TREE_NODES: usize = 1 << 10;
/// The time of a traversal that misses the cache, relative to one that does not.
const UNCACHED_TRAVERSAL_COST: usize = 4;

/// Estimates the time of each row of a small request, in traversals of a cached tree.
pub fn estimate_row_work(model: &Model) -> usize {
    let tree_count = model.trees().len();
    let min_node_count = MIN_UNCACHED_NODES.max(MIN_UNCACHED_MEAN_TREE_NODES * tree_count);
    let is_uncached = model.requirements().node_count >= min_node_count;
    tree_count * if is_uncached { UNCACHED_TRAVERSAL_COST } else { 1 }
}

/// Whether [`super::predict`] is known to end sooner on the calling thread than on several.
pub fn is_short_prediction(model: &Model, row_count: usize) -> bool {
    let is_flat = row_count <= MAX_FLAT_ROWS && model.flat_trees().get().is_some();
    is_flat
        || model.bitsliced_trees().get().is_some_and(|compiled| {
            !compiled.has_split_exits()
                && row_count >= compiled.min_tile_rows()
                && compiled.estimate_cycles(row_count) < MIN_PARALLEL_CYCLES
        })
}

#[derive(Clone, Copy)]
pub(super) enum Method<'a> {
    /// One row at a time, on the calling thread.
    ByRow(&'a FlatTrees),
    /// Threads divide the trees, and start below their tops if those are compiled.
    ParallelOverTrees(Option<TiledModel<'a>>),
    /// Threads divide the rows, and evaluate the compiled tops.
    Tiled(TiledModel<'a>),
    /// Threads divide the rows, and traverse the trees from their roots.
    Traversal,
}

impl<'a> Method<'a> {
    /// Selects the method for the validated `matrix`, and compiles `model` for it if that pays.
    pub fn select_for_input(model: &'a Model, matrix: Matrix, job: &Job) -> Result<Self> {
        let tiled_model = TiledModel::select_for_input(model, matrix, job)?;
        let row_count = matrix.shape().0;
        if tiled_model.is_none() && (1..=MAX_FLAT_ROWS).contains(&row_count) {
            let compile = || FlatTrees::compile_trees(model.trees());
            if let Some(flat_trees) =
                model.flat_trees().get_or_compile(row_count, FLAT_BREAK_EVEN_ROWS, compile)?
            {
                return Ok(Method::ByRow(flat_trees));
            }
        }
        let sums_tiles = tiled_model.is_some_and(|tiled| tiled.compiled.dense_width().is_some());
        if !sums_tiles && should_parallelize_over_trees(model, matrix, job)? {
            return Ok(Method::ParallelOverTrees(tiled_model));
        }
        Ok(tiled_model.map_or(Method::Traversal, Method::Tiled))
    }
}

/// Whether to divide the trees among the threads instead of the rows. This is faster when streaming
/// all trees through every thread's cache would cost more than the traversals.
fn should_parallelize_over_trees(model: &Model, matrix: Matrix, job: &Job) -> Result<bool> {
    let row_count = matrix.shape().0;
    let tree_count = model.trees().len();
    let thread_count = job.thread_count();
    let requirements = model.requirements();
    // The rows are divided up to this many nodes of a tree per row of a thread. Dividing the trees
    // loads regression values into the cache twice, and cannot stop at a decided class.
    let max_nodes_per_row = if matches!(model.outputs(), Outputs::Regression(_)) { 16 } else { 6 };
    let max_leaves =
        MAX_BUFFERED_LEAVES.min(requirements.node_count * thread_count / max_nodes_per_row);
    Ok(thread_count > 1
        && !requirements.splits_missing_fractionally
        && tree_count >= 4 * thread_count
        && (1..=max_leaves).contains(&(row_count * tree_count))
        && compute_batch_rows(model, matrix, 1)? == row_count)
}
