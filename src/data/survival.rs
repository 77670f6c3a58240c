//! Right-censored survival targets.

use super::select_rows;
use crate::error::{Result, ensure};
use crate::memory::{try_collect, try_from_iter, try_zeroed};

/// The outcome of each row, as an *outcome code*: `2k + 1` for an event at `event_times[k]`, and
/// `2k` for a row that was censored after the first `k` event times, or exactly at the last of them.
///
/// A row was at risk at the time of an event if its code is at least that event's. Trees read only
/// the codes, so the unit of time has no effect on them.
#[derive(Clone)]
pub struct SurvivalTargets {
    pub(crate) codes: Vec<u32>,
    /// The distinct times of the events, ascending.
    pub(crate) event_times: Vec<f64>,
    /// For each of `event_times`, the number of rows with an event at or after it.
    pub(crate) remaining_event_counts: Vec<u32>,
}

/// Whether an outcome code is that of an event.
#[inline(always)]
pub(crate) fn is_event(code: u32) -> bool {
    code % 2 == 1
}

/// The index into [`SurvivalTargets::event_times`] of an event's outcome code.
#[inline(always)]
pub(crate) fn get_time_index(code: u32) -> usize {
    code as usize / 2
}

impl SurvivalTargets {
    /// `events` is 1 where the event occurred at the row's time, and 0 where the row was censored.
    pub fn new(events: &[f64], times: &[f64]) -> Result<SurvivalTargets> {
        ensure!(
            events.len() == times.len() && times.len() <= i32::MAX as usize,
            "y has {} event indicators and {} times, expected equal counts below 2^31",
            events.len(),
            times.len()
        );
        ensure!(
            events.iter().all(|&event| event == 0.0 || event == 1.0),
            "y contains an event indicator other than 0 and 1"
        );
        ensure!(
            times.iter().all(|&time| time.is_finite() && time >= 0.0),
            "y contains a negative, infinite or missing time"
        );
        let rows = times.iter().zip(events);
        let event_rows = rows.clone().filter(|&(_, &event)| event == 1.0);
        let mut event_times = try_from_iter(event_rows.map(|(&time, _)| time))?;
        event_times.sort_unstable_by(f64::total_cmp);
        event_times.dedup();
        let codes = try_collect(rows.map(|(&time, &event)| {
            let elapsed_count = event_times.partition_point(|&event_time| event_time <= time);
            2 * elapsed_count as u32 - event as u32
        }))?;
        SurvivalTargets::from_codes(codes, event_times)
    }

    fn from_codes(codes: Vec<u32>, event_times: Vec<f64>) -> Result<SurvivalTargets> {
        let mut remaining_event_counts = count_events(&codes, event_times.len())?;
        for index in (1..event_times.len()).rev() {
            remaining_event_counts[index - 1] += remaining_event_counts[index];
        }
        Ok(SurvivalTargets { codes, event_times, remaining_event_counts })
    }

    /// An exclusive upper bound on the outcome codes.
    pub(crate) fn code_count(&self) -> usize {
        2 * self.event_times.len() + 1
    }

    /// Returns the targets at `row_indices`, with only the event times of those rows.
    pub(super) fn select_rows(&self, row_indices: &[u32]) -> Result<SurvivalTargets> {
        let mut codes = select_rows(&self.codes, row_indices)?;
        let event_counts = count_events(&codes, self.event_times.len())?;
        let mut new_indices = try_zeroed::<u32>(event_counts.len() + 1)?;
        for (index, &event_count) in event_counts.iter().enumerate() {
            new_indices[index + 1] = new_indices[index] + u32::from(event_count > 0);
        }
        for code in &mut codes {
            *code = 2 * new_indices[get_time_index(*code)] + u32::from(is_event(*code));
        }
        let times = self.event_times.iter().zip(event_counts).filter(|&(_, count)| count > 0);
        SurvivalTargets::from_codes(codes, try_from_iter(times.map(|(&time, _)| time))?)
    }
}

/// The number of events at each of `time_count` event times.
fn count_events(codes: &[u32], time_count: usize) -> Result<Vec<u32>> {
    let mut event_counts = try_zeroed::<u32>(time_count)?;
    for &code in codes.iter().filter(|&&code| is_event(code)) {
        event_counts[get_time_index(code)] += 1;
    }
    Ok(event_counts)
}
