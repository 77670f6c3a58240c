//! Binomial and multinomial variates, in time that does not depend on the number of trials.
//!
//! A saved forest redraws its samples from its keys, so these streams are part of the file format
//! and must not change with the version of a dependency.

use libm::{exp, lgamma, log, log1p};

use crate::error::Result;
use crate::parallel::Job;
use crate::rng::Rng;

/// The minimum mean for which transformed rejection is valid. Smaller means use inversion.
const MIN_REJECTION_MEAN: f64 = 10.0;
/// The number of variates between two cancellation checks.
const VARIATES_PER_CHECK: usize = 1 << 12;

/// Adds `draw_count` draws with replacement to `counts`. `items` yields each index into `counts`
/// with the cumulative weight up to and including it, which ends at `total_weight`.
pub(super) fn draw_multinomial(
    rng: &mut Rng,
    items: impl Iterator<Item = (u32, f64)>,
    total_weight: f64,
    draw_count: usize,
    counts: &mut [u32],
    job: &Job,
) -> Result<()> {
    let mut remaining_draws = draw_count as u32;
    let mut previous_weight = 0.0;
    for (index, (item, cumulative_weight)) in items.enumerate() {
        if index % VARIATES_PER_CHECK == 0 {
            job.check_cancelled()?;
        }
        if cumulative_weight > previous_weight {
            let probability =
                (cumulative_weight - previous_weight) / (total_weight - previous_weight);
            let count = draw_binomial(rng, remaining_draws, probability);
            counts[item as usize] += count;
            remaining_draws -= count;
            previous_weight = cumulative_weight;
        }
    }
    Ok(())
}

/// Returns the number of successes in `trial_count` trials.
fn draw_binomial(rng: &mut Rng, trial_count: u32, probability: f64) -> u32 {
    if probability > 0.5 {
        return trial_count - draw_binomial(rng, trial_count, 1.0 - probability);
    }
    match f64::from(trial_count) * probability < MIN_REJECTION_MEAN {
        true => draw_by_inversion(rng, trial_count, probability),
        false => draw_by_rejection(rng, trial_count.into(), probability),
    }
}

/// Searches the cumulative distribution from 0 upwards.
fn draw_by_inversion(rng: &mut Rng, trial_count: u32, probability: f64) -> u32 {
    let odds = probability / (1.0 - probability);
    let mut mass = exp(f64::from(trial_count) * log1p(-probability));
    let mut remainder = rng.next_f64();
    let mut successes = 0;
    // Rounding can leave the total mass just below `remainder`. Then `mass` underflows to 0.
    while remainder >= mass && mass > 0.0 && successes < trial_count {
        remainder -= mass;
        mass *= odds * f64::from(trial_count - successes) / f64::from(successes + 1);
        successes += 1;
    }
    successes
}

/// Algorithm BTRS of Hörmann (1993), "The generation of binomial random variates". The constants
/// and the one-letter names are the paper's.
fn draw_by_rejection(rng: &mut Rng, n: f64, p: f64) -> u32 {
    let deviation = (n * p * (1.0 - p)).sqrt();
    let b = 1.15 + 2.53 * deviation;
    let a = -0.0873 + 0.0248 * b + 0.01 * p;
    let c = n * p + 0.5;
    let squeeze_limit = 0.92 - 4.2 / b;
    let alpha = (2.83 + 5.1 / b) * deviation;
    let mode = ((n + 1.0) * p).floor();
    let compute_log_factorials = |k: f64| lgamma(k + 1.0) + lgamma(n - k + 1.0);
    loop {
        let u = rng.next_f64() - 0.5;
        let v = rng.next_f64();
        let edge_distance = 0.5 - u.abs();
        let k = ((2.0 * a / edge_distance + b) * u + c).floor();
        if !(0.0..=n).contains(&k) {
            continue;
        }
        if edge_distance >= 0.07 && v <= squeeze_limit {
            return k as u32;
        }
        let log_mass_ratio = compute_log_factorials(mode) - compute_log_factorials(k)
            + (k - mode) * log(p / (1.0 - p));
        if log(v * alpha / (a / (edge_distance * edge_distance) + b)) <= log_mass_ratio {
            return k as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::rng::RngKey;

    #[test]
    fn binomial_variates_match_the_exact_distribution() {
        const SAMPLE_SIZE: usize = 40_000;
        let cases = [(1, 0.3), (7, 0.9), (20, 0.5), (100, 0.099), (100, 0.11), (5000, 0.7)];
        let large_cases = [(2_000_000_000, 1e-9), (2_000_000_000, 1e-8), (2_000_000_000, 1e-4)];
        for (trial_count, probability) in cases.into_iter().chain(large_cases) {
            let mut rng = RngKey(0).to_rng();
            let variates =
                (0..SAMPLE_SIZE).map(|_| draw_binomial(&mut rng, trial_count, probability));
            let mut variates = Vec::from_iter(variates);
            variates.sort_unstable();
            let n = f64::from(trial_count);
            let mut expected = 0.0;
            for successes in 0..=variates[SAMPLE_SIZE - 1] {
                let k = f64::from(successes);
                let log_choices = lgamma(n + 1.0) - lgamma(k + 1.0) - lgamma(n - k + 1.0);
                expected += exp(log_choices + k * log(probability) + (n - k) * log1p(-probability));
                let count = variates.partition_point(|&variate| variate <= successes);
                let actual = count as f64 / SAMPLE_SIZE as f64;
                // The Kolmogorov-Smirnov bound at a significance level of 0.001.
                let tolerance = 1.95 / (SAMPLE_SIZE as f64).sqrt();
                assert!((actual - expected).abs() < tolerance, "{trial_count}, {probability}, {k}");
            }
        }
    }

    #[test]
    fn degenerate_binomials_are_constant() {
        let rng = &mut RngKey(0).to_rng();
        assert_eq!(draw_binomial(rng, 0, 0.4), 0);
        assert_eq!(draw_binomial(rng, 1000, 0.0), 0);
        assert_eq!(draw_binomial(rng, 1000, 1.0), 1000);
    }
}
