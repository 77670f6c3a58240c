"""Fit a random forest on handwritten digits, with rustforest and with scikit-learn."""

import time

import sklearn.ensemble
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import rustforest

X_train, X_test, y_train, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)

for library in (rustforest, sklearn.ensemble):
    forest = library.RandomForestClassifier(n_estimators=500, n_jobs=-1, random_state=0)
    start = time.perf_counter()
    forest.fit(X_train, y_train)
    fit_seconds = time.perf_counter() - start
    accuracy = forest.score(X_test, y_test)
    print(f"{library.__name__:<17} accuracy {accuracy:.3f}   fit {fit_seconds * 1000:6.0f} ms")
