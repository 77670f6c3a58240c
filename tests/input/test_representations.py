"""Property test: every representation of a random table gives the clean table's predictions."""

import csv
import io
import json
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

import rustforest as rf

SEED_COUNT = 12


@dataclass(frozen=True)
class Locale:
    delimiter: str = ","
    decimal_mark: str = "."
    group_separator: str = ""
    currency: str = "{}"
    date_format: str = "%Y-%m-%d"
    time_format: str = "T%H:%M:%S"
    missing_marker: str = ""
    padding: str = ""


LOCALES = {
    "iso": Locale(),
    "padded": Locale(padding=" ", missing_marker="?"),
    "us": Locale(",", ".", ",", "${}", "%m/%d/%Y", " %I:%M:%S %p", "N/A"),
    "german": Locale(";", ",", ".", "{} €", "%d.%m.%Y", " %H:%M:%S", "-"),
    "french": Locale(";", ",", "\u202f", "{}\xa0€", "%d/%m/%Y", " %H:%M:%S", "NA"),
    "swiss": Locale("\t", ".", "'", "CHF {}", "%d %b %Y", " %H:%M:%S", "null"),
}


def make_clean_table(rng):
    """Return a table with clean dtypes and missing values, and a target that uses every column."""
    row_count = int(rng.choice([40, 260]))
    start = np.datetime64("2019-01-01", "s")
    numbers = {
        "amount": np.round(rng.normal(size=row_count) * 10 ** rng.integers(1, 7), 2),
        "price": np.round(rng.lognormal(7, 2, row_count), 2),
        "count": rng.integers(0, 10 ** rng.integers(1, 4), row_count),
        "flag": rng.integers(0, 2, row_count),
        "day": rng.integers(0, 2000, row_count),
        "timestamp": rng.integers(0, 10**8, row_count),
        "city": rng.integers(0, 4, row_count),
        "ticket": rng.integers(0, 4, row_count),
    }
    y = sum(np.argsort(np.argsort(values)) / row_count for values in numbers.values())
    X = pd.DataFrame(numbers).assign(
        flag=pd.array(numbers["flag"] > 0, "boolean"),
        day=start + numbers["day"].astype("m8[D]"),
        timestamp=start + numbers["timestamp"].astype("m8[s]"),
        city=np.array(["Oslo", "São Paulo", "New York", "Köln"])[numbers["city"]],
        ticket=np.array(["A17", "0330", "415", "PC 9"])[numbers["ticket"]],
    )
    for name in X:
        X[name] = X[name].mask(rng.random(row_count) < rng.choice([0, 0.1]))
    return X, y


def format_cell(name, value, locale):
    if pd.isna(value):
        # In a categorical column a marker is a category.
        return "" if name in ("city", "ticket") else locale.missing_marker
    if name in ("amount", "price", "count"):
        marks = str.maketrans({",": locale.group_separator, ".": locale.decimal_mark})
        text = f"{value:,.{0 if name == 'count' else 2}f}".translate(marks)
        value = locale.currency.format(text) if name == "price" else text
    if name in ("day", "timestamp"):
        value = value.strftime(locale.date_format + locale.time_format * (name == "timestamp"))
    return f"{locale.padding}{value}{locale.padding}"


def write_csv(X, locale):
    file = io.StringIO()
    writer = csv.writer(file, delimiter=locale.delimiter)
    writer.writerow(X.columns)
    for row in X.to_dict("records"):
        writer.writerow(format_cell(name, value, locale) for name, value in row.items())
    return file.getvalue()


def make_csv_reader(locale, library):
    def read_with_pandas(X):
        return pd.read_csv(io.StringIO(write_csv(X, locale)), sep=locale.delimiter)

    def read_with_polars(X):
        content = write_csv(X, locale).encode()
        return pl.read_csv(content, separator=locale.delimiter, infer_schema_length=None)

    return read_with_pandas if library == "pandas" else read_with_polars


def to_records(X):
    return json.loads(X.to_json(orient="records", date_format="iso"))


REPRESENTATIONS = {
    "records": to_records,
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.table(X.reset_index(drop=True)),
    "record_batch": lambda X: pa.record_batch(X.reset_index(drop=True)),
    "objects": lambda X: X.astype(object),
    **{
        f"{library}_csv_{name}": make_csv_reader(locale, library)
        for name, locale in LOCALES.items()
        for library in ("pandas", "polars")
    },
}


def fit_forest(X, y):
    return rf.RandomForestRegressor(4, random_state=0, handle_unknown="error").fit(X, y)


@pytest.mark.parametrize("name", REPRESENTATIONS)
def test_representation_gives_the_clean_predictions(name):
    represent = REPRESENTATIONS[name]
    for seed in range(SEED_COUNT):
        rng = np.random.default_rng(seed)
        X, y = make_clean_table(rng)
        clean_model = fit_forest(X, y)
        expected = clean_model.predict(X)
        table = represent(X)
        model = fit_forest(table, y)
        assert_array_equal(model.predict(table), expected)
        assert_array_equal(model.predict(X), expected)
        assert_array_equal(clean_model.predict(table), expected)
        for batch_size in 1, 1, 3, 20:
            rows = rng.choice(len(X), batch_size, replace=False)
            batch = represent(X.iloc[rows])
            assert_array_equal(model.predict(batch), expected[rows])
            # A model of clean dtypes has no date convention, and a small batch may not imply one.
            try:
                assert_array_equal(clean_model.predict(batch), expected[rows])
            except ValueError as error:
                if not str(error).startswith(("Column 'day'", "Column 'timestamp'")):
                    raise
                assert "ambiguous" in str(error)  # noqa: PT017
