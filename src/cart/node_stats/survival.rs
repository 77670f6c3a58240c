//! Converts a node's survival outcomes to log-rank scores, which serve as its regression targets.

use std::ops::Range;

use super::stats::NodeStats;
use crate::cart::row_table::RowTable;
use crate::data::{SurvivalTargets, is_event};

impl NodeStats {
    /// Fills `risk_table`, and sets each row's target to its event indicator minus the node's
    /// Nelson-Aalen estimate at the row's time. The weighted sum of these scores over a child is the
    /// numerator of the log-rank statistic: its observed minus its expected events.
    pub(super) fn compute_log_rank_scores(
        &mut self,
        survival: &SurvivalTargets,
        row_table: &RowTable,
        node_range: &Range<usize>,
    ) {
        // The dataset is sorted by outcome code, and partitions are stable.
        row_table.row_ids_for_gather(node_range).gather_values(&survival.codes, &mut self.labels);
        let codes = &self.labels[..self.row_count];
        let weights = &self.weights[..self.row_count];
        self.risk_table.load_rows(codes, |index| weights[index]);

        let risk_sets = self.risk_table.risk_sets();
        let cumulative_hazards = &mut self.cumulative_hazards[..=risk_sets.len()];
        let mut cumulative_hazard = 0.0;
        cumulative_hazards[risk_sets.len()] = 0.0;
        for (index, risk_set) in risk_sets.iter().enumerate().rev() {
            cumulative_hazard += risk_set.compute_hazard();
            cumulative_hazards[index] = cumulative_hazard;
        }
        let rows = codes.iter().zip(self.risk_table.first_risk_sets());
        for (score, (&code, &first_risk_set)) in self.targets.iter_mut().zip(rows) {
            *score = f64::from(is_event(code)) - cumulative_hazards[first_risk_set as usize];
        }
    }
}
