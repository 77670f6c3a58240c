//! Row sampling for the trees of an ensemble.

mod binomial;
mod bootstrap;
mod config;
mod draw_context;
mod groups;
mod stratum;
mod subsample;
#[cfg(test)]
mod tests;
mod weighted;

pub use bootstrap::BootstrapSampler;
pub use config::BootstrapConfig;
pub use draw_context::DrawMethod;
pub use subsample::{Subsampler, draw_by_exponential_keys, draw_subset};
