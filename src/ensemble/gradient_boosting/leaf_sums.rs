//! The statistics of each node of a fitted tree.

use std::ops::AddAssign;

use crate::cart::TreeShape;
use crate::error::Result;
use crate::memory::try_filled;
use crate::parallel::TaskScheduler;
use crate::tree::NodeRecord;

/// Floats are summed within blocks of at least this many rows, and then over the blocks in order,
/// so the result does not depend on the thread count.
const MIN_BLOCK_ROWS: usize = 1024;

/// Weighted sums over the in-bag rows of a node. A residual is a negative gradient.
#[derive(Clone, Copy, Default)]
#[repr(C, align(64))]
pub(super) struct NodeSums {
    pub residual: f64,
    pub squared_residual: f64,
    pub hessian: f64,
    pub weight: f64,
    pub row_count: u32,
}

impl AddAssign for NodeSums {
    #[inline(always)]
    fn add_assign(&mut self, other: NodeSums) {
        self.residual += other.residual;
        self.squared_residual += other.squared_residual;
        self.hessian += other.hessian;
        self.weight += other.weight;
        self.row_count += other.row_count;
    }
}

impl NodeSums {
    /// The record of the node, whose impurity is the variance of its residuals.
    pub fn to_record(self) -> NodeRecord {
        let mean = self.residual / self.weight;
        let variance = (self.squared_residual / self.weight - mean * mean).max(0.0);
        let impurity = if self.row_count > 1 { variance } else { 0.0 };
        NodeRecord { row_count: self.row_count, weight: self.weight, impurity }
    }
}

/// The per-row inputs of [`sum_nodes`]. `leaves` has one entry per row, and the others at least one.
#[derive(Clone, Copy)]
pub(super) struct RowTerms<'a> {
    pub leaves: &'a [u32],
    pub residuals: &'a [f64],
    pub hessians: &'a [f64],
    pub weights: &'a [f64],
}

/// Returns the sums of every node of `shape`.
pub(super) fn sum_nodes(
    shape: &TreeShape,
    rows: RowTerms,
    scheduler: &TaskScheduler,
) -> Result<Vec<NodeSums>> {
    let node_count = shape.node_count();
    let block_rows = MIN_BLOCK_ROWS.max(16 * node_count);
    let blocks = rows.leaves.chunks(block_rows).enumerate();
    let mut block_sums = try_filled(NodeSums::default(), blocks.len() * node_count)?;
    scheduler.for_each_task(
        blocks.zip(block_sums.chunks_mut(node_count)),
        |((block, leaves), sums)| {
            let start = block * block_rows;
            let derivatives = rows.residuals[start..].iter().zip(&rows.hessians[start..]);
            let weighted_leaves = leaves.iter().zip(&rows.weights[start..]);
            for ((&leaf, &weight), (&residual, &hessian)) in weighted_leaves.zip(derivatives) {
                sums[leaf as usize] += NodeSums {
                    residual: weight * residual,
                    squared_residual: weight * residual * residual,
                    hessian: weight * hessian,
                    weight,
                    row_count: u32::from(weight > 0.0),
                };
            }
            Ok(())
        },
    )?;
    let mut totals = try_filled(NodeSums::default(), node_count)?;
    for sums in block_sums.chunks(node_count) {
        totals.iter_mut().zip(sums).for_each(|(total, &sums)| *total += sums);
    }
    for (node, split) in shape.splits.iter().enumerate().rev() {
        if let Some(split) = split {
            let right_sums = totals[split.left_child + 1];
            totals[node] = totals[split.left_child];
            totals[node] += right_sums;
        }
    }
    Ok(totals)
}
