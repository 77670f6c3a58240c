//! The nodes that each row visits, as the arrays of a CSR matrix.

use super::batching::compute_batch_rows;
use super::preload::preload_tree;
use super::row_batch::RowBatch;
use crate::data::Matrix;
use crate::error::Result;
use crate::memory::{try_collect, try_from_iter, try_grow, try_reserve, try_with_capacity};
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Tree;

/// The number of rows that are traced in lockstep, so that their memory reads overlap.
const LANE_COUNT: usize = 8;

/// Writes the node of each row from `first_row` on at each depth to `steps`, and returns the lengths
/// of their paths. Lanes past the end of `batch` repeat its last row.
fn trace_rows(
    tree: &Tree,
    batch: &RowBatch,
    first_row: usize,
    steps: &mut [[u32; LANE_COUNT]],
) -> [usize; LANE_COUNT] {
    let rows: [_; LANE_COUNT] =
        std::array::from_fn(|lane| batch.get_slots((first_row + lane).min(batch.row_count() - 1)));
    let mut node_indices = [0; LANE_COUNT];
    let mut path_lens = [1; LANE_COUNT];
    for step in steps {
        *step = node_indices;
        let mut has_split = false;
        for lane in 0..LANE_COUNT {
            let node = &tree.nodes()[node_indices[lane] as usize];
            let goes_right = tree.goes_right(node, rows[lane][node.slot()]);
            node_indices[lane] += node.child_offset(goes_right) as u32;
            path_lens[lane] += usize::from(!node.is_leaf());
            has_split |= !node.is_leaf();
        }
        if !has_split {
            break;
        }
    }
    path_lens
}

/// The paths of a batch of rows, in tree-major order so that each tree enters the cache once.
struct PathBatch {
    row_count: usize,
    nodes: Vec<u32>,
    /// The offset in `nodes` of each path, followed by `nodes.len()`.
    path_offsets: Vec<usize>,
}

/// The decision paths of the input rows in all trees of a model.
pub struct DecisionPaths<'a> {
    model: &'a Model,
    batches: Vec<PathBatch>,
}

impl<'a> DecisionPaths<'a> {
    /// Traces each row of `matrix`. A row that would be split fractionally follows the larger child.
    pub fn new(model: &'a Model, matrix: Matrix, job: &Job) -> Result<Self> {
        let row_count = matrix.shape().0;
        let batch_rows = compute_batch_rows(model, matrix, job.thread_count())?;
        let start_rows = (0..row_count).step_by(batch_rows);
        let batches = job.map_with(start_rows, RowBatch::default, |batch, start_row| {
            batch.load_f64(matrix, start_row..row_count.min(start_row + batch_rows))?;
            let mut nodes = Vec::new();
            let mut steps = Vec::new();
            let mut path_offsets = try_with_capacity(model.trees().len() * batch.row_count() + 1)?;
            path_offsets.push(0);
            for tree in model.trees() {
                job.check_cancelled()?;
                preload_tree(tree, batch.row_count());
                try_grow(&mut steps, tree.depth() + 1, [0; LANE_COUNT])?;
                for first_row in (0..batch.row_count()).step_by(LANE_COUNT) {
                    let path_lens = trace_rows(tree, batch, first_row, &mut steps);
                    try_reserve(&mut nodes, path_lens.iter().sum())?;
                    for lane in 0..LANE_COUNT.min(batch.row_count() - first_row) {
                        nodes.extend(steps[..path_lens[lane]].iter().map(|step| step[lane]));
                        path_offsets.push(nodes.len());
                    }
                }
            }
            Ok(PathBatch { row_count: batch.row_count(), nodes, path_offsets })
        })?;
        Ok(DecisionPaths { model, batches })
    }

    /// The total length of all paths.
    pub fn node_count(&self) -> usize {
        self.batches.iter().map(|batch| batch.nodes.len()).sum()
    }

    /// Writes the CSR column indices to `indices`, with nodes numbered consecutively across the
    /// trees. Returns the CSR row pointer array.
    pub fn write_csr(self, mut indices: &mut [i64], job: &Job) -> Result<Vec<i64>> {
        let tasks = self.batches.into_iter().scan(0, |next_offset, batch| {
            let batch_offset = *next_offset;
            *next_offset += batch.nodes.len();
            Some((batch_offset, indices.split_off_mut(..batch.nodes.len())?, batch))
        });
        let row_ends = job.map(tasks, |(batch_offset, batch_indices, batch)| {
            let mut written_count = 0;
            let write_row = |row: usize| {
                let mut tree_offset = 0;
                let path_indices = (row..).step_by(batch.row_count);
                for (tree, path_index) in self.model.trees().iter().zip(path_indices) {
                    let path = batch.path_offsets[path_index]..batch.path_offsets[path_index + 1];
                    for &node in &batch.nodes[path] {
                        batch_indices[written_count] = tree_offset + i64::from(node);
                        written_count += 1;
                    }
                    tree_offset += tree.node_count() as i64;
                }
                (batch_offset + written_count) as i64
            };
            try_collect((0..batch.row_count).map(write_row))
        })?;
        try_from_iter(std::iter::once(0).chain(row_ends.into_iter().flatten()))
    }
}
