//! Learns the members' weights from their out-of-fold predictions, by projected Newton steps.
//!
//! The blend's raw prediction is `baseline_weight * baseline + Σ weight * member`, with non-negative
//! weights. Their sum is free, so it is a temperature that calibrates the probabilities. A classifier
//! learns `baseline_weight`, which corrects the class frequencies at that temperature. In a regressor
//! it completes the sum to 1, so that the offset of the target has no effect.

use super::folds::WeightedTargets;
use crate::error::Result;
use crate::loss::Loss;
use crate::parallel::Job;

/// The precision of a normal prior around equal weights: a standard deviation of about 0.3. It matters
/// for small tables, and keeps the weights finite if the classes are separable.
pub(super) const WEIGHT_PRECISION: f64 = 10.0;
/// The same for the coefficient of the baseline, around 0.
pub(super) const BASELINE_PRECISION: f64 = 1.0;
/// A member with a smaller fraction of the total weight is not worth its prediction time.
const MIN_WEIGHT_FRACTION: f64 = 0.08;
/// Newton's method stops once a step gains less log-likelihood than this.
const TOLERANCE: f64 = 1e-3;
const MAX_NEWTON_STEPS: usize = 50;
const MAX_STEP_HALVINGS: usize = 20;
/// Sweeps of coordinate descent for one step. Members correlate strongly, so it converges slowly.
const SWEEP_COUNT: usize = 10_000;
/// Sums are formed per task and then in order, so they do not depend on the thread count.
const ROWS_PER_TASK: usize = 1024;

/// The out-of-fold predictions to blend, in the unit of `targets`.
pub(super) struct BlendProblem<'a> {
    pub loss: Loss,
    pub targets: &'a WeightedTargets,
    /// The best constant raw prediction of each output.
    pub baseline: &'a [f64],
    /// The row-major raw predictions of each member.
    pub predictions: Vec<&'a [f64]>,
}

/// The result of [`BlendProblem::solve`].
pub(super) struct Blend {
    pub weights: Vec<f64>,
    pub baseline_weight: f64,
    /// The weighted mean of the log loss or the squared error.
    pub loss: f64,
}

/// A function's value and derivatives in the coefficients: the weights, then that of the baseline.
struct Expansion {
    value: f64,
    gradient: Vec<f64>,
    hessian: Vec<Vec<f64>>,
}

impl Expansion {
    fn new(size: usize) -> Expansion {
        Expansion { value: 0.0, gradient: vec![0.0; size], hessian: vec![vec![0.0; size]; size] }
    }

    fn add_scaled(&mut self, other: &Expansion, factor: f64) {
        self.value += factor * other.value;
        add_scaled(&mut self.gradient, &other.gradient, factor);
        for (row, other_row) in self.hessian.iter_mut().zip(&other.hessian) {
            add_scaled(row, other_row, factor);
        }
    }

    fn add_outer_product(&mut self, vector: &[f64], factor: f64) {
        for (row, entry) in self.hessian.iter_mut().zip(vector) {
            add_scaled(row, vector, factor * entry);
        }
    }
}

fn add_scaled(sums: &mut [f64], terms: &[f64], factor: f64) {
    sums.iter_mut().zip(terms).for_each(|(sum, term)| *sum += factor * term);
}

fn compute_dot_product(left: &[f64], right: &[f64]) -> f64 {
    left.iter().zip(right).map(|(left, right)| left * right).sum()
}

impl BlendProblem<'_> {
    pub fn fit_blend(&self, job: &Job) -> Result<Blend> {
        let member_count = self.predictions.len();
        // The squared error is a negative log-likelihood once it is divided by twice the variance.
        let loss_factor =
            if self.is_regression() { 0.5 / self.estimate_noise_variance(job)? } else { 1.0 };
        let mut is_kept = vec![true; member_count];
        let mut coefficients = vec![1.0 / member_count as f64; member_count];
        coefficients.push(0.0);
        loop {
            coefficients = self.minimize_loss(coefficients, &is_kept, loss_factor, job)?;
            let weights = &coefficients[..member_count];
            let min_weight = MIN_WEIGHT_FRACTION * weights.iter().sum::<f64>();
            let smallest_member = (0..member_count)
                .filter(|&member| is_kept[member] && weights[member] < min_weight)
                .min_by(|&left, &right| weights[left].total_cmp(&weights[right]));
            let Some(member) = smallest_member else { break };
            is_kept[member] = false;
            coefficients[member] = 0.0;
        }
        let loss = self.compute_mean_loss(&coefficients, job)?;
        let weights = coefficients[..member_count].to_vec();
        let baseline_weight = if self.is_regression() {
            1.0 - weights.iter().sum::<f64>()
        } else {
            coefficients[member_count]
        };
        Ok(Blend { weights, baseline_weight, loss })
    }

    fn is_regression(&self) -> bool {
        self.loss == Loss::SquaredError
    }

    fn compute_mean_loss(&self, coefficients: &[f64], job: &Job) -> Result<f64> {
        Ok(self.expand_loss(coefficients, job)?.value / self.targets.weights.iter().sum::<f64>())
    }

    /// Returns the mean squared error of the best member, or its rounding error if that is larger.
    fn estimate_noise_variance(&self, job: &Job) -> Result<f64> {
        let member_count = self.predictions.len();
        let mut variance = f64::INFINITY;
        for member in 0..member_count {
            let coefficients = Vec::from_iter((0..=member_count).map(|i| f64::from(i == member)));
            variance = variance.min(self.compute_mean_loss(&coefficients, job)?);
        }
        Ok(variance.max(f64::EPSILON * f64::EPSILON))
    }

    /// Minimizes the penalized loss from `coefficients`. Only the members in `is_kept` change.
    fn minimize_loss(
        &self,
        mut coefficients: Vec<f64>,
        is_kept: &[bool],
        loss_factor: f64,
        job: &Job,
    ) -> Result<Vec<f64>> {
        let expand_objective = |coefficients: &[f64]| -> Result<Expansion> {
            let mut objective = expand_penalty(coefficients, is_kept);
            objective.add_scaled(&self.expand_loss(coefficients, job)?, loss_factor);
            Ok(objective)
        };
        let mut objective = expand_objective(&coefficients)?;
        'newton: for _ in 0..MAX_NEWTON_STEPS {
            let mut step = find_newton_step(&objective, &coefficients, is_kept);
            for _ in 0..MAX_STEP_HALVINGS {
                if -compute_dot_product(&objective.gradient, &step) < TOLERANCE {
                    break;
                }
                let mut candidate = coefficients.clone();
                add_scaled(&mut candidate, &step, 1.0);
                let candidate_objective = expand_objective(&candidate)?;
                if candidate_objective.value < objective.value {
                    coefficients = candidate;
                    objective = candidate_objective;
                    continue 'newton;
                }
                step.iter_mut().for_each(|entry| *entry *= 0.5);
            }
            break;
        }
        Ok(coefficients)
    }

    /// Returns the weighted sum of the loss over all rows.
    fn expand_loss(&self, coefficients: &[f64], job: &Job) -> Result<Expansion> {
        let row_count = self.targets.y.len();
        let mut total = Expansion::new(coefficients.len());
        job.fold_in_order(
            (0..row_count).step_by(ROWS_PER_TASK),
            RowBuffers::default,
            |buffers, start| {
                let mut sum = Expansion::new(coefficients.len());
                for row in start..row_count.min(start + ROWS_PER_TASK) {
                    self.add_row(row, coefficients, buffers, &mut sum);
                }
                Ok(sum)
            },
            |sum| total.add_scaled(&sum, 1.0),
        )?;
        Ok(total)
    }

    fn add_row(
        &self,
        row: usize,
        coefficients: &[f64],
        RowBuffers { inputs, logits, mean_input }: &mut RowBuffers,
        sum: &mut Expansion,
    ) {
        let size = coefficients.len();
        let y = self.targets.y[row];
        let weight = self.targets.weights[row];
        inputs.clear();
        if self.is_regression() {
            let mean = self.baseline[0];
            inputs.extend(self.predictions.iter().map(|member| member[row] - mean).chain([0.0]));
            let error = compute_dot_product(inputs, coefficients) - (y - mean);
            sum.value += weight * error * error;
            add_scaled(&mut sum.gradient, inputs, 2.0 * weight * error);
            sum.add_outer_product(inputs, 2.0 * weight);
            return;
        }
        if self.loss == Loss::Binomial {
            // The first class has a logit of 0.
            inputs.resize(size, 0.0);
        }
        for (&baseline, index) in self.baseline.iter().zip(row * self.baseline.len()..) {
            inputs.extend(self.predictions.iter().map(|member| member[index]).chain([baseline]));
        }
        logits.clear();
        logits.extend(inputs.chunks(size).map(|input| compute_dot_product(input, coefficients)));
        let max_logit = logits.iter().copied().fold(f64::NEG_INFINITY, f64::max);
        let target_logit = logits[y as usize] - max_logit;
        let odds = logits;
        odds.iter_mut().for_each(|entry| *entry = libm::exp(*entry - max_logit));
        let total_odds: f64 = odds.iter().sum();
        mean_input.clear();
        mean_input.resize(size, 0.0);
        for (input, class_odds) in inputs.chunks(size).zip(odds) {
            let probability = *class_odds / total_odds;
            add_scaled(mean_input, input, probability);
            sum.add_outer_product(input, weight * probability);
        }
        sum.value += weight * (libm::log(total_odds) - target_logit);
        add_scaled(&mut sum.gradient, mean_input, weight);
        add_scaled(&mut sum.gradient, &inputs[y as usize * size..], -weight);
        sum.add_outer_product(mean_input, -weight);
    }
}

/// Scratch space for one row.
#[derive(Default)]
struct RowBuffers {
    /// For each class, the value that each coefficient multiplies.
    inputs: Vec<f64>,
    logits: Vec<f64>,
    /// The mean of `inputs` under the predicted probabilities.
    mean_input: Vec<f64>,
}

/// Returns the negative logarithm of the prior.
fn expand_penalty(coefficients: &[f64], is_kept: &[bool]) -> Expansion {
    let equal_weight = 1.0 / is_kept.iter().filter(|&&is_kept| is_kept).count() as f64;
    let mut penalty = Expansion::new(coefficients.len());
    for (index, coefficient) in coefficients.iter().enumerate() {
        let is_weight = index < is_kept.len();
        let precision = if is_weight { WEIGHT_PRECISION } else { BASELINE_PRECISION };
        let deviation = if is_weight { coefficient - equal_weight } else { *coefficient };
        penalty.value += 0.5 * precision * deviation * deviation;
        penalty.gradient[index] = precision * deviation;
        penalty.hessian[index][index] = precision;
    }
    penalty
}

/// Minimizes the quadratic `objective` by coordinate descent, so that no weight becomes negative.
fn find_newton_step(objective: &Expansion, coefficients: &[f64], is_kept: &[bool]) -> Vec<f64> {
    let mut step = vec![0.0; coefficients.len()];
    for _ in 0..SWEEP_COUNT {
        for index in (0..step.len()).filter(|&index| is_kept.get(index) != Some(&false)) {
            let curvatures = &objective.hessian[index];
            let slope = objective.gradient[index] + compute_dot_product(curvatures, &step);
            step[index] -= slope / curvatures[index];
            if index < is_kept.len() {
                step[index] = step[index].max(-coefficients[index]);
            }
        }
    }
    step
}
