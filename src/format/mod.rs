//! The binary model format, which `docs/format.md` specifies.
//!
//! Nodes are stored in preorder, so the encoding has no child links and can only describe a tree.
//! The reader validates every value, and its memory use is proportional to the input size.

mod constants;
mod read;
#[cfg(test)]
mod tests;
mod write;

pub use constants::FORMAT_VERSION;
pub use read::from_bytes;
pub use write::to_bytes;
