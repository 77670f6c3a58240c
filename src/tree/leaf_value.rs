//! The prediction of one node.

use std::ops::Range;

/// A borrowed view of one node's prediction.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum LeafValue<'a> {
    /// One value per output.
    Regression(&'a [f64]),
    /// A pure leaf of a single-output classifier: this class has probability 1.
    Class(u32),
    /// The `(class, probability)` pairs of the classes in the node, sorted by class.
    Probabilities(&'a [(u32, f64)]),
}

impl LeafValue<'_> {
    /// Calls `visit` with the index and value of each stored entry. All other entries are zero.
    #[inline(always)]
    pub fn for_each_entry(self, mut visit: impl FnMut(usize, f64)) {
        match self {
            LeafValue::Regression(values) => {
                values.iter().enumerate().for_each(|(output, &value)| visit(output, value))
            }
            LeafValue::Class(class) => visit(class as usize, 1.0),
            LeafValue::Probabilities(entries) => {
                entries.iter().for_each(|&(class, probability)| visit(class as usize, probability))
            }
        }
    }

    /// Adds the prediction, multiplied by `factor`, to `sums`.
    #[inline(always)]
    pub fn add_to(self, sums: &mut [f64], factor: f64) {
        self.for_each_entry(|index, value| sums[index] += factor * value);
    }

    /// Returns the class in `classes` with the highest probability. Ties go to the lowest class.
    #[inline]
    pub fn argmax(self, classes: Range<usize>) -> usize {
        let mut best_class = classes.start;
        let mut max_probability = 0.0;
        self.for_each_entry(|class, probability| {
            if probability > max_probability && classes.contains(&class) {
                best_class = class;
                max_probability = probability;
            }
        });
        best_class
    }
}
