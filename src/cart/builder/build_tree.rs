//! The entry point: prepares the buffers for one tree, builds it and prunes it.

use fearless_simd::{Level, dispatch};

use super::tree_builder::TreeBuilder;
use crate::cart::context::{NodePath, NodeState, TreeContext};
use crate::cart::feature_sampler::{ConstantFeatures, FeatureSampler};
use crate::cart::params::TreeParams;
use crate::cart::row_table::count_label_bits;
use crate::cart::sample::{TreeSample, Weights};
use crate::data::{RankedFeatures, ScaledTargets};
use crate::error::{Result, ensure};
use crate::memory::try_collect;
use crate::parallel::Job;
use crate::rng::StreamId;
use crate::tree::prune::prune_tree;
use crate::tree::{Bounds, Tree, TreeHeader, TreeWriter};

impl TreeBuilder {
    /// Builds a tree. `params` must have been validated against `features` and `targets`.
    pub(crate) fn build_tree(
        &mut self,
        features: &RankedFeatures,
        targets: &ScaledTargets,
        params: &TreeParams,
        sample: TreeSample,
        simd_level: Level,
        job: &Job,
    ) -> Result<Tree> {
        // An integer weight shares a word with the row's label. Larger weights become floats.
        if let Weights::Integer(counts) = sample.weights
            && count_unused_bits(counts) < count_label_bits(&targets.values)
        {
            let float_weights = try_collect(counts.iter().map(|&count| f64::from(count)))?;
            let sample = TreeSample { weights: Weights::Float(&float_weights), ..sample };
            return self.build_tree(features, targets, params, sample, simd_level, job);
        }
        let row_count = dispatch!(simd_level, simd => {
            self.row_table.load_rows(simd, features, &targets.values, sample.weights)
        })?;
        ensure!(
            row_count > 0,
            "a tree sampled no row with a positive sample_weight: increase max_samples, or remove the zero-weight rows"
        );
        self.prepare_feature_sampler(features, sample.features);
        let sampler = &self.splitter.feature_sampler;
        let context = TreeContext::new(features, targets, params, sample, sampler, job);
        self.reserve(&context, row_count)?;
        let root = NodeState {
            rows: 0..row_count,
            sample_count: self.row_table.sample_counts(&(0..row_count)).iter().sum(),
            path: NodePath { depth: 0, key: sample.key.stream_key(StreamId::Splits) },
            constant_features: ConstantFeatures::default(),
            bounds: Bounds::UNBOUNDED,
        };
        if context.has_categorical {
            dispatch!(simd_level, simd => {
                self.splitter.screen_root(simd, &context, &self.row_table, &mut self.stats, &root.rows)
            })?;
        }
        let header = create_header(&context, sample);
        let mut writer = self.writer.take().unwrap_or_else(|| TreeWriter::new(header.clone()));
        writer.reset(header);
        match params.max_leaf_nodes {
            None => self.build_subtrees(simd_level, &context, vec![root], &mut writer),
            Some(count) => dispatch!(simd_level, simd => {
                self.build_best_first(simd, &context, root, count.max(1), &mut writer)
            }),
        }?;
        job.check_cancelled()?;
        let tree = self.writer.insert(writer).try_finish()?;
        if params.ccp_alpha > 0.0 { prune_tree(&tree, params.ccp_alpha, job) } else { Ok(tree) }
    }

    fn prepare_feature_sampler(&mut self, features: &RankedFeatures, subset: Option<&[u32]>) {
        if subset.is_some() || !self.sampler_has_all_features {
            let all_features = Vec::from_iter(0..features.columns.len() as u32);
            let subset = subset.unwrap_or(&all_features);
            self.splitter.feature_sampler = FeatureSampler::new(features, subset);
        }
        self.sampler_has_all_features = subset.is_none();
    }
}

/// The number of high bits that are zero in all of `counts`.
fn count_unused_bits(counts: &[u32]) -> u32 {
    counts.iter().fold(0, |used_bits, count| used_bits | count).leading_zeros()
}

fn create_header(context: &TreeContext, sample: TreeSample) -> TreeHeader {
    TreeHeader {
        key: sample.key,
        feature_count: context.features.columns.len(),
        outputs: context.targets.outputs(),
        criterion: context.params.criterion,
        splits_missing_fractionally: context.skips_missing(),
        stores_internal_nodes: context.stores_internal_nodes,
        weight_unit: sample.weight_unit,
        target_unit: context.targets.unit,
    }
}
