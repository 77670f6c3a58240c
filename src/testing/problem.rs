//! Random learning problems.
//!
//! `fuzz/examples/seed.rs` includes this file to generate its corpus, so it uses only public items.

use fearless_simd::Level;
use ndarray::{Array2, ArrayView1, ArrayView2, Axis};

use crate::cart::{ThresholdMode, TreeParams};
use crate::data::{
    Dataset, FeatureConfig, Indices, Matrix, MissingStrategy, SparseMatrix, Targets,
};
use crate::ensemble::averaging::{AveragingTrainer, TreeSpec};
use crate::ensemble::row_sampler::RowSampler;
use crate::model::{Aggregation, Model};
use crate::parallel::Job;
use crate::rng::{Rng, RngKey};
use crate::sampling::{BootstrapConfig, BootstrapSampler};
use crate::tree::{Criterion, Outputs};

/// Returns a uniformly drawn element of `options`.
pub fn choose_random<T: Copy>(rng: &mut Rng, options: &[T]) -> T {
    options[rng.next_below(options.len())]
}

/// The distribution of a feature's values.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum FeatureKind {
    /// Distinct floating-point values.
    Continuous,
    /// The given number of consecutive integers, centered on zero.
    Integer(usize),
    /// Timestamps that are not distinguishable as `f32`.
    Timestamp,
    /// 90% zeros.
    Sparse,
    /// The given number of categories.
    Categorical(usize),
}

impl FeatureKind {
    /// Maps a quantile in `[0, 1)` to a feature value.
    fn value_at_quantile(self, quantile: f64) -> f64 {
        match self {
            FeatureKind::Continuous => 8.0 * quantile - 3.0,
            FeatureKind::Integer(count) => (quantile * count as f64).floor() - (count / 2) as f64,
            FeatureKind::Timestamp => 1.7e9 + (quantile * 1000.0).floor(),
            FeatureKind::Sparse if (0.03..0.93).contains(&quantile) => 0.0,
            FeatureKind::Sparse => quantile - 0.5,
            // A prime multiplier permutes the codes, so that their order is uninformative.
            FeatureKind::Categorical(count) => {
                ((quantile * count as f64) as usize * 7919 % count) as f64
            }
        }
    }
}

/// The distribution of the sample weights.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum WeightKind {
    None,
    /// Integers from 0 to the given maximum.
    Integer(usize),
    /// Log-uniform values that span a few orders of magnitude.
    Float,
}

/// The settings that determine a problem. They are compact enough for a failure message.
#[derive(Debug, Clone)]
pub struct ProblemConfig {
    pub seed: u64,
    pub row_count: usize,
    /// The kind and the fraction of missing values of each feature.
    pub features: Vec<(FeatureKind, f64)>,
    pub output_count: usize,
    /// The number of classes per output. Regression targets have this many distinct values, unless
    /// `has_continuous_targets` is set.
    pub class_count: usize,
    pub has_continuous_targets: bool,
    pub weight_kind: WeightKind,
    pub missing_strategy: MissingStrategy,
    pub params: TreeParams,
    pub tree_count: usize,
    pub bootstrap: bool,
    pub balance_classes: bool,
}

impl ProblemConfig {
    /// Draws a configuration for one fully grown tree with exact thresholds on numeric features.
    pub fn random(seed: u64) -> ProblemConfig {
        use FeatureKind::{Continuous, Integer, Sparse, Timestamp};
        let rng = &mut RngKey(seed).to_rng();
        let kinds = [
            Continuous,
            Continuous,
            Integer(1),
            Integer(2),
            Integer(3),
            Integer(20),
            Integer(300),
            Timestamp,
            Sparse,
        ];
        let missing_fractions =
            choose_random(rng, &[&[0.0][..], &[0.0, 0.0, 0.05, 0.3, 0.3, 0.9, 1.0]]);
        let max_row_count = choose_random(rng, &[4, 20, 70, 300]);
        let feature_count = choose_random(rng, &[1, 2, 3, 5, 5, 20]);
        let mut criteria = Criterion::ALL.to_vec();
        criteria.retain(|&criterion| criterion != Criterion::LogRank);
        ProblemConfig {
            seed,
            row_count: 1 + rng.next_below(max_row_count),
            features: (0..feature_count)
                .map(|_| (choose_random(rng, &kinds), choose_random(rng, missing_fractions)))
                .collect(),
            output_count: choose_random(rng, &[1, 1, 1, 2, 3]),
            class_count: choose_random(rng, &[2, 2, 3, 7, 40]),
            has_continuous_targets: choose_random(rng, &[false, true]),
            weight_kind: choose_random(
                rng,
                &[
                    WeightKind::None,
                    WeightKind::Integer(3),
                    WeightKind::Integer(200),
                    WeightKind::Float,
                ],
            ),
            missing_strategy: MissingStrategy::Learn,
            params: TreeParams::new(criteria[seed as usize % criteria.len()]),
            tree_count: 1,
            bootstrap: false,
            balance_classes: false,
        }
    }

    /// Creates an independent random stream, determined by the seed and `stream_id`.
    pub fn create_rng(&self, stream_id: u64) -> Rng {
        RngKey(self.seed).child(stream_id).to_rng()
    }

    /// Makes some features categorical, and draws `threshold_mode`, `missing_strategy` and
    /// `max_features`.
    pub fn randomize_split_options(&mut self) {
        let rng = &mut self.create_rng(100);
        if rng.next_below(2) == 0 {
            for (kind, _) in self.features.iter_mut().step_by(2) {
                *kind = FeatureKind::Categorical(choose_random(rng, &[2, 3, 8, 40, 250]));
            }
        }
        self.params.threshold_mode = choose_random(
            rng,
            &[ThresholdMode::Exact, ThresholdMode::Binned, ThresholdMode::Random],
        );
        self.missing_strategy = choose_random(
            rng,
            &[MissingStrategy::Learn, MissingStrategy::Impute, MissingStrategy::Skip],
        );
        self.params.max_features = choose_random(rng, &[1, 2, usize::MAX, usize::MAX]);
    }

    /// Draws the parameters of the stopping rules.
    pub fn randomize_stopping_rules(&mut self) {
        let rng = &mut self.create_rng(101);
        let params = &mut self.params;
        params.max_depth = choose_random(rng, &[2, 5, usize::MAX, usize::MAX]);
        params.min_samples_split = choose_random(rng, &[2, 2, 9]);
        params.min_samples_leaf = choose_random(rng, &[1, 1, 2, 7]);
        params.min_weight_fraction_leaf = choose_random(rng, &[0.0, 0.0, 0.02, 0.125]);
        params.min_impurity_decrease = choose_random(rng, &[0.0, 0.0, 0.001_37]);
    }

    /// Draws monotonic constraints for the numeric features. They require one output and two
    /// classes.
    pub fn randomize_monotonic_cst(&mut self) {
        let rng = &mut self.create_rng(102);
        let draw_sign = |(kind, _): &(FeatureKind, f64)| match kind {
            FeatureKind::Categorical(_) => 0,
            _ => choose_random(rng, &[-1, 0, 1]),
        };
        self.params.monotonic_cst = self.features.iter().map(draw_sign).collect();
        self.output_count = 1;
        self.class_count = 2;
    }

    /// Draws every setting.
    pub fn randomize_all(&mut self) {
        let rng = &mut self.create_rng(103);
        self.randomize_split_options();
        if rng.next_below(2) == 0 {
            self.randomize_stopping_rules();
        }
        if rng.next_below(5) == 0 {
            self.randomize_monotonic_cst();
        }
        self.params.max_leaf_nodes = choose_random(rng, &[None, None, None, Some(30)]);
        self.params.ccp_alpha = choose_random(rng, &[0.0, 0.0, 0.0, 0.002]);
        (self.tree_count, self.bootstrap) =
            choose_random(rng, &[(1, false), (3, false), (3, true)]);
    }

    /// Draws every setting and fits the model. Half of the single-output regression models use
    /// [`Aggregation::Sum`].
    pub fn fit_random_model(&mut self) -> Model {
        self.randomize_all();
        let model = self.generate_problem().fit();
        if *model.outputs() != Outputs::Regression(1) || self.seed % 2 == 1 {
            return model;
        }
        Model::new(model.trees().to_vec(), Aggregation::Sum(vec![0.25; self.tree_count])).unwrap()
    }

    /// Generates the training set. The targets are a noisy function of the features.
    pub fn generate_problem(&self) -> Problem {
        let rng = &mut self.create_rng(0);
        let feature_count = self.features.len();
        let quantiles =
            Array2::from_shape_simple_fn((self.row_count, feature_count), || rng.next_f64());
        let x = Array2::from_shape_fn(quantiles.dim(), |(row, feature)| {
            let (kind, missing_fraction) = self.features[feature];
            if rng.next_f64() < missing_fraction {
                f64::NAN
            } else {
                kind.value_at_quantile(quantiles[(row, feature)])
            }
        });
        let is_continuous =
            self.has_continuous_targets && !self.params.criterion.is_classification();
        let mut y = Array2::from_shape_fn((self.row_count, self.output_count), |(row, output)| {
            let get_quantile = |offset| quantiles[(row, (output + offset) % feature_count)];
            let signal = 0.7 * get_quantile(0) + 0.4 * get_quantile(1);
            let target = (signal + 0.4 * rng.next_f64()).fract() * self.class_count as f64;
            if is_continuous { target } else { target.floor() }
        });
        let mut weights = Vec::from_iter((0..self.row_count).map(|_| match self.weight_kind {
            WeightKind::None => 1.0,
            WeightKind::Integer(max_weight) => rng.next_below(max_weight + 1) as f64,
            WeightKind::Float => libm::exp(6.0 * rng.next_f64() - 3.0),
        }));
        // The first row guarantees a positive total weight, integer weights without a common
        // factor, and the positive target that the Poisson criterion requires.
        weights[0] = 1.0;
        y.row_mut(0).fill(1.0);
        Problem { config: self.clone(), x, y, weights }
    }
}

/// A training set and its configuration.
#[derive(Clone)]
pub struct Problem {
    pub config: ProblemConfig,
    pub x: Array2<f64>,
    /// One column per output, with regression targets or class indices.
    pub y: Array2<f64>,
    pub weights: Vec<f64>,
}

impl Problem {
    /// Returns the problem restricted to `rows`, which may contain duplicates.
    pub fn select_rows(&self, rows: &[usize]) -> Problem {
        Problem {
            config: self.config.clone(),
            x: self.x.select(Axis(0), rows),
            y: self.y.select(Axis(0), rows),
            weights: rows.iter().map(|&row| self.weights[row]).collect(),
        }
    }

    /// Returns the indices of the rows with a positive weight.
    pub fn nonzero_weight_rows(&self) -> Vec<usize> {
        (0..self.weights.len()).filter(|&row| self.weights[row] > 0.0).collect()
    }

    /// Generates rows to predict: the training rows, then recombinations of their values with
    /// missing and unseen values.
    pub fn generate_queries(&self) -> Array2<f64> {
        let rng = &mut self.config.create_rng(1);
        let (row_count, feature_count) = self.x.dim();
        Array2::from_shape_fn((row_count + 40, feature_count), |(row, feature)| {
            match rng.next_below(8) {
                _ if row < row_count => self.x[(row, feature)],
                0 => f64::NAN,
                1 => rng.next_below(400) as f64,
                _ => self.x[(rng.next_below(row_count), feature)],
            }
        })
    }

    /// Creates a bootstrap sampler that draws rows in proportion to their weights.
    pub fn create_sampler(&self) -> BootstrapSampler {
        let row_count = self.x.nrows();
        let config = BootstrapConfig {
            weights: Some(&self.weights),
            stratum_draw_counts: &[row_count],
            ..BootstrapConfig::default()
        };
        BootstrapSampler::new(row_count, config).unwrap()
    }

    /// Fits the model on the current thread, with the highest available SIMD level.
    pub fn fit(&self) -> Model {
        self.fit_on(Matrix::Dense(&self.x.view()), Level::new(), &Job::inline())
    }

    /// Fits the model on `matrix`, which is another representation of `x`.
    pub fn fit_on(&self, matrix: Matrix, simd_level: Level, job: &Job) -> Model {
        let config = &self.config;
        let is_categorical =
            |&feature: &usize| matches!(config.features[feature].0, FeatureKind::Categorical(_));
        let feature_config = FeatureConfig {
            categorical_features: (0..self.x.ncols()).filter(is_categorical).collect(),
            missing_strategy: config.missing_strategy,
        };
        let weights = (config.weight_kind != WeightKind::None).then_some(&self.weights[..]);
        let data =
            Dataset::new(matrix, &feature_config, &self.build_targets(), weights, job).unwrap();
        let sampler = config.bootstrap.then(|| self.create_sampler());
        let trainer = AveragingTrainer {
            data: &data,
            params: &config.params,
            row_sampler: sampler.as_ref().map(RowSampler::Bootstrap),
            weights: weights.filter(|_| !config.bootstrap),
            balance_classes: config.balance_classes,
            simd_level,
        };
        let specs =
            (0..config.tree_count).map(|index| TreeSpec::from_index(RngKey(config.seed), index));
        trainer.fit(specs, job).unwrap()
    }

    fn build_targets(&self) -> Targets {
        let outputs = self.y.columns().into_iter();
        if !self.config.params.criterion.is_classification() {
            return Targets::Regression(outputs.map(|values| values.to_vec()).collect());
        }
        let class_count = self.config.class_count;
        let labels =
            outputs.zip((0..).step_by(class_count)).map(|(labels, class_offset): (_, u32)| {
                labels.iter().map(|&label| class_offset + label as u32).collect()
            });
        Targets::Classification {
            labels: labels.collect(),
            class_counts: vec![class_count; self.y.ncols()],
        }
    }
}

/// A CSR or CSC matrix in non-canonical form, with explicit zeros and unsorted indices.
pub struct OwnedSparseMatrix {
    shape: (usize, usize),
    is_csr: bool,
    indptr: Vec<i64>,
    indices: Vec<i32>,
    values: Vec<f64>,
}

impl OwnedSparseMatrix {
    /// Converts `x` to CSR if `is_csr`, and otherwise to CSC.
    pub fn new(x: ArrayView2<f64>, is_csr: bool) -> OwnedSparseMatrix {
        let mut indptr = vec![0];
        let mut entries = Vec::new();
        let is_stored = |&(index, value): &(i32, f64)| value != 0.0 || index % 7 == 3;
        for (major_index, values) in x.axis_iter(Axis(usize::from(!is_csr))).enumerate() {
            let start = entries.len();
            entries.extend((0..).zip(values.iter().copied()).filter(is_stored));
            if major_index % 2 == 1 {
                entries[start..].reverse();
            }
            indptr.push(entries.len() as i64);
        }
        let (indices, values) = entries.into_iter().unzip();
        OwnedSparseMatrix { shape: x.dim(), is_csr, indptr, indices, values }
    }

    /// Borrows the matrix.
    pub fn view(&self) -> SparseMatrix<'_> {
        let indptr = Indices::I64(&self.indptr);
        let indices = Indices::I32(&self.indices);
        let values = ArrayView1::from(&self.values);
        SparseMatrix::new(self.shape, self.is_csr, indptr, indices, values).unwrap()
    }
}
