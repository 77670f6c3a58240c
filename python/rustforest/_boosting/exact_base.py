"""The base class of gradient boosting with exact splits."""

import copy
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier

from .. import _core
from .. import _sklearn_compat as compat
from .._base import TreeModel
from .._fitted import Aggregation, Link
from .._input import Targets
from .._params import TreeParams, check_tree_count, draw_seed, resolve_max_features
from .._serialization import check_state
from .._training import TrainingData, get_forced_simd_level, translate_infinity_error
from .._tree import DecisionTreeRegressor
from .._types import Array, ArrayLike, Floats, Monitor, SampleWeight, Table, TableLike
from .early_stopping import EarlyStopping
from .exact_fit import (
    BoostingRun,
    ExactBoostParams,
    LossHistory,
    RoundCallback,
    draw_validation_mask,
)
from .init_estimator import FittedBoosting, fit_init, predict_init
from .raw_predictions import iterate_stages
from .stages import TREE_PARAMETER_NAMES, StageParams, create_stages

#: Gives an estimator the fitted state of a number of rounds.
type _StateSetter = Callable[[GradientBoosting, int], None]


class GradientBoosting(TreeModel):
    """A sum of CART trees, each fitted to the gradient of the loss after the preceding ones."""

    _private_fitted_names = (
        *TreeModel._private_fitted_names,
        "_float32_lossy_features",
        "_seed",
        "_stage_params",
    )
    _fitted_class = FittedBoosting

    _fitted: FittedBoosting
    _float32_lossy_features: list[int]
    _seed: int
    _stage_params: StageParams

    def _get_aggregation(self) -> Aggregation:
        return "sum"

    def _get_fitted(self) -> FittedBoosting:
        return super()._get_fitted()  # type: ignore[return-value]

    # Fitting

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        monitor: Monitor = None,
    ) -> Self:
        """Boost for `n_estimators` rounds, or until early stopping or `monitor` ends the fit.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : array-like of shape (n_samples,)
            The class labels or the regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row's loss.
        monitor : callable, default=None
            Called after each round as `monitor(index, model, variables)`. `model` is a copy of the
            estimator with the rounds so far, whose `learning_rate` applies to the next round.
            `variables` holds `i`, `X`, `y` and `sample_weight`. A true result ends the fit.

        Returns
        -------
        self
        """
        self._check_parameters()
        previous: FittedBoosting | None = vars(self).get("_fitted") if self.warm_start else None
        training = self._read_training(X, y, sample_weight, previous=previous, warn_on_column=True)
        link = self._select_link(training.targets, training.weights)
        if previous is not None:
            self._check_warm_start()
        seed = draw_seed(self.random_state) if previous is None else self._seed
        is_validation = None
        if self.n_iter_no_change is not None:
            is_validation = draw_validation_mask(training, self.validation_fraction, seed)
        init = self._fit_init(X, training, is_validation) if previous is None else previous.init
        params = self._resolve_params(training, is_validation)
        initial_raw = self._compute_initial_predictions(X, training, init, link, previous)
        max_round_count = int(self.n_estimators)
        matrix = training.matrix
        with translate_infinity_error(training.schema):
            booster = _core.GradientBooster(
                matrix.tocsc() if sparse.issparse(matrix) else matrix,
                training.targets.values[:, 0],
                params,
                weights=training.weights,
                is_validation=is_validation,
                categorical_features=sorted(training.schema.categories),
                initial_predictions=None if initial_raw is None else initial_raw.ravel(),
                warm_start=None if previous is None else previous.trees,
                seed=seed,
                simd_level=get_forced_simd_level(),
                thread_count=self._resolve_thread_count(training.cell_count * max_round_count),
            )
        history = LossHistory() if previous is None else LossHistory.from_estimator(self)
        run = BoostingRun(booster, params, self.learning_rate, history, self._create_stopping())
        set_state = self._create_state_setter(run, training, init, link, seed)
        if self.verbose:
            run.callbacks.append(self._create_reporter(history))
        if monitor is not None:
            variables = {
                "X": X,
                "y": training.targets.values[:, 0],
                "sample_weight": training.weights,
            }
            run.callbacks.append(partial(self._call_monitor, monitor, variables, run, set_state))
        set_state(self, run.run_rounds(max_round_count))
        return self

    def _check_parameters(self) -> None:
        compat.check_parameters(self)
        check_tree_count("n_estimators", self.n_estimators)
        if self.criterion != "deprecated":
            message = "criterion is deprecated and has no effect. Leave it at its default."
            warnings.warn(message, FutureWarning, stacklevel=3)

    def _select_link(self, targets: Targets, weights: Floats | None) -> Link:
        """Return the link function, or raise if `loss` does not apply to `targets`."""
        targets.check_single_output()
        if targets.classes is None:
            return "identity"
        weighted_count = np.count_nonzero(np.bincount(targets.get_class_indices(), weights))
        if weighted_count < 2:
            raise ValueError(
                f"y contains {weighted_count} class after sample_weight trimmed classes with zero "
                "weights, while a minimum of 2 classes are required."
            )
        class_count = len(targets.classes[0])
        if class_count > 2 and self.loss == "exponential":
            raise ValueError(
                "loss='exponential' is only suitable for a binary classification, but y has "
                f"{class_count} classes. Use loss='log_loss'."
            )
        return "softmax" if class_count > 2 else "sigmoid"

    def _check_warm_start(self) -> None:
        if self.n_estimators < self.n_estimators_:
            raise ValueError(
                f"n_estimators={self.n_estimators} must be larger or equal to "
                f"estimators_.shape[0]={self.n_estimators_} when warm_start==True"
            )

    def _fit_init(self, X: Table, training: TrainingData, is_validation: Array | None) -> Any:
        """Return the value of `FittedBoosting.init`."""
        if isinstance(self.init, str | None):
            return self.init
        y = training.targets.values[:, 0]
        weights = training.weights
        if is_validation is not None:
            rows = np.flatnonzero(~is_validation)
            X = compat.take_rows(X.tocsr() if sparse.issparse(X) else X, rows)
            y = y[rows]
            weights = None if weights is None else weights[rows]
        return fit_init(self.init, X, y, weights)

    def _get_tree_params(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in TREE_PARAMETER_NAMES}

    def _resolve_params(
        self, training: TrainingData, is_validation: Array | None
    ) -> ExactBoostParams:
        row_count = training.count_weighted_rows(training.weights)
        if is_validation is not None:
            row_count -= int(is_validation.sum())
        tree = DecisionTreeRegressor(**self._get_tree_params())
        (class_count,) = training.targets.class_counts or [0]
        return ExactBoostParams(
            loss=self.loss,
            quantile=self.alpha,
            class_count=class_count,
            subsample=self.subsample,
            tree_params=TreeParams.from_estimator(tree, "exact", training.schema, row_count),
        )

    def _compute_initial_predictions(
        self,
        X: Table,
        training: TrainingData,
        init: Any,
        link: Link,
        previous: FittedBoosting | None,
    ) -> Floats | None:
        """Return the raw predictions before the first new round, or None for the best constant."""
        if previous is not None:
            thread_count = self._resolve_thread_count(training.row_count * len(previous.trees))
            with translate_infinity_error(training.schema):
                raw = previous.trees.predict(training.prediction_matrix, thread_count)
            return previous.add_init_predictions(raw, X)
        if init is None:
            return None
        if isinstance(init, str):
            (class_count,) = training.targets.class_counts or [0]
            return np.zeros((training.row_count, class_count if link == "softmax" else 1))
        return predict_init(init, X, link)

    def _create_stopping(self) -> EarlyStopping | None:
        if self.n_iter_no_change is None:
            return None
        return EarlyStopping(
            n_iter_no_change=int(self.n_iter_no_change),
            tolerance=self.tol,
            is_relative=not is_classifier(self),
            histories=[[]],
        )

    def _create_state_setter(
        self, run: BoostingRun, training: TrainingData, init: Any, link: Link, seed: int
    ) -> _StateSetter:
        previous_count = len(run.history)
        previous_params = self._stage_params if previous_count else []
        lossy_features = set(self._float32_lossy_features if previous_count else [])
        lossy_features.update(run.booster.find_float32_lossy_features())
        schema = training.schema
        decision_scale = 0.5 if self.loss == "exponential" else 1.0

        def set_state(estimator: GradientBoosting, round_count: int) -> None:
            trees = run.booster.build_model(round_count)
            classes = training.targets.classes
            new_count = round_count - previous_count
            new_params = [(new_count, self._get_tree_params())] if new_count else []
            estimator._set_fitted_state(
                FittedBoosting(
                    trees, schema, classes, link, init=init, decision_scale=decision_scale
                ),
                n_trees_per_iteration_=trees.output_count,
                max_features_=resolve_max_features(self.max_features, schema.feature_count),
                _float32_lossy_features=sorted(lossy_features),
                _seed=seed,
                _stage_params=previous_params + new_params,
                **run.history.get_attributes(round_count),
            )

        return set_state

    def _create_reporter(self, history: LossHistory) -> RoundCallback:
        """Print the header of the progress table, and return a callback that prints its rows."""
        print_row = compat.start_boosting_report(self, len(history))

        def report_round(round_count: int) -> bool:
            print_row(round_count - 1, history.train_scores, history.oob_improvements)
            return False

        return report_round

    def _call_monitor(
        self,
        monitor: Callable[..., object],
        variables: dict[str, Any],
        run: BoostingRun,
        set_state: _StateSetter,
        round_count: int,
    ) -> bool:
        # `self` must not change until the fit ends.
        partial_model = copy.copy(self)
        partial_model.learning_rate = run.learning_rate
        set_state(partial_model, round_count)
        index = round_count - 1
        should_stop = bool(monitor(index, partial_model, {"i": index, **variables}))
        if partial_model.learning_rate != run.learning_rate:
            compat.check_parameters(partial_model)
            run.learning_rate = partial_model.learning_rate
        return should_stop

    # Prediction

    def _predict_raw(self, fitted: FittedBoosting, X: Table) -> Floats:
        """Return raw predictions of shape (n_samples, n_trees_per_iteration_)."""
        if (raw := self._try_predict_row(fitted, X)) is None:
            raw = self._evaluate_trees(_core.Model.predict, fitted, X)
        return fitted.add_init_predictions(raw, X)

    def _iterate_stages(self, fitted: FittedBoosting, X: Table) -> Iterator[Floats]:
        """Yield the result of `_predict_raw` after each round."""
        matrix = self._encode_table(X, fitted.schema)
        init_raw = fitted.add_init_predictions(np.zeros(1), X)
        with translate_infinity_error(fitted.schema):
            for raw in iterate_stages(fitted.trees, matrix):
                yield raw + init_raw

    def _apply_trees(self, X: Table) -> Floats:
        """Return leaf indices in rows by rounds by outputs. They are floats, as in scikit-learn."""
        fitted = self._get_fitted()
        leaves = self._evaluate_trees(_core.Model.apply, fitted, X)
        return leaves.reshape(len(leaves), -1, fitted.trees.output_count).astype(np.float64)

    # scikit-learn and the packages that read its models use the next five members.

    def _raw_predict(self, X: Table) -> Floats:
        fitted = self._get_fitted()
        return fitted.decision_scale * self._predict_raw(fitted, X)

    def _staged_raw_predict(self, X: Table, check_input: bool = True) -> Iterator[Floats]:
        fitted = self._get_fitted()
        for raw in self._iterate_stages(fitted, X):
            yield fitted.decision_scale * raw

    def _raw_predict_init(self, X: Table) -> Floats:
        fitted = self._get_fitted()
        raw = np.full((np.shape(X)[0], fitted.trees.output_count), fitted.trees.baseline)
        return fitted.decision_scale * fitted.add_init_predictions(raw, X)

    def _compute_partial_dependence_recursion(self, grid: Any, target_features: Any) -> Floats:
        fitted = self._get_fitted()
        if fitted.has_init_estimator:
            warnings.warn(
                "Using recursion method with a non-constant init predictor omits the predictions "
                f'of init={self.init}. Pass method="brute".',
                stacklevel=2,
            )
        return fitted.decision_scale * self._compute_partial_dependence(grid, target_features)

    _loss = property(compat.create_boosting_loss)

    # Fitted attributes

    @property
    def estimators_(self) -> Array:
        """The trees, in rounds by outputs. Each adds its prediction times `learning_rate`."""
        attributes = vars(self)
        fitted = attributes.get("_fitted") or self._get_fitted()
        # Readers multiply by the current `learning_rate`, which may differ from that of the fit.
        divisor = (self.learning_rate or 1.0) / fitted.decision_scale
        cached = fitted.cache.get("stages")
        if cached is None or cached[0] != divisor:
            lossy_features = attributes["_float32_lossy_features"]
            stages = create_stages(fitted, attributes["_stage_params"], divisor, lossy_features)
            cached = fitted.cache["stages"] = divisor, stages
        estimators: Array = cached[1]
        return estimators

    @property
    def init_(self) -> Any:
        """The estimator of the initial predictions, or "zero"."""
        fitted = self._get_fitted()
        if fitted.init is not None:
            return fitted.init
        if fitted.decision_scale != 1:
            raise AttributeError(
                'init_ is not available under loss="exponential", because other packages would '
                "misread its log odds. Use rustforest.inspection.shap_values or "
                "rustforest.export.to_treelite."
            )
        return fitted.create_dummy_estimator()

    @property
    def oob_score_(self) -> float:
        """The last entry of `oob_scores_`."""
        return float(self.oob_scores_[-1])

    @property
    def feature_importances_(self) -> Floats:
        """Each feature's fraction of the total impurity decrease."""
        return self._compute_impurity_importances()

    def _compute_impurity_importances(self) -> Floats:
        trees = self._get_fitted().trees
        thread_count = self._resolve_thread_count(sum(trees.node_counts))
        return trees.compute_importances(thread_count, normalize_trees=False)

    # Serialization

    def _validate_state(self) -> None:
        super()._validate_state()
        trees = self._fitted.trees
        round_counts = [round_count for round_count, _ in self._stage_params]
        check_state(
            min(round_counts) > 0
            and self.n_trees_per_iteration_ == trees.output_count
            and sum(round_counts) == self.n_estimators_ == len(trees) // trees.output_count
            and all(params.keys() == set(TREE_PARAMETER_NAMES) for _, params in self._stage_params),
            "_stage_params, n_estimators_ or n_trees_per_iteration_ does not match the trees",
        )
        score_names = ["train_score_"]
        if vars(self).keys() & {"oob_scores_", "oob_improvement_"}:
            score_names += ["oob_scores_", "oob_improvement_"]
        for name in score_names:
            scores = getattr(self, name)
            is_valid = scores.shape == (self.n_estimators_,) and scores.dtype == np.float64
            check_state(is_valid, f"{name} does not have one float per round")
