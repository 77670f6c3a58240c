//! The raw predictions of the training or validation rows during boosting.

use fearless_simd::Level;

use crate::data::Matrix;
use crate::error::{Result, ensure};
use crate::hist::objective::Objective;
use crate::memory::try_zeroed;
use crate::model::Model;
use crate::parallel::{Job, TaskScheduler};
use crate::predict::{RowBatch, RowSelection, add_tree_predictions, compute_batch_rows, predict};

/// An objective, and the current raw predictions of its rows.
pub(super) struct RawPredictions {
    pub objective: Objective,
    /// One vector per output.
    pub values: Vec<Vec<f64>>,
}

impl RawPredictions {
    pub fn new(objective: Objective) -> Result<RawPredictions> {
        let values = (0..objective.loss.output_count())
            .map(|_| try_zeroed(objective.y.len()))
            .collect::<Result<_>>()?;
        Ok(RawPredictions { objective, values })
    }

    /// Adds `get_increment(row, output)` to every raw prediction.
    pub fn add_with(&mut self, get_increment: impl Fn(usize, usize) -> f64) {
        for (output, values) in self.values.iter_mut().enumerate() {
            for (row, value) in values[..self.objective.row_count].iter_mut().enumerate() {
                *value += get_increment(row, output);
            }
        }
    }

    /// Adds the predictions of `model`. `get_matrix_row` maps a row of the objective to one of `matrix`.
    pub fn add_model_predictions(
        &mut self,
        model: &Model,
        matrix: Matrix,
        get_matrix_row: impl Fn(usize) -> usize,
        target_unit: f64,
        job: &Job,
    ) -> Result<()> {
        let output_count = self.values.len();
        ensure!(
            model.prediction_len() == output_count,
            "the fitted trees have {} outputs, but the loss has {output_count}",
            model.prediction_len()
        );
        let mut predictions = try_zeroed(matrix.shape().0 * output_count)?;
        predict(model, matrix, &mut predictions, job)?;
        self.add_with(|row, output| {
            predictions[get_matrix_row(row) * output_count + output] / target_unit
        });
        Ok(())
    }

    /// Adds the predictions of one round's trees.
    pub fn add_round(
        &mut self,
        round: &Model,
        matrix: Matrix,
        target_unit: f64,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let job = scheduler.job;
        let output_count = self.values.len();
        let batch_rows = compute_batch_rows(round, matrix, scheduler.thread_count())?;
        let task_rows = self.objective.row_count.div_ceil(scheduler.thread_count());
        let mut predictions = try_zeroed(self.objective.row_count * output_count)?;
        let tasks = predictions.chunks_mut(task_rows * output_count).enumerate();
        scheduler.for_each_task(tasks, |(task, task_sums)| {
            let mut batch = RowBatch::default();
            let start_rows = (task * task_rows..).step_by(batch_rows);
            for (sums, start) in task_sums.chunks_mut(batch_rows * output_count).zip(start_rows) {
                batch.load(round, matrix, start..start + sums.len() / output_count)?;
                add_tree_predictions(round, &batch, RowSelection::All, sums, job)?;
            }
            Ok(())
        })?;
        self.add_with(|row, output| predictions[row * output_count + output] / target_unit);
        Ok(())
    }

    /// Must be called after `values` has changed, and before the objective is evaluated.
    pub fn update_log_sum_exp(
        &mut self,
        simd_level: Level,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        self.objective.update_log_sum_exp(&self.values, simd_level, scheduler)
    }
}
