//! Dispatches a text to the parser for its kind, and groups a column's texts by pattern.

use rustc_hash::FxHashMap;

use super::number::parse_number;
use super::pattern::{CONVENTION_COUNT, ParsedText, TextKind, TextPattern};
use super::temporal::parse_temporal;
use crate::error::Result;
use crate::memory::try_with_capacity;

/// What spreadsheets, databases and statistics packages write for a missing value.
const MISSING_MARKERS: [&str; 25] = [
    "", "?", "-", "--", "---", "–", "—", ".", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null",
    "none", "<na>", "\\n", "#n/a", "#na", "#div/0!", "#value!", "#num!", "#ref!", "#null!",
];

/// Longer text is never a number or a date. The bound keeps free text cheap to reject.
const MAX_TEXT_BYTES: usize = 400;

/// Parses `text`, ignoring surrounding whitespace and letter case.
pub fn parse_text(text: &str) -> ParsedText {
    let text = text.trim();
    if !text.is_ascii() && text.contains(|character| to_ascii(character).is_some()) {
        let ascii_text: String = text.chars().map(|each| to_ascii(each).unwrap_or(each)).collect();
        return parse_text(&ascii_text);
    }
    let parsed = if text.len() > MAX_TEXT_BYTES {
        None
    } else if text.bytes().any(|byte| byte.is_ascii_digit()) {
        parse_number(text).or_else(|| parse_temporal(text))
    } else {
        parse_keyword(text)
    };
    let equals_text = |marker: &&str| marker.eq_ignore_ascii_case(text);
    parsed.unwrap_or_else(|| match MISSING_MARKERS.iter().any(equals_text) {
        true => ParsedText::without_value(TextKind::Missing),
        false => ParsedText::without_value(TextKind::Unparsed),
    })
}

/// Returns the ASCII equivalent of a full-width character or an Arabic-Indic digit.
fn to_ascii(character: char) -> Option<char> {
    let (block_start, ascii_start) = match character {
        '！'..='～' => ('！', b'!'),
        '٠'..='٩' => ('٠', b'0'),
        '۰'..='۹' => ('۰', b'0'),
        _ => return None,
    };
    Some(char::from(ascii_start + (u32::from(character) - u32::from(block_start)) as u8))
}

fn parse_keyword(text: &str) -> Option<ParsedText> {
    if text.eq_ignore_ascii_case("true") {
        return Some(ParsedText::with_value(TextKind::Boolean, 1.0));
    }
    if text.eq_ignore_ascii_case("false") {
        return Some(ParsedText::with_value(TextKind::Boolean, 0.0));
    }
    let infinity = text.parse::<f64>().ok().filter(|value| value.is_infinite())?;
    Some(ParsedText::with_value(TextKind::Numeric, infinity))
}

/// The parsed texts of one column.
pub struct ParsedTexts {
    /// The distinct patterns, in order of first occurrence.
    pub patterns: Vec<TextPattern>,
    /// For each text, the index of its pattern.
    pub pattern_indices: Vec<u32>,
    /// For each text, its value under each convention.
    pub values: Vec<[f64; CONVENTION_COUNT]>,
    index_by_pattern: FxHashMap<TextPattern, u32>,
}

impl ParsedTexts {
    /// Allocates space for `text_count` texts.
    pub fn with_capacity(text_count: usize) -> Result<ParsedTexts> {
        Ok(ParsedTexts {
            patterns: Vec::new(),
            pattern_indices: try_with_capacity(text_count)?,
            values: try_with_capacity(text_count)?,
            index_by_pattern: FxHashMap::default(),
        })
    }

    /// Parses `text` and appends the result.
    pub fn push(&mut self, text: &str) {
        let parsed = parse_text(text);
        let pattern_index = *self.index_by_pattern.entry(parsed.pattern).or_insert_with(|| {
            self.patterns.push(parsed.pattern);
            self.patterns.len() as u32 - 1
        });
        self.pattern_indices.push(pattern_index);
        self.values.push(parsed.values);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(0),
            cases: 4000,
            ..ProptestConfig::default()
        })]

        #[test]
        fn convention_mask_matches_values(text in "[-+0-9.,:/ TZPamM€$%()é年−]{0,24}") {
            let parsed = parse_text(&text);
            for (convention, value) in parsed.values.into_iter().enumerate() {
                let is_valid = parsed.pattern.convention_mask >> convention & 1 == 1;
                prop_assert_eq!(is_valid, !value.is_nan());
            }
        }

        #[test]
        fn float_literal_round_trips(expected in proptest::num::f64::NORMAL) {
            prop_assert_eq!(parse_text(&format!("{expected:?}")).values[0], expected);
        }
    }
}
