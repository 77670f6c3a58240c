"""Fitting and prediction on a Dask array or DataFrame that exceeds one machine's memory."""

from .._optional import import_optional

import_optional("dask", "dask")

from ._fit import fit  # noqa: E402
from ._predict import predict, predict_proba  # noqa: E402

__all__ = ["fit", "predict", "predict_proba"]
