//! Maps the entries of a prediction to the channels for which SHAP values are computed.

use std::ops::Range;

use crate::model::Model;
use crate::tree::{LeafValue, Outputs};

/// The prediction entries that the traversal explains.
pub(super) struct OutputChannels {
    pub count: usize,
    /// For two classes, only class 1 is a channel, because class 0 is its complement.
    pub is_binary: bool,
    /// For hard voting, the class range of each output. A leaf's value is then its one-hot argmax.
    voting_class_ranges: Option<Vec<Range<usize>>>,
}

impl OutputChannels {
    pub fn new(model: &Model, is_hard_voting: bool) -> OutputChannels {
        let is_binary = *model.outputs() == Outputs::Classification(vec![2]);
        OutputChannels {
            count: model.prediction_len() - usize::from(is_binary),
            is_binary,
            voting_class_ranges: is_hard_voting.then(|| model.outputs().class_ranges()),
        }
    }

    /// Adds `value` to the entry of `channel` in `prediction`, and subtracts it from a complement.
    #[inline(always)]
    pub fn add_to_prediction(&self, prediction: &mut [f64], channel: usize, value: f64) {
        prediction[channel + usize::from(self.is_binary)] += value;
        if self.is_binary {
            prediction[0] -= value;
        }
    }

    /// Calls `visit` with the channel and value of each stored entry, in ascending channel order.
    #[inline(always)]
    pub fn for_each_value(&self, leaf_value: LeafValue, mut visit: impl FnMut(usize, f64)) {
        let mut visit_entry = |entry_index: usize, value: f64| {
            if let Some(channel) = entry_index.checked_sub(usize::from(self.is_binary)) {
                visit(channel, value);
            }
        };
        match &self.voting_class_ranges {
            Some(class_ranges) => class_ranges.iter().for_each(|class_range| {
                visit_entry(leaf_value.argmax(class_range.clone()), 1.0);
            }),
            None => leaf_value.for_each_entry(visit_entry),
        }
    }
}
