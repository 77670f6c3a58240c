//! Exact path-dependent SHAP values and interaction values, by Quadrature-TreeSHAP
//! (arXiv 2605.04497).

mod expectations;
mod explainer;
mod feature_state;
mod interactions;
mod interventional;
mod output_block;
mod output_channels;
mod partial_values;
mod path;
mod quadrature;
mod recursive;
mod split_terms;
mod tile_layout;
mod traversal;
mod tree_view;

pub use explainer::ShapExplainer;
pub use interventional::InterventionalExplainer;
pub use partial_values::ShapKind;
