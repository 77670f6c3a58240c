"""Benchmark datasets: Parquet files from a directory, or generated data of the same shapes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import accuracy_score, r2_score


class ProblemSize(NamedTuple):
    row_count: int
    feature_count: int
    #: 0 for regression.
    class_count: int
    tree_count: int


DATASETS = {
    "adult": ProblemSize(48_842, 14, 2, 100),
    "letter": ProblemSize(20_000, 16, 26, 100),
    "mammography": ProblemSize(11_183, 6, 2, 100),
    "covertype_7class": ProblemSize(50_000, 54, 7, 100),
    "covertype_binary": ProblemSize(581_012, 54, 2, 20),
    "fashion_mnist": ProblemSize(40_000, 784, 10, 40),
    "khan_genes": ProblemSize(83, 2308, 4, 500),
    "california_housing": ProblemSize(20_640, 8, 0, 100),
    "protein": ProblemSize(45_730, 9, 0, 40),
    "flights": ProblemSize(327_346, 10, 0, 10),
    "generated_classes": ProblemSize(200_000, 28, 2, 20),
    "generated_numbers": ProblemSize(200_000, 28, 0, 6),
}


@dataclass(frozen=True)
class TrainTestSplit:
    """Training data (`X`, `y`) and test data."""

    X: Any
    y: Any
    X_test: Any
    y_test: Any
    is_classification: bool
    fit_params: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_data(cls, X: Any, y: Any, is_classification: bool) -> Self:
        """Use the first 80% of the rows for training, and the rest for testing."""
        train_count = int(0.8 * len(y))
        return cls(
            X=X[:train_count],
            y=y[:train_count],
            X_test=X[train_count:],
            y_test=y[train_count:],
            is_classification=is_classification,
        )

    @property
    def estimator_suffix(self) -> str:
        """The suffix of the class name of an estimator for this data."""
        return "Classifier" if self.is_classification else "Regressor"

    def get_predict_method(self, model: Any) -> Callable[[Any], Any]:
        return model.predict_proba if self.is_classification else model.predict

    def compute_score(self, predictions: Any, model: Any) -> float:
        """Return the test accuracy of class probabilities, or the test R² of a regression."""
        if not self.is_classification:
            return float(r2_score(self.y_test, predictions))
        if isinstance(predictions, list):
            labels_by_output = [probabilities.argmax(axis=1) for probabilities in predictions]
            return float(np.mean(np.stack(labels_by_output, axis=1) == self.y_test))
        labels = np.asarray(model.classes_)[predictions.argmax(axis=1)]
        return float(accuracy_score(self.y_test, labels))

    def get_test_batches(self, batch_size: int) -> list[Any]:
        """Return consecutive slices of `X_test`, each with `batch_size` rows."""
        starts = range(0, len(self.X_test) - batch_size, batch_size)
        return [self.X_test[start : start + batch_size] for start in starts]


@dataclass(frozen=True)
class ForestProblem:
    """The data and the parameters of one forest."""

    split: TrainTestSplit
    tree_count: int
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Dataset:
    """A table with its original categories and missing values, and its targets."""

    table: pd.DataFrame
    y: Any
    is_classification: bool

    def split_raw(self) -> TrainTestSplit:
        return TrainTestSplit.from_data(self.table, self.y, self.is_classification)

    def split_encoded(self) -> TrainTestSplit:
        """Split the table in the form that every baseline accepts."""
        return TrainTestSplit.from_data(encode_table(self.table), self.y, self.is_classification)


def discretize_target(y: Any, class_count: int) -> Any:
    """Return the labels of `class_count` equally frequent quantile bins of `y`."""
    bin_edges = np.quantile(y, np.arange(1, class_count) / class_count)
    return np.searchsorted(bin_edges, y)


def generate_dense_data(
    row_count: int, feature_count: int, class_count: int, seed: int = 0
) -> tuple[Any, Any]:
    """Return continuous features, and a noisy nonlinear target with interactions."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((row_count, feature_count), dtype=np.float32)
    informative = X[:, :12].astype(np.float64)
    terms = np.sin(1.5 * informative) + 0.5 * informative * np.roll(informative, 1, axis=1)
    coefficients = 0.8 ** np.arange(informative.shape[1])
    y = terms @ coefficients + 0.3 * rng.standard_normal(row_count)
    return X, discretize_target(y, class_count) if class_count else y


def replace_with_categories(X: Any, features: Sequence[int]) -> None:
    """Replace `features` in place with shuffled codes of their quantile bins: 4 bins, 5, 6..."""
    rng = np.random.default_rng(0)
    for category_count, feature in enumerate(features, start=4):
        bins = discretize_target(X[:, feature], category_count)
        X[:, feature] = rng.permutation(category_count)[bins]


def generate_word_counts(
    row_count: int, vocabulary_size: int, density: float = 0.002
) -> tuple[Any, Any]:
    """Return sparse Zipf-distributed word counts, and a label that depends on frequent words."""
    rng = np.random.default_rng(0)
    word_weights = 1 / (np.arange(vocabulary_size) + 50)
    words_per_row = round(1.05 * density * vocabulary_size)
    word_indices = rng.choice(
        vocabulary_size, size=row_count * words_per_row, p=word_weights / word_weights.sum()
    ).astype(np.int32)
    row_indices = np.arange(row_count, dtype=np.int32).repeat(words_per_row)
    counts = np.ones(len(word_indices), np.float32)
    X = sparse.csr_array((counts, (row_indices, word_indices)), shape=(row_count, vocabulary_size))
    coefficients = rng.standard_normal(vocabulary_size) * (np.arange(vocabulary_size) < 200)
    scores = X @ coefficients
    return X, (scores > np.median(scores)).astype(int)


def encode_table(table: pd.DataFrame) -> Any:
    """Return a C-ordered `float32` matrix with ordinal codes and median-imputed missing values."""
    categorical_columns = table.select_dtypes("category")
    codes = {
        name: column.cat.codes.where(column.notna()) for name, column in categorical_columns.items()
    }
    numeric_table = table.assign(**codes).astype(np.float32)
    return np.ascontiguousarray(numeric_table.fillna(numeric_table.median()), dtype=np.float32)


def load_dataset(name: str, data_directory: str | Path | None) -> Dataset:
    """Read the dataset `name` from `data_directory`, or generate it if that is None."""
    size = DATASETS[name]
    is_classification = size.class_count > 0
    if data_directory is None or name.startswith("generated"):
        X, y = generate_dense_data(size.row_count, size.feature_count, size.class_count)
        return Dataset(pd.DataFrame(X).add_prefix("x"), y, is_classification)
    table = pd.read_parquet(Path(data_directory, f"{name}.parquet"))
    target = table.pop("target")
    y = pd.factorize(target, sort=True)[0] if is_classification else target.to_numpy(float)
    return Dataset(table, y, is_classification)


def load_split(name: str, data_directory: str | Path | None) -> TrainTestSplit:
    """Return the dataset `name` in the form that every baseline accepts."""
    return load_dataset(name, data_directory).split_encoded()
