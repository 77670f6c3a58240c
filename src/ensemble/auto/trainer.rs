//! Fits the members, blends them, and merges their trees.

use std::sync::Arc;

use super::blend::{Blend, BlendProblem};
use super::boosted::{BoostedConfig, cross_validate_boosted};
use super::folds::CrossValidation;
use super::forest::{ForestConfig, ForestFit};
use super::member::Member;
use super::weighted_sum::{WeightedModel, sum_models};
use crate::error::{Error, Result, ensure};
use crate::loss::Loss;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::RngKey;
use crate::tree::{Criterion, LeafValue, NodeRecord, Outputs, Tree, TreeHeader, TreeWriter};

/// A member's part in an [`AutoEnsemble`].
pub struct MemberReport {
    /// The mean of the folds' models.
    pub model: Model,
    /// The out-of-fold log loss or root mean squared error of a blend of this member alone.
    pub validation_loss: f64,
    /// The factor of its raw prediction in the blend.
    pub weight: f64,
    /// The time that it took, summed over the threads.
    pub fit_seconds: f64,
}

/// The result of [`fit_auto_ensemble`].
pub struct AutoEnsemble {
    /// The raw predictions of the blend, without the term of a classifier's forest. A regressor's
    /// forest has the last trees.
    pub additive_model: Model,
    /// The boosted members, then the forest.
    pub members: Vec<MemberReport>,
    /// A classifier adds `weight * ln(probability + smoothing)` of its forest to each class's logit.
    pub forest_smoothing: Vec<f64>,
    /// The out-of-fold log loss or root mean squared error of the blend.
    pub validation_loss: f64,
}

/// Fits every member on every fold. The progress is one unit per boosting round and per forest tree.
pub fn fit_auto_ensemble(
    input: &CrossValidation,
    boosted_configs: &[BoostedConfig],
    forest_config: Option<&ForestConfig>,
    seed: RngKey,
    job: &Job,
) -> Result<AutoEnsemble> {
    input.validate_folds()?;
    let loss = input.select_loss();
    let target_unit = input.target_unit();
    let baseline = input.compute_baseline()?;
    let mut members = cross_validate_boosted(input, boosted_configs, seed.child(0), job)?;
    let targets = &input.select_all_validation_targets()?;
    let solve_blend = |members: &[Member]| {
        ensure!(!members.is_empty(), "the portfolio has 0 members, expected at least 1");
        let predictions = members.iter().map(|member| &member.predictions[..]).collect();
        BlendProblem { loss, targets, baseline: &baseline, predictions }.fit_blend(job)
    };
    let mut forest_smoothing = Vec::new();
    let blend = match forest_config {
        None => solve_blend(&members)?,
        Some(config) => {
            let mut forest = ForestFit::new(input, config, &baseline, seed.child(1))?;
            let blend = blend_forest(&mut forest, config, &mut members, solve_blend, job)?;
            forest_smoothing = forest.compute_smoothing();
            blend
        }
    };
    let is_regression = loss == Loss::SquaredError;
    let additive_count = if is_regression { members.len() } else { boosted_configs.len() };
    let terms = Vec::from_iter(
        members[..additive_count]
            .iter()
            .zip(&blend.weights)
            .filter(|&(_, &weight)| weight > 0.0)
            .map(|(member, &weight)| WeightedModel { model: &member.model, weight }),
    );
    let intercept = baseline.iter().map(|value| blend.baseline_weight * value * target_unit);
    let additive_model = if terms.is_empty() {
        let tree = Arc::new(create_zero_tree(input.data.features.columns.len())?);
        Model::new(vec![tree; baseline.len()], Aggregation::Sum(intercept.collect()))?
    } else {
        sum_models(&terms, intercept.collect(), job)?
    };

    let convert_loss = |loss: f64| if is_regression { loss.sqrt() * target_unit } else { loss };
    let reports = job.map(members.iter().zip(&blend.weights), |(member, &weight)| {
        Ok(MemberReport {
            model: member.model.clone(),
            validation_loss: convert_loss(solve_blend(std::slice::from_ref(member))?.loss),
            weight,
            fit_seconds: member.fit_time.as_secs_f64(),
        })
    })?;
    Ok(AutoEnsemble {
        additive_model,
        members: reports,
        forest_smoothing,
        validation_loss: convert_loss(blend.loss),
    })
}

/// Appends `forest` to `members`, and grows it while `solve_blend` gives it a weight.
fn blend_forest(
    forest: &mut ForestFit,
    config: &ForestConfig,
    members: &mut Vec<Member>,
    solve_blend: impl Fn(&[Member]) -> Result<Blend>,
    job: &Job,
) -> Result<Blend> {
    let index = members.len();
    let mut last_blend = None;
    for &trees_per_fold in &config.stage_sizes {
        forest.run_stage(trees_per_fold, job)?;
        members.truncate(index);
        members.push(forest.to_member()?);
        let blend = solve_blend(members)?;
        if blend.weights[index] == 0.0 {
            return Ok(blend);
        }
        last_blend = Some(blend);
    }
    let blend = last_blend.ok_or_else(|| Error::Invalid("stage_sizes is empty".into()))?;
    forest.add_final_trees(job)?;
    members[index] = forest.to_member()?;
    Ok(blend)
}

/// Returns a single leaf with the value 0, because a model needs a tree for each output.
fn create_zero_tree(feature_count: usize) -> Result<Tree> {
    let mut writer = TreeWriter::new(TreeHeader {
        key: RngKey(0),
        feature_count,
        outputs: Outputs::Regression(1),
        criterion: Criterion::SquaredError,
        splits_missing_fractionally: false,
        stores_internal_nodes: false,
        weight_unit: 1.0,
        target_unit: 1.0,
    });
    writer.write_leaf(
        NodeRecord { row_count: 1, weight: 1.0, impurity: 0.0 },
        LeafValue::Regression(&[0.0]),
    );
    writer.try_finish()
}
