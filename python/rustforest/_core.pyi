"""The compiled engine. `thread_count=1` runs a call on the calling thread."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypedDict, final, type_check_only

from ._types import Array, Floats, Integers, Matrix

__all__ = [
    "MAX_CLASSES",
    "MAX_COLUMNS",
    "MAX_ROWS",
    "Booster",
    "BootstrapSampler",
    "Dataset",
    "FeatureRules",
    "GradientBooster",
    "InfinityError",
    "LeafOutcomes",
    "LeafTargets",
    "Model",
    "ParsedTexts",
    "TextPattern",
    "build_adaboost_model",
    "build_additive_model",
    "compute_binary_probabilities",
    "compute_concordance",
    "compute_expected_path_length",
    "compute_interventional_values",
    "compute_isolation_scores",
    "compute_oob_errors",
    "compute_permutation_importances",
    "compute_proximities",
    "compute_shap_values",
    "compute_softmax",
    "count_categories",
    "count_sufficient_digits",
    "divide_tree_values",
    "draw_bagging_counts",
    "draw_isolation_features",
    "draw_isolation_rows",
    "encode_training_samples",
    "factorize_texts",
    "find_proximity_neighbors",
    "find_texts",
    "find_top_classes",
    "find_valid_coded_features",
    "fit_adaboost",
    "fit_auto_ensemble",
    "fit_bagging",
    "fit_isolation_trees",
    "fit_trees",
    "hash_texts",
    "import_trees",
    "list_simd_levels",
    "matches_training_data",
    "remap_codes",
    "remap_features",
    "run_tasks",
    "sort_distinct_texts",
]

MAX_ROWS: int
MAX_COLUMNS: int
MAX_CLASSES: int

class InfinityError(ValueError): ...

@final
class Dataset:
    def __new__(
        cls,
        x: Matrix,
        y: Floats,
        *,
        class_counts: Sequence[int] | None,
        weights: Floats | None,
        categorical_features: Sequence[int],
        missing: str,
        rounds_values: bool,
        thread_count: int,
        is_survival: bool = False,
    ) -> Self: ...
    def find_float32_lossy_features(self) -> list[int]: ...

@final
class BootstrapSampler:
    def __new__(
        cls,
        row_count: int,
        *,
        weights: Floats | None,
        strata: Array | None,
        draw_counts: Sequence[int],
        groups: Array | None,
        group_draw_count: int,
        min_stratum_size: int,
        use_binomial_draws: bool,
        neighbor_pairs: Array | None = None,
    ) -> Self: ...
    def draw_row_counts(self, key: int) -> Array: ...

@final
class LeafOutcomes:
    def __new__(
        cls, model: Model, samples: Array, y: Floats, weights: Floats, thread_count: int
    ) -> Self: ...
    def compute_curves(
        self, leaves: Integers, times: Floats, kind: str, output: Floats, thread_count: int
    ) -> None: ...

@final
class LeafTargets:
    def __new__(
        cls,
        model: Model,
        leaves: Array,
        y: Floats,
        weights: Floats,
        neighborhood_size: int,
        thread_count: int,
    ) -> Self: ...
    def compute_quantiles(
        self,
        leaves: Integers,
        quantiles: Sequence[float],
        thread_count: int,
        training_rows: Sequence[int] | None = None,
    ) -> Floats: ...

@final
class Model:
    @staticmethod
    def concatenate(models: Sequence[Model]) -> Model: ...
    @staticmethod
    def from_bytes(data: bytes, thread_count: int) -> Model: ...
    def to_bytes(self, thread_count: int) -> bytes: ...
    def select_trees(self, indices: Sequence[int]) -> Model: ...
    def __len__(self) -> int: ...
    @property
    def n_features(self) -> int: ...
    @property
    def output_count(self) -> int: ...
    @property
    def class_counts(self) -> list[int] | None: ...
    @property
    def baseline(self) -> list[float] | None: ...
    @property
    def tree_keys(self) -> list[int]: ...
    @property
    def node_counts(self) -> list[int]: ...
    @property
    def row_work(self) -> int: ...
    @property
    def depths(self) -> list[int]: ...
    @property
    def splits_missing_fractionally(self) -> bool: ...
    def predict(self, x: Matrix, thread_count: int) -> Floats: ...
    def predict_classes(self, x: Matrix, thread_count: int) -> Integers: ...
    def try_predict_row(self, x: object) -> Floats | None: ...
    def predict_per_tree(self, x: Matrix, thread_count: int) -> Floats: ...
    def apply(self, x: Matrix, thread_count: int) -> Integers: ...
    def predict_leaf_columns(self, x: Matrix, uses_i64: bool, thread_count: int) -> Array: ...
    def count_votes(self, x: Matrix, thread_count: int) -> Integers: ...
    def compute_decision_paths(self, x: Matrix, thread_count: int) -> tuple[Integers, Integers]: ...
    def predict_oob(
        self, x: Matrix, sampler: BootstrapSampler, hard_voting: bool, thread_count: int
    ) -> tuple[Floats, Array]: ...
    def compute_importances(self, thread_count: int, *, normalize_trees: bool = True) -> Floats: ...
    def compute_partial_dependence(
        self, grid: Floats, features: Sequence[int], thread_count: int
    ) -> Floats: ...
    def get_tree_arrays(self, tree_index: int) -> dict[str, Any]: ...
    def compute_pruning_path(self) -> Floats: ...

@final
class Booster:
    def __new__(
        cls,
        x: Matrix,
        y: Floats,
        params: Any,
        *,
        weights: Floats | None,
        categorical_features: Sequence[int],
        warm_start: tuple[Model, Matrix] | None,
        seed: int,
        simd_level: str | None,
        thread_count: int,
    ) -> Self: ...
    def set_validation_data(self, x: Matrix, y: Floats, weights: Floats | None) -> None: ...
    def run_rounds(
        self, round_count: int, record_losses: bool, progress: Callable[[int], object] | None
    ) -> list[list[float]]: ...
    def copy_raw_predictions(self) -> list[Floats]: ...
    def set_derivatives(self, gradients: Floats, hessians: Floats) -> None: ...
    def sum_gains(self, max_round_count: int) -> Floats | None: ...
    def compute_losses(self) -> list[float]: ...
    def build_model(self, max_round_count: int | None = None) -> Model: ...

@final
class GradientBooster:
    def __new__(
        cls,
        x: Matrix,
        y: Floats,
        params: Any,
        *,
        weights: Floats | None,
        is_validation: Array | None,
        categorical_features: Sequence[int],
        initial_predictions: Floats | None,
        warm_start: Model | None,
        seed: int,
        simd_level: str | None,
        thread_count: int,
    ) -> Self: ...
    def run_rounds(self, round_count: int, learning_rate: float) -> list[list[float]]: ...
    def compute_validation_loss(self) -> float | None: ...
    def find_float32_lossy_features(self) -> list[int]: ...
    def build_model(self, round_count: int) -> Model: ...

@type_check_only
class AutoEnsembleResult(TypedDict):
    additive_model: Model
    forest_smoothing: list[float]
    validation_loss: float
    member_models: list[Model]
    member_losses: list[float]
    member_weights: list[float]
    member_fit_seconds: list[float]

def fit_auto_ensemble(
    dataset: Dataset,
    y: Floats,
    portfolio: Any,
    *,
    weights: Floats | None,
    fold_indices: Array,
    validation_matrices: Sequence[Matrix],
    seed: int,
    simd_level: str | None,
    thread_count: int,
    progress: Callable[[int], object] | None,
) -> AutoEnsembleResult: ...
def divide_tree_values(model: Model, divisor: float) -> Model: ...
def fit_adaboost(
    dataset: Dataset,
    params: Any,
    *,
    seed: int,
    round_count: int,
    weights: Floats | None,
    class_weights: Floats | None,
    learning_rate: float,
    loss: str | None,
    simd_level: str | None,
    thread_count: int,
) -> tuple[Model, list[float], list[float]]: ...
def build_adaboost_model(
    trees: Model, estimator_weights: Sequence[float], thread_count: int
) -> Model: ...
def fit_bagging(
    dataset: Dataset,
    params: Any,
    *,
    seed: int,
    first_tree_index: int,
    row_sampler: BootstrapSampler | tuple[int, Floats],
    feature_subsets: Sequence[Sequence[int]],
    class_weights: Floats | None,
    simd_level: str | None,
    thread_count: int,
    progress: Callable[[int], object] | None,
) -> Model: ...
def draw_bagging_counts(row_sampler: BootstrapSampler | tuple[int, Floats], key: int) -> Array: ...
def remap_features(model: Model, features: Sequence[int]) -> Model: ...
def fit_isolation_trees(
    x: Matrix,
    *,
    category_counts: Array,
    row_sampling: Any,
    subset_size: int,
    max_depth: int,
    seed: int,
    tree_range: tuple[int, int],
    thread_count: int,
    progress: Callable[[int], object] | None,
) -> Model: ...
def draw_isolation_rows(model: Model, row_sampling: Any) -> Integers: ...
def draw_isolation_features(key: int, feature_count: int, subset_size: int) -> Array: ...
def encode_training_samples(
    model: Model, x: Matrix, sampler: BootstrapSampler | None, thread_count: int
) -> Array: ...
def compute_concordance(y: Floats, risk_scores: Floats, weights: Floats) -> float | None: ...
def compute_expected_path_length(sample_size: int) -> float: ...
def compute_isolation_scores(
    model: Model, x: Matrix, expected_path_length: float, thread_count: int
) -> Floats: ...
def fit_trees(
    dataset: Dataset,
    params: Any,
    *,
    seed: int,
    tree_range: tuple[int, int] | None,
    sampler: BootstrapSampler | None,
    weights: Floats | None,
    balance_classes: bool,
    simd_level: str | None,
    thread_count: int,
    progress: Callable[[int], object] | None,
) -> Model: ...
def compute_interventional_values(
    model: Model,
    x: Matrix,
    background: Matrix,
    *,
    hard_voting: bool,
    simd_level: str | None,
    thread_count: int,
    progress: Callable[[int], object] | None,
) -> Floats: ...
def compute_proximities(request: Any, progress: Callable[[int], object] | None) -> Floats: ...
def find_proximity_neighbors(
    request: Any, neighbor_count: int, progress: Callable[[int], object] | None
) -> tuple[Floats, Integers, Integers]: ...
def matches_training_data(oob_data: Any) -> bool: ...
def compute_oob_errors(
    oob_data: Any, hard_voting: bool, progress: Callable[[int], object] | None
) -> tuple[Floats, Array]: ...
def compute_permutation_importances(
    oob_data: Any,
    groups: Array,
    repeat_count: int,
    seed: int,
    progress: Callable[[int], object] | None,
) -> Floats: ...
def compute_shap_values(
    model: Model,
    x: Matrix,
    *,
    interactions: bool = False,
    hard_voting: bool,
    simd_level: str | None,
    thread_count: int,
    progress: Callable[[int], object] | None,
) -> tuple[Floats, list[float]]: ...
def find_valid_coded_features(
    x: Matrix, category_counts: dict[int, int], thread_count: int
) -> list[int]: ...
def import_trees(trees: Sequence[Any], thread_count: int) -> Model: ...
def run_tasks(run_task: Callable[[int], object], task_count: int, thread_count: int) -> None: ...
def build_additive_model(model: Model, baseline: Sequence[float]) -> Model: ...
def list_simd_levels() -> list[str]: ...
def compute_binary_probabilities(raw: Floats, *, uses_complement: bool = False) -> Floats: ...
def compute_softmax(raw: Floats) -> Floats: ...
def find_top_classes(raw: Floats) -> Integers: ...
def count_categories(model: Model) -> dict[int, int]: ...
def count_sufficient_digits(
    number: float, tolerance: float, min_count: int, max_count: int
) -> int: ...
def remap_codes(
    model: Model,
    *,
    category_codes: dict[int, list[int]],
    class_indices: Sequence[int],
    class_counts: Sequence[int] | None,
    thread_count: int,
) -> Model: ...

@final
class FeatureRules:
    def __new__(cls, rules: Sequence[Any]) -> Self: ...
    def apply(self, x: Array) -> Array: ...

@final
class TextPattern:
    @property
    def kind(self) -> str: ...
    @property
    def convention_mask(self) -> int: ...
    @property
    def is_ambiguous(self) -> bool: ...
    @property
    def is_float_literal(self) -> bool: ...
    @property
    def unit(self) -> str: ...
    @property
    def short_year_decade(self) -> int | None: ...
    def __eq__(self, other: object, /) -> bool: ...
    def __hash__(self) -> int: ...

@final
class ParsedTexts:
    def __new__(cls, texts: list[str]) -> Self: ...
    @property
    def patterns(self) -> list[TextPattern]: ...
    @property
    def pattern_indices(self) -> Array: ...
    def select_values(self, conventions: Sequence[int]) -> Floats: ...

def factorize_texts(values: list[Any]) -> tuple[list[str], Integers] | None: ...
def sort_distinct_texts(texts: list[str]) -> list[str]: ...
def find_texts(categories: tuple[Any, ...], texts: list[str]) -> Integers: ...
def hash_texts(offsets: Array, data: Array) -> Array: ...
