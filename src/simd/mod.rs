//! SIMD level detection, and the vector helpers that all kernels share.
//!
//! Kernels are written once over [`fearless_simd::Simd`]. They sum integers, or operate lane-wise
//! on floats, and never use fused multiply-add. So results are bit-identical on every SIMD level.

mod aligned_vec;
mod compression;
mod lanes;
mod levels;
mod math;

pub(crate) use aligned_vec::{AlignedVec, CACHE_LINE_BYTES};
pub(crate) use compression::LaneCompression;
pub(crate) use lanes::{
    SIMD_PADDING, compress_lanes, compute_padded_stride, compute_prefix_sums, load,
    mask_first_lanes, prefetch, store,
};
pub use levels::detect_simd_levels;
pub(crate) use math::{ROUNDING_BIAS, exp, exp_in_place, ln, to_float, to_int};
