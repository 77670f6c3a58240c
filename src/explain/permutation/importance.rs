//! Evaluates the permutations of every tree, and averages the loss increases.

use std::ops::Range;

use super::concordance_loss::ConcordanceLoss;
use super::loss_increases::LossIncreases;
use super::permuted_paths::PermutedPaths;
use super::row_router::RowRouter;
use super::shuffled_rows::{BATCH_ROWS, ShuffledRows};
use super::single_output_loss::SingleOutputLoss;
use crate::data::{Matrix, Targets};
use crate::error::{Result, ensure};
use crate::explain::row_store::{DenseRows, RowStore, ValueLookup};
use crate::explain::validation::validate_targets;
use crate::memory::{try_from_iter, try_resize};
use crate::model::Model;
use crate::parallel::Job;
use crate::predict::validate_matrix;
use crate::rng::RngKey;
use crate::sampling::BootstrapSampler;
use crate::tree::{LeafValue, Tree};

/// The inputs of a permutation importance computation.
pub struct PermutationImportance<'a> {
    /// The forest.
    pub model: &'a Model,
    /// The sampler that drew the training rows of each tree.
    pub sampler: &'a BootstrapSampler,
    /// The training targets.
    pub targets: &'a Targets,
    /// The sample weight of each row.
    pub weights: &'a [f64],
    /// The group of each feature. The features of a group are permuted together.
    pub feature_groups: &'a [u32],
    /// The number of permutations per tree.
    pub repeat_count: usize,
    /// The seed of the permutations.
    pub seed: RngKey,
}

/// A validated [`PermutationImportance`] and the values derived from it.
struct PermutationRun<'a> {
    config: &'a PermutationImportance<'a>,
    /// The 1-based group of each slot. Slot 0 is in group 0.
    group_by_slot: Vec<u32>,
    group_count: usize,
    class_ranges: Vec<Range<usize>>,
    /// False if the rows have no missing values and the trees have only `f32` thresholds.
    may_split_fractionally: bool,
    job: &'a Job,
}

/// Buffers that a thread reuses for each of its trees.
#[derive(Default)]
struct ThreadBuffers {
    has_diverged: Vec<bool>,
    increases: LossIncreases,
}

impl PermutationImportance<'_> {
    /// Writes the increase in a tree's error rate or mean squared error, or the decrease in its
    /// concordance, averaged over the trees, to `output`. It has shape (groups, repeats) and must be
    /// zeroed. Progress is reported in trees.
    pub fn compute_importances(&self, matrix: Matrix, output: &mut [f64], job: &Job) -> Result<()> {
        let model = self.model;
        let row_count = matrix.shape().0;
        validate_matrix(model, matrix)?;
        validate_targets(model, self.targets, self.weights, row_count)?;
        ensure!(
            self.sampler.row_count() == row_count,
            "X is not the training data: it has {row_count} rows, expected {}",
            self.sampler.row_count()
        );
        ensure!(
            self.feature_groups.len() == model.feature_count(),
            "feature_groups has {} entries, expected n_features={}",
            self.feature_groups.len(),
            model.feature_count()
        );
        let group_count = self.feature_groups.iter().max().map_or(0, |&group| group as usize + 1);
        ensure!(
            output.len() == group_count * self.repeat_count,
            "the output buffer has {} values, expected {group_count} groups times n_repeats={}",
            output.len(),
            self.repeat_count
        );
        let one_based_groups = self.feature_groups.iter().map(|group| group + 1);
        let group_by_slot = try_from_iter(std::iter::once(0).chain(one_based_groups))?;
        let f32_rows = if model.trees().iter().all(|tree| tree.has_only_f32_splits()) {
            DenseRows::try_copy_f32(matrix, job)?
        } else {
            None
        };
        let run = PermutationRun {
            config: self,
            group_by_slot,
            group_count,
            class_ranges: model.outputs().class_ranges(),
            may_split_fractionally: f32_rows.is_none(),
            job,
        };
        if let Some(rows) = f32_rows {
            return run.evaluate_trees(&rows, output);
        }
        match RowStore::from_matrix(matrix, 0..row_count, job)? {
            RowStore::Dense(rows) => run.evaluate_trees(&rows, output),
            RowStore::Sparse(rows) => run.evaluate_trees(&rows, output),
        }
    }
}

impl PermutationRun<'_> {
    fn evaluate_trees(&self, rows: &impl RowRouter, output: &mut [f64]) -> Result<()> {
        let config = self.config;
        let evaluate_tree = |buffers: &mut ThreadBuffers, tree_index: usize| {
            let ThreadBuffers { has_diverged, increases } = buffers;
            try_resize(has_diverged, (self.group_count + 1) * BATCH_ROWS, false)?;
            increases.allocate_sums(self.group_count, config.repeat_count)?;
            let tree = &*config.model.trees()[tree_index];
            let mut oob_rows = config.sampler.find_oob_rows(tree.header().key, self.job)?;
            oob_rows.retain(|&row| config.weights[row as usize] > 0.0);
            let mut oob_weight: f64 =
                oob_rows.iter().map(|&row| config.weights[row as usize]).sum();
            let shuffled_rows = ShuffledRows::new(oob_rows, config.seed.child(tree_index as u64));
            if let Targets::Survival(targets) = config.targets {
                let PermutationImportance { weights, repeat_count, .. } = *config;
                let loss = ConcordanceLoss { targets, weights, repeat_count, job: self.job };
                let has_diverged = has_diverged.as_chunks_mut().0;
                let paths = PermutedPaths::new(tree, rows, &self.group_by_slot, has_diverged);
                // A concordance is already a weighted mean.
                oob_weight =
                    loss.accumulate_increases(tree, paths, &shuffled_rows, increases)?.into();
            } else if self.may_split_fractionally && tree.header().splits_missing_fractionally {
                self.accumulate_weighted(tree, rows, &shuffled_rows, increases)?;
            } else {
                let has_diverged = has_diverged.as_chunks_mut().0;
                let paths = PermutedPaths::new(tree, rows, &self.group_by_slot, has_diverged);
                if config.model.outputs().output_count() == 1 {
                    self.accumulate_single_output(tree, paths, &shuffled_rows, increases)?;
                } else {
                    self.accumulate_multioutput(tree, paths, &shuffled_rows, increases)?;
                }
            }
            self.job.add_progress(1);
            let means = increases.take_means(oob_weight)?;
            Ok((oob_weight > 0.0).then_some(means))
        };
        let mut oob_tree_count = 0;
        let add_tree_means = |means: Option<Vec<(usize, f64)>>| {
            oob_tree_count += usize::from(means.is_some());
            means.into_iter().flatten().for_each(|(index, mean)| output[index] += mean);
        };
        let tree_indices = 0..config.model.trees().len();
        self.job.fold_in_order(
            tree_indices,
            ThreadBuffers::default,
            evaluate_tree,
            add_tree_means,
        )?;
        ensure!(oob_tree_count > 0, "no tree has an out-of-bag row with a positive sample_weight");
        output.iter_mut().for_each(|sum| *sum /= oob_tree_count as f64);
        Ok(())
    }

    /// Accumulates the loss increases of a tree with one output, in which a row reaches one leaf.
    fn accumulate_single_output(
        &self,
        tree: &Tree,
        mut paths: PermutedPaths<impl RowRouter>,
        shuffled_rows: &ShuffledRows,
        increases: &mut LossIncreases,
    ) -> Result<()> {
        let mut loss = SingleOutputLoss::new(tree, self.config.targets, self.config.weights)?;
        for (batch, shifts) in shuffled_rows.batches() {
            loss.start_batch(batch, paths.start_batch(batch));
            for (repeat, shift) in (0..self.config.repeat_count).zip(shifts) {
                self.job.check_cancelled()?;
                loss.add_increases(paths.traverse_with_shift(shift), repeat, increases);
            }
        }
        Ok(())
    }

    /// The same for a tree with several outputs.
    fn accumulate_multioutput(
        &self,
        tree: &Tree,
        mut paths: PermutedPaths<impl RowRouter>,
        shuffled_rows: &ShuffledRows,
        increases: &mut LossIncreases,
    ) -> Result<()> {
        let repeat_count = self.config.repeat_count;
        let values = tree.values();
        let mut original_losses = [0.0; BATCH_ROWS];
        for (batch, shifts) in shuffled_rows.batches() {
            for (row_index, &leaf) in paths.start_batch(batch).iter().enumerate() {
                let value = tree.leaf_value(leaf as usize);
                original_losses[row_index] = self.compute_row_loss(batch[row_index], value);
            }
            for (repeat, shift) in (0..repeat_count).zip(shifts) {
                self.job.check_cancelled()?;
                increases.add_increases(repeat, paths.traverse_with_shift(shift), |result| {
                    let row_index = result.row_index as usize;
                    self.compute_row_loss(batch[row_index], values.get(result.value_index))
                        - original_losses[row_index]
                });
            }
        }
        Ok(())
    }

    /// Accumulates the loss increases of a tree that may route a row to both children of a split.
    fn accumulate_weighted(
        &self,
        tree: &Tree,
        rows: &impl ValueLookup,
        shuffled_rows: &ShuffledRows,
        increases: &mut LossIncreases,
    ) -> Result<()> {
        let repeat_count = self.config.repeat_count;
        let mut node_stack = Vec::new();
        let mut prediction = vec![0.0; self.config.model.prediction_len()];
        // The groups in which the donor is routed differently somewhere on the row's original paths.
        let diverging_groups = std::cell::RefCell::new(Vec::new());
        let row_donor_pairs = shuffled_rows.batches().flat_map(|(batch, shifts)| {
            (0..repeat_count).zip(shifts).flat_map(move |(repeat, shift)| {
                let donors = batch[shift..].iter().chain(batch);
                batch.iter().zip(donors).map(move |(&row, &donor)| (repeat, row, donor))
            })
        });
        for (repeat, row, donor) in row_donor_pairs {
            self.job.check_cancelled()?;
            let mut compute_loss = |permuted_group: Option<u32>| {
                let get_left_fraction = |node: usize| {
                    let slot = tree.split_feature(node) + 1;
                    let group = self.group_by_slot[slot];
                    let route_row =
                        |row: u32| tree.left_fraction(node, rows.get(row as usize, slot));
                    if permuted_group.is_none() && route_row(row) != route_row(donor) {
                        diverging_groups.borrow_mut().push(group);
                    }
                    route_row(if permuted_group == Some(group) { donor } else { row })
                };
                prediction.fill(0.0);
                tree.traverse_weighted(&mut node_stack, get_left_fraction, |leaf, fraction| {
                    tree.leaf_value(leaf).add_to(&mut prediction, fraction);
                });
                self.compute_row_loss(row, LeafValue::Regression(&prediction))
            };
            let original_loss = compute_loss(None);
            let mut groups = diverging_groups.take();
            groups.sort_unstable();
            groups.dedup();
            for group in groups {
                increases.add_increase(group, repeat, compute_loss(Some(group)) - original_loss);
            }
        }
        Ok(())
    }

    /// The sample weight of `row` times its 0-1 loss or squared error, averaged over the outputs.
    #[inline(always)]
    fn compute_row_loss(&self, row: u32, value: LeafValue) -> f64 {
        let row = row as usize;
        let weight = self.config.weights[row];
        let mut loss_sum = 0.0;
        let output_count = match self.config.targets {
            Targets::Regression(outputs) => {
                value.for_each_entry(|output, prediction| {
                    loss_sum += (prediction - outputs[output][row]).powi(2);
                });
                outputs.len()
            }
            Targets::Classification { labels, .. } => {
                for (output_labels, class_range) in labels.iter().zip(&self.class_ranges) {
                    let predicted_class = value.argmax(class_range.clone());
                    loss_sum += f64::from(predicted_class != output_labels[row] as usize);
                }
                labels.len()
            }
            Targets::Survival(_) => unreachable!("`ConcordanceLoss` scores survival trees"),
        };
        weight * loss_sum / output_count as f64
    }
}
