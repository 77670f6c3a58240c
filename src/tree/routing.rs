//! The single definition of how a row is routed: thresholds, categories and missing values.

use std::hint::select_unpredictable;

use fearless_simd::prelude::*;
use fearless_simd::{f64x8, mask64x8};

use super::category_set::CategorySet;
use super::node::SplitKind;
use super::{Node, SplitLanes, Tree};

impl Tree {
    /// Whether `value` goes to the right child of `node`. NaN goes left at a leaf.
    #[inline(always)]
    pub(crate) fn goes_right(&self, node: &Node, value: f64) -> bool {
        let non_missing_goes_right = match node.kind() {
            SplitKind::ThresholdF64 => value > self.f64_thresholds[node.payload as usize],
            SplitKind::CategorySet => {
                self.category_set(node).contains(value as u32) != node.missing_right()
            }
            // The two common kinds alternate unpredictably along a path, so both are evaluated.
            kind => {
                let is_in_mask = u64::from(node.payload) >> (value as u32).min(32) & 1 == 1;
                let category_goes_right = is_in_mask != node.missing_right();
                select_unpredictable(
                    kind == SplitKind::CategoryMask,
                    category_goes_right,
                    node.exceeds_threshold(value as f32),
                )
            }
        };
        select_unpredictable(value.is_nan(), node.missing_right(), non_missing_goes_right)
    }

    /// [`Tree::goes_right`] for a non-missing `value` at a numeric split, or for NaN at a leaf.
    #[inline(always)]
    pub(crate) fn exceeds_threshold(&self, node: &Node, value: f64) -> bool {
        if node.has_f32_threshold() {
            return node.exceeds_threshold(value as f32);
        }
        // Continuous `f64` features need these thresholds in only a few splits of each tree.
        std::hint::cold_path();
        value > self.f64_thresholds[node.payload as usize]
    }

    /// [`Tree::goes_right`] for a vector of values at one split. `get_value` returns the value of a
    /// lane.
    #[inline(always)]
    pub(crate) fn goes_right_simd<S: Simd>(
        &self,
        simd: S,
        node: &Node,
        get_value: impl Fn(usize) -> f64,
    ) -> S::mask32s {
        if node.kind() == SplitKind::ThresholdF64 {
            let threshold = self.f64_thresholds[node.payload as usize];
            let missing_right = S::mask64s::splat(simd, node.missing_right());
            let mut bits = 0;
            for start in [0, S::f64s::LEN] {
                let values = S::f64s::from_fn(simd, |lane| get_value(start + lane));
                let goes_right = values.simd_gt(threshold) | values.is_nan() & missing_right;
                bits |= goes_right.to_bitmask() << start;
            }
            return S::mask32s::from_bitmask(simd, bits);
        }
        if node.kind() == SplitKind::CategorySet {
            let compute_lane_bit =
                |lane: usize| u64::from(self.goes_right(node, get_value(lane))) << lane;
            let bits = (0..S::f32s::LEN).fold(0, |bits, lane| bits | compute_lane_bit(lane));
            return S::mask32s::from_bitmask(simd, bits);
        }
        let values = S::f32s::from_fn(simd, |lane| get_value(lane) as f32);
        SplitLanes::splat_node(simd, node).goes_right(values)
    }

    /// The fraction of a row with feature value `value` that goes left at a split. It is 0 or 1
    /// unless the tree splits missing values and unseen categories fractionally.
    #[inline]
    pub fn left_fraction(&self, node_index: usize, value: f64) -> f64 {
        let node = &self.nodes[node_index];
        let is_unseen = |set: CategorySet| {
            !set.contains(value as u32) && !set.next_set().contains(value as u32)
        };
        if self.header.splits_missing_fractionally
            && (value.is_nan()
                || node.kind() == SplitKind::CategorySet && is_unseen(self.category_set(node)))
        {
            return self.left_fractions.get().expect("`TreeWriter` computes them")[node_index];
        }
        if self.goes_right(node, value) { 0.0 } else { 1.0 }
    }

    /// [`Tree::left_fraction`] for vectors of values at one split.
    #[inline(always)]
    pub(crate) fn compute_left_fractions<S: Simd>(
        &self,
        simd: S,
        node_index: usize,
        value_vectors: &[[f64; 8]],
        left_fractions: &mut [f64x8<S>],
    ) {
        let node = self.nodes[node_index];
        let zero = f64x8::splat(simd, 0.0);
        let one = f64x8::splat(simd, 1.0);
        let missing_fraction = f64x8::splat(simd, self.left_fraction(node_index, f64::NAN));
        let vectors = value_vectors.iter().zip(left_fractions);
        match node.kind() {
            SplitKind::ThresholdF32 => {
                let threshold = f64::from(f32::from_bits(node.payload));
                for (lanes, fractions) in vectors {
                    let (low, high) = f64x8::load_array_ref(simd, lanes).split();
                    let (rounded_low, rounded_high) = low.narrow(high).widen();
                    let values = rounded_low.combine(rounded_high);
                    let non_missing_fractions = values.simd_gt(threshold).select(zero, one);
                    *fractions = values.is_nan().select(missing_fraction, non_missing_fractions);
                }
            }
            SplitKind::ThresholdF64 => {
                let threshold = self.f64_thresholds[node.payload as usize];
                for (lanes, fractions) in vectors {
                    let values = f64x8::load_array_ref(simd, lanes);
                    let non_missing_fractions = values.simd_gt(threshold).select(zero, one);
                    *fractions = values.is_nan().select(missing_fraction, non_missing_fractions);
                }
            }
            SplitKind::CategoryMask => {
                for (lanes, fractions) in vectors {
                    let mut right_bits = 0;
                    for start in (0..lanes.len()).step_by(S::f32s::LEN) {
                        let get_value = |lane: usize| lanes[(start + lane) % lanes.len()];
                        let goes_right = self.goes_right_simd(simd, &node, get_value);
                        right_bits |= goes_right.to_bitmask() << start;
                    }
                    let goes_right = mask64x8::from_bitmask(simd, right_bits);
                    let is_missing = f64x8::load_array_ref(simd, lanes).is_nan();
                    *fractions = is_missing.select(missing_fraction, goes_right.select(zero, one));
                }
            }
            SplitKind::CategorySet => {
                for (lanes, fractions) in vectors {
                    let lane_fractions = lanes.map(|value| self.left_fraction(node_index, value));
                    *fractions = f64x8::load_array(simd, lane_fractions);
                }
            }
        }
    }

    /// The nodes that `row` visits, from the root to its leaf.
    pub fn decision_path(&self, row: &[f64]) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(0), move |&node_index| {
            let left = self.left_child(node_index)?;
            let value = row[self.split_feature(node_index)];
            Some(left + usize::from(self.goes_right(&self.nodes[node_index], value)))
        })
    }

    /// Calls `visit` with each leaf that a row reaches, and the fraction of the row in that leaf.
    /// `get_left_fraction` returns the fraction that goes left at a node. `stack` is scratch space.
    #[inline]
    pub fn traverse_weighted(
        &self,
        stack: &mut Vec<(usize, f64)>,
        get_left_fraction: impl Fn(usize) -> f64,
        mut visit: impl FnMut(usize, f64),
    ) {
        stack.push((0, 1.0));
        while let Some((mut node_index, mut weight)) = stack.pop() {
            while let Some(left) = self.left_child(node_index) {
                let left_fraction = get_left_fraction(node_index);
                if left_fraction > 0.0 && left_fraction < 1.0 {
                    stack.push((left + 1, weight * (1.0 - left_fraction)));
                    weight *= left_fraction;
                }
                node_index = left + usize::from(left_fraction == 0.0);
            }
            visit(node_index, weight);
        }
    }

    /// Writes the prediction for `row` to `output`. `stack` is scratch space.
    pub fn predict_row(&self, row: &[f64], stack: &mut Vec<(usize, f64)>, output: &mut [f64]) {
        output.fill(0.0);
        let get_left_fraction =
            |node_index| self.left_fraction(node_index, row[self.split_feature(node_index)]);
        self.traverse_weighted(stack, get_left_fraction, |leaf, weight| {
            self.leaf_value(leaf).add_to(output, weight)
        });
    }
}
