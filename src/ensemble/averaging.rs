//! The training loop of forests and bagging (Breiman 1996, 2001): independent trees, each fitted to
//! its own sample of one dataset, whose predictions are averaged.

use std::sync::Arc;

use fearless_simd::Level;

use super::feature_subset::validate_feature_subset;
use super::row_sampler::RowSampler;
use super::tree_weights::{OwnedWeights, ScaledWeights, scale_weights};
use crate::cart::{TreeBuilder, TreeParams, TreeSample, prepare_rank_layout};
use crate::data::Dataset;
use crate::error::{Result, ensure};
use crate::memory::try_filled;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::RngKey;

/// The inputs that differ between the trees of an ensemble.
#[derive(Clone, Copy)]
pub struct TreeSpec<'a> {
    /// The key of the tree's random streams.
    pub key: RngKey,
    /// The features that the tree may split on, in ascending order. `None` allows all.
    pub feature_subset: Option<&'a [u32]>,
}

impl TreeSpec<'_> {
    /// The tree at `index` of the ensemble with `seed`. It depends on no other tree, so index ranges
    /// can be fitted in separate processes and merged.
    pub fn from_index(seed: RngKey, index: usize) -> Self {
        TreeSpec { key: seed.child(index as u64), feature_subset: None }
    }
}

/// The inputs that all trees of a forest or a bagging ensemble share.
pub struct AveragingTrainer<'a> {
    /// The training data.
    pub data: &'a Dataset,
    /// The parameters of each tree.
    pub params: &'a TreeParams,
    /// Draws each tree's rows. With `None`, every tree is fitted to all rows.
    pub row_sampler: Option<RowSampler<'a>>,
    /// A weight for each input row, which is multiplied by the row's draw count.
    pub weights: Option<&'a [f64]>,
    /// Whether each tree gives the classes in its sample equal total weights.
    pub balance_classes: bool,
    /// The instruction set to use.
    pub simd_level: Level,
}

impl AveragingTrainer<'_> {
    /// Fits one tree for each of `specs`.
    pub fn fit<'a>(
        &self,
        specs: impl IntoIterator<Item = TreeSpec<'a>>,
        job: &Job,
    ) -> Result<Model> {
        let Dataset { features, targets } = self.data;
        self.params.validate(features, targets)?;
        features.build_sparsity_pattern()?;
        prepare_rank_layout(features, self.params, job)?;
        if let Some(sampler) = self.row_sampler {
            ensure!(
                sampler.row_count() == features.input_row_count,
                "the row sampler has {} rows, but X has {}",
                sampler.row_count(),
                features.input_row_count
            );
        }
        let feature_count = features.columns.len();
        let scaled_weights = scale_weights(self.weights, features)?;
        let trees = job.map_with(specs, TreeBuilder::default, |builder, spec| {
            if let Some(subset) = spec.feature_subset {
                validate_feature_subset(subset, feature_count)?;
            }
            let weights = self.draw_tree_weights(spec.key, scaled_weights.as_ref(), job)?;
            let sample = TreeSample {
                key: spec.key,
                weights: weights.as_weights(),
                weight_unit: scaled_weights.as_ref().map_or(1.0, |scaled| scaled.unit),
                is_resampled: self.row_sampler.is_some(),
                is_averaged: true,
                features: spec.feature_subset.filter(|subset| subset.len() < feature_count),
            };
            let tree =
                builder.build_tree(features, targets, self.params, sample, self.simd_level, job)?;
            job.add_progress(1);
            Ok(Arc::new(tree))
        })?;
        Model::new(trees, Aggregation::Mean)
    }

    fn draw_tree_weights(
        &self,
        key: RngKey,
        scaled_weights: Option<&ScaledWeights>,
        job: &Job,
    ) -> Result<OwnedWeights> {
        let Dataset { features, targets } = self.data;
        let draw_counts = match self.row_sampler {
            Some(sampler) => features.reorder_rows(sampler.draw_counts(key, job)?)?,
            None => try_filled(1, features.row_count())?,
        };
        let mut weights = OwnedWeights::Integer(draw_counts);
        if let Some(scaled) = scaled_weights {
            weights = weights.multiply_by(&scaled.values)?;
        }
        if self.balance_classes {
            weights = weights.balance_classes(&targets.values)?;
        }
        Ok(weights)
    }
}
