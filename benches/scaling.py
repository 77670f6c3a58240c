"""How time and memory scale with ten times the rows, features, classes or trees."""

from typing import NamedTuple

from support import baselines, cli, datasets, harness, memory
from support.datasets import ProblemSize, TrainTestSplit
from support.report import MarkdownTable, format_duration, format_ratio

CLASSIFIER_SIZE = ProblemSize(row_count=40_000, feature_count=20, class_count=5, tree_count=20)
REGRESSOR_SIZE = CLASSIFIER_SIZE._replace(class_count=0)
#: For each reference problem, its size and the field of `ProblemSize` that each row scales.
PROBLEMS = {
    "classifier": (
        CLASSIFIER_SIZE,
        {
            "rows": "row_count",
            "features": "feature_count",
            "classes": "class_count",
            "trees": "tree_count",
        },
    ),
    "regressor": (
        REGRESSOR_SIZE,
        {"regressor's rows": "row_count", "regressor's features": "feature_count"},
    ),
}


class ForestCost(NamedTuple):
    fit_seconds: float
    predict_seconds: float
    peak_megabytes: float
    node_count: int


def measure_cost(size: ProblemSize, round_count: int) -> ForestCost:
    data_shape = (size.row_count, size.feature_count, size.class_count)
    X, y = datasets.generate_dense_data(*data_shape)
    split = TrainTestSplit.from_data(X, y, is_classification=size.class_count > 0)
    forest_class = baselines.get_forest_class("rustforest", split)
    runner = harness.create_estimator_runner(forest_class, split, n_estimators=size.tree_count)
    result = harness.run_benchmark(str(size), {"rustforest": runner}, round_count)

    setup_code = f"""
from support import datasets
import rustforest
X, y = datasets.generate_dense_data{data_shape}
split = datasets.TrainTestSplit.from_data(X, y, {split.is_classification})"""
    fit_code = f"rustforest.{forest_class.__name__}({size.tree_count}).fit(split.X, split.y)"
    peak_megabytes = memory.measure_peak_megabytes(setup_code, fit_code)

    forest = forest_class(size.tree_count, random_state=0).fit(split.X, split.y)
    _, node_offsets = forest.decision_path(split.X[:1])
    return ForestCost(
        fit_seconds=result.compute_median("fit"),
        predict_seconds=result.compute_median("predict"),
        peak_megabytes=peak_megabytes,
        node_count=node_offsets[-1],
    )


def main() -> None:
    arguments = cli.parse_arguments(__doc__)
    print(f"Each row is relative to the classifier or regressor above it: {CLASSIFIER_SIZE}.")
    table = MarkdownTable("ten times the", "fit", "predict", "peak memory", "nodes".center(10))
    for problem_name, (size, scaled_fields) in PROBLEMS.items():
        reference_cost = measure_cost(size, arguments.round_count)
        table.print_row(
            f"({problem_name})",
            format_duration(reference_cost.fit_seconds),
            format_duration(reference_cost.predict_seconds),
            f"{reference_cost.peak_megabytes:.0f} MB",
            f"{reference_cost.node_count:,}",
        )
        for row_name, field in scaled_fields.items():
            scaled_size = size._replace(**{field: 10 * getattr(size, field)})
            cost = measure_cost(scaled_size, arguments.round_count)
            ratios = [
                scaled / reference for scaled, reference in zip(cost, reference_cost, strict=True)
            ]
            table.print_row(row_name, *map(format_ratio, ratios))


if __name__ == "__main__":
    main()
