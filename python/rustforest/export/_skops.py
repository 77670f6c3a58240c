"""The types that skops must trust to load a model."""

from .._serialization.registry import ESTIMATORS
from ..model_selection import OOBSearch


def get_skops_trusted_types() -> list[str]:
    """Return the names of rustforest's estimator classes, as skops and MLflow expect them.

    Pass them as `trusted` to `skops.io.load`, or as `skops_trusted_types` to
    `mlflow.sklearn.log_model`. A fitted model is validated as in `rustforest.load`.

    Returns
    -------
    list of str
        The qualified class names, sorted.
    """
    classes = [
        python_class
        for python_class, stored_class in ESTIMATORS.by_class.items()
        if not stored_class.is_third_party
    ]
    # A search holds only scikit-learn's attributes and the estimators that it has fitted.
    classes.append(OOBSearch)
    return sorted(f"{python_class.__module__}.{python_class.__name__}" for python_class in classes)
