//! The most probable class of each row, without the trees that can no longer change it.

use super::aggregate::predict_with_method;
use super::batching::{validate_matrix, validate_output_len};
use super::class_sum::{ClassSum, TopSums, write_top_classes};
use super::method::Method;
use super::tiled_prediction::{TaskBuffers, TiledModel};
use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::memory::{try_resize, try_to_vec, try_zeroed};
use crate::model::Model;
use crate::parallel::Job;
use crate::tree::Outputs;

/// The maximum number of checks for decided rows. They are spread over the second half of the trees.
const MAX_CHECK_COUNT: usize = 6;
/// A check reads every class of a row. With one more tree between two checks for each this many
/// classes, they take about a tenth of the time of those trees.
const CLASSES_PER_TREE: usize = 6;

/// Writes the index of the first maximum of each row of [`super::predict`] to `output`.
pub fn predict_classes(model: &Model, matrix: Matrix, output: &mut [i64], job: &Job) -> Result<()> {
    let outputs = model.outputs();
    ensure!(
        matches!(outputs, Outputs::Classification(_)) && outputs.output_count() == 1,
        "class prediction requires one classification output, got {outputs:?}"
    );
    validate_output_len(output.len(), matrix, 1)?;
    validate_matrix(model, matrix)?;
    let method = Method::select_for_input(model, matrix, job)?;
    if let Method::Tiled(tiled_model) = method {
        return tiled_model.predict_classes(matrix, output, job);
    }
    let mut probabilities = try_zeroed(output.len().saturating_mul(model.prediction_len()))?;
    predict_with_method(model, method, matrix, &mut probabilities, job)?;
    write_top_classes(&probabilities, output);
    Ok(())
}

/// Returns the ascending tree counts after which decided rows are dropped.
fn list_checkpoints(model: &Model) -> impl Iterator<Item = usize> {
    let tree_count = model.trees().len();
    let interval =
        tree_count.div_ceil(2 * MAX_CHECK_COUNT).max(1 + model.prediction_len() / CLASSES_PER_TREE);
    let can_stop = model.requirements().has_unit_probabilities && 2 * interval < tree_count;
    // No row is decided before a majority of the trees.
    (if can_stop { tree_count / 2 + 1 } else { tree_count }..tree_count).step_by(interval)
}

impl TiledModel<'_> {
    pub(super) fn predict_classes(
        self,
        matrix: Matrix,
        output: &mut [i64],
        job: &Job,
    ) -> Result<()> {
        let model = self.model;
        if let Some(width) = self.compiled.dense_width() {
            self.classify_batches(matrix, output, job, |buffers, sums| {
                self.sum_tile(width, buffers, sums)
            })
        } else if model.requirements().stored_value_count == 0
            && i16::try_from(model.trees().len()).is_ok()
        {
            self.classify_batches::<i16>(matrix, output, job, |buffers, sums| {
                self.sum_until_decided(buffers, sums, job)
            })
        } else {
            self.classify_batches::<f64>(matrix, output, job, |buffers, sums| {
                self.sum_until_decided(buffers, sums, job)
            })
        }
    }

    /// `sum_batch` receives the loaded batch and its zeroed sums.
    fn classify_batches<T: ClassSum>(
        self,
        matrix: Matrix,
        output: &mut [i64],
        job: &Job,
        sum_batch: impl Fn(&mut TaskBuffers, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let create_buffers = <(TaskBuffers, Vec<T>)>::default;
        let batch_rows = self.compute_batch_rows(matrix, size_of::<T>(), job.thread_count());
        let tasks = output.chunks_mut(batch_rows).zip((0..).step_by(batch_rows));
        job.map_with(tasks, create_buffers, |(buffers, sums), (classes, start_row)| {
            self.load_batch(matrix, start_row..start_row + classes.len(), &mut buffers.batch)?;
            sums.clear();
            try_resize(sums, classes.len() * self.model.prediction_len(), T::default())?;
            sum_batch(buffers, sums)?;
            T::normalize_sums(self.model, sums);
            write_top_classes(sums, classes);
            Ok(())
        })?;
        Ok(())
    }

    /// Adds trees to the `sums` of each row of the loaded batch, until the remaining trees cannot
    /// change its top class.
    fn sum_until_decided<T: ClassSum>(
        self,
        buffers: &mut TaskBuffers,
        sums: &mut [T],
        job: &Job,
    ) -> Result<()> {
        let class_count = self.model.prediction_len();
        let tree_count = self.model.trees().len();
        // Exceeds the rounding errors of two sums, and of their division by the tree count.
        let tolerance = 4.0 * f64::EPSILON * (tree_count as f64).powi(2);
        let mut rows = try_to_vec(&buffers.batch.rows.row_indices)?;
        let mut first_tree = 0;
        for end_tree in list_checkpoints(self.model) {
            self.add_trees(buffers, first_tree..end_tree, Some(&rows), sums, job)?;
            first_tree = end_tree;
            // A tree changes the difference of two sums by at most 1.
            let max_change = (tree_count - end_tree) as f64 + tolerance;
            let mut undecided_count = 0;
            for index in 0..rows.len() {
                let row = rows[index];
                let top = TopSums::from_row(&sums[row as usize * class_count..][..class_count]);
                rows[undecided_count] = row;
                undecided_count += usize::from(top.first.into() - top.second.into() <= max_change);
            }
            rows.truncate(undecided_count);
            if rows.is_empty() {
                return Ok(());
            }
        }
        self.add_trees(buffers, first_tree..tree_count, Some(&rows), sums, job)
    }
}
