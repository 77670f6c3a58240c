//! The training weight of each node, and how it is divided at each split.

use super::Tree;
use crate::error::Result;
use crate::memory::try_zeroed;

impl Tree {
    /// For each split, the fraction of its training weight that went left.
    pub fn left_fractions(&self) -> Result<&[f64]> {
        if let Some(fractions) = self.left_fractions.get() {
            return Ok(fractions);
        }
        // Children follow their parent, so a weight is read before a fraction overwrites it.
        let mut values = self.compute_node_weights()?;
        for node in 0..self.node_count() {
            let compute_fraction = |left: usize| values[left] / (values[left] + values[left + 1]);
            let fraction = self.left_child(node).map_or(1.0, compute_fraction);
            values[node] = if fraction.is_nan() { 0.5 } else { fraction };
        }
        Ok(self.left_fractions.get_or_init(|| values))
    }

    /// The training weight of each node, in the tree's weight unit.
    fn compute_node_weights(&self) -> Result<Vec<f64>> {
        let mut weights = try_zeroed(self.node_count())?;
        for node in self.preorder() {
            weights[node.index] = node.stored.map_or(0.0, |(record, _)| record.weight);
        }
        for node in (0..self.node_count()).rev() {
            if let Some(left) = self.left_child(node) {
                weights[node] = weights[left] + weights[left + 1];
            }
        }
        Ok(weights)
    }

    #[cfg(test)]
    pub(crate) fn node_weights(&self) -> Vec<f64> {
        self.compute_node_weights().unwrap()
    }
}
