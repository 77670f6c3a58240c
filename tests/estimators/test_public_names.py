"""Every public name of `sklearn.tree` and `sklearn.ensemble` can be imported from rustforest."""

import pytest
import sklearn.ensemble
import sklearn.tree

import rustforest as rf

SKLEARN_OBJECTS = {
    name: getattr(module, name)
    for module in (sklearn.tree, sklearn.ensemble)
    for name in module.__all__
}
# Programs use these in `isinstance` and as bases of their own classes, so they are not replaced.
ABSTRACT_NAMES = {"BaseDecisionTree", "BaseEnsemble"}


@pytest.mark.parametrize("name", SKLEARN_OBJECTS)
def test_sklearn_name_has_a_replacement(name):
    reference = SKLEARN_OBJECTS[name]
    actual = getattr(rf, name)
    if name in ABSTRACT_NAMES:
        assert actual is reference
        return
    assert name in rf.__all__
    assert actual.__module__.startswith("rustforest.")
    assert not isinstance(reference, type) or issubclass(actual, reference)
