//! The inputs of one shallow tree, and the scale of its sums.

use fearless_simd::Level;

use super::bin_index::BinIndex;
use crate::cart::context::TreeContext;
use crate::cart::params::TreeParams;
use crate::cart::sample::{TreeSample, Weights};
use crate::data::{RankedFeatures, ScaledTargets};
use crate::weights::floor_power_of_two;

/// The bound on every quantized sum, with a margin for rounding below `2^53`.
const MAX_SUM: f64 = (1u64 << 50) as f64;

/// The inputs of one tree. [`BinIndex::is_applicable`] must hold for them.
#[derive(Clone, Copy)]
pub(crate) struct ShallowTreeInput<'a> {
    pub features: &'a RankedFeatures,
    pub index: &'a BinIndex,
    pub targets: &'a ScaledTargets,
    /// An upper bound on the magnitude of the targets.
    pub max_target: f64,
    pub params: &'a TreeParams,
    pub sample: TreeSample<'a>,
    pub simd_level: Level,
}

/// The factors that convert targets and weights to integers.
#[derive(Clone, Copy)]
pub(super) struct Quantization {
    pub target_scale: f64,
    /// It is 1 for integer weights.
    pub weight_scale: f64,
    /// The divisor of the squares of scaled targets. It is the largest scaled target.
    pub square_unit: f64,
}

impl Quantization {
    pub fn new(tree: &TreeContext, max_target: f64) -> Quantization {
        let weight_scale = match tree.weights {
            Weights::Integer(_) => 1.0,
            Weights::Float(_) => floor_power_of_two(MAX_SUM / tree.total_weight),
        };
        let max_target = max_target.max(1e-100);
        let target_scale =
            floor_power_of_two(MAX_SUM / (tree.total_weight * weight_scale * max_target));
        Quantization { target_scale, weight_scale, square_unit: max_target * target_scale }
    }
}

/// The values that are constant while one tree is built.
pub(super) struct ShallowContext<'a> {
    pub tree: TreeContext<'a>,
    pub input: ShallowTreeInput<'a>,
    pub targets: &'a [f64],
    pub quantization: Quantization,
}
