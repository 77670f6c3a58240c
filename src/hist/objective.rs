//! The loss and the derivatives of a set of rows, given their raw predictions.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use fearless_simd_macros::simd;

use super::page::{PAGE_ROWS, PageSum, get_page, iter_page_offsets};
use super::softmax::{compute_log_sum_exp, exp_differences};
use crate::error::Result;
use crate::loss::{Loss, LossInput, compute_binomial_derivatives, compute_multinomial_derivatives};
use crate::memory::try_filled;
use crate::parallel::TaskScheduler;
use crate::simd::{exp_in_place, load, store};
use crate::weights::{SampleWeights, Weighting};

pub(crate) const DIVERGENCE_MESSAGE: &str =
    "The raw predictions overflowed the range of float64. Lower learning_rate.";

/// A loss with its targets and weights. Every vector is zero-padded to a multiple of [`PAGE_ROWS`].
pub(crate) struct Objective {
    pub loss: Loss,
    pub row_count: usize,
    pub y: Vec<f64>,
    /// Positive and below 2.
    pub weights: Vec<f64>,
    pub weighting: Weighting,
    /// The number of rows, including their repeats.
    pub sample_count: usize,
    /// The divisor that was applied to the input weights.
    pub weight_unit: f64,
    pub total_weight: f64,
    /// The result of [`crate::loss::compute_tie_slopes`], for the training rows of a quantile loss.
    pub tie_slopes: Vec<f64>,
    /// For a custom loss, the current derivatives of each output.
    pub custom_derivatives: Vec<Derivatives>,
    /// For a multinomial loss, the log-sum-exp of each row's raw predictions.
    log_sum_exp: Vec<f64>,
}

/// The unweighted derivatives of each row of an [`Objective`], with its padding.
pub(crate) struct Derivatives {
    pub gradients: Vec<f64>,
    pub hessians: Vec<f64>,
}

/// The weights of an [`Objective`], with 0 for the rows outside a subset.
pub(crate) struct RowWeights {
    pub values: Vec<f64>,
    pub total: f64,
}

impl RowWeights {
    pub fn new(values: Vec<f64>) -> RowWeights {
        RowWeights { total: values.iter().sum(), values }
    }
}

/// The unweighted derivatives of one page of rows.
#[repr(align(64))]
pub(super) struct PageDerivatives {
    pub gradients: [f64; PAGE_ROWS],
    pub hessians: [f64; PAGE_ROWS],
}

impl PageDerivatives {
    #[inline(always)]
    pub fn new() -> PageDerivatives {
        PageDerivatives { gradients: [0.0; PAGE_ROWS], hessians: [0.0; PAGE_ROWS] }
    }

    #[inline(always)]
    fn store_vector<S: Simd>(&mut self, offset: usize, [gradient, hessian]: [S::f64s; 2]) {
        store(gradient, &mut self.gradients, offset);
        store(hessian, &mut self.hessians, offset);
    }
}

impl Objective {
    pub fn new(loss: Loss, mut y: Vec<f64>, weights: SampleWeights) -> Result<Objective> {
        let row_count = y.len();
        let padded_len = row_count.next_multiple_of(PAGE_ROWS);
        let SampleWeights { values: mut weights, unit: weight_unit, weighting } = weights;
        let total_weight = weights.iter().sum();
        for values in [&mut y, &mut weights] {
            values.try_reserve_exact(padded_len - row_count)?;
            values.resize(padded_len, 0.0);
        }
        let sample_count =
            weighting.get_sample_weight().map_or(row_count, |unit| (total_weight / unit) as usize);
        let is_multinomial = matches!(loss, Loss::Multinomial(2..));
        Ok(Objective {
            loss,
            row_count,
            y,
            weights,
            weighting,
            sample_count,
            weight_unit,
            total_weight,
            tie_slopes: Vec::new(),
            custom_derivatives: Vec::new(),
            log_sum_exp: try_filled(0.0, if is_multinomial { padded_len } else { 0 })?,
        })
    }

    /// Whether all rows have the same weighted hessian.
    pub fn has_constant_hessian(&self) -> bool {
        self.weighting == Weighting::Uniform && self.loss.unit_exponent() > 0
    }

    /// The number of rows of each thread, rounded up to a multiple of [`PAGE_ROWS`].
    pub fn rows_per_thread(&self, thread_count: usize) -> usize {
        self.row_count.div_ceil(thread_count).next_multiple_of(PAGE_ROWS)
    }

    /// Must be called after `raw_predictions`, which has one vector per output, has changed.
    pub fn update_log_sum_exp(
        &mut self,
        raw_predictions: &[Vec<f64>],
        simd_level: Level,
        scheduler: &TaskScheduler,
    ) -> Result<()> {
        let task_rows = self.rows_per_thread(scheduler.thread_count());
        scheduler.for_each_task(self.log_sum_exp.chunks_mut(task_rows).enumerate(), |(task, result)| {
            let start_row = task * task_rows;
            dispatch!(simd_level, simd => compute_log_sum_exp(simd, raw_predictions, start_row, result));
            Ok(())
        })
    }

    /// Returns the weighted mean of the loss.
    pub fn compute_mean_loss(
        &self,
        raw_predictions: &[Vec<f64>],
        simd_level: Level,
        scheduler: &TaskScheduler,
    ) -> Result<f64> {
        Ok(self.sum_losses(raw_predictions, &self.weights, simd_level, scheduler)?
            / self.total_weight)
    }

    /// Returns the weighted mean of the loss over a subset of the rows.
    pub fn compute_subset_loss(
        &self,
        raw_predictions: &[Vec<f64>],
        weights: &RowWeights,
        simd_level: Level,
        scheduler: &TaskScheduler,
    ) -> Result<f64> {
        Ok(self.sum_losses(raw_predictions, &weights.values, simd_level, scheduler)?
            / weights.total)
    }

    fn sum_losses(
        &self,
        raw_predictions: &[Vec<f64>],
        weights: &[f64],
        simd_level: Level,
        scheduler: &TaskScheduler,
    ) -> Result<f64> {
        let mut page_losses = try_filled(0.0, self.y.len() / PAGE_ROWS)?;
        let task_rows = self.rows_per_thread(scheduler.thread_count());
        let tasks = page_losses.chunks_mut(task_rows / PAGE_ROWS).enumerate();
        scheduler.for_each_task(tasks, |(task, losses)| {
            let start_row = task * task_rows;
            dispatch!(simd_level, simd => {
                self.sum_page_losses(simd, raw_predictions, weights, start_row, losses)
            });
            Ok(())
        })?;
        Ok(page_losses.iter().sum())
    }

    #[simd]
    fn sum_page_losses<S: Simd>(
        &self,
        simd: S,
        raw_predictions: &[Vec<f64>],
        weights: &[f64],
        start_row: usize,
        page_losses: &mut [f64],
    ) {
        let page_starts = (start_row..).step_by(PAGE_ROWS);
        for (page_loss, page_start) in page_losses.iter_mut().zip(page_starts) {
            for (output, predictions) in raw_predictions.iter().enumerate() {
                let mut sum = PageSum::new(simd);
                for offset in (0..PAGE_ROWS).step_by(S::f64s::LEN) {
                    let row = page_start + offset;
                    let input = self.load_loss_input(simd, output, predictions, row);
                    let loss = self.loss.compute_loss(simd, input);
                    sum.add_terms(offset, loss * load::<S, S::f64s>(simd, weights, row));
                }
                *page_loss += sum.compute_total();
            }
        }
    }

    /// Returns the weights of the page from `page_start`, without reading memory if they are uniform.
    #[inline(always)]
    pub(super) fn get_page_weights(&self, page_start: usize) -> &[f64; PAGE_ROWS] {
        if self.weighting == Weighting::Uniform && page_start + PAGE_ROWS <= self.row_count {
            return &[1.0; PAGE_ROWS];
        }
        get_page(&self.weights, page_start)
    }

    /// Computes the derivatives of `output` for the page from `page_start`.
    #[inline(always)]
    pub(super) fn compute_page<S: Simd>(
        &self,
        simd: S,
        output: usize,
        raw_predictions: &[f64],
        page_start: usize,
        page: &mut PageDerivatives,
    ) {
        let y = get_page(&self.y, page_start);
        let predictions = get_page(raw_predictions, page_start);
        // The default losses get loops without branches. `page.gradients` holds their exponentials.
        match self.loss {
            Loss::SquaredError => {
                for offset in iter_page_offsets::<S>() {
                    let input = load_input(simd, y, predictions, offset);
                    page.store_vector::<S>(
                        offset,
                        Loss::SquaredError.compute_derivatives(simd, input),
                    );
                }
            }
            Loss::Binomial => {
                page.gradients = *predictions;
                exp_in_place(simd, &mut page.gradients);
                for offset in iter_page_offsets::<S>() {
                    let odds = load(simd, &page.gradients, offset);
                    let derivatives =
                        compute_binomial_derivatives(simd, load(simd, y, offset), odds);
                    page.store_vector::<S>(offset, derivatives);
                }
            }
            Loss::Multinomial(2..) => {
                let log_sum_exp = get_page(&self.log_sum_exp, page_start);
                exp_differences(simd, predictions, log_sum_exp, &mut page.gradients);
                for offset in iter_page_offsets::<S>() {
                    let y = encode_class(simd, load(simd, y, offset), output);
                    let probability = load(simd, &page.gradients, offset);
                    page.store_vector::<S>(
                        offset,
                        compute_multinomial_derivatives(simd, y, probability),
                    );
                }
            }
            _ => {
                for offset in iter_page_offsets::<S>() {
                    let row = page_start + offset;
                    page.store_vector::<S>(
                        offset,
                        self.compute_derivatives(simd, output, raw_predictions, row),
                    );
                }
            }
        }
    }

    /// Returns the unweighted gradient and hessian of `output`, for a vector of rows from `row` on.
    #[inline(always)]
    pub fn compute_derivatives<S: Simd>(
        &self,
        simd: S,
        output: usize,
        raw_predictions: &[f64],
        row: usize,
    ) -> [S::f64s; 2] {
        if let Some(Derivatives { gradients, hessians }) = self.custom_derivatives.get(output) {
            return [load(simd, gradients, row), load(simd, hessians, row)];
        }
        let input = self.load_loss_input(simd, output, raw_predictions, row);
        let [mut gradient, hessian] = self.loss.compute_derivatives(simd, input);
        if !self.tie_slopes.is_empty() {
            let slope: S::f64s = load(simd, &self.tie_slopes, row);
            gradient *= ((input.y - input.raw_prediction).abs() * slope).min(1.0);
        }
        [gradient, hessian]
    }

    /// Returns the unweighted gradient of the class of `row`, for a loss with one output per class.
    pub fn compute_true_class_gradient(&self, raw_predictions: &[Vec<f64>], row: usize) -> f64 {
        let class = self.y[row] as usize;
        match self.custom_derivatives.get(class) {
            Some(derivatives) => derivatives.gradients[row],
            None => libm::exp(raw_predictions[class][row] - self.log_sum_exp[row]) - 1.0,
        }
    }

    #[inline(always)]
    fn load_loss_input<S: Simd>(
        &self,
        simd: S,
        output: usize,
        raw_predictions: &[f64],
        row: usize,
    ) -> LossInput<S> {
        let input = load_input(simd, &self.y, raw_predictions, row);
        if self.log_sum_exp.is_empty() {
            return input;
        }
        let log_sum_exp: S::f64s = load(simd, &self.log_sum_exp, row);
        LossInput {
            y: encode_class(simd, input.y, output),
            raw_prediction: input.raw_prediction - log_sum_exp,
        }
    }
}

#[inline(always)]
fn load_input<S: Simd>(simd: S, y: &[f64], raw_predictions: &[f64], row: usize) -> LossInput<S> {
    LossInput { y: load(simd, y, row), raw_prediction: load(simd, raw_predictions, row) }
}

/// Returns 1 where `class_indices` is `class`, and otherwise 0.
#[inline(always)]
fn encode_class<S: Simd>(simd: S, class_indices: S::f64s, class: usize) -> S::f64s {
    class_indices.simd_eq(class as f64).select(S::f64s::splat(simd, 1.0), S::f64s::splat(simd, 0.0))
}
