//! Checks the blend's weights against a naive evaluation of its objective.

use crate::ensemble::auto::blend::{BASELINE_PRECISION, BlendProblem, WEIGHT_PRECISION};
use crate::ensemble::auto::folds::WeightedTargets;
use crate::loss::Loss;
use crate::parallel::Job;
use crate::rng::RngKey;
use crate::testing::assert_close;

const ROW_COUNT: usize = 1500;

struct BlendData {
    loss: Loss,
    targets: WeightedTargets,
    baseline: Vec<f64>,
    predictions: Vec<Vec<f64>>,
}

impl BlendData {
    /// Generates two noisy copies of the signal, and a member that predicts its opposite.
    fn generate_data(loss: Loss) -> BlendData {
        let mut rng = RngKey(3).to_rng();
        let output_count = loss.output_count();
        let mut draw_noise = move || 4.0 * rng.next_f64() - 2.0;
        let signal = Vec::from_iter((0..ROW_COUNT * output_count).map(|_| draw_noise()));
        let y = Vec::from_iter(signal.chunks(output_count).map(|row| {
            let scores = Vec::from_iter(row.iter().map(|value| value + draw_noise()));
            let best_class = (0..scores.len()).max_by(|&a, &b| scores[a].total_cmp(&scores[b]));
            match loss {
                Loss::Binomial => f64::from(scores[0] > 0.5),
                Loss::Multinomial(_) => best_class.unwrap() as f64,
                _ => scores[0],
            }
        }));
        let predictions = [1.0, 0.7, -1.0]
            .map(|slope| Vec::from_iter(signal.iter().map(|value| slope * value + draw_noise())));
        let weights = Vec::from_iter(y.iter().map(|_| 1.0 + draw_noise() / 3.0));
        BlendData {
            loss,
            targets: WeightedTargets { y, weights },
            baseline: [-0.4, -1.0, -2.0][..output_count].to_vec(),
            predictions: predictions.to_vec(),
        }
    }

    /// The weighted sum of the loss, for two members' weights and that of the baseline.
    fn compute_total_loss(&self, [first, second, baseline_weight]: [f64; 3]) -> f64 {
        let output_count = self.baseline.len();
        let compute_row_loss = |row: usize| {
            let raw = Vec::from_iter((0..output_count).map(|output| {
                let index = row * output_count + output;
                first * self.predictions[0][index]
                    + second * self.predictions[1][index]
                    + baseline_weight * self.baseline[output]
            }));
            let y = self.targets.y[row];
            match self.loss {
                Loss::Binomial => raw[0].exp().ln_1p() - y * raw[0],
                Loss::Multinomial(_) => {
                    raw.iter().map(|logit| logit.exp()).sum::<f64>().ln() - raw[y as usize]
                }
                _ => (raw[0] - y).powi(2),
            }
        };
        (0..ROW_COUNT).map(|row| self.targets.weights[row] * compute_row_loss(row)).sum()
    }
}

#[test]
fn blend_minimizes_the_penalized_loss_and_drops_a_harmful_member() {
    for loss in [Loss::SquaredError, Loss::Binomial, Loss::Multinomial(3)] {
        let data = BlendData::generate_data(loss);
        let problem = BlendProblem {
            loss,
            targets: &data.targets,
            baseline: &data.baseline,
            predictions: data.predictions.iter().map(Vec::as_slice).collect(),
        };
        let blend = problem.fit_blend(&Job::inline()).unwrap();
        assert_eq!(blend.weights[2], 0.0);
        let solution = [blend.weights[0], blend.weights[1], blend.baseline_weight];
        let total_weight: f64 = data.targets.weights.iter().sum();
        assert_close(blend.loss, data.compute_total_loss(solution) / total_weight, 1.0);

        let member_losses = [[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]].map(|c| data.compute_total_loss(c));
        let variance = member_losses[0].min(member_losses[1]) / total_weight;
        let compute_objective = |[first, second, baseline_weight]: [f64; 3]| {
            let penalty = 0.5 * WEIGHT_PRECISION * ((first - 0.5).powi(2) + (second - 0.5).powi(2));
            if loss == Loss::SquaredError {
                let total_loss = data.compute_total_loss([first, second, 1.0 - first - second]);
                return penalty + 0.5 * total_loss / variance;
            }
            penalty
                + 0.5 * BASELINE_PRECISION * baseline_weight.powi(2)
                + data.compute_total_loss([first, second, baseline_weight])
        };
        for index in 0..solution.len() {
            for change in [-0.01, 0.01] {
                let mut neighbor = solution;
                neighbor[index] += change;
                assert!(compute_objective(solution) <= compute_objective(neighbor), "{loss:?}");
            }
        }
    }
}
