//! Dates, timestamps, times of day and durations, as microseconds.

use jiff::civil::{Date, DateTime, Time};
use jiff::fmt::strtime::BrokenDownTime;
use jiff::fmt::temporal::Pieces;
use jiff::{SignedDuration, Span, SpanRelativeTo};

use super::pattern::{CONVENTION_COUNT, ParsedText, TextKind};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
const TIME_FORMATS: [&str; 6] =
    ["%H:%M:%S%.f", "%H:%M", "%I:%M:%S%.f %p", "%I:%M %p", "%H:%M:%S%.f %:::z", "%H:%M %:::z"];
const COMPACT_OFFSET_FORMAT: &str = "%H:%M:%S%.f %z";

/// The abbreviations of RFC 2822 and of central Europe, with their UTC offsets in hours.
#[rustfmt::skip]
const TIME_ZONES: [(&str, i8); 13] = [
    ("UTC", 0), ("GMT", 0), ("Z", 0), (" CET", 1), (" CEST", 2), (" EST", -5), (" EDT", -4),
    (" CST", -6), (" CDT", -5), (" MST", -7), (" MDT", -6), (" PST", -8), (" PDT", -7),
];

/// In English, German, French, Spanish, Italian, Portuguese and Dutch. A prefix also matches.
const MONTH_NAMES: [&str; 12] = [
    "january januar jänner janvier enero gennaio janeiro januari",
    "february februar février fevrier febrero febbraio fevereiro februari",
    "march märz mrz mars marzo março maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre decembre diciembre dicembre dezembro",
];

/// Parses trimmed `text` under the day-first, month-first and year-first conventions.
pub(super) fn parse_temporal(text: &str) -> Option<ParsedText> {
    // Most codes and identifiers end here.
    let has_separator = text.contains(|character: char| !character.is_ascii_alphanumeric());
    if !has_separator && !text.starts_with(|first: char| first == 'P' || first.is_ascii_digit()) {
        return None;
    }
    parse_iso_datetime(text).or_else(|| parse_duration(text)).or_else(|| parse_datetime(text))
}

/// Equal durations give the same bits as they do from a NumPy array of any unit.
fn to_microseconds(duration: SignedDuration) -> f64 {
    let nanoseconds = duration.as_nanos();
    nanoseconds.div_euclid(1000) as f64 + nanoseconds.rem_euclid(1000) as f64 / 1000.0
}

/// A time of day, with its UTC offset if it has one.
#[derive(Clone, Copy, Default)]
struct ClockTime {
    time: Time,
    offset: Option<SignedDuration>,
}

impl ClockTime {
    fn kind(self) -> TextKind {
        if self.offset.is_some() { TextKind::DatetimeTz } else { TextKind::Datetime }
    }

    fn to_epoch_microseconds(self, date: Date) -> f64 {
        let local = date.to_datetime(self.time).duration_since(EPOCH);
        to_microseconds(local - self.offset.unwrap_or_default())
    }
}

fn parse_iso_datetime(text: &str) -> Option<ParsedText> {
    let year = text.as_bytes().get(..4).filter(|year| year.iter().all(u8::is_ascii_digit))?;
    if text[year.len()..].starts_with("-W") {
        let parse_week_date = |text: &str| Date::strptime("%G-W%V-%u", text).ok();
        let date = parse_week_date(text).or_else(|| parse_week_date(&format!("{text}-1")))?;
        let value = ClockTime::default().to_epoch_microseconds(date);
        return Some(ParsedText::with_value(TextKind::Datetime, value));
    }
    let pieces = Pieces::parse(text).ok()?;
    let clock = ClockTime {
        time: pieces.time().unwrap_or_default(),
        offset: pieces
            .to_numeric_offset()
            .map(|offset| offset.duration_since(jiff::tz::Offset::UTC)),
    };
    Some(ParsedText::with_value(clock.kind(), clock.to_epoch_microseconds(pieces.date())))
}

/// Parses ISO 8601 durations, and those that Python and pandas print: `-1 days +23:00:00`.
fn parse_duration(text: &str) -> Option<ParsedText> {
    let duration = if text.trim_start_matches('-').starts_with('P') {
        let span: Span = text.parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?
    } else {
        let (day_count, rest) = text.split_once(" day")?;
        let days = SignedDuration::from_hours(24 * i64::from(day_count.parse::<i32>().ok()?));
        match rest.trim_start_matches(['s', ',', ' ', '+']) {
            "" => days,
            clock => days + parse_elapsed_time(clock)?,
        }
    };
    Some(ParsedText::with_value(TextKind::Duration, to_microseconds(duration)))
}

/// Parses `H:MM` or `H:MM:SS`, with any number of hours.
fn parse_elapsed_time(text: &str) -> Option<SignedDuration> {
    let (hour_count, rest) = text.split_once(':')?;
    let hours = SignedDuration::from_hours(hour_count.parse::<u32>().ok()?.into());
    let clock = parse_clock_time(&format!("0:{rest}")).filter(|clock| clock.offset.is_none())?;
    let has_padded_minutes = rest.as_bytes().get(1).is_some_and(u8::is_ascii_digit);
    (has_padded_minutes && !rest.ends_with(char::is_alphabetic))
        .then(|| hours + clock.time.duration_since(Time::midnight()))
}

fn parse_clock_time(text: &str) -> Option<ClockTime> {
    let named_zone = TIME_ZONES.into_iter().find_map(|(name, hours)| {
        Some((text.strip_suffix(name)?, jiff::tz::Offset::constant(hours)))
    });
    let text = named_zone.map_or(text, |(local_time, _)| local_time).trim_end();
    if text.ends_with(".m.") || text.ends_with(".M.") {
        return parse_clock_time(&format!("{}M", &text[..text.len() - 3]));
    }
    let mut formats = TIME_FORMATS.into_iter().chain([COMPACT_OFFSET_FORMAT]);
    let fields = formats.find_map(|format| BrokenDownTime::parse(format, text).ok())?;
    let offset = fields.offset().or(named_zone.map(|(_, offset)| offset));
    Some(ClockTime {
        time: fields.to_time().ok()?,
        offset: offset.map(|offset| offset.duration_since(jiff::tz::Offset::UTC)),
    })
}

/// Parses a date in a regional format, a time, or a date followed by a time.
fn parse_datetime(text: &str) -> Option<ParsedText> {
    let Some(colon_index) = text.find(':') else {
        return parse_date(text, ClockTime::default()).or_else(|| {
            // Some locales write a time as "15.04".
            let (date_text, time_text) = text.rsplit_once(' ')?;
            parse_date(date_text, parse_clock_time(&time_text.replace('.', ":"))?)
        });
    };
    // The formats of C's `ctime` and of SAS.
    for format in ["%a %b %e %T %Y", "%d%b%Y:%T%.f"] {
        if text[..colon_index].contains(|character: char| character.is_ascii_alphabetic())
            && let Ok(datetime) = DateTime::strptime(format, text)
        {
            let value = to_microseconds(datetime.duration_since(EPOCH));
            return Some(ParsedText::with_value(TextKind::Datetime, value));
        }
    }
    let date_text = text[..colon_index].trim_end_matches(|digit: char| digit.is_ascii_digit());
    let time_text = &text[date_text.len()..];
    if !date_text.is_empty() {
        let date_text = date_text.trim_end_matches([' ', ',', 'T']).trim_end_matches(" at");
        return parse_date(date_text, parse_clock_time(time_text)?);
    }
    let elapsed = parse_elapsed_time(time_text).or_else(|| {
        let clock = parse_clock_time(time_text).filter(|_| text.ends_with(['m', 'M']))?;
        Some(clock.time.duration_since(Time::midnight()))
    })?;
    Some(ParsedText::with_value(TextKind::Time, to_microseconds(elapsed)))
}

/// One component of a date.
#[derive(Clone, Copy)]
enum DateField<'a> {
    Digits(&'a str),
    Month(i8),
    Quarter(i8),
}

/// The year, the month and the day, in this order.
type DateFields<'a> = [DateField<'a>; 3];

fn parse_date(text: &str, clock: ClockTime) -> Option<ParsedText> {
    let candidates = assign_date_fields(text)?;
    let dates = candidates.map(|fields| build_date(fields?));
    let values = dates.map(|date| Some(clock.to_epoch_microseconds(date?)));
    let mut parsed = ParsedText::new(clock.kind(), values)?;
    let valid_index = dates.iter().position(Option::is_some)?;
    if let [DateField::Digits(year), ..] = candidates[valid_index]?
        && year.len() == 2
    {
        parsed.pattern.short_year_decade = Some(year.as_bytes()[0] - b'0');
    }
    Some(parsed)
}

/// Returns the year, the month and the day of `text` under each convention that applies to it.
fn assign_date_fields(text: &str) -> Option<[Option<DateFields<'_>>; CONVENTION_COUNT]> {
    use DateField::{Digits, Month, Quarter};

    let is_year = |field| matches!(field, Digits(digits) if digits.len() == 4);
    let unambiguous = match split_date_fields(text)?[..] {
        [year, Quarter(quarter)] | [Quarter(quarter), year] if is_year(year) => {
            [year, Month(3 * quarter - 2), Digits("1")]
        }
        [year, month, day] if is_year(year) => [year, month, day],
        [month @ Month(_), day, year] | [day, month @ Month(_), year] => [year, month, day],
        [first @ Digits(first_digits), second @ Digits(second_digits), third] => {
            let is_padded = first_digits.len() == 2 && second_digits.len() == 2;
            // "1.2.10" is a version number, and "1 2 10" a list.
            if !is_year(third) && !text.contains('/') && (!is_padded || text.contains(' ')) {
                return None;
            }
            let year_first = (is_padded && text.contains('-')).then_some([first, second, third]);
            return Some([Some([third, second, first]), Some([third, first, second]), year_first]);
        }
        [year, month @ Month(_)] | [month @ Month(_), year] if is_year(year) => {
            [year, month, Digits("1")]
        }
        // Spreadsheets write a month as "Jan-24".
        [month @ Month(_), year] if text.contains('-') => [year, month, Digits("1")],
        [year, month @ Digits(digits)] | [month @ Digits(digits), year]
            if is_year(year) && digits.len() == 2 && text.contains(['-', '/']) =>
        {
            [year, month, Digits("1")]
        }
        _ => return None,
    };
    Some([Some(unambiguous); CONVENTION_COUNT])
}

/// Splits a date into its numbers and month name, without the weekday and ordinal suffixes.
fn split_date_fields(text: &str) -> Option<Vec<DateField<'_>>> {
    let tokens = text.split(['-', '/', '.', ',', ' ', '\u{a0}', '年', '月', '日']);
    let mut fields = Vec::with_capacity(3);
    for (index, token) in tokens.filter(|token| !token.is_empty()).enumerate() {
        let without_suffix =
            ["st", "nd", "rd", "th", "er"].iter().find_map(|suffix| token.strip_suffix(suffix));
        let digits = without_suffix.unwrap_or(token);
        if !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit()) {
            fields.push(DateField::Digits(digits));
        } else if let Some(joined_fields) = split_joined_fields(token) {
            fields.extend(joined_fields.into_iter().flatten());
        } else if let Some(month) = find_month(token) {
            fields.push(DateField::Month(month));
        } else if !(["de", "of"].contains(&token) || (index == 0 && is_weekday(token))) {
            return None;
        }
    }
    Some(fields)
}

/// Splits "05Jan2024", or a quarter such as "2024Q1" or "Q1", which stands for its first month.
fn split_joined_fields(token: &str) -> Option<[Option<DateField<'_>>; 3]> {
    let name = token.trim_matches(|character: char| character.is_ascii_digit());
    let (before, after) = token.split_once(name)?;
    let first = (!before.is_empty()).then_some(DateField::Digits(before));
    if name == "Q" {
        let quarter = after.parse::<i8>().ok().filter(|quarter| (1..=4).contains(quarter))?;
        return Some([first, Some(DateField::Quarter(quarter)), None]);
    }
    if first.is_none() || after.len() != 4 {
        return None;
    }
    Some([first, Some(DateField::Month(find_month(name)?)), Some(DateField::Digits(after))])
}

fn is_weekday(token: &str) -> bool {
    token.len() >= 3
        && ["%a", "%A"].iter().any(|format| BrokenDownTime::parse(format, token).is_ok())
}

/// Returns the one month whose name starts with `token`.
fn find_month(token: &str) -> Option<i8> {
    if token.len() < 3 || !token.chars().all(char::is_alphabetic) {
        return None;
    }
    let prefix = token.to_lowercase();
    let has_prefix = |names: &str| {
        let mut match_indices = names.match_indices(&prefix);
        match_indices.any(|(index, _)| index == 0 || names.as_bytes()[index - 1] == b' ')
    };
    let mut months = (1..).zip(MONTH_NAMES).filter(|(_, names)| has_prefix(names));
    let (month, _) = months.next()?;
    months.next().is_none().then_some(month)
}

fn build_date([year, month, day]: DateFields) -> Option<Date> {
    let to_small_number = |field| match field {
        DateField::Digits(digits) if digits.len() <= 2 => digits.parse().ok(),
        DateField::Digits(_) | DateField::Quarter(_) => None,
        DateField::Month(month) => Some(month),
    };
    let year = match year {
        DateField::Digits(digits) if digits.len() == 4 => digits.parse().ok()?,
        DateField::Digits(digits) if digits.len() == 2 => {
            BrokenDownTime::parse("%y", digits).ok()?.year()?
        }
        _ => return None,
    };
    let DateField::Digits(_) = day else { return None };
    Date::new(year, to_small_number(month)?, to_small_number(day)?).ok()
}
