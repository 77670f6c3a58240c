//! Computes the dense proximity matrix, or the sparse one of each row's nearest neighbors.

use fearless_simd::{Level, dispatch};

use super::neighbor_search::{Neighbor, NeighborSearch};
use super::reference_index::{ReferenceIndex, count_shared_leaves};
use super::row_groups::RowGroups;
use crate::data::{MAX_ROWS, Matrix};
use crate::error::{Result, ensure};
use crate::memory::{try_push, try_reserve, try_resize, try_with_capacity};
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::validate_output_len;

/// The number of queries in one parallel task.
const QUERIES_PER_TASK: usize = 64;

/// The arguments of a proximity computation. Progress is reported in rows of `queries`.
pub struct ProximityQuery<'a> {
    /// The trees.
    pub model: &'a Model,
    /// The rows of the result.
    pub queries: Matrix<'a>,
    /// The columns of the result. `None` means `queries`.
    pub references: Option<Matrix<'a>>,
    /// The instruction set of the kernels.
    pub simd_level: Level,
}

/// A CSR matrix of proximities, with ascending columns in each row.
pub struct NeighborGraph {
    /// The start of each row's entries, and the end of the last.
    pub row_offsets: Vec<i64>,
    /// The column of each entry.
    pub columns: Vec<i64>,
    /// The value of each entry.
    pub proximities: Vec<f64>,
}

/// The neighbors of one task's query groups.
struct NeighborLists {
    neighbors: Vec<Neighbor>,
    /// The start of each group's neighbors, and the end of the last.
    offsets: Vec<usize>,
}

impl ProximityQuery<'_> {
    /// Writes all proximities to `output`, with shape (queries, references).
    pub fn compute_dense(&self, output: &mut [f64], job: &Job) -> Result<()> {
        let column_count = self.references.unwrap_or(self.queries).shape().0;
        validate_output_len(output.len(), self.queries, column_count)?;
        ensure!(column_count > 0, "Y has 0 rows, expected at least 1");
        let tree_count = self.model.trees().len() as f64;
        self.with_index(job, |index, queries| {
            let references = &index.groups;
            let scan_cost = references.group_count() * index.estimate_comparison_cost();
            let tasks = output.chunks_mut(QUERIES_PER_TASK * column_count).zip(queries.group_by_row.chunks(QUERIES_PER_TASK));
            job.map_with(tasks, Vec::new, |shared_counts, (output, query_groups)| {
                try_resize(shared_counts, references.group_count(), 0)?;
                let mut lists = try_with_capacity(self.model.trees().len())?;
                for (proximities, &query) in output.chunks_mut(column_count).zip(query_groups) {
                    job.check_cancelled()?;
                    let leaves = queries.get_leaves(query as usize);
                    if index.find_lists(leaves, &mut lists) < scan_cost {
                        shared_counts.fill(0);
                        lists.iter().copied().flatten().for_each(|&group| shared_counts[group as usize] += 1);
                    } else {
                        dispatch!(self.simd_level, simd => for (group, count) in shared_counts.iter_mut().enumerate() {
                            *count = count_shared_leaves(simd, leaves, references.get_leaves(group));
                        });
                    }
                    for (proximity, &group) in proximities.iter_mut().zip(&references.group_by_row) {
                        *proximity = f64::from(shared_counts[group as usize]) / tree_count;
                    }
                }
                job.add_progress(query_groups.len());
                Ok(())
            })?;
            Ok(())
        })
    }

    /// Returns the `neighbor_count` highest non-zero proximities of each query. A tie goes to the
    /// lower column. Without `references`, a row is not its own neighbor.
    pub fn find_neighbors(&self, neighbor_count: usize, job: &Job) -> Result<NeighborGraph> {
        ensure!(neighbor_count > 0, "n_neighbors is 0, expected at least 1");
        let excludes_self = self.references.is_none();
        let search_count = neighbor_count.min(MAX_ROWS) + usize::from(excludes_self);
        let tree_count = self.model.trees().len() as f64;
        self.with_index(job, |index, queries| {
            let lists = self.search_groups(index, queries, search_count, job)?;
            let mut graph = NeighborGraph {
                row_offsets: vec![0],
                columns: Vec::new(),
                proximities: Vec::new(),
            };
            let mut row_neighbors = Vec::new();
            for (&group, row) in queries.group_by_row.iter().zip(0..) {
                job.check_cancelled()?;
                let task = &lists[group as usize / QUERIES_PER_TASK];
                let offsets = &task.offsets[group as usize % QUERIES_PER_TASK..];
                let neighbors = &task.neighbors[offsets[0]..offsets[1]];
                row_neighbors.clear();
                try_reserve(&mut row_neighbors, neighbors.len())?;
                let others =
                    neighbors.iter().filter(|neighbor| !excludes_self || neighbor.row != row);
                row_neighbors.extend(others.take(neighbor_count));
                row_neighbors.sort_unstable_by_key(|neighbor: &Neighbor| neighbor.row);
                for neighbor in &row_neighbors {
                    try_push(&mut graph.columns, neighbor.row.into())?;
                    try_push(
                        &mut graph.proximities,
                        f64::from(neighbor.shared_count.0) / tree_count,
                    )?;
                }
                try_push(&mut graph.row_offsets, graph.columns.len() as i64)?;
            }
            Ok(graph)
        })
    }

    /// Calls `compute` with the index of the references and the groups of the queries.
    fn with_index<T>(
        &self,
        job: &Job,
        compute: impl FnOnce(&ReferenceIndex, &RowGroups) -> Result<T>,
    ) -> Result<T> {
        let index = ReferenceIndex::new(self.model, self.references.unwrap_or(self.queries), job)?;
        match self.references {
            Some(_) => compute(&index, &RowGroups::new(self.model, self.queries, job)?),
            None => compute(&index, &index.groups),
        }
    }

    /// Returns the neighbors of each group in `queries`, by task.
    fn search_groups(
        &self,
        index: &ReferenceIndex,
        queries: &RowGroups,
        neighbor_count: usize,
        job: &Job,
    ) -> Result<Vec<NeighborLists>> {
        let create_search = || NeighborSearch::new(index, self.model.trees().len(), neighbor_count);
        let start_groups = (0..queries.group_count()).step_by(QUERIES_PER_TASK);
        job.map_with(start_groups, create_search, |search, start_group| {
            let search = search.as_mut().map_err(|error| error.clone())?;
            let mut lists = NeighborLists { neighbors: Vec::new(), offsets: vec![0] };
            for group in start_group..queries.group_count().min(start_group + QUERIES_PER_TASK) {
                let leaves = queries.get_leaves(group);
                let neighbors =
                    dispatch!(self.simd_level, simd => search.find_neighbors(simd, leaves, job))?;
                try_reserve(&mut lists.neighbors, neighbors.len())?;
                lists.neighbors.extend_from_slice(neighbors);
                lists.offsets.push(lists.neighbors.len());
                job.add_progress(queries.get_rows(group).len());
            }
            Ok(lists)
        })
    }
}
