"""The parameters of gradient boosting, resolved against the training data."""

import numbers
from dataclasses import dataclass
from typing import Any

from .._input import Schema
from .._params import UNLIMITED, check_tree_count, resolve_monotonic_signs
from .._training import TrainingData
from .loss_start import LossStart
from .stored_loss import CUSTOM_LOSS

# The default `alpha` of scikit-learn's `GradientBoostingRegressor`.
_DEFAULT_HUBER_QUANTILE = 0.9


@dataclass(frozen=True)
class BoostParams:
    """The parameters with which the engine boosts."""

    loss: str
    quantile: float
    class_count: int
    learning_rate: float
    max_leaf_nodes: int
    max_depth: int
    #: None for "auto".
    min_samples_leaf: int | None
    l2_regularization: float
    max_features: float
    max_bins: int
    monotonic_signs: list[int]
    #: The maximum number of features on a path, or the groups of features that may interact.
    interactions: int | list[list[int]] | None
    subsample: float = 1.0
    #: The power of a Tweedie loss.
    power: float = 0.0
    #: Only a callable loss has it.
    custom_start: LossStart | None = None

    @classmethod
    def from_estimator(cls, estimator: Any, training: TrainingData) -> BoostParams:
        """Read the validated parameters of a boosted model."""
        schema = training.schema
        (class_count,) = training.targets.class_counts or [0]
        quantile = getattr(estimator, "quantile", None)
        if estimator.loss == "quantile" and not 0 < (quantile or 0) < 1:
            raise ValueError(f'loss="quantile" needs 0 < quantile < 1, got {quantile}.')
        if estimator.loss == "huber" and quantile is None:
            quantile = _DEFAULT_HUBER_QUANTILE
        if estimator.loss == CUSTOM_LOSS:
            raise ValueError(
                f"loss={CUSTOM_LOSS!r} marks a model that was stored without its callable loss. "
                "To fit it, pass the callable with set_params(loss=...)."
            )
        if estimator.monotonic_cst is not None and class_count > 2:
            raise ValueError(
                "monotonic constraints are not supported for multiclass classification."
            )
        check_tree_count("max_iter", estimator.max_iter)
        signs = resolve_monotonic_signs(
            _resolve_feature_names(estimator.monotonic_cst, schema), schema
        )
        min_samples_leaf = estimator.min_samples_leaf
        return cls(
            loss=CUSTOM_LOSS if callable(estimator.loss) else estimator.loss,
            quantile=quantile or 0.0,
            class_count=class_count,
            learning_rate=estimator.learning_rate,
            max_leaf_nodes=min(estimator.max_leaf_nodes or UNLIMITED, UNLIMITED),
            max_depth=min(estimator.max_depth or UNLIMITED, UNLIMITED),
            min_samples_leaf=None
            if min_samples_leaf == "auto"
            else min(min_samples_leaf, UNLIMITED),
            l2_regularization=estimator.l2_regularization,
            max_features=estimator.max_features,
            max_bins=estimator.max_bins,
            monotonic_signs=signs if any(signs) else [],
            interactions=_resolve_interactions(estimator.interaction_cst, schema.feature_count),
            subsample=estimator.subsample,
            power=getattr(estimator, "power", 0.0),
        )


def _resolve_feature_names(constraints: Any, schema: Schema) -> Any:
    """Convert a `monotonic_cst` that is keyed by feature name to a list of signs."""
    if not isinstance(constraints, dict):
        return constraints
    if not schema.names:
        raise ValueError("X has no feature names, so pass monotonic_cst as an integer array.")
    if unknown_names := sorted(constraints.keys() - set(schema.names), key=str):
        raise ValueError(
            f"monotonic_cst contains {len(unknown_names)} unexpected feature names: "
            f"{unknown_names}."
        )
    return [constraints.get(name, 0) for name in schema.names]


def _resolve_interactions(constraints: Any, feature_count: int) -> int | list[list[int]] | None:
    if constraints is None or isinstance(constraints, str):
        return {None: None, "no_interactions": 1, "pairwise": 2}[constraints]
    try:
        groups = [set(group) for group in constraints]
    except TypeError:
        raise ValueError(
            f"Interaction constraints must be a sequence of tuples or lists, got: {constraints!r}."
        ) from None
    for group in groups:
        if not all(
            isinstance(index, numbers.Integral) and 0 <= int(index) < feature_count
            for index in group
        ):
            raise ValueError(
                "Interaction constraints must consist of integer indices in [0, n_features - 1] = "
                f"[0, {feature_count - 1}], specifying the position of features, got invalid "
                f"indices: {group!r}"
            )
    unlisted_features = set(range(feature_count)).difference(*groups)
    return [sorted(group) for group in (*groups, unlisted_features)]
