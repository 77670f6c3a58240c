//! The sums that a traversal accumulates for a block of rows.

use super::quadrature::LANE_COUNT;
use crate::error::Result;
use crate::memory::{try_push, try_resize};
use crate::simd::AlignedVec;

/// What a prediction is attributed to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShapKind {
    /// Each feature.
    Values,
    /// Each ordered pair of features.
    Interactions,
}

impl ShapKind {
    /// The number of attributions per row and prediction entry in the output.
    pub fn count_attributions(self, feature_count: usize) -> usize {
        match self {
            ShapKind::Values => feature_count,
            ShapKind::Interactions => feature_count * feature_count,
        }
    }
}

/// The number of unordered pairs of features, including those of a feature with itself.
#[inline(always)]
pub(super) fn count_pairs(feature_count: usize) -> usize {
    feature_count * (feature_count + 1) / 2
}

/// The features of a Shapley interaction index. If they are equal, it denotes a SHAP value.
#[derive(Clone, Copy)]
pub(super) struct FeaturePair {
    pub first: usize,
    pub second: usize,
}

/// Sums over a range of trees, for a block of rows.
pub(super) struct PartialShapValues {
    pub kind: ShapKind,
    /// The row count, rounded up to full vectors unless it is 1.
    pub padded_row_count: usize,
    /// The features that the trees test, in order of first use.
    pub features: Vec<usize>,
    /// The pairs that have sums, in order of first use. With many features, most pairs are on no
    /// path. For [`ShapKind::Values`], they correspond to `features`.
    pub entries: Vec<FeaturePair>,
    /// The expected prediction of each channel.
    pub expected_values: Vec<f64>,
    /// For each pair of indices in `features`, 1 plus its index in `entries`, or 0 if it is absent.
    /// It is a lower triangle in row-major order, so a new feature only appends elements.
    entry_by_pair: Vec<usize>,
    /// Shape: (`entries`, channels, `padded_row_count`).
    sums: AlignedVec<f64>,
}

impl PartialShapValues {
    pub fn new(kind: ShapKind, row_count: usize, channel_count: usize) -> PartialShapValues {
        let group_len = if row_count == 1 { 1 } else { LANE_COUNT };
        PartialShapValues {
            kind,
            padded_row_count: row_count.next_multiple_of(group_len),
            features: Vec::new(),
            entries: Vec::new(),
            expected_values: vec![0.0; channel_count],
            entry_by_pair: Vec::new(),
            sums: AlignedVec::default(),
        }
    }

    /// Appends `feature` to `features`.
    pub fn push_feature(&mut self, feature: usize) -> Result<()> {
        try_push(&mut self.features, feature)?;
        match self.kind {
            ShapKind::Values => self.push_entry(FeaturePair { first: feature, second: feature }),
            ShapKind::Interactions => {
                try_resize(&mut self.entry_by_pair, count_pairs(self.features.len()), 0)
            }
        }
    }

    /// The entry of two indices in `features`, for [`ShapKind::Interactions`].
    #[inline(always)]
    pub fn get_or_insert_pair(&mut self, first_index: usize, second_index: usize) -> Result<usize> {
        let pair_index = count_pairs(first_index.max(second_index)) + first_index.min(second_index);
        if self.entry_by_pair[pair_index] == 0 {
            let first = self.features[first_index];
            let second = self.features[second_index];
            self.push_entry(FeaturePair { first, second })?;
            self.entry_by_pair[pair_index] = self.entries.len();
        }
        Ok(self.entry_by_pair[pair_index] - 1)
    }

    #[inline(always)]
    pub fn get_row_sums(&self, entry: usize, channel: usize) -> &[f64] {
        &self.sums[self.compute_offset(entry, channel)..][..self.padded_row_count]
    }

    #[inline(always)]
    pub fn get_row_sums_mut(&mut self, entry: usize, channel: usize) -> &mut [f64] {
        let offset = self.compute_offset(entry, channel);
        &mut self.sums[offset..][..self.padded_row_count]
    }

    #[cold]
    fn push_entry(&mut self, pair: FeaturePair) -> Result<()> {
        try_push(&mut self.entries, pair)?;
        self.sums.try_resize(self.compute_offset(self.entries.len(), 0), 0.0)
    }

    #[inline(always)]
    fn compute_offset(&self, entry: usize, channel: usize) -> usize {
        (entry * self.expected_values.len() + channel) * self.padded_row_count
    }
}
