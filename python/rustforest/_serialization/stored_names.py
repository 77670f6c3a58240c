"""The names in a model file, each mapped to the Python attribute that holds its value.

A key is a constant of the format: once released, it is never renamed or reused. To rename an
attribute or a record field, change the value only. An attribute that is absent here is not saved.
A value `_fitted.name` is a field of the estimator's `FittedEnsemble`.
`docs/format.md` lists every key.
"""


def _map_public_names(*names: str) -> dict[str, str]:
    """Map attributes that are never renamed to themselves."""
    return {name: name for name in names}


#: For each stored record class, stored field name -> dataclass field.
RECORD_FIELDS: dict[str, dict[str, str]] = {
    "Schema": {
        "width": "feature_count",
        "names": "names",
        "labels": "labels",
        "types": "types",
        "missing_features": "features_with_missing",
    },
    "ColumnType": {
        "kind": "kind",
        "categories": "categories",
        "category_kind": "category_kind",
        "matches_exactly": "matches_exactly",
        "is_text": "is_text",
        "conventions": "conventions",
        "unit": "unit",
        "has_point_grouped_integers": "has_point_grouped_integers",
        "text_values": "text_values",
    },
    "InputRules": {
        "library": "library",
        "code_features": "code_features",
        "uses_pandas_codes": "uses_pandas_codes",
        "missing_value": "missing_value",
        "missing_value_features": "missing_value_features",
    },
    "Bootstrap": {
        "rows": "row_count",
        "fingerprint": "fingerprint",
        "draws": "draw_counts",
        "weights": "weights",
        "strata": "strata",
        "groups": "groups",
        "group_draws": "group_draw_count",
        "fill_to": "min_stratum_size",
        "sampler_version": "sampler_version",
        "sample_weight": "sample_weight",
    },
}

_FEATURES = _map_public_names("n_features_in_", "feature_names_in_")
_TREE_MODEL = {
    "_model": "_fitted.trees",
    "_schema": "_fitted.schema",
    "_labels": "_fitted.classes",
    **_FEATURES,
    **_map_public_names("n_outputs_", "is_categorical_", "classes_", "n_classes_"),
}
_CART_MODEL = {**_TREE_MODEL, "_merged_columns": "_float32_lossy_features"}
_DECISION_TREE = {
    **_CART_MODEL,
    "_in_ensemble": "_in_ensemble",
    **_map_public_names("max_features_"),
}
_BOOTSTRAP_ENSEMBLE = {
    **_CART_MODEL,
    "_bootstrap": "_bootstrap",
    "_bootstrap_digest": "_bootstrap_digest",
    "_rows": "_row_count",
    **_map_public_names("estimator_", "oob_score_", "oob_decision_function_", "oob_prediction_"),
}
_FOREST = {
    **_BOOTSTRAP_ENSEMBLE,
    "_next_tree": "_next_tree_index",
    **_map_public_names("n_estimators_"),
}
_QUANTILE_FOREST = {
    **_FOREST,
    "_leaves": "_fitted.training_leaves",
    "_targets": "_fitted.training_targets",
    "_weights": "_fitted.training_weights",
    "_neighborhood_size": "_fitted.neighborhood_size",
    "_quantile_table": "_fitted.quantile_table",
}
_SURVIVAL_FOREST = {
    **_FOREST,
    "_times": "_fitted.unique_times",
    "_is_event_time": "_fitted.is_event_time",
    "_samples": "_fitted.training_samples",
    "_targets": "_fitted.training_targets",
    "_weights": "_fitted.training_weights",
}
_BAGGING = {
    **_BOOTSTRAP_ENSEMBLE,
    "_replaces": "_with_replacement",
    **_map_public_names("estimators_features_"),
}
_ISOLATION_FOREST = {
    **_TREE_MODEL,
    "_bootstrap": "_bootstrap",
    "_bootstrap_digest": "_bootstrap_digest",
    "_rows": "_row_count",
    "_replaces": "_with_replacement",
    "_subset_sizes": "_subset_sizes",
    "_expected_path_length": "_fitted.expected_path_length",
    **_map_public_names("max_samples_", "offset_"),
}
_ADABOOST = {
    **_CART_MODEL,
    "_trees": "_member_trees",
    "_link": "_fitted.link",
    **_map_public_names("estimator_", "estimator_weights_", "estimator_errors_"),
}
_GRADIENT_BOOSTING = {
    **_CART_MODEL,
    "_link": "_fitted.link",
    "_init": "_fitted.init",
    "_decision_scale": "_fitted.decision_scale",
    "_seed": "_seed",
    "_stage_params": "_stage_params",
    **_map_public_names("n_estimators_", "n_trees_per_iteration_", "max_features_"),
    **_map_public_names("train_score_", "oob_scores_", "oob_improvement_"),
}
_HIST_GRADIENT_BOOSTING = {
    **_TREE_MODEL,
    "_link": "_fitted.link",
    "_seed": "_seed",
    "_discarded_iteration_count": "_discarded_iteration_count",
    "_feature_gains": "_feature_gains",
    **_map_public_names(
        "n_trees_per_iteration_", "do_early_stopping_", "train_score_", "validation_score_"
    ),
}
_CONVERTED = {
    **_TREE_MODEL,
    "_link": "_fitted.link",
    "_link_scale": "_fitted.link_scale",
    "_input_rules": "_fitted.rules",
}
_AUTO_ENSEMBLE = {
    **_TREE_MODEL,
    "_link": "_fitted.link",
    "_merged_tree_count": "_fitted.merged_tree_count",
    "_forest": "_fitted.forest",
    "_forest_weight": "_fitted.forest_weight",
    "_forest_smoothing": "_fitted.forest_smoothing",
    **_map_public_names("leaderboard_", "validation_loss_", "feature_importances_"),
}
_STACKING = _map_public_names(
    "feature_names_in_",
    "classes_",
    "estimators_",
    "named_estimators_",
    "final_estimator_",
    "stack_method_",
    # scikit-learn's stacking code reads these two.
    "_label_encoder",
    "_n_feature_outs",
)
_VOTING = _map_public_names("feature_names_in_", "estimators_", "named_estimators_")
_LINEAR_MODEL = _FEATURES | _map_public_names("coef_", "intercept_")

#: For each stored estimator class, stored attribute name -> fitted attribute.
ESTIMATOR_ATTRIBUTES: dict[str, dict[str, str]] = {
    "AdaBoostClassifier": _ADABOOST,
    "AdaBoostRegressor": _ADABOOST,
    "AutoEnsembleClassifier": _AUTO_ENSEMBLE,
    "AutoEnsembleRegressor": _AUTO_ENSEMBLE,
    "BaggingClassifier": _BAGGING,
    "BaggingRegressor": _BAGGING,
    "BalancedRandomForestClassifier": _FOREST,
    "ConvertedClassifier": _CONVERTED,
    "ConvertedRegressor": _CONVERTED,
    "DecisionTreeClassifier": _DECISION_TREE,
    "DecisionTreeRegressor": _DECISION_TREE,
    "ExtraTreeClassifier": _DECISION_TREE,
    "ExtraTreeRegressor": _DECISION_TREE,
    "ExtraTreesClassifier": _FOREST,
    "ExtraTreesRegressor": _FOREST,
    "GradientBoostingClassifier": _GRADIENT_BOOSTING,
    "GradientBoostingRegressor": _GRADIENT_BOOSTING,
    "HistGradientBoostingClassifier": _HIST_GRADIENT_BOOSTING,
    "HistGradientBoostingRegressor": _HIST_GRADIENT_BOOSTING,
    "IsolationForest": _ISOLATION_FOREST,
    "RandomForestClassifier": _FOREST,
    "RandomForestQuantileRegressor": _QUANTILE_FOREST,
    "RandomForestRegressor": _FOREST,
    "RandomSurvivalForest": _SURVIVAL_FOREST,
    "RandomTreesEmbedding": _FOREST,
    "StackingClassifier": _STACKING,
    "StackingRegressor": _STACKING,
    "VotingClassifier": _VOTING | _map_public_names("classes_", "le_"),
    "VotingRegressor": _VOTING,
    "sklearn.LabelEncoder": _map_public_names("classes_"),
    "sklearn.LogisticRegression": (
        _LINEAR_MODEL | _map_public_names("classes_", "n_iter_", "solver_")
    ),
    "sklearn.RidgeCV": _LINEAR_MODEL | _map_public_names("alpha_", "best_score_", "cv_results_"),
}
