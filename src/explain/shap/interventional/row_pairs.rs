//! The general kernel, which traverses the tree once for each explained row and background row.
//!
//! Let `p[j]` and `q[j]` be the fractions of the two rows that follow a leaf's splits on feature
//! `j`. The leaf's indicator gives feature `i` the value `p[i] - q[i]` times the integral, for `t`
//! from 0 to 1, of the product of `t p[j] + (1 - t) q[j]` over the other features.

use fearless_simd::f64x8;
use fearless_simd::prelude::*;

use super::columns::KernelInput;
use super::shap_sums::ShapSums;
use crate::error::Result;
use crate::explain::shap::quadrature::{LANE_COUNT, QuadraturePoints, compute_quadrature_rule};
use crate::memory::{try_push, try_reserve, try_resize};
use crate::parallel::Job;

/// A feature on the path from the root, unless both rows follow all its splits completely.
#[derive(Clone, Copy)]
struct PathFeature {
    column: u32,
    row_fraction: f64,
    background_fraction: f64,
}

impl PathFeature {
    fn multiply_fractions(self, row_factor: f64, background_factor: f64) -> PathFeature {
        PathFeature {
            row_fraction: self.row_fraction * row_factor,
            background_fraction: self.background_fraction * background_factor,
            ..self
        }
    }

    /// The feature's factor in the integrand.
    #[inline(always)]
    fn interpolate_fractions<S: Simd>(self, abscissas: f64x8<S>) -> f64x8<S> {
        abscissas * (self.row_fraction - self.background_fraction) + self.background_fraction
    }
}

/// A node that the traversal has yet to visit.
struct PendingNode {
    node: usize,
    /// The range of its features in [`RowPairs::paths`].
    path_start: usize,
    path_end: usize,
}

/// The indices of an explained row and a background row.
#[derive(Clone, Copy)]
struct RowPair {
    row: usize,
    background_row: usize,
}

/// The buffers of the kernel.
#[derive(Default)]
pub(super) struct RowPairs {
    stack: Vec<PendingNode>,
    paths: Vec<PathFeature>,
    /// By number of vectors, the quadrature rule that fills them. Empty until it is needed.
    rules: Vec<Vec<QuadraturePoints>>,
    /// For each path feature, the quadrature weights times the factors of the features before it.
    prefix_products: Vec<[f64; LANE_COUNT]>,
}

impl RowPairs {
    #[inline(always)]
    pub fn add_tree<S: Simd>(
        &mut self,
        simd: S,
        input: &KernelInput,
        sums: &mut ShapSums,
    ) -> Result<()> {
        for row in 0..input.rows.row_count() {
            for background_row in 0..input.background.row_count() {
                try_push(&mut self.stack, PendingNode { node: 0, path_start: 0, path_end: 0 })?;
                while let Some(pending) = self.stack.pop() {
                    input.job.check_cancelled()?;
                    self.paths.truncate(pending.path_end);
                    let (leaf, path_start) =
                        self.traverse_pair(input, RowPair { row, background_row }, pending)?;
                    if sums.select_leaf(input.tree, leaf) {
                        self.add_leaf(simd, path_start, row, sums, input.job)?;
                    }
                }
            }
        }
        Ok(())
    }

    /// Follows one path to a leaf, and pushes the branches. Returns the leaf, and the start of its
    /// features, which are the last in `paths`.
    #[inline(always)]
    fn traverse_pair(
        &mut self,
        input: &KernelInput,
        pair: RowPair,
        pending: PendingNode,
    ) -> Result<(usize, usize)> {
        let KernelInput { tree, rows, background, .. } = *input;
        let PendingNode { mut node, mut path_start, .. } = pending;
        while let Some(left_child) = tree.tree.left_child(node) {
            let row_left =
                tree.tree.left_fraction(node, rows.get_split_column(tree, node).values[pair.row]);
            let background_value =
                background.get_split_column(tree, node).values[pair.background_row];
            let background_left = tree.tree.left_fraction(node, background_value);
            if row_left == background_left && (row_left == 0.0 || row_left == 1.0) {
                node = left_child + usize::from(row_left == 0.0);
                continue;
            }
            let column = tree.column_by_node[node];
            let path_len = self.paths.len() - path_start;
            let slot = self.paths[path_start..]
                .iter()
                .position(|feature| feature.column == column)
                .unwrap_or(path_len);
            try_reserve(&mut self.paths, path_len + 2)?;
            if slot == path_len {
                self.paths.push(PathFeature {
                    column,
                    row_fraction: 1.0,
                    background_fraction: 1.0,
                });
            }
            let parent = self.paths[path_start + slot];
            let left = parent.multiply_fractions(row_left, background_left);
            let right = parent.multiply_fractions(1.0 - row_left, 1.0 - background_left);
            let is_reached =
                |child: PathFeature| child.row_fraction + child.background_fraction > 0.0;
            self.paths[path_start + slot] = right;
            node = left_child + 1;
            if is_reached(left) {
                if is_reached(right) {
                    let path_end = self.paths.len();
                    try_push(&mut self.stack, PendingNode { node, path_start, path_end })?;
                    self.paths.extend_from_within(path_start..);
                    path_start = path_end;
                }
                self.paths[path_start + slot] = left;
                node = left_child;
            }
        }
        Ok((node, path_start))
    }

    /// Adds the selected leaf of `sums` to `row`.
    #[inline(always)]
    fn add_leaf<S: Simd>(
        &mut self,
        simd: S,
        path_start: usize,
        row: usize,
        sums: &mut ShapSums,
        job: &Job,
    ) -> Result<()> {
        let path = &self.paths[path_start..];
        // A rule is exact for degrees below twice its point count.
        let vector_count = path.len().div_ceil(2 * LANE_COUNT);
        if self.rules.len() <= vector_count {
            self.rules.resize_with(vector_count + 1, Vec::new);
        }
        if self.rules[vector_count].is_empty() {
            self.rules[vector_count] = compute_quadrature_rule(vector_count * LANE_COUNT, job)?;
        }
        try_resize(&mut self.prefix_products, path.len(), [0.0; LANE_COUNT])?;
        for points in &self.rules[vector_count] {
            let abscissas = f64x8::load_array(simd, points.abscissas);
            let one = f64x8::splat(simd, 1.0);
            let mut product =
                f64x8::load_array(simd, points.weights) * abscissas * (one - abscissas);
            for (feature, prefix) in path.iter().zip(&mut self.prefix_products) {
                product.store_array(prefix);
                product *= feature.interpolate_fractions(abscissas);
            }
            let mut suffix_product = one;
            for (feature, prefix) in path.iter().zip(&self.prefix_products).rev() {
                let terms = f64x8::load_array_ref(simd, prefix) * suffix_product;
                let integral: f64 = terms.as_array().iter().sum();
                let weight = integral * (feature.row_fraction - feature.background_fraction);
                sums.add_weight(row, feature.column, weight);
                suffix_product *= feature.interpolate_fractions(abscissas);
            }
        }
        Ok(())
    }
}
