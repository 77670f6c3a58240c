//! Naive reference implementations. They share no arithmetic with the optimized code.

use ndarray::ArrayView1;

use super::problem::Problem;
use crate::tree::{Criterion, Split, SplitRule, Tree};

/// Returns whether `value` is routed to the right child, ignoring fractional routing.
pub fn goes_right(split: &Split, value: f64) -> bool {
    match &split.rule {
        _ if value.is_nan() => split.missing_right,
        SplitRule::Categories { non_default_categories, .. } => {
            non_default_categories.contains(&(value as u32)) != split.missing_right
        }
        rule => value > rule.threshold(),
    }
}

/// Returns the nodes on the decision path of `row`.
pub fn trace_path(tree: &Tree, row: ArrayView1<f64>) -> Vec<usize> {
    let select_child = |&node: &usize| {
        let split = tree.split(node)?;
        Some(tree.left_child(node)? + usize::from(goes_right(&split, row[split.feature])))
    };
    std::iter::successors(Some(0), select_child).collect()
}

/// Returns the prediction of the subtree at `node` for `row`.
pub fn predict(tree: &Tree, node_weights: &[f64], node: usize, row: ArrayView1<f64>) -> Vec<f64> {
    let (Some(split), Some(left)) = (tree.split(node), tree.left_child(node)) else {
        let mut prediction = vec![0.0; tree.header().outputs.prediction_len()];
        tree.leaf_value(node).for_each_entry(|index, value| prediction[index] = value);
        return prediction;
    };
    let value = row[split.feature];
    let is_unknown_category = match &split.rule {
        SplitRule::Categories { non_default_categories, default_categories } => {
            let category = value as u32;
            !non_default_categories.contains(&category) && !default_categories.contains(&category)
        }
        _ => false,
    };
    if !(tree.header().splits_missing_fractionally && (value.is_nan() || is_unknown_category)) {
        return predict(tree, node_weights, left + usize::from(goes_right(&split, value)), row);
    }
    let left_prediction = predict(tree, node_weights, left, row);
    let right_prediction = predict(tree, node_weights, left + 1, row);
    let average = |(left_value, right_value)| {
        (node_weights[left] * left_value + node_weights[left + 1] * right_value)
            / node_weights[node]
    };
    left_prediction.into_iter().zip(right_prediction).map(average).collect()
}

/// Returns the midpoint of the lower and upper weighted median of sorted `(value, weight)` pairs.
pub fn compute_weighted_median(sorted_pairs: &[(f64, f64)]) -> f64 {
    let half_weight = sorted_pairs.iter().map(|(_, weight)| weight).sum::<f64>() / 2.0;
    let find_median = |pairs: &mut dyn Iterator<Item = &(f64, f64)>| {
        let mut cumulative_weight = 0.0;
        for &(value, weight) in pairs {
            cumulative_weight += weight;
            if cumulative_weight >= half_weight {
                return value;
            }
        }
        panic!("the cumulative weight does not reach half_weight={half_weight}");
    };
    (find_median(&mut sorted_pairs.iter()) + find_median(&mut sorted_pairs.iter().rev())) / 2.0
}

/// The statistics of one output, updated one row at a time.
struct OutputOracle {
    criterion: Criterion,
    weight: f64,
    class_weights: Vec<f64>,
    mean: f64,
    squared_error: f64,
    /// The weighted sum of `y ln y`.
    y_ln_y_sum: f64,
    sorted_targets: Vec<(f64, f64)>,
}

impl OutputOracle {
    fn new(problem: &Problem) -> OutputOracle {
        OutputOracle {
            criterion: problem.config.params.criterion,
            weight: 0.0,
            class_weights: vec![0.0; problem.config.class_count],
            mean: 0.0,
            squared_error: 0.0,
            y_ln_y_sum: 0.0,
            sorted_targets: Vec::new(),
        }
    }

    fn add_target(&mut self, y: f64, weight: f64) {
        let delta = y - self.mean;
        self.weight += weight;
        self.mean += delta * (weight / self.weight);
        match self.criterion {
            Criterion::Gini | Criterion::Entropy => self.class_weights[y as usize] += weight,
            Criterion::SquaredError => self.squared_error += weight * delta * (y - self.mean),
            Criterion::Poisson => self.y_ln_y_sum += weight * x_ln_x(y),
            Criterion::AbsoluteError => {
                let index = self.sorted_targets.partition_point(|&(target, _)| target <= y);
                self.sorted_targets.insert(index, (y, weight));
            }
            Criterion::LogRank => unreachable!("the log-rank criterion has no impurity"),
        }
    }

    fn value(&self) -> Vec<f64> {
        match self.criterion {
            Criterion::AbsoluteError => vec![compute_weighted_median(&self.sorted_targets)],
            Criterion::SquaredError | Criterion::Poisson => vec![self.mean],
            _ => self.class_weights.iter().map(|weight| weight / self.weight).collect(),
        }
    }

    fn weighted_impurity(&self) -> f64 {
        let probabilities = self.class_weights.iter().map(|weight| weight / self.weight);
        match self.criterion {
            Criterion::Gini => self.weight * (1.0 - probabilities.map(|p| p * p).sum::<f64>()),
            Criterion::Entropy => -self.weight * probabilities.map(x_ln_x).sum::<f64>() / 2f64.ln(),
            Criterion::SquaredError => self.squared_error,
            Criterion::Poisson => self.y_ln_y_sum - self.weight * x_ln_x(self.mean),
            Criterion::AbsoluteError => {
                let median = compute_weighted_median(&self.sorted_targets);
                self.sorted_targets.iter().map(|(y, weight)| weight * (y - median).abs()).sum()
            }
            Criterion::LogRank => unreachable!("the log-rank criterion has no impurity"),
        }
    }
}

fn x_ln_x(x: f64) -> f64 {
    if x > 0.0 { x * x.ln() } else { 0.0 }
}

/// The statistics of a node, updated one row at a time.
pub struct NodeRowsOracle<'a> {
    problem: &'a Problem,
    outputs: Vec<OutputOracle>,
    row_count: usize,
}

impl<'a> NodeRowsOracle<'a> {
    pub fn new(problem: &'a Problem, rows: &[usize]) -> Self {
        let outputs = (0..problem.y.ncols()).map(|_| OutputOracle::new(problem)).collect();
        let mut oracle = NodeRowsOracle { problem, outputs, row_count: 0 };
        rows.iter().for_each(|&row| oracle.add_row(row));
        oracle
    }

    fn add_row(&mut self, row: usize) {
        for (output, &y) in self.outputs.iter_mut().zip(self.problem.y.row(row)) {
            output.add_target(y, self.problem.weights[row]);
        }
        self.row_count += 1;
    }

    pub fn weight(&self) -> f64 {
        self.outputs[0].weight
    }

    /// The constant prediction that minimizes the impurity.
    pub fn value(&self) -> Vec<f64> {
        self.outputs.iter().flat_map(OutputOracle::value).collect()
    }

    /// The impurity times the weight.
    pub fn weighted_impurity(&self) -> f64 {
        self.outputs.iter().map(OutputOracle::weighted_impurity).sum::<f64>()
            / self.outputs.len() as f64
    }

    /// The weighted impurity, or infinity if the rows violate a constraint on child nodes.
    pub fn child_weighted_impurity(&self, root_weight: f64) -> f64 {
        let params = &self.problem.config.params;
        let predicts_zero =
            |output: &OutputOracle| output.criterion == Criterion::Poisson && output.mean == 0.0;
        let is_allowed = self.row_count >= params.min_samples_leaf
            && self.weight() >= params.min_weight_fraction_leaf * root_weight * (1.0 - 1e-12)
            && !self.outputs.iter().any(predicts_zero);
        if is_allowed { self.weighted_impurity() } else { f64::INFINITY }
    }
}

/// Returns the minimum weighted impurity of the children over all splits of `rows` on a numeric
/// feature, or infinity if no split is allowed.
pub fn find_min_split_impurity(
    problem: &Problem,
    rows: &[usize],
    feature: usize,
    root_weight: f64,
) -> f64 {
    let get_value = |row: usize| problem.x[(row, feature)];
    let (missing_rows, mut present_rows): (Vec<_>, Vec<_>) =
        rows.iter().partition(|&&row| get_value(row).is_nan());
    present_rows.sort_by(|&a, &b| get_value(a).total_cmp(&get_value(b)));
    // One entry for each prefix that ends between two distinct values.
    let compute_prefix_impurities = |order: &[usize]| {
        let mut oracle = NodeRowsOracle::new(problem, &[]);
        let mut impurities = Vec::new();
        for &[row, next_row] in order.array_windows() {
            oracle.add_row(row);
            if get_value(row).total_cmp(&get_value(next_row)).is_ne() {
                impurities.push(oracle.child_weighted_impurity(root_weight));
            }
        }
        impurities
    };
    let mut orders = vec![[&present_rows[..], &missing_rows].concat()];
    if !missing_rows.is_empty() {
        orders.push([&missing_rows[..], &present_rows].concat());
    }
    let mut min_impurity = f64::INFINITY;
    for mut order in orders {
        let left_impurities = compute_prefix_impurities(&order);
        order.reverse();
        let right_impurities = compute_prefix_impurities(&order);
        for (left, right) in left_impurities.iter().zip(right_impurities.iter().rev()) {
            min_impurity = min_impurity.min(left + right);
        }
    }
    min_impurity
}

/// Returns the training rows of each node. `tree` must not split missing values fractionally.
pub fn collect_rows_by_node(problem: &Problem, tree: &Tree) -> Vec<Vec<usize>> {
    let mut rows = vec![Vec::new(); tree.node_count()];
    rows[0] = problem.nonzero_weight_rows();
    for node in 0..tree.node_count() {
        if let (Some(split), Some(left)) = (tree.split(node), tree.left_child(node)) {
            let is_right = |row: &usize| goes_right(&split, problem.x[(*row, split.feature)]);
            (rows[left + 1], rows[left]) = rows[node].iter().copied().partition(is_right);
        }
    }
    rows
}

/// The z-score of the similarity of the targets of rows that share a category of `feature`, for
/// classes and squared error. It enumerates all pairs of rows.
pub fn compute_pair_z_score(problem: &Problem, feature: usize) -> f64 {
    let row_count = problem.x.nrows();
    let categories = problem.x.column(feature);
    let encode_target = |&y: &f64| match problem.config.params.criterion.is_classification() {
        true => (0..problem.config.class_count).map(|class| f64::from(class as f64 == y)).collect(),
        false => vec![y],
    };
    let mut product_sum = 0.0;
    let mut null_mean = 0.0;
    let mut null_deviation = 0.0;
    for targets in problem.y.columns() {
        let mut residuals: Vec<Vec<f64>> = targets.iter().map(encode_target).collect();
        for axis in 0..residuals[0].len() {
            let mean = residuals.iter().map(|row| row[axis]).sum::<f64>() / row_count as f64;
            residuals.iter_mut().for_each(|row| row[axis] -= mean);
        }
        let mut pair_weight = 0.0;
        let mut squared_pair_weight = 0.0;
        let mut distinct_product_sum = 0.0;
        let mut squared_product_sum = 0.0;
        for (row, residual) in residuals.iter().enumerate() {
            let category_size =
                categories.iter().filter(|&&category| category == categories[row]).count() as f64;
            for (other_row, other_residual) in residuals.iter().enumerate() {
                let product: f64 = residual.iter().zip(other_residual).map(|(a, b)| a * b).sum();
                squared_product_sum += product * product;
                if row != other_row {
                    distinct_product_sum += product;
                    if categories[row] == categories[other_row] {
                        product_sum += product / category_size;
                        pair_weight += 1.0 / category_size;
                        squared_pair_weight += 1.0 / (category_size * category_size);
                    }
                }
            }
        }
        null_mean += pair_weight * distinct_product_sum / (row_count * (row_count - 1)) as f64;
        null_deviation +=
            (2.0 * squared_pair_weight * squared_product_sum).sqrt() / row_count as f64;
    }
    (product_sum - null_mean) / null_deviation
}
