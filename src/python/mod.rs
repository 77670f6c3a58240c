//! The Python bindings. They borrow arrays, release the GIL and convert errors.

mod arrays;
mod category_codes;
mod dataset;
mod ensemble;
mod exceptions;
mod explain;
mod extension_module;
mod feature_rules;
mod handles;
mod interventional;
mod job;
mod link;
mod merge;
mod model;
mod proximity;
mod quantile;
mod sampler;
mod simd_level;
mod survival;
mod tasks;
mod text;
mod tree_export;
mod tree_import;
mod tree_params;
