"""SHAP values."""

from functools import partial

from .. import _core
from .._training import get_forced_simd_level, translate_infinity_error
from .._types import Floats, Matrix, TableLike
from ._additive import ExplainableModel, KernelOutput, ShapRequest, ShapValues, explain_model
from ._checks import create_delayed_progress_bar


def shap_values(
    model: ExplainableModel, X: TableLike, *, background: TableLike | None = None
) -> ShapValues:
    """Attribute each prediction to the features, with exact SHAP values.

    For each row, `base_values` plus the sum of `values` over the features equals the model's
    prediction: `predict_proba` for a classifier, the raw score for a boosted model, and the mean
    path length for an isolation forest.

    Parameters
    ----------
    model : tree model
        A fitted tree, forest or boosted model, or a voting ensemble that averages such models.
    X : array-like, sparse matrix or data frame of shape (n_samples, n_features)
        The rows to explain.
    background : array-like, sparse matrix or data frame of shape (n_rows, n_features), default=None
        The rows from which an absent feature takes its values, for interventional SHAP values. All
        of them are used. None gives path-dependent values, for which a split on an absent feature
        weights its children by their training rows.

    Returns
    -------
    Bunch
        The arguments of `shap.Explanation`.

        values : ndarray of shape (n_samples, n_features) or (n_samples, n_features, n_outputs)
            The last axis holds the classes or the outputs, if there are several. The classes of
            several outputs are concatenated.
        base_values : ndarray of shape (n_samples,) or (n_samples, n_outputs)
            The mean prediction over `background`, or else over the training rows of the trees.
        data : ndarray or sparse matrix of shape (n_samples, n_features)
            The rows, with categories and dates decoded. A missing value or an unknown category is
            "(missing)" in a text feature, and otherwise NaN. shap's plots show dates in years,
            times of day in hours, and durations in days.
        feature_names : list of str
            The name of each feature.

    Examples
    --------
    >>> from rustforest import DecisionTreeRegressor
    >>> tree = DecisionTreeRegressor().fit([[0, 5], [1, 5]], [10, 20])
    >>> result = shap_values(tree, [[1, 5]])
    >>> result.base_values.tolist(), result["values"].round(6).tolist()
    ([15.0], [[5.0, 0.0]])
    >>> shap_values(tree, [[1, 5]], background=[[0, 5]])["values"].tolist()
    [[10.0, 0.0]]
    """
    if background is not None:
        kernel = partial(_compute_interventional_values, background=background)
        return explain_model(model, X, "shap_values", kernel)
    return explain_model(model, X, "shap_values", _compute_path_dependent_values)


def _compute_path_dependent_values(request: ShapRequest) -> KernelOutput:
    trees = request.fitted.trees
    row_count = request.matrix.shape[0]
    work = row_count * sum(trees.node_counts)
    with create_delayed_progress_bar(row_count, "row", work // 10) as progress:
        values, expected_prediction = _core.compute_shap_values(
            trees,
            request.matrix,
            hard_voting=request.hard_voting,
            simd_level=get_forced_simd_level(),
            thread_count=request.estimator._resolve_thread_count(work),
            progress=progress,
        )
    return KernelOutput(values.reshape(row_count, trees.n_features, -1), expected_prediction)


def _compute_interventional_values(request: ShapRequest, background: TableLike) -> KernelOutput:
    trees = request.fitted.trees
    schema = request.fitted.schema
    try:
        with translate_infinity_error(schema):
            background_matrix = request.estimator._encode_table(background, schema)
            expected_prediction = _compute_mean_prediction(request, background_matrix)
    except (TypeError, ValueError) as error:
        # The messages of the input checks call every table "X".
        error.add_note("The invalid table is the argument `background` of shap_values.")
        raise
    row_count = request.matrix.shape[0]
    # The engine processes about 100 background rows at the cost of one.
    work = row_count * sum(trees.node_counts) * (1 + background_matrix.shape[0] // 100)
    with create_delayed_progress_bar(row_count, "row", work // 10) as progress:
        values = _core.compute_interventional_values(
            trees,
            request.matrix,
            background_matrix,
            hard_voting=request.hard_voting,
            simd_level=get_forced_simd_level(),
            thread_count=request.estimator._resolve_thread_count(work),
            progress=progress,
        )
    return KernelOutput(values.reshape(row_count, trees.n_features, -1), expected_prediction)


def _compute_mean_prediction(request: ShapRequest, matrix: Matrix) -> Floats:
    """Return the mean of the explained output over the rows of `matrix`."""
    trees = request.fitted.trees
    thread_count = request.estimator._resolve_thread_count(matrix.shape[0] * len(trees))
    if request.hard_voting:
        predictions = trees.count_votes(matrix, thread_count) / len(trees)
    else:
        predictions = trees.predict(matrix, thread_count)
    mean_prediction: Floats = predictions.mean(axis=0)
    return mean_prediction
