//! The candidate features of a search, and the split that it selects.

use super::binning::BinMapping;
use crate::cart::feature_sampler::SampledFeature;
use crate::cart::rank_view::RankRange;

/// The best split of a node.
#[derive(Clone, Copy)]
pub(in crate::cart) struct SplitCandidate {
    pub sampled_feature: SampledFeature,
    /// The highest rank that goes left. For a categorical feature it is an ordinal rank.
    pub threshold_rank: u32,
    /// The direction of missing values, if the node has any.
    pub missing_left: Option<bool>,
    /// The drawn threshold, under `ThresholdMode::Random`.
    pub random_threshold: Option<f64>,
    /// The gain minus `penalty`.
    pub(super) penalized_gain: f64,
    pub(super) penalty: f64,
}

impl SplitCandidate {
    pub(super) const NONE: SplitCandidate = SplitCandidate {
        sampled_feature: SampledFeature::NONE,
        threshold_rank: 0,
        missing_left: None,
        random_threshold: None,
        penalized_gain: f64::NEG_INFINITY,
        penalty: 0.0,
    };

    /// The impurity decrease of the split, on the node's fixed-point scale.
    pub fn gain(&self) -> f64 {
        self.penalized_gain + self.penalty
    }
}

/// The best threshold of the feature in one slot.
#[derive(Clone, Copy)]
pub(super) struct SlotSplit {
    pub slot: usize,
    pub penalized_gain: f64,
    /// The highest rank that goes left.
    pub threshold_rank: u32,
    pub missing_left: bool,
}

/// The search state of the feature in one slot.
#[derive(Clone, Copy)]
pub(super) struct FeatureCandidate {
    pub sampled_feature: SampledFeature,
    pub rank_range: RankRange,
    pub bin_mapping: BinMapping,
    /// Whether each row's bin was replaced by the number of rows with a lower bin.
    pub is_reranked: bool,
    /// The amount that is subtracted from the feature's gains.
    pub penalty: f64,
    pub random_threshold: Option<f64>,
}

impl Default for FeatureCandidate {
    fn default() -> Self {
        FeatureCandidate {
            sampled_feature: SampledFeature::NONE,
            rank_range: RankRange::default(),
            bin_mapping: BinMapping::EXACT,
            is_reranked: false,
            penalty: 0.0,
            random_threshold: None,
        }
    }
}
