"""Model summaries, SHAP values, feature importances, proximities and out-of-bag diagnostics."""

from ._curve import oob_curve
from ._describe import Description, describe
from ._diversity import diversity
from ._interactions import shap_interaction_values
from ._permutation import oob_permutation_importance
from ._proximity import proximity
from ._shap import shap_values

__all__ = [
    "Description",
    "describe",
    "diversity",
    "oob_curve",
    "oob_permutation_importance",
    "proximity",
    "shap_interaction_values",
    "shap_values",
]
