//! Counts votes in one table that all threads share.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use super::batching::compute_batch_rows;
use super::row_batch::RowBatch;
use super::row_selection::RowSelection;
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::memory::try_zeroed;
use crate::model::Model;
use crate::parallel::Job;

/// The minimum number of traversals per task: enough to fill the lanes of an interleaved traversal
/// and to amortize scheduling.
const TRAVERSALS_PER_TASK: usize = 4096;

/// Atomic counters with shape (rows, classes). Integer addition is commutative, so the counts do
/// not depend on thread scheduling.
pub(crate) struct VoteCounter {
    counters: Vec<AtomicU32>,
    class_count: usize,
}

impl VoteCounter {
    pub fn new(row_count: usize, class_count: usize) -> Result<VoteCounter> {
        Ok(VoteCounter {
            counters: try_zeroed(row_count.saturating_mul(class_count))?,
            class_count,
        })
    }

    #[inline]
    pub fn add_vote(&self, row: usize, class: usize) {
        self.counters[row * self.class_count + class].fetch_add(1, Relaxed);
    }

    pub fn into_counts(self) -> Vec<u32> {
        // The element layouts are equal, so `collect` reuses the allocation.
        self.counters.into_iter().map(AtomicU32::into_inner).collect()
    }
}

/// Counts the votes for each row and class. A tie within a leaf goes to the lowest class index.
/// With `masks`, a tree votes only on the rows whose bit is set in its mask.
pub fn count_votes(
    model: &Model,
    matrix: Matrix,
    masks: Option<&[Vec<u64>]>,
    job: &Job,
) -> Result<Vec<u32>> {
    let class_ranges = model.outputs().class_ranges();
    ensure!(!class_ranges.is_empty(), "votes require a classifier, but the model is a regressor");
    let row_count = matrix.shape().0;
    let batch_rows = compute_batch_rows(model, matrix, 1)?;
    let counter = VoteCounter::new(row_count, model.prediction_len())?;
    let mut batch = RowBatch::default();
    let trees_per_task = (TRAVERSALS_PER_TASK / batch_rows).max(1);
    for start_row in (0..row_count).step_by(batch_rows) {
        batch.load(model, matrix, start_row..row_count.min(start_row + batch_rows))?;
        job.map(model.trees().chunks(trees_per_task).enumerate(), |(task_index, trees)| {
            let selection = masks.map_or(RowSelection::All, |masks| RowSelection::Masked {
                masks: &masks[task_index * trees_per_task..],
                row_offset: start_row,
            });
            batch.for_each_value(trees, selection, job, |_, row, value| {
                for class_range in &class_ranges {
                    counter.add_vote(start_row + row, value.argmax(class_range.clone()));
                }
            })
        })?;
    }
    Ok(counter.into_counts())
}
