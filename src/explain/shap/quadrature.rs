//! Gauss-Legendre quadrature on the unit interval.

use std::f64::consts::PI;

use crate::error::Result;
use crate::parallel::Job;

/// The number of lanes in a vector, and so the maximum number of points in one tree traversal.
pub(super) const LANE_COUNT: usize = 8;

/// Up to [`LANE_COUNT`] points of a quadrature rule. Lanes past `count` have zero weight.
pub(super) struct QuadraturePoints {
    pub count: usize,
    pub abscissas: [f64; LANE_COUNT],
    /// The weight of the abscissa t, divided by t (1 - t).
    pub weights: [f64; LANE_COUNT],
    /// 1 / (t (1 - t)) for each abscissa t.
    pub inverse_variances: [f64; LANE_COUNT],
}

/// The rule with `point_count` points, which is exact for polynomials of degree below twice that.
pub(super) fn compute_quadrature_rule(
    point_count: usize,
    job: &Job,
) -> Result<Vec<QuadraturePoints>> {
    let compute_points = |start: usize| {
        job.check_cancelled()?;
        let mut points = QuadraturePoints {
            count: LANE_COUNT.min(point_count - start),
            abscissas: [0.5; LANE_COUNT],
            weights: [0.0; LANE_COUNT],
            inverse_variances: [0.0; LANE_COUNT],
        };
        for lane in 0..points.count {
            let root = find_legendre_root(point_count, start + lane);
            let (_, derivative) = evaluate_legendre(point_count, root);
            let abscissa = (1.0 - root) / 2.0;
            points.abscissas[lane] = abscissa;
            points.inverse_variances[lane] = 1.0 / (abscissa * (1.0 - abscissa));
            points.weights[lane] =
                points.inverse_variances[lane] / ((1.0 - root * root) * derivative * derivative);
        }
        Ok(points)
    };
    (0..point_count).step_by(LANE_COUNT).map(compute_points).collect()
}

/// A root of the Legendre polynomial, by Newton's method. The initial estimate has two correct digits.
fn find_legendre_root(degree: usize, root_index: usize) -> f64 {
    let initial_estimate = libm::cos(PI * (root_index as f64 + 0.75) / (degree as f64 + 0.5));
    (0..5).fold(initial_estimate, |estimate, _| {
        let (value, derivative) = evaluate_legendre(degree, estimate);
        estimate - value / derivative
    })
}

/// The value and the derivative of the Legendre polynomial at `x`, by Bonnet's recurrence.
fn evaluate_legendre(degree: usize, x: f64) -> (f64, f64) {
    let mut previous_value = 1.0;
    let mut value = x;
    for n in (1..degree).map(|n| n as f64) {
        let next_value = ((2.0 * n + 1.0) * x * value - n * previous_value) / (n + 1.0);
        previous_value = value;
        value = next_value;
    }
    (value, degree as f64 * (x * value - previous_value) / (x * x - 1.0))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quadrature_is_exact_for_degrees_below_twice_the_point_count() {
        for point_count in [1, 2, 3, 8, 9, 60, 301] {
            let rule = compute_quadrature_rule(point_count, &Job::inline()).unwrap();
            for degree in 0..2 * point_count as i32 {
                let integral: f64 = rule
                    .iter()
                    .flat_map(|points| points.abscissas.iter().zip(points.weights))
                    .map(|(t, weight)| weight * t * (1.0 - t) * t.powi(degree))
                    .sum();
                let expected = 1.0 / f64::from(degree + 1);
                assert!(
                    (integral - expected).abs() < 1e-13,
                    "{point_count} points, degree {degree}"
                );
            }
        }
    }
}
