"""NumPy-style docstrings, assembled from one description of each parameter."""

import inspect
import textwrap
from collections.abc import Callable, Mapping

#: The type and the description of each parameter and attribute that several classes have.
SHARED_DESCRIPTIONS: dict[str, tuple[str, str]] = {
    "n_estimators": (
        'int or "auto"',
        'The number of trees. "auto" adds trees until the out-of-bag score converges.',
    ),
    "splitter": (
        '{"best", "random"}',
        "Whether to evaluate every threshold of a sampled feature, or one random threshold.",
    ),
    "max_depth": ("int or None", "The maximum number of splits from the root to a leaf."),
    "min_samples_split": (
        "int or float",
        "The minimum number of rows in a node that is split. A float is a fraction of all rows.",
    ),
    "min_samples_leaf": (
        "int or float",
        "The minimum number of rows in a leaf. A float is a fraction of all rows.",
    ),
    "min_weight_fraction_leaf": ("float", "The minimum fraction of the total weight in a leaf."),
    "max_features": (
        '{"sqrt", "log2"}, int, float or None',
        "The number of features sampled for each split. A float is a fraction, and None means all.",
    ),
    "max_leaf_nodes": (
        "int or None",
        "The maximum number of leaves in a tree, which is then grown best-first.",
    ),
    "min_impurity_decrease": (
        "float",
        "The minimum impurity decrease of a split, weighted by its node's fraction of the rows.",
    ),
    "bootstrap": (
        "bool",
        "Whether each tree draws its rows with replacement, in proportion to their sample weights.",
    ),
    "oob_score": (
        "bool, str or callable",
        "Whether to score each row with its out-of-bag members. True is accuracy or R². It "
        'can also be a scorer, its name, such as "roc_auc", or a metric `(y_true, y_pred)`. '
        "A metric such as `log_loss` gets probabilities. The `sample_weight` of `fit` applies.",
    ),
    "n_jobs": (
        "int or None",
        "The number of threads. None uses all cores, within what `joblib.parallel_config`, "
        "`OMP_NUM_THREADS` and the container allow. It never changes the result.",
    ),
    "random_state": (
        "int, RandomState or None",
        "The seed. The same one gives the same model on any machine.",
    ),
    "verbose": ("int", "Above 0, `fit` shows a progress bar."),
    "warm_start": ("bool", "Whether `fit` adds to the fitted trees instead of replacing them."),
    "class_weight": (
        'dict, list of dicts, "balanced" or None',
        'A weight for each class, or a dict for each output. "balanced" gives all classes the '
        "same total weight.",
    ),
    "ccp_alpha": ("float", "The penalty per leaf in cost-complexity pruning. 0 disables it."),
    "max_samples": (
        "int, float or None",
        "The size of a bootstrap sample. None is the number of rows. A float is a fraction of "
        "the rows with non-zero weight, where integer weights count as repeated rows.",
    ),
    "monotonic_cst": (
        "array-like of {-1, 0, 1} or None",
        "For each feature, -1 for a decreasing prediction, 0 for no constraint, 1 for increasing. "
        "A classifier needs two classes, and constrains the probability of the second.",
    ),
    "categorical_features": (
        '"from_dtype", array-like of names, indices or booleans, or None',
        'The features that are split by subsets of their categories. "from_dtype" takes unordered '
        "categorical dtypes, and text that does not hold numbers or dates.",
    ),
    "handle_unknown": (
        '{"missing", "error"}',
        "Whether a category that did not occur at `fit` is a missing value, or raises an error.",
    ),
    "feature_types_": (
        "ndarray of str",
        'The inferred type of each feature: "numeric", "categorical", "ordinal", "datetime", '
        '"datetime_tz", "time", "duration" or "empty".',
    ),
    "categories_": (
        "list of ndarrays or None",
        "The categories of each feature in the order of their codes, or None if it has none.",
    ),
    "missing": (
        '{"learn", "impute", "skip"}',
        'Routing of missing values. "learn": to the side that each split learns. "impute": where '
        'the training median or mode goes. "skip": down both sides, weighted by their sizes.',
    ),
    "voting": (
        '{"soft", "hard"}',
        "Whether the trees' class probabilities are averaged, or each tree casts one vote.",
    ),
    "classes_": ("ndarray or list of ndarrays", "The sorted labels, or those of each output."),
    "n_classes_": ("int or list of ints", "The number of classes, or that of each output."),
    "n_features_in_": ("int", "The number of features at `fit`."),
    "feature_names_in_": ("ndarray of str", "The feature names, if `X` had string column labels."),
    "n_outputs_": ("int", "The number of columns of `y`."),
    "is_categorical_": ("ndarray of bool or None", "The mask of categorical features, if any."),
    "feature_importances_": (
        "ndarray of shape (n_features,)",
        "Each feature's fraction of the impurity decrease. It favors high-cardinality features.",
    ),
    "max_features_": ("int", "The number of features sampled for each split."),
    "tree_": ("sklearn.tree._tree.Tree", "A read-only copy of the tree, for other packages."),
    "estimators_": ("list of trees", "The trees. To change them, assign a new list."),
    "estimators_samples_": ("list of ndarrays", "The row indices of each tree's sample."),
    "n_estimators_": ("int", "The number of trees that were fitted."),
    "oob_score_": ("float", "The out-of-bag score, under `oob_score`."),
    "oob_decision_function_": (
        "ndarray of shape (n_samples, n_classes)",
        "Each row's class probabilities from its out-of-bag trees, or NaN if it has none.",
    ),
    "oob_prediction_": (
        "ndarray of shape (n_samples,) or (n_samples, n_outputs)",
        "Each row's prediction from its out-of-bag trees, or NaN if it has none.",
    ),
}
COMMON_ATTRIBUTES = (
    "n_features_in_",
    "feature_names_in_",
    "n_outputs_",
    "is_categorical_",
    "feature_types_",
    "categories_",
)
CLASSIFICATION_CRITERION = (
    '{"gini", "entropy", "log_loss"}',
    "The impurity. The last two are the same.",
)
REGRESSION_CRITERION = (
    '{"squared_error", "absolute_error", "poisson"}',
    'The loss. Under "absolute_error" a leaf predicts the median, and "poisson" is for counts.',
)


def add_docstring_sections[Class: type](
    *attributes: str, common: tuple[str, ...] = COMMON_ATTRIBUTES, **overrides: tuple[str, str]
) -> Callable[[Class], Class]:
    """Add the sections Parameters and Attributes to a class's docstring, before its Examples.

    `overrides` has the descriptions that are specific to the class.
    """

    def decorate_class(cls: Class) -> Class:
        descriptions = SHARED_DESCRIPTIONS | overrides
        summary, heading, examples = inspect.cleandoc(cls.__doc__ or "").partition("Examples\n---")
        parameters = inspect.signature(cls).parameters.values()
        defaults = {parameter.name: _format_default(parameter.default) for parameter in parameters}
        sections = [
            summary.rstrip(),
            _format_section("Parameters", defaults, descriptions),
            _format_section("Attributes", dict.fromkeys((*attributes, *common), ""), descriptions),
            heading + examples,
        ]
        cls.__doc__ = "\n\n".join(sections).rstrip()
        return cls

    return decorate_class


def _format_default(value: object) -> str:
    return "" if value is inspect.Parameter.empty else f", default={value!r}".replace("'", '"')


def _format_section(
    title: str, names: Mapping[str, str], descriptions: Mapping[str, tuple[str, str]]
) -> str:
    lines = [title, "-" * len(title)]
    for name, default in names.items():
        type_name, description = descriptions[name]
        lines += [
            f"{name} : {type_name}{default}",
            textwrap.indent(textwrap.fill(description, 84), "    "),
        ]
    return "\n".join(lines)
