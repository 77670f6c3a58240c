"""Hyperparameter search for forests, scored on out-of-bag rows."""

import numbers
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from scipy.stats import rankdata
from sklearn import get_config
from sklearn.base import clone
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, ParameterGrid
from sklearn.utils import get_tags
from sklearn.utils.metadata_routing import UNUSED, process_routing

from . import _sklearn_compat as compat
from ._attributes import SearchAttributes
from ._ensemble.oob import find_coverage_error, make_no_bootstrap_error
from ._ensemble.oob_scoring import build_scorer_arguments, check_sample_weight_support
from ._forest.base import Forest
from ._input import read_weights
from ._progress import PROGRESS_DELAY_SECONDS, create_progress_bar
from ._training import TrainingData
from ._types import Array, ArrayLike, NonStringCollection, SampleWeight, Scoring, Table, TableLike

__all__ = ["OOBSearch"]

_CALLBACK_HOOKS = ("on_fit_task_begin", "on_fit_task_end")


@dataclass(frozen=True)
class _RoutedMetadata:
    """The keyword arguments of `OOBSearch.fit`, divided among their consumers."""

    forest: dict[str, Any]
    #: By the name of the scorer.
    scorers: dict[str, dict[str, Any]]
    #: By the name of the hook.
    callbacks: dict[str, dict[str, Any]]


@dataclass(frozen=True)
class _SearchRun:
    """The arguments of one call of `OOBSearch.fit`."""

    search: Any
    X: Table
    y: Any
    metadata: _RoutedMetadata
    #: The encoded data for each value of `categorical_features`, which candidates share.
    training_cache: dict[str, TrainingData] = field(default_factory=dict)

    def fit_candidate(self, candidate: Forest) -> tuple[Forest, TrainingData]:
        """Return a fitted clone of `candidate`, and its training data."""
        key = repr(np.asarray(candidate.categorical_features).tolist())
        if key not in self.training_cache:
            self.training_cache[key] = candidate._read_training(
                self.X, self.y, **self.metadata.forest, warn_on_column=True
            )
        training = self.training_cache[key]
        return clone(candidate)._fit_encoded(training), training

    @contextmanager
    def report_task(self, context: Any) -> Iterator[None]:
        """Call scikit-learn's callbacks before and after the task of `context`."""
        arguments = {"estimator": self.search, "X": self.X, "y": self.y}
        begin_metadata = self.metadata.callbacks["on_fit_task_begin"] or None
        end_metadata = self.metadata.callbacks["on_fit_task_end"] or None
        context.call_on_fit_task_begin(**arguments, metadata=begin_metadata)
        yield
        context.call_on_fit_task_end(**arguments, metadata=end_metadata)


@dataclass
class _SearchOutcome:
    """The results of the candidates that have been evaluated."""

    #: The fit time, score time and test scores of each candidate.
    measurements: list[dict[str, float]] = field(default_factory=list)
    is_multimetric: bool = False
    refit_metric: str | None = "score"
    #: The best forest by `refit_metric`, keyed by its index, so that it needs no refit.
    retained_forests: dict[int, Forest] = field(default_factory=dict)

    def add_candidate(self, forest: Forest, measurement: dict[str, float]) -> None:
        index = len(self.measurements)
        self.measurements.append(measurement)
        if self.refit_metric:
            scores = [row[f"test_{self.refit_metric}"] for row in self.measurements]
            if _rank_scores(scores).argmin() == index:
                self.retained_forests = {index: forest}


class OOBSearch(SearchAttributes, GridSearchCV):
    """Grid search with one fit per parameter combination, and no cross-validation folds.

    Each forest is scored on its out-of-bag rows. The data is read and ranked once, and the best
    forest is kept rather than fitted again.

    Parameters
    ----------
    estimator : forest
        A rustforest forest with a bootstrap. Give it a `random_state`, so that all candidates draw
        the same rows and the differences between their scores are less noisy.
    param_grid : dict of lists, or list of such dicts
        The values to try, as in `GridSearchCV`.
    scoring : str, callable, list, dict or None, default=None
        One or more scorers, as in `GridSearchCV`. None is accuracy, R² or concordance. A callable
        gets row indices as `X`, and an estimator whose `predict`, `predict_proba` and `score` are
        out of bag. It returns a number, or a dict of numbers.
    refit : bool, str or callable, default=True
        Whether to keep the best forest. With several scorers, the name of the one that selects it.
        A callable receives `cv_results_` and returns an index.
    verbose : int, default=0
        Above 0, a progress bar appears immediately. Otherwise it appears if the search is long.

    Attributes
    ----------
    cv_results_ : dict of ndarrays
        As in `GridSearchCV`, with the out-of-bag rows as the only split.
    best_estimator_, best_params_, best_score_, best_index_, scorer_, multimetric_, refit_time_
        As in `GridSearchCV`.
    n_splits_ : int
        Always 1.

    Examples
    --------
    >>> from rustforest import RandomForestRegressor
    >>> X, y = [[x] for x in range(100)], range(100)
    >>> search = OOBSearch(RandomForestRegressor(random_state=0), {"max_depth": [1, 8]})
    >>> search.fit(X, y).best_params_
    {'max_depth': 8}
    """

    # The search only routes these, to the forest and the scorers.
    __metadata_request__fit = {"sample_weight": UNUSED, "groups": UNUSED}

    def __init__(
        self,
        estimator: Forest,
        param_grid: NonStringCollection,
        *,
        scoring: Scoring | NonStringCollection = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        verbose: int = 0,
    ) -> None:
        super().__init__(estimator, param_grid, scoring=scoring, refit=refit, verbose=verbose)

    @compat.with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit and score every candidate.

        The arguments are those of the forest's `fit`. With metadata routing enabled, the forest,
        the scorers and the callbacks each get the keyword arguments that they request.
        """
        compat.check_parameters(self)
        grid = self._expand_grid()
        candidates = self._create_candidates(grid)
        scorers = self._create_scorers()
        if self._has_several_scorers():
            self._select_refit_metric(scorers)
        named_params = {"sample_weight": sample_weight, "groups": groups}
        params |= {name: value for name, value in named_params.items() if value is not None}
        metadata = self._route_metadata(params, scorers)
        run = _SearchRun(self, X, y, metadata)

        root_context = compat.create_callback_context(self, 2 if self.refit else 1)
        with run.report_task(root_context):
            outcome = self._evaluate_candidates(run, candidates, scorers, root_context)
            cv_results = _build_cv_results(grid, outcome.measurements)
            attributes: dict[str, Any] = {
                "cv_results_": cv_results,
                "n_splits_": 1,
                "multimetric_": outcome.is_multimetric,
                "scorer_": scorers if self._has_several_scorers() else scorers["score"],
                **self._select_best_candidate(cv_results, outcome.refit_metric),
            }
            if self.refit:
                with run.report_task(root_context.subcontext(task_name="refit-with-best-params")):
                    start = time.perf_counter()
                    best_index = attributes["best_index_"]
                    best_forest = outcome.retained_forests.get(best_index)
                    if best_forest is None:
                        best_forest, _ = run.fit_candidate(candidates[best_index])
                    attributes["best_estimator_"] = best_forest
                    attributes["refit_time_"] = time.perf_counter() - start
                if hasattr(best_forest, "feature_names_in_"):
                    attributes["feature_names_in_"] = best_forest.feature_names_in_
            unfitted_state = {
                name: value for name, value in vars(self).items() if not name.endswith("_")
            }
            self.__dict__ = unfitted_state | attributes
        return self

    def _evaluate_candidates(
        self, run: _SearchRun, candidates: list[Forest], scorers: dict[str, Any], root_context: Any
    ) -> _SearchOutcome:
        outcome = _SearchOutcome()
        delay = 0.0 if self.verbose else PROGRESS_DELAY_SECONDS
        context = root_context.subcontext(task_name="search", max_subtasks=len(candidates))
        context.call_on_fit_task_begin(estimator=self)
        with create_progress_bar(len(candidates), "fit", show=True, delay=delay) as progress:
            for index, candidate in enumerate(candidates):
                with run.report_task(context.subcontext(task_name="candidate-split-evaluation")):
                    start = time.perf_counter()
                    forest, training = run.fit_candidate(candidate)
                    fit_time = time.perf_counter() - start
                    result = self._score_forest(forest, training, scorers, run.metadata)
                    score_time = time.perf_counter() - start - fit_time
                # Only its result shows whether a callable computes several metrics.
                outcome.is_multimetric = isinstance(result, dict)
                scores = result if isinstance(result, dict) else {"score": result}
                if outcome.is_multimetric:
                    outcome.refit_metric = self._select_refit_metric(scores)
                test_scores = {f"test_{name}": float(score) for name, score in scores.items()}
                outcome.add_candidate(
                    forest, {"fit_time": fit_time, "score_time": score_time} | test_scores
                )
                if progress:
                    progress(index + 1)
        context.call_on_fit_task_end(estimator=self)
        return outcome

    def _expand_grid(self) -> list[dict[str, Any]]:
        if not isinstance(self.estimator, Forest):
            raise TypeError(
                f"OOBSearch needs a rustforest forest, got {type(self.estimator).__name__}. In a "
                "pipeline, make the search the last step. For other models, use GridSearchCV."
            )
        grid = list(ParameterGrid(self.param_grid))
        if not grid:
            raise ValueError("param_grid contains no candidate.")
        return grid

    def _create_candidates(self, grid: list[dict[str, Any]]) -> list[Forest]:
        """Return an unfitted forest for each combination, so that all are validated first."""
        forests = [clone(self.estimator).set_params(**clone(params, safe=False)) for params in grid]
        for forest in forests:
            compat.check_parameters(forest)
            if not forest.bootstrap:
                raise make_no_bootstrap_error("OOBSearch")
        return forests

    def _has_several_scorers(self) -> bool:
        return isinstance(self.scoring, list | tuple | dict)

    def _create_scorers(self) -> dict[str, Any]:
        scoring = self.scoring
        if not self._has_several_scorers():
            return {"score": check_scoring(self.estimator, scoring)}
        check_scoring(self.estimator, scoring)
        if not isinstance(scoring, dict):
            scoring = {name: name for name in scoring}
        return {name: check_scoring(self.estimator, scorer) for name, scorer in scoring.items()}

    def _select_refit_metric(self, names: Collection[str]) -> str | None:
        """Return which of several metrics selects the best candidate, if one does."""
        if self.refit is False or callable(self.refit):
            return None
        if self.refit not in names:
            raise ValueError(
                f"With several scorers, refit must be one of {list(names)}, a callable or False, "
                f"got {self.refit!r}."
            )
        return str(self.refit)

    def _select_best_candidate(self, results: dict[str, Any], metric: str | None) -> dict[str, Any]:
        """Return those of `best_index_`, `best_params_` and `best_score_` that are defined."""
        grid = results["params"]
        if callable(self.refit):
            best_index = self.refit(results)
            if not isinstance(best_index, numbers.Integral) or int(best_index) not in range(
                len(grid)
            ):
                raise ValueError(
                    f"refit must return a position in cv_results_, got {best_index!r}."
                )
            return {"best_index_": best_index, "best_params_": grid[best_index]}
        if metric is None:
            return {}
        best_index = int(results[f"rank_test_{metric}"].argmin())
        best_score = results[f"mean_test_{metric}"][best_index]
        return {
            "best_index_": best_index,
            "best_params_": grid[best_index],
            "best_score_": best_score,
        }

    def _route_metadata(self, params: dict[str, Any], scorers: dict[str, Any]) -> _RoutedMetadata:
        weights = {"sample_weight": params["sample_weight"]} if "sample_weight" in params else {}
        callbacks = dict.fromkeys(_CALLBACK_HOOKS, weights)
        if not get_config()["enable_metadata_routing"]:
            if unexpected := sorted(params.keys() - {"sample_weight", "groups"}):
                raise TypeError(
                    f"OOBSearch.fit got the unexpected arguments {unexpected}. To pass them to a "
                    "scorer, call sklearn.set_config(enable_metadata_routing=True)."
                )
            scorer_params = {
                name: weights
                if weights and check_sample_weight_support(scorer, f"The scorer {scorer!r}")
                else {}
                for name, scorer in scorers.items()
            }
            return _RoutedMetadata(params, scorer_params, callbacks)
        routed = process_routing(self, "fit", **params)
        scorer_params = {"score": routed["scorer"]["score"]}
        if self._has_several_scorers():
            multimetric_scorer = check_scoring(self.estimator, self.scoring)
            requests = process_routing(multimetric_scorer, "score", **scorer_params["score"])
            scorer_params = {name: requests[name]["score"] for name in scorers}
        if compat.supports_callback_routing(self):
            callbacks = {hook: routed["callback"][hook] for hook in _CALLBACK_HOOKS}
        return _RoutedMetadata(routed["estimator"]["fit"], scorer_params, callbacks)

    def _score_forest(
        self,
        forest: Forest,
        training: TrainingData,
        scorers: dict[str, Any],
        metadata: _RoutedMetadata,
    ) -> float | dict[str, float]:
        assert forest._bootstrap is not None
        oob_predictions = forest._predict_oob(
            forest._get_fitted().trees, forest._bootstrap, training
        )
        if error := find_coverage_error(oob_predictions, "OOBSearch"):
            raise error
        predictions = oob_predictions.compute_means()
        scores = {}
        for name, scorer in scorers.items():
            params = dict(metadata.scorers[name])
            is_scored = oob_predictions.counts > 0
            weights = read_weights(params.get("sample_weight"), training.row_count)
            if weights is not None:
                params["sample_weight"] = weights
                is_scored &= weights > 0
            indices = np.flatnonzero(is_scored)
            arguments = build_scorer_arguments(
                training.targets, predictions, indices, use_labels=self.scoring is not None
            )
            params = compat.take_metadata_rows(params, training.row_count, indices)
            scores[name] = scorer(*arguments, **params)
        return scores if self._has_several_scorers() else scores["score"]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        tags.target_tags = get_tags(self.estimator).target_tags
        return tags


def _rank_scores(scores: Any) -> Array:
    """Return ranks from 1 for the highest score. NaN ranks last."""
    ranks: Array = rankdata(np.where(np.isnan(scores), np.inf, np.negative(scores)), method="min")
    return ranks.astype(np.int32)


def _build_cv_results(
    grid: list[dict[str, Any]], measurements: list[dict[str, float]]
) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for name in dict.fromkeys(name for params in grid for name in params):
        results[f"param_{name}"] = _build_parameter_column(grid, name)
    results["params"] = grid
    for name in measurements[0]:
        values = np.array([measurement[name] for measurement in measurements])
        results |= {f"mean_{name}": values, f"std_{name}": np.zeros(len(grid))}
        if name.startswith("test_"):
            results |= {f"split0_{name}": values.copy(), f"rank_{name}": _rank_scores(values)}
    return results


def _build_parameter_column(grid: list[dict[str, Any]], name: str) -> Array:
    """Return each candidate's value of the parameter `name`, masked where it has none."""
    values = [params[name] for params in grid if name in params]
    has_one_numeric_type = len(set(map(type, values))) == 1 and isinstance(values[0], numbers.Real)
    dtype = np.asarray(values).dtype if has_one_numeric_type else np.dtype(object)
    column = np.ma.masked_all(len(grid), dtype)
    for index, params in enumerate(grid):
        if name in params:
            column[index] = params[name]
    return column
