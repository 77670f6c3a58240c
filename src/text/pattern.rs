//! The result of parsing one text under every convention.

/// The maximum number of conventions for one kind of value. Numbers have two: decimal point and
/// decimal comma. Dates have three: day first, month first and year first.
pub const CONVENTION_COUNT: usize = 3;

/// The kind of value that a text represents.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum TextKind {
    /// Text that no parser accepts.
    Unparsed,
    /// A blank, or a missing-value marker.
    Missing,
    /// `true` or `false`.
    Boolean,
    /// A number.
    Numeric,
    /// A date or timestamp without a UTC offset.
    Datetime,
    /// A timestamp with a UTC offset.
    DatetimeTz,
    /// A time of day.
    Time,
    /// A duration.
    Duration,
}

/// The properties of a text from which its column's format is inferred.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct TextPattern {
    /// The kind of value.
    pub kind: TextKind,
    /// Bit `i` is set if the text is valid under convention `i`.
    pub convention_mask: u8,
    /// Whether the valid conventions give different values.
    pub is_ambiguous: bool,
    /// Whether the digits, without sign and unit, are a floating-point literal.
    pub is_float_literal: bool,
    /// The currency symbol or percent sign, or the empty string.
    pub unit: &'static str,
    /// The decade, 0 to 9, of a two-digit year.
    pub short_year_decade: Option<u8>,
}

/// A text's pattern, and its value under each convention.
#[derive(Debug, Clone, Copy)]
pub struct ParsedText {
    /// The properties of the text.
    pub pattern: TextPattern,
    /// NaN where the convention does not apply. Temporal values are in microseconds.
    pub values: [f64; CONVENTION_COUNT],
}

impl ParsedText {
    /// Returns `None` if the text is valid under no convention.
    pub(super) fn new(kind: TextKind, values: [Option<f64>; CONVENTION_COUNT]) -> Option<Self> {
        let first_value = values.into_iter().flatten().next()?;
        let mut parsed = ParsedText::without_value(kind);
        for (convention, value) in values.into_iter().enumerate() {
            if let Some(value) = value {
                parsed.values[convention] = value;
                parsed.pattern.convention_mask |= 1 << convention;
                parsed.pattern.is_ambiguous |= value != first_value;
            }
        }
        Some(parsed)
    }

    /// Returns a text that has the same value under every convention.
    pub(super) fn with_value(kind: TextKind, value: f64) -> Self {
        let mut parsed = ParsedText::without_value(kind);
        parsed.values = [value; CONVENTION_COUNT];
        parsed.pattern.convention_mask = (1 << CONVENTION_COUNT) - 1;
        parsed
    }

    /// Returns a missing or unparsed text.
    pub(super) fn without_value(kind: TextKind) -> Self {
        let pattern = TextPattern {
            kind,
            convention_mask: 0,
            is_ambiguous: false,
            is_float_literal: false,
            unit: "",
            short_year_decade: None,
        };
        ParsedText { pattern, values: [f64::NAN; CONVENTION_COUNT] }
    }
}
