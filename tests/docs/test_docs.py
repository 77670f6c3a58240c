"""The manual's snippets run, page by page, and print the output that the page shows."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from sklearn.ensemble import RandomForestClassifier as SklearnForest

import rustforest as rf

pyplot.switch_backend("agg")
ROOT = Path(__file__).parents[2]
SNIPPET_PATTERN = re.compile(r"^```python\n(.*?)^```", re.MULTILINE | re.DOTALL)
# A text block directly after a snippet is the snippet's standard output.
OUTPUT_PATTERN = re.compile(r"^```\n+```text\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))
    if SNIPPET_PATTERN.search(page.read_text("utf-8")) and page.name != "cluster.md"
]

RNG = np.random.default_rng(0)
X = pd.DataFrame(RNG.normal(size=(200, 4)), columns=["latitude", "longitude", "rooms", "area"])
Y = (X["area"] + RNG.normal(size=200) > 0).astype(int)


def run_snippets(page, replacements=(), **extra_globals):
    """Run the snippets of `page` in order, and return their global namespace."""
    forest = rf.RandomForestClassifier(20, random_state=0).fit(X, Y)
    namespace = {"X": X, "y": Y, "labels": Y, "y_val": Y, "patient": np.arange(200) // 4}
    namespace |= dict.fromkeys(["table", "new_rows", "new_orders", "X_new", "X_val"], X)
    namespace |= {"orders": X.assign(late=Y), "row": X[:1], "forest": forest, "model": forest}
    namespace |= {"fitted_forest": SklearnForest(2).fit(X, Y)} | extra_globals
    for code in SNIPPET_PATTERN.findall(page.read_text("utf-8")):
        for old, new in replacements:
            code = code.replace(old, new)
        # MLflow, Ray and Spark are not among the tests' dependencies.
        if not re.search("import mlflow|import ray|pyspark", code):
            exec(compile(code, page.name, "exec"), namespace)
    return namespace


@pytest.fixture(autouse=True)
def _temporary_working_directory(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    yield
    pyplot.close("all")


@pytest.mark.filterwarnings("ignore:FigureCanvasAgg is non-interactive")
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page_snippets_print_documented_output(page, capsys):
    regressor = {"model": rf.RandomForestRegressor(5).fit(X, Y)}
    run_snippets(page, **regressor if page.stem == "explaining" else {})
    expected = "".join(OUTPUT_PATTERN.findall(page.read_text("utf-8")))
    assert capsys.readouterr().out.strip() == expected.strip()


def test_manual_has_documented_output():
    assert any(OUTPUT_PATTERN.search(page.read_text("utf-8")) for page in PAGES)


def test_cluster_page_snippets_run():
    distributed = pytest.importorskip("distributed")
    X.assign(churned=Y).to_parquet("sales")
    north, south = (rf.RandomForestClassifier(3, random_state=seed).fit(X, Y) for seed in (0, 1))
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(
        n_workers=1, threads_per_worker=1, processes=False, **options
    ) as cluster:
        size_replacements = [
            ("(2000,", "(40,"),
            ("(500,", "(4,"),
            ("1_000_000", "100"),
            ("sales/", "sales"),
        ]
        page = ROOT / "docs/cluster.md"
        address_replacement = ('"tcp://scheduler:8786"', "cluster")
        assert address_replacement[0] in page.read_text("utf-8")
        namespace = run_snippets(
            page,
            [*size_replacements, address_replacement],
            cluster=cluster,
            north=north,
            south=south,
        )
        with namespace["client"]:
            assert namespace["probabilities"].compute().shape == (200, 2)
    assert namespace["forest"].n_estimators_ == 6
