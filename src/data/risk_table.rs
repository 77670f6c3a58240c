//! The weight of the events and of the rows at risk, at each event time of a set of rows.

use std::ops::{AddAssign, MulAssign};

use super::survival::is_event;
use crate::error::Result;
use crate::memory::try_resize;

/// A row weight. The tree builder's are integers, which add faster than floats.
pub(crate) trait RiskWeight: Copy + Default + From<bool> + AddAssign + MulAssign {
    fn to_f64(self) -> f64;
}

impl RiskWeight for i64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self as f64
    }
}

impl RiskWeight for f64 {
    #[inline(always)]
    fn to_f64(self) -> f64 {
        self
    }
}

/// The rows that are at risk at one event time.
#[derive(Clone, Copy, Default)]
pub(crate) struct RiskSet<Weight> {
    /// The outcome code of the events.
    pub code: u32,
    pub event_weight: Weight,
    /// The weight of all rows at risk, including those with the event.
    pub weight: Weight,
}

impl<Weight: RiskWeight> RiskSet<Weight> {
    /// The increment of the Nelson-Aalen estimate.
    #[inline(always)]
    pub fn compute_hazard(&self) -> f64 {
        self.event_weight.to_f64() / self.weight.to_f64()
    }
}

/// Reusable storage for the risk sets of a node.
#[derive(Default)]
pub(crate) struct RiskTable<Weight> {
    risk_sets: Vec<RiskSet<Weight>>,
    risk_set_count: usize,
    first_risk_sets: Vec<u32>,
}

impl<Weight: RiskWeight> RiskTable<Weight> {
    /// Allocates the buffers for up to `row_count` rows.
    #[inline]
    pub fn reserve(&mut self, row_count: usize) -> Result<()> {
        if self.first_risk_sets.len() < row_count {
            try_resize(&mut self.risk_sets, row_count, RiskSet::default())?;
            try_resize(&mut self.first_risk_sets, row_count, 0)?;
        }
        Ok(())
    }

    /// Computes the risk sets of the rows with the ascending outcome `codes`. `get_weight` returns
    /// the positive weight of the row at an index.
    #[inline(always)]
    pub fn load_rows(&mut self, codes: &[u32], get_weight: impl Fn(usize) -> Weight) {
        let risk_sets = &mut self.risk_sets[..codes.len()];
        let first_risk_sets = &mut self.first_risk_sets[..codes.len()];
        let mut risk_set_count = 0;
        let mut weight = Weight::default();
        let mut event_weight = Weight::default();
        // From the last row, weights are only added, so a small risk set keeps its precision.
        // Events and ties are unpredictable, so every row writes a risk set and none branches.
        for (index, &code) in codes.iter().enumerate().rev() {
            let row_weight = get_weight(index);
            weight += row_weight;
            event_weight += row_weight;
            risk_sets[risk_set_count] = RiskSet { code, event_weight, weight };
            first_risk_sets[index] = risk_set_count as u32;
            let is_tied = index > 0 && codes[index - 1] == code;
            risk_set_count += usize::from(is_event(code) & !is_tied);
            event_weight *= Weight::from(is_tied);
        }
        self.risk_set_count = risk_set_count;
    }

    /// The risk sets, from the latest event time to the earliest.
    #[inline(always)]
    pub fn risk_sets(&self) -> &[RiskSet<Weight>] {
        &self.risk_sets[..self.risk_set_count]
    }

    /// For each row, the index of the first risk set that contains it. All that follow do too.
    #[inline(always)]
    pub fn first_risk_sets(&self) -> &[u32] {
        &self.first_risk_sets
    }
}
