"""Gradient boosting with exact splits, compared with scikit-learn and XGBoost's exact method."""

import dataclasses

from support import baselines, cli, datasets, harness
from support.report import MarkdownTable, format_duration, format_ratio, format_scores

#: Rounds per dataset. The default is 100, which would take scikit-learn minutes on the last two.
ROUND_COUNTS = {
    "adult": 100,
    "california_housing": 100,
    "protein": 100,
    "covertype_7class": 10,
    "generated_classes": 20,
}
MAX_TRAINING_ROWS = 50_000
BASELINES = ("scikit-learn", "XGBoost")


def create_runners(split: datasets.TrainTestSplit, round_count: int) -> dict[str, harness.Runner]:
    """Return runners for trees of depth 3, a learning rate of 0.1 and no regularization."""
    suffix = split.estimator_suffix
    runners = {
        library: harness.create_estimator_runner(
            baselines.import_class(module_name, f"GradientBoosting{suffix}"),
            split,
            n_estimators=round_count,
        )
        for library, module_name in baselines.ENSEMBLE_MODULES.items()
    }
    runners["XGBoost"] = harness.create_estimator_runner(
        baselines.import_class("xgboost", f"XGB{suffix}"),
        split,
        tree_method="exact",
        n_estimators=round_count,
        max_depth=3,
        learning_rate=0.1,
        reg_lambda=0.0,
        n_jobs=harness.THREAD_COUNT,
    )
    return runners


def main() -> None:
    arguments = cli.parse_arguments(__doc__, ROUND_COUNTS)
    print(f"Ratios are speedups of fit. Scores: {' / '.join(('rustforest', *BASELINES))}.")
    table = MarkdownTable("gradient boosting", "rounds", "fit", *BASELINES, "test score".center(24))
    for name in arguments.names:
        split = datasets.load_split(name, arguments.data_directory)
        rows = slice(MAX_TRAINING_ROWS)
        split = dataclasses.replace(split, X=split.X[rows], y=split.y[rows])
        runners = create_runners(split, ROUND_COUNTS[name])
        result = harness.run_benchmark(name, runners, arguments.round_count)
        table.print_row(
            name,
            str(ROUND_COUNTS[name]),
            format_duration(result.compute_median("fit")),
            *(format_ratio(result.compute_speedup("fit", baseline)) for baseline in BASELINES),
            format_scores(result),
        )


if __name__ == "__main__":
    main()
