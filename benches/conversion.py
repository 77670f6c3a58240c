"""Type inference and conversion: JSON requests, large text tables, CSV files and limits."""

import io
import json
import statistics
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

import rustforest as rf
from rustforest._input import infer_schema, open_table

from support import cli, datasets
from support.harness import time_call
from support.report import format_duration

LARGE_ROW_COUNT = 1_000_000
CSV_DATASETS = ["adult", "flights", "california_housing"]
LIBRARIES: dict[str, Callable[[pd.DataFrame], Any]] = {
    "pandas": lambda frame: frame,
    "pandas objects": lambda frame: frame.astype(object),
    "Polars": pl.from_pandas,
}


def generate_text_table(row_count: int) -> tuple[pd.DataFrame, np.ndarray]:
    """Return ten text columns: categories, an identifier, amounts, dates and timestamps."""
    rng = np.random.default_rng(0)
    amounts = rng.lognormal(7, 1, row_count)
    seconds = rng.integers(10**8, size=row_count)
    timestamps = pl.Series(np.datetime64("2020-01-01", "ms") + seconds.astype("m8[s]"))
    codes = {count: rng.integers(count, size=row_count) for count in (3, 20, 200, 5000)}
    columns = {f"category_{count}": [f"c{code}" for code in codes[count]] for count in codes}
    columns |= {
        "identifier": [f"u{number}" for number in rng.permutation(row_count)],
        "grouped": [f"${amount:,.2f}" for amount in amounts],
        "decimal_comma": [
            f"{value:.2f}".replace(".", ",") for value in rng.normal(50, 9, row_count)
        ],
        "with_marker": [
            str(value) if value else "?" for value in rng.integers(300, size=row_count)
        ],
        "date": timestamps.dt.strftime("%d/%m/%Y").to_list(),
        "timestamp": timestamps.dt.strftime("%Y-%m-%dT%H:%M:%S").to_list(),
    }
    signal = np.log(amounts) + seconds / 5e7 + codes[20] % 3 + rng.normal(size=row_count)
    return pd.DataFrame(columns), signal > np.median(signal)


def measure_request() -> None:
    """Time one dict of 45 columns: 28 numbers, 14 categories, 2 dates and an amount as text."""
    text_table, y = generate_text_table(20_000)
    rng = np.random.default_rng(1)
    columns = {f"number_{index}": rng.normal(size=len(y)) + 0.2 * y for index in range(28)}
    columns |= {f"label_{index}": rng.choice(list("abcdefgh"), len(y)) for index in range(14)}
    X = text_table[["grouped", "date", "timestamp"]].assign(**columns)
    model = rf.RandomForestClassifier(random_state=0).fit(X, y)
    records = json.loads(X[:1000].to_json(orient="records"))

    def predict_record(convert: Callable[[Any], Any], record: dict[str, Any]) -> Any:
        return model.predict_proba(convert(record))

    converters = {"dict": dict, "DataFrame": lambda record: pd.DataFrame([record])}
    for title, convert in converters.items():
        seconds = [
            time_call(predict_record, convert, record, cooldown=False).seconds for record in records
        ]
        print(f"one request as a {title}: {format_duration(statistics.median(seconds))}")


def measure_large_table(round_count: int) -> None:
    """Time inference and conversion relative to the fit of 100 trees on the converted table."""
    frame, y = generate_text_table(LARGE_ROW_COUNT)
    schema, matrix = infer_schema(open_table(frame, ""), "from_dtype")
    forest = rf.RandomForestClassifier(categorical_features=list(schema.categories), random_state=0)
    fit_seconds = time_call(forest.fit, matrix, y).seconds
    print(f"100 trees on the converted table: {format_duration(fit_seconds)}")
    for library, convert in LIBRARIES.items():
        table = open_table(convert(frame), "")
        rounds = range(round_count)
        infer_seconds = statistics.median(
            time_call(infer_schema, table, "from_dtype").seconds for _ in rounds
        )
        encode_seconds = statistics.median(time_call(schema.encode, table).seconds for _ in rounds)
        print(
            f"{library}: {format_duration(infer_seconds)} at fit "
            f"({infer_seconds / fit_seconds:.0%} of the tree building time), "
            f"{format_duration(encode_seconds)} at predict"
        )


def measure_category_limit() -> None:
    """Time the error for a column that exceeds the category limit by one."""
    numbers = pl.DataFrame({"id": np.arange(2**24 + 1)})
    texts = numbers.select(id="u" + pl.col("id").cast(pl.String))
    y = np.zeros(len(numbers))
    for title, X, categorical_features in [
        ("integers", numbers.to_numpy(), [0]),
        ("Polars text", texts, "from_dtype"),
        ("pandas text", texts.to_pandas(), "from_dtype"),
    ]:
        start = time.perf_counter()
        try:
            rf.DecisionTreeRegressor(categorical_features=categorical_features).fit(X, y)
        except ValueError as error:
            print(f"{title}: {format_duration(time.perf_counter() - start)}, {error}")


def compare_csv_scores(data_directory: Path | None) -> None:
    """Compare a forest on each dataset with one on its CSV file, and JSON rows with a batch."""
    for name in CSV_DATASETS:
        dataset = datasets.load_dataset(name, data_directory)
        X = dataset.table
        y = dataset.y
        forest_class = (
            rf.RandomForestClassifier if dataset.is_classification else rf.RandomForestRegressor
        )
        csv_text = X.to_csv(index=False)
        train_count = len(y) * 4 // 5
        tables = {
            "Parquet": X,
            "pandas": pd.read_csv(io.StringIO(csv_text)),
            "Polars": pl.read_csv(csv_text.encode()),
        }
        for title, table in tables.items():
            model = forest_class(random_state=0).fit(table[:train_count], y[:train_count])
            score = model.score(table[train_count:], y[train_count:])
            print(f"{name}, {title}: score {score:.4f}")
        records = json.loads(table[train_count:].write_json())
        row_predictions = [model.predict(record)[0] for record in records]
        is_equal = model.predict(table[train_count:]) == row_predictions
        print(f"{name}: {is_equal.sum():,} of {len(records):,} JSON rows equal the batch")


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ["request", "large", "limit", "csv"])
    measurements = {
        "request": measure_request,
        "large": lambda: measure_large_table(arguments.round_count),
        "limit": measure_category_limit,
        "csv": lambda: compare_csv_scores(arguments.data_directory),
    }
    for name in arguments.names:
        measurements[name]()


if __name__ == "__main__":
    main()
