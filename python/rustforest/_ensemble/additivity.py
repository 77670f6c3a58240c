"""Whether a model's output is a sum or a mean of leaf values, as SHAP and exports require."""

from .._fitted import FittedEmbedding, FittedEnsemble


def find_non_additive_reason(fitted: FittedEnsemble, alternative: str) -> str | None:
    """Return why the output of `fitted` is not additive and what to do, or None if it is.

    `alternative` is the advice for a model that no choice of parameters makes additive.
    """
    if isinstance(fitted, FittedEmbedding):
        return f"it has no prediction, and returns leaf indicators. {alternative}"
    if fitted.aggregation == "median":
        return f"it predicts a median of its trees, not a sum or a mean. {alternative}"
    if fitted.has_init_estimator:
        return (
            "its prediction includes that of the init estimator. "
            'Fit it with init=None or init="zero".'
        )
    return fitted.non_additive_reason
