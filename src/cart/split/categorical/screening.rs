//! Screens high-cardinality categorical features, such as identifiers.
//!
//! With few rows per category, some subset of the categories fits any target, so the gain of a
//! split does not generalize. The evidence is in pairs of rows that share a category: a
//! feature is searched in a node only if such pairs have more similar targets than random pairs.
//! A category with one row is in no pair, and is pooled with the categories that the node lacks.

use crate::cart::context::TreeContext;
use crate::cart::criterion::TargetEncoding;
use crate::cart::node_stats::NodeStats;
use crate::cart::rank_view::RankView;
use crate::data::{MissingStrategy, RankedColumn};

/// The z-score above which a feature is significant. Noise exceeds it in about 1% of nodes.
const MIN_Z_SCORE: f64 = 3.0;
/// A feature with at most this many categories is screened only if it is nearly unique.
const MAX_SMALL_CATEGORY_COUNT: u64 = 32;
/// A feature with at most this many categories is never screened, so tiny tables are fitted
/// exactly.
const MAX_TINY_CATEGORY_COUNT: u64 = 10;
/// With fewer rows per category, integer weights do not count as repeated rows. Otherwise a weight
/// of 2 would make a unique identifier look like a category whose two rows agree.
const MIN_ROWS_PER_WEIGHTED_CATEGORY: usize = 8;

/// Whether a row's integer weight counts as that many observations of its category.
fn uses_frequency_weights(context: &TreeContext, column: &RankedColumn) -> bool {
    context.has_frequency_weights
        && context.features.row_count()
            >= MIN_ROWS_PER_WEIGHTED_CATEGORY * column.rank_count as usize
}

/// Whether `column` is a candidate for screening: it has more categories than observations per
/// category.
#[inline(always)]
pub(in crate::cart) fn is_high_cardinality(context: &TreeContext, column: &RankedColumn) -> bool {
    let category_count = u64::from(column.rank_count);
    if !column.is_categorical || category_count <= MAX_TINY_CATEGORY_COUNT {
        return false;
    }
    let observation_count = match uses_frequency_weights(context, column) {
        true => context.total_weight as u64,
        false => context.features.row_count() as u64,
    };
    match category_count <= MAX_SMALL_CATEGORY_COUNT {
        true => 4 * category_count > 3 * observation_count,
        false => category_count * category_count > observation_count,
    }
}

/// The rank of the category whose branch unknown categories take at prediction, if there is one.
fn find_default_rank(context: &TreeContext, column: &RankedColumn) -> Option<u32> {
    let last_rank = column.rank_count - 1;
    match column.imputed_value {
        Some(imputed_value) if column.value(last_rank) == imputed_value => Some(last_rank),
        Some(imputed_value) => Some(column.find_rank_at_most(imputed_value, 0, last_rank)),
        None => (column.has_missing && context.features.missing_strategy == MissingStrategy::Learn)
            .then_some(0),
    }
}

/// The result of screening one feature in one node.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::cart) enum ScreeningResult {
    Constant,
    Significant,
    NotSignificant,
}

/// The sum of the products of the residuals of rows that share a category, with its moments under
/// random permutation of the targets.
#[derive(Default)]
struct PairStatistic {
    product_sum: f64,
    /// The variance of the targets, summed over classes and outputs.
    variance: f64,
    /// The standard deviation of the product for one random pair, summed over outputs.
    product_deviation: f64,
}

/// A row of a category that has at least two observations.
#[derive(Clone, Copy, Default)]
struct GroupedRow {
    rank: u32,
    index: u32,
}

/// The categories of one feature in one node.
#[derive(Default)]
pub(in crate::cart) struct CategoryCounts {
    /// The number of observations, by rank. It is zero outside `ranks`.
    counts: Vec<u32>,
    /// The ranks that occur in the node.
    ranks: Vec<u32>,
    uses_weights: bool,
    /// Whether rank 0 is a missing value that skips the split, and so is no category.
    skips_zero: bool,
    default_rank: Option<u32>,
    /// For each rank, the next free position in `grouped_rows`.
    offsets: Vec<u32>,
    grouped_rows: Vec<GroupedRow>,
    class_probabilities: Vec<f64>,
    /// The observations of each class in one category. All zero between uses.
    class_counts: Vec<f64>,
    residuals: Vec<f64>,
}

impl CategoryCounts {
    /// Counts the observations of each category in `ranks`, which has one entry per row.
    pub fn count_categories(
        &mut self,
        context: &TreeContext,
        stats: &NodeStats,
        column: &RankedColumn,
        ranks: RankView,
    ) {
        self.ranks.drain(..).for_each(|rank| self.counts[rank as usize] = 0);
        if self.counts.len() < column.rank_count as usize {
            self.counts.resize(column.rank_count as usize, 0);
            self.offsets.resize(column.rank_count as usize, 0);
        }
        self.uses_weights = uses_frequency_weights(context, column);
        self.skips_zero =
            column.has_missing && context.features.missing_strategy == MissingStrategy::Skip;
        self.default_rank = find_default_rank(context, column);
        for (index, rank) in ranks.iter().enumerate() {
            if self.counts[rank as usize] == 0 {
                self.ranks.push(rank);
            }
            self.counts[rank as usize] += self.get_multiplicity(stats, index);
        }
    }

    #[inline(always)]
    fn get_multiplicity(&self, stats: &NodeStats, index: usize) -> u32 {
        if self.uses_weights { stats.weights[index] as u32 } else { 1 }
    }

    #[inline(always)]
    pub fn is_singleton(&self, rank: u32) -> bool {
        self.counts[rank as usize] == 1 && !(self.skips_zero && rank == 0)
    }

    #[inline(always)]
    fn is_repeated(&self, rank: u32) -> bool {
        self.counts[rank as usize] > 1 && !(self.skips_zero && rank == 0)
    }

    /// The ranks of the categories that have one observation.
    pub fn iter_singletons(&self) -> impl Iterator<Item = u32> {
        self.ranks.iter().copied().filter(|&rank| self.is_singleton(rank))
    }

    /// The rank that represents all singletons, if there are any.
    pub fn find_pooled_rank(&self) -> Option<u32> {
        let singleton = self.iter_singletons().min()?;
        Some(self.default_rank.filter(|&rank| self.counts[rank as usize] > 0).unwrap_or(singleton))
    }

    /// Whether at least a third of the categories repeat. In a bootstrap sample of categories with
    /// two rows each, 46% do.
    pub fn has_enough_repeats(&self) -> bool {
        3 * self.ranks.iter().filter(|&&rank| self.is_repeated(rank)).count() >= self.ranks.len()
    }

    /// Tests the categories that were counted last. `ranks` must be the same as in that call.
    pub fn test_significance(
        &mut self,
        encoding: TargetEncoding,
        stats: &NodeStats,
        ranks: RankView,
    ) -> ScreeningResult {
        if self.ranks.len() == 1 {
            return ScreeningResult::Constant;
        }
        let is_unpooled = |&rank: &u32| self.is_repeated(rank) && Some(rank) != self.default_rank;
        match self.ranks.iter().any(is_unpooled)
            && self.compute_z_score(encoding, stats, ranks) > MIN_Z_SCORE
        {
            true => ScreeningResult::Significant,
            false => ScreeningResult::NotSignificant,
        }
    }

    /// Standardizes the pair statistic. Each pair is divided by the size of its category, which
    /// makes it the between-category sum of squares without the terms of single rows.
    fn compute_z_score(
        &mut self,
        encoding: TargetEncoding,
        stats: &NodeStats,
        ranks: RankView,
    ) -> f64 {
        self.group_rows(ranks);
        let observation_count = match self.uses_weights {
            true => stats.total_weight as f64,
            false => stats.row_count as f64,
        };
        let mut statistic = PairStatistic::default();
        for output in 0..stats.output_count {
            if encoding == TargetEncoding::Classes {
                self.add_class_pairs(stats, output, observation_count, &mut statistic);
            } else {
                self.compute_residuals(encoding, stats, output, observation_count);
                self.add_residual_pairs(stats, observation_count, &mut statistic);
            }
        }
        let mut pair_weight = 0.0;
        let mut squared_pair_weight = 0.0;
        for &rank in self.ranks.iter().filter(|&&rank| self.is_repeated(rank)) {
            let count = f64::from(self.counts[rank as usize]);
            pair_weight += count - 1.0;
            squared_pair_weight += (count - 1.0) / count;
        }
        // Residuals add up to zero, so two of them are slightly anticorrelated.
        let null_mean = -pair_weight * statistic.variance / (observation_count - 1.0);
        let null_deviation = (2.0 * squared_pair_weight).sqrt() * statistic.product_deviation;
        (statistic.product_sum - null_mean) / null_deviation
    }

    /// Sorts the rows of repeated categories by category, with a counting sort.
    fn group_rows(&mut self, ranks: RankView) {
        self.ranks.iter().for_each(|&rank| self.offsets[rank as usize] = 0);
        for rank in ranks.iter() {
            self.offsets[rank as usize] += u32::from(self.is_repeated(rank));
        }
        let mut row_count = 0;
        for &rank in &self.ranks {
            row_count += std::mem::replace(&mut self.offsets[rank as usize], row_count);
        }
        self.grouped_rows.resize(row_count as usize, GroupedRow::default());
        for (rank, index) in ranks.iter().zip(0..) {
            if self.is_repeated(rank) {
                let offset = &mut self.offsets[rank as usize];
                self.grouped_rows[*offset as usize] = GroupedRow { rank, index };
                *offset += 1;
            }
        }
    }

    /// Adds one output of a classifier. A row's residual is its one-hot label minus the mean.
    fn add_class_pairs(
        &mut self,
        stats: &NodeStats,
        output: usize,
        observation_count: f64,
        statistic: &mut PairStatistic,
    ) {
        let labels = stats.labels(output);
        self.class_counts.resize(stats.totals.len(), 0.0);
        self.class_probabilities.resize(stats.totals.len(), 0.0);
        for (index, &label) in labels.iter().enumerate() {
            self.class_counts[label as usize] += f64::from(self.get_multiplicity(stats, index));
        }
        let mut square_sum = 0.0;
        let mut cube_sum = 0.0;
        for &label in labels {
            let count = std::mem::take(&mut self.class_counts[label as usize]);
            if count > 0.0 {
                let probability = count / observation_count;
                self.class_probabilities[label as usize] = probability;
                square_sum += probability * probability;
                cube_sum += probability * probability * probability;
            }
        }
        statistic.variance += 1.0 - square_sum;
        statistic.product_deviation +=
            (square_sum - 2.0 * cube_sum + square_sum * square_sum).max(0.0).sqrt();
        for group in self.grouped_rows.chunk_by(|a, b| a.rank == b.rank) {
            let count = f64::from(self.counts[group[0].rank as usize]);
            let mut probability_sum = 0.0;
            for row in group {
                let label = labels[row.index as usize] as usize;
                let multiplicity = f64::from(self.get_multiplicity(stats, row.index as usize));
                self.class_counts[label] += multiplicity;
                probability_sum += multiplicity * self.class_probabilities[label];
            }
            let mut equal_pair_count = -count;
            for row in group {
                let label = labels[row.index as usize] as usize;
                let class_count = std::mem::take(&mut self.class_counts[label]);
                equal_pair_count += class_count * class_count;
            }
            let centering = (count - 1.0) * (count * square_sum - 2.0 * probability_sum);
            statistic.product_sum += (equal_pair_count + centering) / count;
        }
    }

    /// Centers one output of a regressor. Absolute error uses the sign relative to the median.
    fn compute_residuals(
        &mut self,
        encoding: TargetEncoding,
        stats: &NodeStats,
        output: usize,
        observation_count: f64,
    ) {
        let targets = stats.targets(output).iter();
        self.residuals.clear();
        if encoding == TargetEncoding::Winsorized {
            let median = stats.medians[output];
            self.residuals.extend(targets.map(|&y| f64::from(y > median) - f64::from(y < median)));
        } else {
            let origin = stats.origins[output];
            self.residuals.extend(targets.map(|y| (y - origin) / stats.max_deviation));
        }
        let terms = self.residuals.iter().enumerate();
        let terms = terms.map(|(index, y)| f64::from(self.get_multiplicity(stats, index)) * y);
        let mean = terms.sum::<f64>() / observation_count;
        self.residuals.iter_mut().for_each(|residual| *residual -= mean);
    }

    fn add_residual_pairs(
        &self,
        stats: &NodeStats,
        observation_count: f64,
        statistic: &mut PairStatistic,
    ) {
        let get_term =
            |index| f64::from(self.get_multiplicity(stats, index)) * self.residuals[index];
        let get_square = |index| get_term(index) * self.residuals[index];
        let variance = (0..stats.row_count).map(get_square).sum::<f64>() / observation_count;
        statistic.variance += variance;
        statistic.product_deviation += variance;
        for group in self.grouped_rows.chunk_by(|a, b| a.rank == b.rank) {
            let indices = group.iter().map(|row| row.index as usize);
            let sum: f64 = indices.clone().map(get_term).sum();
            let square_sum: f64 = indices.map(get_square).sum();
            let count = f64::from(self.counts[group[0].rank as usize]);
            statistic.product_sum += (sum * sum - square_sum) / count;
        }
    }
}
