//! The curves of a survival forest (Ishwaran et al. 2008). Its trees come from
//! [`super::averaging`], under the log-rank criterion.

mod curves;
mod samples;

pub use curves::{CurveKind, LeafOutcomes};
pub use samples::encode_samples;
