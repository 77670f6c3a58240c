"""mypy reports the mistakes in a user's program, and nothing else."""

import re
import subprocess
import sys
import warnings
from pathlib import Path

import pandas as pd
import pytest
from sklearn.base import is_classifier

import rustforest as rf

USER_SCRIPT = Path(__file__).with_name("user_script.py")
# Analyzing these packages would take most of the time, and the scripts use none of their types.
SKIPPED_PACKAGES = ["dask", "distributed", "matplotlib", "narwhals", "onnx", "treelite"]
MYPY_CONFIG = f"""
[mypy]
strict = True
ignore_missing_imports = True
follow_imports = silent
mypy_path = {{source_directory}}
[mypy-{",".join(f"{package}.*" for package in SKIPPED_PACKAGES)}]
follow_imports = skip
follow_imports_for_stubs = True
"""


def fit_estimator(estimator_class):
    """Return an instance that has as many fitted attributes as possible."""
    if estimator_class.__name__.startswith(("Stacking", "Voting")):
        is_classification = is_classifier(estimator_class([]))
        member = rf.DecisionTreeClassifier() if is_classification else rf.DecisionTreeRegressor()
        estimator = estimator_class([("tree", member)])
    else:
        estimator = estimator_class()
    optional_params = {"n_estimators": 3, "oob_score": True, "bootstrap": True, "subsample": 0.5}
    names = optional_params.keys() & estimator.get_params(deep=False).keys()
    estimator.set_params(**{name: optional_params[name] for name in names})
    y = [0] * 10 + [1] * 10
    if estimator_class is rf.RandomSurvivalForest:
        y = [(True, time) for time in y]
    with warnings.catch_warnings(action="ignore"):
        return estimator.fit(pd.DataFrame({"x": range(20)}), y)


def build_attribute_script():
    """Return a program that reads each estimator's public attributes, and one that it lacks."""
    lines = ["import rustforest as rf"]
    for class_name in rf.__all__:
        if isinstance(estimator_class := getattr(rf, class_name), type):
            estimator = fit_estimator(estimator_class)
            names = [name for name in dir(estimator) if not name.startswith("_")]
            lines.append(f"def read_{class_name}(model: rf.{class_name}) -> None:")
            lines += [f"    model.{name}  # {class_name}" for name in names]
            lines.append(f"    model.misspelt_  # {class_name}  # error: misc")
    return "\n".join(lines)


@pytest.fixture(scope="module")
def checked_scripts(tmp_path_factory):
    """Run mypy once, and return the source of each script and the output."""
    directory = tmp_path_factory.mktemp("mypy")
    sources = {"user": USER_SCRIPT.read_text(), "attributes": build_attribute_script()}
    for name, source in sources.items():
        (directory / f"{name}.py").write_text(source)
    # mypy finds an installed package by itself, and rejects site-packages in mypy_path.
    parent = Path(rf.__file__).parents[1]
    source_directory = "" if parent.name == "site-packages" else parent
    (directory / "mypy.ini").write_text(MYPY_CONFIG.format(source_directory=source_directory))
    command = [sys.executable, "-m", "mypy", *(f"{name}.py" for name in sources)]
    result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    assert "Found" in result.stdout, result.stdout + result.stderr
    return sources, result.stdout


@pytest.mark.parametrize("script", ["user", "attributes"])
def test_mypy_reports_exactly_the_planted_mistakes(checked_scripts, script):
    sources, output = checked_scripts
    lines = sources[script].splitlines()
    expected = {(line, code) for line in lines for code in re.findall("# error: (.*)", line)}
    errors = re.findall(rf"^{script}\.py:(\d+): error: .*\[(.*)\]$", output, re.MULTILINE)
    actual = {(lines[int(line_number) - 1], code) for line_number, code in errors}
    assert actual == expected
