"""The constants of Treelite's model format, which the converters read and the export writes."""

from .._fitted import Link

# Treelite's enum TaskType.
BINARY_TASK = 0
REGRESSION_TASK = 1
MULTICLASS_TASK = 2
ISOLATION_FOREST_TASK = 4
# Treelite's enum TreeNodeType.
LEAF_NODE = 0
NUMERICAL_NODE = 1
CATEGORICAL_NODE = 2
# Treelite's enum Operator.
LESS_THAN = 2
LESS_OR_EQUAL = 3

#: Treelite's name for each link.
POSTPROCESSORS: dict[Link, str] = {
    "identity": "identity",
    "exp": "exponential",
    "sigmoid": "sigmoid",
    "softmax": "softmax",
    "softplus": "logarithm_one_plus_exp",
    "signed_square": "signed_square",
    "step": "hinge",
}
