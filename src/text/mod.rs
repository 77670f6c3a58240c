//! Parses the numbers, dates and missing-value markers that tables hold as text.

mod index;
mod number;
mod parse;
mod pattern;
mod temporal;

pub use index::{TextFactorizer, find_indices, sort_distinct};
pub use parse::{ParsedTexts, parse_text};
pub use pattern::{CONVENTION_COUNT, ParsedText, TextKind, TextPattern};
