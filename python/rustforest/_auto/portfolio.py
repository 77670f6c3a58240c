"""Selects the members of a blend, from the size of the data alone.

The constants were chosen on the tuning half of `benches/auto_ensemble.py`, and on generated data.
"""

import math
from dataclasses import dataclass

from .._boosting import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from .._boosting.params import BoostParams
from .._forest import ExtraTreesClassifier, ExtraTreesRegressor
from .._params import TreeParams
from .._training import TrainingData
from .problem_size import ProblemSize

# The trees of all boosted members and folds. It bounds the time to fit, and to predict a row.
_MAX_BOOSTED_TREES = 4_500
# More rows have less variance to average, so the tree counts shrink from here, to at least half.
_MAX_ROWS_FOR_ALL_TREES = 16_000
# A member with fewer rounds underfits. So many classes get fewer members, and finally none.
_MIN_SHARED_ROUND_COUNT = 150
_MIN_ROUND_COUNT = 60
_MAX_ROUND_COUNT = 1_000
_MIN_LEARNING_RATE = 0.05
_MAX_LEARNING_RATE = 0.2
# The leaves of a deep tree, over the square root of the row count: 64 for 12,000 rows.
_LEAF_COUNT_FACTOR = 0.58
_MIN_LEAF_COUNT = 12
_MAX_LEAF_COUNT = 255
# The depth of a deep tree beyond that of a balanced one. It bounds the time to predict a row.
_EXTRA_DEPTH = 3

_FOREST_TREE_COUNT = 84
# The trees that predict a held-out row, if there is one fold.
_VALIDATED_TREE_COUNT = 34
_MAX_FOREST_FEATURES = 32
# A node is split only if it has one in this many rows, which bounds the size of a tree.
_MAX_FOREST_NODES = 10_000


@dataclass(frozen=True)
class BoostedMember:
    """A boosted model, which each fold fits with early stopping."""

    name: str
    params: BoostParams
    max_round_count: int
    #: The noise in the split scores of symmetric trees, or None for best-first trees.
    symmetric_score_noise: float | None


@dataclass(frozen=True)
class ForestMember:
    """Extremely randomized trees, which are added in stages while the blend gives them a weight."""

    name: str
    params: TreeParams
    #: The number of trees per fold after each stage.
    stage_sizes: list[int]
    #: The number of trees that are then fitted to all rows.
    final_tree_count: int


@dataclass(frozen=True)
class Portfolio:
    """The members of a blend."""

    boosted_members: list[BoostedMember]
    forest: ForestMember | None

    @property
    def names(self) -> list[str]:
        """The name of each member, in the order of the engine's results."""
        return [member.name for member in (*self.boosted_members, self.forest) if member]

    def count_steps(self, fold_count: int) -> int:
        """Return the maximum number of boosting rounds and forest trees."""
        count = fold_count * sum(member.max_round_count for member in self.boosted_members)
        if self.forest:
            count += fold_count * self.forest.stage_sizes[-1] + self.forest.final_tree_count
        return count


@dataclass(frozen=True)
class _BoostingTemplate:
    """A boosted member before its number of rounds is known."""

    name: str
    parameters: dict[str, float | None]
    #: Its share of the rounds, relative to the other members.
    round_share: float
    #: The sum of the learning rate over all rounds, unless that rate is out of range.
    total_rate: float
    symmetric_score_noise: float | None = None

    def create_member(self, training: TrainingData, round_count: int) -> BoostedMember:
        round_count = min(max(round_count, _MIN_ROUND_COUNT), _MAX_ROUND_COUNT)
        rate = min(max(self.total_rate / round_count, _MIN_LEARNING_RATE), _MAX_LEARNING_RATE)
        estimator = (
            HistGradientBoostingRegressor()
            if training.targets.classes is None
            else HistGradientBoostingClassifier()
        )
        estimator.set_params(learning_rate=rate, **self.parameters)
        params = BoostParams.from_estimator(estimator, training)
        return BoostedMember(self.name, params, round_count, self.symmetric_score_noise)


def select_portfolio(training: TrainingData, fold_count: int, *, additive: bool) -> Portfolio:
    """Return the members for `training`. With `additive`, a classifier gets no forest."""
    size = ProblemSize.from_training_data(training)
    has_forest = size.class_count == 0 or (size.class_count > 1 and not additive)
    forest = _create_forest(training, size, fold_count) if has_forest else None
    tree_count = _MAX_BOOSTED_TREES * _compute_tree_fraction(size.row_count / size.output_count)
    round_count = int(tree_count / (fold_count * size.output_count))
    if forest and round_count < _MIN_ROUND_COUNT:
        return Portfolio([], forest)
    templates = _list_boosting_templates(size)[: max(round_count // _MIN_SHARED_ROUND_COUNT, 1)]
    rounds_per_share = round_count / sum(template.round_share for template in templates)
    members = [
        template.create_member(training, int(template.round_share * rounds_per_share))
        for template in templates
    ]
    return Portfolio(members, forest)


def _compute_tree_fraction(row_count: float) -> float:
    return min(max(math.sqrt(_MAX_ROWS_FOR_ALL_TREES / row_count), 0.5), 1.0)


def _list_boosting_templates(size: ProblemSize) -> list[_BoostingTemplate]:
    """Return the boosted members, the most important first."""
    rows_per_output = size.row_count / math.sqrt(size.output_count)
    leaf_count = round(_LEAF_COUNT_FACTOR * math.sqrt(rows_per_output))
    leaf_count = min(max(leaf_count, _MIN_LEAF_COUNT), _MAX_LEAF_COUNT)
    balanced_depth = round(math.log2(leaf_count))
    deep = _BoostingTemplate(
        "deep boosting",
        {
            "max_leaf_nodes": leaf_count,
            "max_depth": balanced_depth + _EXTRA_DEPTH,
            "max_features": 0.4,
        },
        round_share=3,
        total_rate=21,
    )
    symmetric = _BoostingTemplate(
        "symmetric boosting",
        {
            "max_depth": min(balanced_depth, 6),
            "max_features": 0.6,
            "min_samples_leaf": 1,
            "l2_regularization": 3.0,
        },
        round_share=4,
        total_rate=60,
        symmetric_score_noise=1.5,
    )
    shallow = _BoostingTemplate(
        "shallow boosting",
        {
            "max_depth": max(balanced_depth - 2, 2),
            "max_leaf_nodes": 16,
            "max_features": 0.3,
            "min_samples_leaf": 3,
            "l2_regularization": 2.0,
        },
        round_share=4,
        total_rate=40,
    )
    return [deep, symmetric, shallow]


def _create_forest(training: TrainingData, size: ProblemSize, fold_count: int) -> ForestMember:
    estimator_class = ExtraTreesClassifier if size.class_count else ExtraTreesRegressor
    feature_count = training.schema.feature_count
    max_features = min(math.ceil(feature_count / 2), _MAX_FOREST_FEATURES)
    # Geurts et al. (2006) split nodes of at least 2 rows for classes, and of 5 for regression.
    min_split_rows = 2 if size.class_count else 5
    template = estimator_class(
        max_features=max(max_features, math.isqrt(feature_count)),
        min_samples_split=max(size.row_count // _MAX_FOREST_NODES, min_split_rows),
    )
    params = TreeParams.from_estimator(template, "random", training.schema, size.row_count)
    # Only one fold's trees predict a held-out row, so more folds need more trees in total.
    fraction = _compute_tree_fraction(size.row_count)
    trees_per_fold = round(fraction * _VALIDATED_TREE_COUNT / math.sqrt(fold_count))
    final_count = round(fraction * _FOREST_TREE_COUNT) - fold_count * trees_per_fold
    return ForestMember("extra trees", params, [trees_per_fold // 2, trees_per_fold], final_count)
