//! Numbers with a decimal point or comma, digit grouping, a currency symbol or a percent sign.

use super::pattern::{ParsedText, TextKind};

/// A unit that contains another one precedes it.
const UNITS: [&str; 51] = [
    "US$", "CA$", "AU$", "NZ$", "HK$", "MX$", "R$", "A$", "C$", "S$", "$", "€", "£", "¥", "￥",
    "₹", "₽", "₩", "₺", "₪", "₫", "₴", "₦", "₱", "฿", "¢", "%", "USD", "EUR", "GBP", "JPY", "CHF",
    "CAD", "AUD", "CNY", "INR", "BRL", "MXN", "SEK", "NOK", "DKK", "PLN", "CZK", "kr.", "kr", "zł",
    "Kč", "Fr.", "Ft", "Rs.", "Rs",
];

/// Separators that group digits under either decimal mark.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’'];
const MINUS_SIGNS: [char; 3] = ['-', '−', '–'];

/// Parses trimmed `text` under the decimal point and the decimal comma conventions.
pub(super) fn parse_number(text: &str) -> Option<ParsedText> {
    let mut affixes = Affixes::default();
    let digits = affixes.strip_affixes(text)?;
    let sign = if affixes.is_negative { -1.0 } else { 1.0 };
    // Rejecting dates and codes here avoids building a literal for each convention.
    if digits.bytes().any(|byte| byte == b':' || byte == b'/') {
        return None;
    }
    let with_point = parse_magnitude(digits, '.', ',');
    let with_comma = parse_magnitude(digits, ',', '.');
    let values = [with_point, with_comma, None].map(|magnitude| Some(sign * magnitude?));
    let mut parsed = ParsedText::new(TextKind::Numeric, values)?;
    parsed.pattern.unit = affixes.unit;
    parsed.pattern.is_float_literal = digits.parse::<f64>().is_ok();
    Some(parsed)
}

/// The sign and the unit around the digits, in either order.
#[derive(Default)]
struct Affixes {
    has_sign: bool,
    is_negative: bool,
    unit: &'static str,
}

impl Affixes {
    /// Records the affixes of `text`, and returns what they enclose.
    fn strip_affixes<'a>(&mut self, text: &'a str) -> Option<&'a str> {
        let text = self.strip_sign(text);
        let text = self.strip_unit(text);
        let text = self.strip_sign(text);
        text.starts_with(|first: char| first.is_ascii_digit() || ".,".contains(first))
            .then_some(text)
    }

    fn strip_sign<'a>(&mut self, text: &'a str) -> &'a str {
        if self.has_sign {
            return text;
        }
        // Accounting formats put a negative amount in parentheses, or its sign last.
        let negated = text
            .strip_prefix(MINUS_SIGNS)
            .or_else(|| text.strip_suffix('-'))
            .or_else(|| text.strip_prefix('(')?.strip_suffix(')'));
        let unsigned = negated.or_else(|| text.strip_prefix('+'));
        self.is_negative = negated.is_some();
        self.has_sign = unsigned.is_some();
        unsigned.map_or(text, str::trim)
    }

    fn strip_unit<'a>(&mut self, text: &'a str) -> &'a str {
        let is_digit = |character: char| character.is_ascii_digit();
        if text.starts_with(is_digit) && text.ends_with(is_digit) {
            return text;
        }
        let bytes = text.as_bytes();
        let shares_an_end = |unit: &&str| {
            unit.as_bytes().first() == bytes.first() || unit.as_bytes().last() == bytes.last()
        };
        for unit in UNITS.into_iter().filter(shares_an_end) {
            let Some(rest) = text.strip_prefix(unit).or_else(|| text.strip_suffix(unit)) else {
                continue;
            };
            // "CAD0012" is an identifier, and "CAD 12" an amount.
            let is_word = unit.bytes().all(|byte| byte.is_ascii_alphabetic());
            if is_word && text.starts_with(unit) && rest.bytes().all(|byte| byte.is_ascii_digit()) {
                return text;
            }
            self.unit = unit;
            return rest.trim();
        }
        text
    }
}

/// Parses an unsigned number whose integer part may be grouped.
fn parse_magnitude(text: &str, decimal_mark: char, group_mark: char) -> Option<f64> {
    let (integer, fraction) = text.split_once(decimal_mark).unwrap_or((text, ""));
    let is_separator = |character| character == group_mark || GROUP_SEPARATORS.contains(&character);
    let separator = integer.chars().find(|&character| is_separator(character));
    if separator.is_none() && (decimal_mark == '.' || integer.len() == text.len()) {
        return text.parse().ok();
    }
    if separator.is_some_and(|separator| !is_grouped(integer, separator)) {
        return None;
    }
    let mut literal = String::with_capacity(text.len() + 1);
    literal.extend(integer.chars().filter(|&character| Some(character) != separator));
    literal.push('.');
    literal.push_str(fraction);
    literal.parse().ok()
}

/// Whether `integer` has groups of three digits, or the Indian groups of two before the last.
fn is_grouped(integer: &str, separator: char) -> bool {
    let has_group_size = |size: usize| {
        let mut groups = integer.split(separator);
        let first = groups.next().unwrap_or_default();
        let last = groups.next_back().unwrap_or_default();
        (1..=size).contains(&first.len())
            && !first.starts_with('0')
            && last.len() == 3
            && groups.all(|group| group.len() == size)
    };
    integer.chars().all(|character| character == separator || character.is_ascii_digit())
        && (has_group_size(3) || (separator == ',' && has_group_size(2)))
}
