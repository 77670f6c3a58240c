//! The rows and features that one tree is trained on.

use crate::rng::RngKey;

/// A weight for each row of the dataset. Rows with weight zero are excluded.
#[derive(Clone, Copy)]
pub enum Weights<'a> {
    /// Integers whose sum is less than `2^31`.
    Integer(&'a [u32]),
    /// Any finite values.
    Float(&'a [f64]),
}

impl Weights<'_> {
    #[inline(always)]
    pub(super) fn is_integer(self) -> bool {
        matches!(self, Weights::Integer(_))
    }

    pub(super) fn compute_sum(self) -> f64 {
        match self {
            Weights::Integer(counts) => {
                counts.iter().map(|&count| u64::from(count)).sum::<u64>() as f64
            }
            Weights::Float(weights) => weights.iter().sum(),
        }
    }
}

/// The training sample of one tree.
#[derive(Clone, Copy)]
pub struct TreeSample<'a> {
    /// The key of the tree's random streams.
    pub key: RngKey,
    /// The weight of each row.
    pub weights: Weights<'a>,
    /// The sample weight that corresponds to a value of 1 in `weights`.
    pub weight_unit: f64,
    /// Whether `weights` are resampling counts, which repeat a row without adding observations.
    pub is_resampled: bool,
    /// Whether the tree is one of many independent ones, whose random errors average out.
    pub is_averaged: bool,
    /// The features that the tree may use, or `None` for all.
    pub features: Option<&'a [u32]>,
}
