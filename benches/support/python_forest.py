"""A random forest classifier in pure Python, as a baseline.

It uses scikit-learn's algorithm at default parameters: a bootstrap sample per tree, √M features
per split, and for each feature one sort and one scan with running class counts.
"""

import math
import random
from collections import Counter
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple, Self

type Row = Sequence[float]


class InternalNode(NamedTuple):
    feature: int
    threshold: float
    left: Node
    right: Node


#: A leaf maps each class to its probability.
type Node = InternalNode | dict[int, float]
#: Purity, feature and threshold. A plain tuple, because the scan creates many and compares them.
type SplitCandidate = tuple[float, int, float]


class PythonForest:
    def __init__(self, n_estimators: int, random_state: int) -> None:
        self.n_estimators = n_estimators
        self.rng = random.Random(random_state)

    def fit(self, X: Sequence[Row], y: Sequence[int]) -> Self:
        self.columns = list(zip(*X, strict=True))
        self.y = y
        self.class_count = max(y) + 1
        self.trees = []
        for _ in range(self.n_estimators):
            bootstrap_rows = self.rng.choices(range(len(y)), k=len(y))
            self.trees.append(self.grow_tree(Counter(bootstrap_rows)))
        return self

    def grow_tree(self, row_weights: dict[int, int]) -> Node:
        """Grow a tree on `row_weights`, which maps each row index to its bootstrap count."""
        class_weights = [0] * self.class_count
        for row, weight in row_weights.items():
            class_weights[self.y[row]] += weight
        total_weight = sum(class_weights)
        is_pure = max(class_weights) == total_weight
        best_split = None if is_pure else self.find_best_split(row_weights, class_weights)
        if best_split is None:
            return {
                label: weight / total_weight for label, weight in enumerate(class_weights) if weight
            }
        _, feature, threshold = best_split
        column = self.columns[feature]
        left = {row: weight for row, weight in row_weights.items() if column[row] <= threshold}
        right = {row: weight for row, weight in row_weights.items() if column[row] > threshold}
        return InternalNode(feature, threshold, self.grow_tree(left), self.grow_tree(right))

    def find_best_split(
        self, row_weights: dict[int, int], class_weights: list[int]
    ) -> SplitCandidate | None:
        """Search √M random features, and then more until one has a valid split."""
        feature_count = len(self.columns)
        max_features = math.isqrt(feature_count)
        best_split = None
        features = self.rng.sample(range(feature_count), feature_count)
        for searched_count, feature in enumerate(features):
            if best_split and searched_count >= max_features:
                break
            candidate = self.scan_feature(feature, row_weights, class_weights)
            if candidate and (best_split is None or candidate > best_split):
                best_split = candidate
        return best_split

    def scan_feature(
        self, feature: int, row_weights: dict[int, int], class_weights: list[int]
    ) -> SplitCandidate | None:
        """Return the split of `feature` with the lowest Gini impurity."""
        column = self.columns[feature]
        y = self.y
        best_split = None
        left_class_weights = [0] * self.class_count
        left_weight = 0
        left_square_sum = 0
        right_weight = sum(class_weights)
        right_square_sum = sum(weight * weight for weight in class_weights)
        for row, next_row in pairwise(sorted(row_weights, key=column.__getitem__)):
            label = y[row]
            weight = row_weights[row]
            left_class_weight = left_class_weights[label]
            left_square_sum += weight * (2 * left_class_weight + weight)
            right_square_sum -= weight * (2 * (class_weights[label] - left_class_weight) - weight)
            left_class_weights[label] += weight
            left_weight += weight
            right_weight -= weight
            if column[row] < column[next_row]:
                purity = left_square_sum / left_weight + right_square_sum / right_weight
                if best_split is None or purity > best_split[0]:
                    best_split = purity, feature, (column[row] + column[next_row]) / 2
        return best_split

    def predict(self, X: Sequence[Row]) -> list[int]:
        predictions = []
        for row in X:
            probability_sums = [0.0] * self.class_count
            for node in self.trees:
                while isinstance(node, InternalNode):
                    node = node.left if row[node.feature] <= node.threshold else node.right
                for label, probability in node.items():
                    probability_sums[label] += probability
            predictions.append(probability_sums.index(max(probability_sums)))
        return predictions
