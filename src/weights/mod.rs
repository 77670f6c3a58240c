//! Validation, normalization and quantization of sample weights.

mod normalize;
mod quantize;
mod sample_weights;

pub(crate) use normalize::{MAX_INTEGER_WEIGHT_SUM, normalize_weights, validate_weights};
pub(crate) use quantize::{WEIGHT_SCALE, quantize_weight};
pub(crate) use sample_weights::{
    SampleWeights, Weighting, floor_power_of_two, is_constant_per_class,
};
