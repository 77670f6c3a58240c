//! Prepares a boosting fit: the objective, the binned features and the use of threads.

use fearless_simd::Level;

use crate::data::{
    Dataset, DenseMatrix, FeatureConfig, Matrix, RankedColumn, RankingOptions, Targets, select_rows,
};
use crate::ensemble::boosting_targets::read_boosting_targets;
use crate::error::Result;
use crate::hist::binning::{BinMapper, BinnedFeature};
use crate::hist::coarse_ranks::CoarseRanker;
use crate::hist::feature_layout::FeatureLayout;
use crate::hist::feature_sampling::FeatureSamplingKind;
use crate::hist::objective::Objective;
use crate::hist::params::HIGH_CARDINALITY;
use crate::hist::rare_categories::RareCategories;
use crate::hist::{BoostingParams, LossStart};
use crate::loss::{Curvature, HessianShape, Loss, compute_tie_slopes};
use crate::parallel::Job;
use crate::weights::{SampleWeights, Weighting, is_constant_per_class, validate_weights};

/// With fewer histogram entries per thread, the synchronization within a tree costs more than it saves.
const MIN_ENTRIES_PER_THREAD: usize = if cfg!(test) { 1 << 8 } else { 1 << 18 };
/// The gradient and the partitioning of a row cost about as much as this many histogram entries.
const ENTRIES_PER_ROW: usize = 8;
/// The same for a candidate split, which every node of a tree of 31 leaves evaluates.
const ENTRIES_PER_CANDIDATE: usize = 50;

/// The minimum hessian sum of a leaf, for rows with a hessian of 1. The value is scikit-learn's.
const MIN_HESSIAN: f64 = 1e-3;

/// Like [`Dataset::new`], but faster for long columns. The result is valid only for a booster with the
/// same `weights` and `max_bins`.
pub fn create_boosting_dataset(
    matrix: Matrix,
    config: &FeatureConfig,
    targets: &Targets,
    weights: Option<&[f64]>,
    max_bins: usize,
    job: &Job,
) -> Result<Dataset> {
    let mut positive_weights = weights.into_iter().flatten().filter(|&&weight| weight > 0.0);
    let first_weight = positive_weights.next();
    if positive_weights.any(|weight| Some(weight) != first_weight) {
        return Dataset::with_options(matrix, config, targets, weights, RankingOptions::EXACT, job);
    }
    let categorical_features = &config.categorical_features;
    let ranker = CoarseRanker { max_bins, categorical_features, simd_level: Level::new(), job };
    let rank_columns = |dense: &dyn DenseMatrix, row_indices: &[u32], columns: &mut [_]| {
        ranker.rank_columns(dense, row_indices, columns)
    };
    // Bin thresholds are exact, so that they do not depend on how a column was ranked.
    let options = RankingOptions { ranker: &rank_columns, ..RankingOptions::EXACT };
    Dataset::with_options(matrix, config, targets, weights, options, job)
}

/// Returns the divisor of the targets and the raw predictions: 1 unless both have the same unit.
pub(super) fn select_target_unit(data: &Dataset, params: &BoostingParams) -> f64 {
    let has_target_unit = match &params.custom_start {
        Some(start) => start.curvature.shape == HessianShape::Bounded,
        None => params.loss.unit_exponent() > 0,
    };
    if has_target_unit { data.targets.unit } else { 1.0 }
}

/// Returns the optimal constant raw predictions, divided by `target_unit`, and the hessian there.
pub(super) fn compute_start(
    objective: &Objective,
    params: &BoostingParams,
    target_unit: f64,
) -> Result<LossStart> {
    if let Some(mut start) = params.custom_start.clone() {
        start.baseline.iter_mut().for_each(|value| *value /= target_unit);
        return Ok(start);
    }
    let Objective { loss, row_count, weighting, .. } = *objective;
    let baseline = loss.compute_baseline(
        &objective.y[..row_count],
        &objective.weights[..row_count],
        weighting,
    )?;
    Ok(LossStart { curvature: Curvature::new(loss, &baseline), baseline })
}

/// Returns the minimum hessian sum of a leaf whose samples have a weight of 1.
pub(super) fn compute_min_hessian(loss: Loss, curvature: &Curvature) -> f64 {
    // The hessian of these losses has the unit of a power of the target.
    let hessian_unit = match loss {
        Loss::Poisson | Loss::Custom(0) => curvature.mean_hessians[0].min(1.0),
        Loss::Tweedie(_) => curvature.mean_hessians[0],
        _ => 1.0,
    };
    MIN_HESSIAN * hessian_unit
}

/// Creates the objective of the training rows, whose targets it divides by `target_unit`.
pub(super) fn create_training_objective(
    data: &Dataset,
    weights: Option<&[f64]>,
    params: &BoostingParams,
    target_unit: f64,
) -> Result<Objective> {
    let loss = params.loss;
    let output_count = loss.output_count();
    let row_count = data.features.row_count();
    if let Some(weights) = weights {
        validate_weights(weights, data.features.input_row_count)?;
    }
    let y = read_boosting_targets(data, loss, target_unit)?;
    let weights = weights
        .map(|weights| select_rows(weights, &data.features.input_row_indices))
        .transpose()?;
    // An explicit `min_samples_leaf` counts rows, and a class weight must not weaken the default one.
    let allow_repeats = match (params.min_samples_leaf, &weights) {
        (Some(min_rows), ..) => min_rows == 1,
        (None, Some(weights)) if loss.is_classification() => {
            !is_constant_per_class(weights, &y, output_count.max(2))
        }
        (None, ..) => true,
    };
    let weights = SampleWeights::new(weights, row_count, allow_repeats)?;
    let mut objective = Objective::new(loss, y, weights)?;
    if loss.quantile().is_some() {
        objective.tie_slopes =
            compute_tie_slopes(&objective.y[..row_count], &objective.weights, objective.y.len())?;
    }
    Ok(objective)
}

/// The result of [`bin_features`].
#[derive(Default)]
pub(super) struct BinnedFeatures {
    /// The features that have a valid split.
    pub usable_features: Vec<BinnedFeature>,
    /// Indexed by feature.
    pub kinds: Vec<FeatureSamplingKind>,
    pub rare_categories: Vec<RareCategories>,
}

/// Bins `columns`, and frees each as soon as it is binned.
pub(super) fn bin_features(
    columns: Vec<RankedColumn>,
    objective: &Objective,
    params: &BoostingParams,
    job: &Job,
) -> Result<BinnedFeatures> {
    let Objective { row_count, sample_count, weighting, .. } = *objective;
    let mapper = BinMapper {
        row_count,
        weights: (weighting != Weighting::Uniform).then(|| &objective.weights[..row_count]),
        sample_weight: weighting.get_sample_weight(),
        sample_count,
        max_bins: params.max_bins,
        min_samples_leaf: params.resolve_min_samples_leaf(sample_count),
        min_category_rows: params.min_category_rows(sample_count),
    };
    let features = job.map(columns.into_iter().enumerate(), |(index, column)| {
        let is_high_cardinality =
            column.is_categorical && column.rank_count as usize > HIGH_CARDINALITY;
        let feature = mapper.bin_feature(index, column)?;
        let kind = if feature.is_none() {
            FeatureSamplingKind::Unusable
        } else if is_high_cardinality {
            FeatureSamplingKind::HighCardinality
        } else {
            FeatureSamplingKind::Regular
        };
        Ok((feature, kind))
    })?;
    let mut binned = BinnedFeatures::default();
    for (feature, kind) in features {
        binned.kinds.push(kind);
        if let Some(mut feature) = feature {
            binned.rare_categories.extend(feature.rare_categories.take());
            binned.usable_features.push(feature);
        }
    }
    Ok(binned)
}

/// Either all threads cooperate on one tree, or each thread grows the tree of a different class.
#[derive(Clone, Copy)]
pub(super) struct ThreadLayout {
    pub grower_count: usize,
    pub threads_per_grower: usize,
}

impl ThreadLayout {
    /// Selects the layout that can use more of the `thread_count` threads.
    pub fn new(thread_count: usize, objective: &Objective, features: &FeatureLayout) -> Self {
        let output_count = objective.loss.output_count();
        let cost = features.count_entries()
            + ENTRIES_PER_ROW * objective.row_count
            + ENTRIES_PER_CANDIDATE * features.count_parallel_candidates();
        let threads_per_grower = (cost / MIN_ENTRIES_PER_THREAD).clamp(1, thread_count);
        let grower_count = thread_count.min(output_count);
        if threads_per_grower > grower_count {
            ThreadLayout { grower_count: 1, threads_per_grower }
        } else {
            ThreadLayout { grower_count, threads_per_grower: 1 }
        }
    }
}
