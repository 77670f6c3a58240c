"""Checks the sizes and indices in a LightGBM model file, which Treelite reads unchecked."""

import re

_TREE_START = re.compile(r"^Tree\b.*", re.MULTILINE)
_SPLIT_FIELDS = ("split_feature", "threshold", "decision_type", "left_child", "right_child")
# The bit of `decision_type` that marks a categorical split.
_CATEGORICAL_MASK = 1


def check_trees(tree_text: str) -> None:
    """Raise `ValueError` unless each tree in `tree_text` has consistent arrays."""
    for index, block in enumerate(_TREE_START.split(tree_text)[1:]):
        lines = (line.partition("=") for line in block.split("\n"))
        fields = {name: values.split() for name, _, values in lines}
        try:
            _check_tree(fields)
        except (KeyError, ValueError) as error:
            reason = f"it has no {error}" if isinstance(error, KeyError) else str(error)
            raise ValueError(f"Tree {index} of the LightGBM model is corrupt: {reason}.") from None


def _check_tree(fields: dict[str, list[str]]) -> None:
    (leaf_count,) = map(int, fields["num_leaves"])
    (set_count,) = map(int, fields["num_cat"])
    lengths = {"leaf_value": leaf_count} | dict.fromkeys(_SPLIT_FIELDS, leaf_count - 1)
    if leaf_count > 1:
        lengths["leaf_count"] = leaf_count
    if set_count:
        lengths["cat_boundaries"] = set_count + 1
    for name, expected in lengths.items():
        if len(fields[name]) != expected:
            raise ValueError(f"{name} has {len(fields[name])} entries, expected {expected}")
    # A negative child is a leaf. Every node but the root, split 0, must have exactly one parent.
    children = sorted(map(int, fields["left_child"] + fields["right_child"]))
    if leaf_count > 1 and children != [*range(-leaf_count, 0), *range(1, leaf_count - 1)]:
        raise ValueError("left_child and right_child do not form a tree")
    if set_count:
        offsets = [0, *map(int, fields["cat_boundaries"])]
        if offsets != sorted(offsets) or offsets[-1] != len(fields["cat_threshold"]):
            raise ValueError("cat_boundaries does not match cat_threshold")
    for decision_type, threshold in zip(fields["decision_type"], fields["threshold"], strict=True):
        if int(decision_type) & _CATEGORICAL_MASK and not 0 <= float(threshold) < set_count:
            raise ValueError(f"a split uses category set {threshold}, but num_cat={set_count}")
