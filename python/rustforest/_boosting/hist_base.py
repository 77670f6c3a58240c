"""The base class of histogram gradient boosting, which fits the model."""

import copy
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.callback import CallbackSupportMixin
from sklearn.metrics import check_scoring

from .. import _core
from .. import _sklearn_compat as compat
from .._fitted import FittedEnsemble, Link
from .._input import Targets, read_weights
from .._params import draw_seed
from .._training import TrainingData, get_forced_simd_level
from .._types import ArrayLike, Floats, SampleWeight, Table, TableLike
from .callbacks import FitCallbacks
from .custom_loss import CustomLossRunner, CustomObjective
from .early_stopping import EarlyStopping, Scorer
from .evaluation_set import EvaluationSet, draw_rows, draw_validation_rows
from .hist_model import HistModel
from .hist_rounds import RoundLoop
from .infinity import clip_infinity
from .loss_start import measure_loss_start
from .params import BoostParams
from .raw_predictions import predict_rounds

_LINK_BY_LOSS: dict[str, Link] = {"poisson": "exp", "gamma": "exp", "tweedie": "exp"}
# As in scikit-learn, early_stopping="auto" is enabled above this number of rows.
_AUTO_EARLY_STOPPING_ROW_COUNT = 10_000
# As in scikit-learn, a scorer gets at most this number of training rows.
_MAX_SCORED_ROW_COUNT = 10_000


class _ValidationArguments(NamedTuple):
    """The arguments `X_val`, `y_val` and `sample_weight_val` of `fit`."""

    X: Table
    y: Any
    sample_weight: Any


class HistGradientBoosting(CallbackSupportMixin, HistModel):
    """A sum of small trees, each fitted to the gradient of the loss after the preceding ones."""

    _extra_parameters = ("handle_unknown", "n_jobs", "power", "subsample")

    @compat.with_callbacks
    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: SampleWeight = None,
        *,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: SampleWeight = None,
    ) -> Self:
        """Boost for `max_iter` rounds, or until early stopping ends the fit.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
            The training data. Text, categories, dates and missing values need no encoding.
        y : array-like of shape (n_samples,)
            The class labels or the regression targets.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row's loss.
        X_val, y_val, sample_weight_val : like the three above, default=None
            The validation set for early stopping, instead of a fraction of `X`.

        Returns
        -------
        self
        """
        compat.check_parameters(self)
        previous = self._get_warm_start_state()
        training = self._read_training(X, y, sample_weight, previous=previous, warn_on_column=True)
        self._check_targets(training.targets)
        validation_arguments = _ValidationArguments(X_val, y_val, sample_weight_val)
        callbacks = None
        if compat.has_callbacks(self):
            metadata = {
                "sample_weight": sample_weight,
                "X_val": X_val,
                "y_val": y_val,
                "sample_weight_val": sample_weight_val,
            }
            callbacks = FitCallbacks(self, X, y, metadata)
        try:
            self._fit_encoded(training, X, validation_arguments, previous, callbacks)
        except _core.InfinityError:
            # The engine reports infinity before the first round, so finite data needs no scan.
            training = replace(training, matrix=clip_infinity(training.matrix))
            self._fit_encoded(training, X, validation_arguments, previous, callbacks)
        if callbacks:
            callbacks.end_fit()
        return self

    def _fit_encoded(
        self,
        training: TrainingData,
        X: Table,
        validation_arguments: _ValidationArguments,
        previous: FittedEnsemble | None,
        callbacks: FitCallbacks | None,
    ) -> None:
        """Fit to `training`, the encoded form of `X`. A warm start continues from `previous`."""
        params = BoostParams.from_estimator(self, training)
        link = _LINK_BY_LOSS.get(params.loss, "identity")
        if params.class_count:
            link = "softmax" if params.class_count > 2 else "sigmoid"
        if previous is not None:
            self._check_warm_start(previous, link)
        seed = draw_seed(self.random_state) if previous is None else self._seed
        has_validation = validation_arguments.X is not None or validation_arguments.y is not None
        stops_early = bool(self.early_stopping)
        if self.early_stopping == "auto":
            stops_early = has_validation or training.row_count > _AUTO_EARLY_STOPPING_ROW_COUNT

        weights = training.apply_class_weight(vars(self).get("class_weight"))
        fit_weights = weights
        scorer_table = None if self.scoring == "loss" else X
        validation = None
        if has_validation:
            validation = self._read_validation(training, validation_arguments)
            if weights is not None and weights is not training.weights:
                validation = validation.apply_class_weights(training, weights)
        elif stops_early and self.validation_fraction is not None:
            rows = draw_validation_rows(training, weights, self.validation_fraction, seed)
            validation = EvaluationSet.from_training_rows(training, weights, rows, scorer_table)
            fit_weights = np.ones(training.row_count) if weights is None else weights.copy()
            fit_weights[rows] = 0.0

        def set_state(estimator: Self, trees: _core.Model, **attributes: Any) -> None:
            estimator._set_fitted_state(
                FittedEnsemble(trees, training.schema, training.targets.classes, link),
                n_trees_per_iteration_=trees.output_count,
                do_early_stopping_=stops_early,
                _seed=seed,
                **attributes,
            )

        objectives = []
        if callable(self.loss):
            # The engine drops the rows with zero weight.
            rows = draw_rows(training, fit_weights, training.row_count, seed)
            y = training.targets.values[rows, 0]
            row_weights = None if fit_weights is None else fit_weights[rows]
            objectives.append(self._create_custom_objective(y, row_weights, "training"))
            start = measure_loss_start(objectives[0], params.class_count)
            params = replace(params, custom_start=start)
        stopping = self._create_early_stopping(is_warm_start=previous is not None)
        booster = self._create_booster(training, params, fit_weights, seed, previous)
        if stops_early and scorer_table is not None:
            rows = draw_rows(training, fit_weights, _MAX_SCORED_ROW_COUNT, seed)
            sample = EvaluationSet.from_training_rows(training, weights, rows, scorer_table)
            stopping.scorers = [
                self._create_scorer(evaluation_set, booster, set_state)
                for evaluation_set in (sample, validation)
                if evaluation_set is not None
            ]
        elif validation is not None:
            booster.set_validation_data(validation.matrix, validation.y, validation.weights)
            if objectives:
                objectives.append(
                    self._create_custom_objective(validation.y, validation.weights, "validation")
                )
        initial_losses = [-scores[-1] if scores else 0.0 for scores in stopping.histories]

        def set_final_state(estimator: Self, round_count: int, discarded_count: int) -> None:
            train_score, validation_score = map(np.array, stopping.histories)
            kept_count = round_count - discarded_count
            gains = booster.sum_gains(kept_count)
            if previous is not None and gains is not None:
                gains = None if self._feature_gains is None else self._feature_gains + gains
            set_state(
                estimator,
                booster.build_model(kept_count),
                _feature_gains=gains,
                train_score_=train_score,
                validation_score_=validation_score,
                _discarded_iteration_count=discarded_count,
            )

        def get_attributes(round_count: int) -> dict[str, Any]:
            partial_model = copy.copy(self)
            set_final_state(partial_model, round_count, discarded_count=0)
            return dict(vars(partial_model))

        loop = RoundLoop(
            booster=booster,
            custom_loss=CustomLossRunner(booster, objectives, initial_losses)
            if objectives
            else None,
            stopping=stopping if stops_early else None,
            callbacks=callbacks,
            get_attributes=get_attributes,
            max_iter=int(self.max_iter),
            verbose=int(self.verbose),
            completed_count=0 if previous is None else self.best_iteration_,
        )
        loop.run_rounds()
        discarded_count = min(stopping.count_rounds_after_best(), loop.completed_count - 1)
        set_final_state(self, loop.completed_count, discarded_count)

    def _create_early_stopping(self, *, is_warm_start: bool) -> EarlyStopping:
        """Return the state of early stopping. A warm start continues from the best round."""
        stopping = EarlyStopping(
            n_iter_no_change=int(self.n_iter_no_change),
            tolerance=self.tol,
            is_relative=not is_classifier(self),
            histories=[[], []],
        )
        if is_warm_start:
            discarded_count = self._discarded_iteration_count
            stopping.histories = [
                scores[: len(scores) - discarded_count].tolist()
                for scores in (self.train_score_, self.validation_score_)
            ]
            stopping.min_round_count = discarded_count + 1
        return stopping

    def _create_booster(
        self,
        training: TrainingData,
        params: BoostParams,
        weights: Floats | None,
        seed: int,
        previous: FittedEnsemble | None,
    ) -> _core.Booster:
        matrix = training.matrix
        return _core.Booster(
            matrix.tocsc() if sparse.issparse(matrix) else matrix,
            training.targets.values[:, 0],
            params,
            weights=weights,
            categorical_features=sorted(training.schema.categories),
            warm_start=None if previous is None else (previous.trees, training.prediction_matrix),
            seed=seed,
            simd_level=get_forced_simd_level(),
            thread_count=self._resolve_thread_count(training.cell_count * int(self.max_iter)),
        )

    def _create_custom_objective(
        self, y: Floats, weights: Floats | None, name: str
    ) -> CustomObjective:
        targets = y.astype(np.intp) if is_classifier(self) else y
        return CustomObjective.from_weights(self.loss, targets, weights, name)

    def _create_scorer(
        self, evaluation_set: EvaluationSet, booster: _core.Booster, set_state: Callable[..., None]
    ) -> Scorer:
        """Return a function that applies `scoring` to the booster's current trees."""
        scorer = check_scoring(self, self.scoring)
        # A scorer needs a fitted estimator, and `self` must not change until the fit ends.
        partial_model = copy.copy(self)
        matrix = evaluation_set.matrix
        weights = evaluation_set.weights
        score_params = {} if weights is None else {"sample_weight": weights}
        raw = booster.build_model().predict(matrix, self._resolve_thread_count(matrix.shape[0]))

        def compute_score(has_new_round: bool) -> float:
            trees = booster.build_model()
            if has_new_round:
                last_round = range(len(trees) - trees.output_count, len(trees))
                raw[:] += predict_rounds(trees, last_round, matrix, self.n_jobs)
            set_state(partial_model, trees, _cached_raw_predictions=(evaluation_set.table, raw))
            y = evaluation_set.y
            if is_classifier(self):
                y = partial_model.classes_[y.astype(np.intp)]
            return float(scorer(partial_model, evaluation_set.table, y, **score_params))

        return compute_score

    def _check_targets(self, targets: Targets) -> None:
        targets.check_single_output()
        y = targets.values
        if self.loss == "gamma" and not (y > 0).all():
            raise ValueError("loss='gamma' requires strictly positive y.")
        if self.loss == "tweedie" and self.power == 2 and not (y > 0).all():
            raise ValueError("loss='tweedie' with power=2 requires strictly positive y.")
        if self.loss in ("poisson", "tweedie") and not (y.min() >= 0 and y.any()):
            raise ValueError(f"loss={self.loss!r} requires non-negative y and sum(y) > 0.")

    def _check_warm_start(self, previous: FittedEnsemble, link: Link) -> None:
        if self.max_iter < self.n_iter_:
            raise ValueError(
                f"max_iter={self.max_iter} must be larger than or equal to n_iter_={self.n_iter_} "
                "when warm_start==True"
            )
        if link != previous.link:
            raise ValueError(
                f"A warm start cannot change to loss={self.loss!r}: its link function is {link}, "
                f"and that of the fitted trees is {previous.link}."
            )

    def _read_validation(
        self, training: TrainingData, arguments: _ValidationArguments
    ) -> EvaluationSet:
        if arguments.X is None:
            raise ValueError("y_val is provided, but X_val was not provided.")
        if arguments.y is None:
            raise ValueError("X_val is provided, but y_val was not provided.")
        if not self.early_stopping:
            raise ValueError(
                "X_val and y_val are passed to fit while at the same time early_stopping is "
                "False. Set it to 'auto' or True."
            )
        matrix = self._encode_table(arguments.X, training.schema)
        row_count = matrix.shape[0]
        targets = self._read_targets(arguments.y, row_count)
        self._check_targets(targets)
        y = targets.values[:, 0]
        if training.targets.classes and targets.classes:
            training_labels = training.targets.classes[0].tolist()
            index_by_label = {label: index for index, label in enumerate(training_labels)}
            labels = targets.classes[0].tolist()
            if unknown_labels := [label for label in labels if label not in index_by_label]:
                raise ValueError(f"y_val contains labels that y does not have: {unknown_labels}")
            training_indices = np.array([index_by_label[label] for label in labels], np.float64)
            y = training_indices[targets.get_class_indices()]
        weights = read_weights(arguments.sample_weight, row_count)
        return EvaluationSet(matrix, np.ascontiguousarray(y), weights, arguments.X)
