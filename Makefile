# `make demo` and `make test` set up all that they need in $(VENV).

PYTHON ?= python3
VENV ?= .venv
# A pip constraints file for the dependencies.
CONSTRAINTS ?=
BIN := $(VENV)/bin
INSTALL := $(BIN)/pip install --quiet --no-compile $(addprefix --constraint ,$(CONSTRAINTS))
BUILD_WHEEL := $(BIN)/maturin build --release --locked --interpreter $(BIN)/python --out dist
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src python -name '*.rs' -o -name '*.py*' ! -name '*.pyc')

# Without cached bytecode, each test subprocess would compile SciPy and scikit-learn again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-rust test-python lint docs wheel bench

demo: $(VENV)/installed
	$(BIN)/python examples/quickstart.py

test: test-rust test-python

test-rust:
	cargo test --locked --lib

test-python: $(VENV)/group-test
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: $(VENV)/group-test $(VENV)/group-lint
	cargo fmt --check
	cargo fmt --check --manifest-path fuzz/Cargo.toml
	cargo clippy --locked --all-targets --features python -- -D warnings
	$(BIN)/python .ci/check_imports.py
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml rustforest._core

# The site is target/docs/html/index.html. A warning or a broken link fails the build.
docs: $(VENV)/group-docs
	rm -rf target/docs
	$(BIN)/python docs/site/prepare_sources.py target/docs/source
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs/site \
		--doctree-dir target/docs/doctrees target/docs/source target/docs/html

# Zig links against glibc 2.28 on any Linux host, and maturin checks the symbol versions.
# The other targets then install this wheel, until a source changes.
wheel: | $(BIN)/maturin
	$(INSTALL) --group wheel
	rm -f dist/*.whl dist/built
	PATH="$(abspath $(BIN)):$$PATH" $(BUILD_WHEEL) --zig --compatibility manylinux_2_28
	touch dist/built

bench: $(VENV)/group-bench
	$(BIN)/python benches/untuned.py
	$(BIN)/python benches/forests.py $(if $(DATA),--data $(DATA))

$(BIN)/maturin:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet 'pip>=26.3' 'maturin>=1.17,<2'

# One wheel serves Python 3.14 and later.
dist/built: $(SOURCES) | $(BIN)/maturin
	rm -f dist/*.whl
	$(BUILD_WHEEL)
	touch $@

$(VENV)/installed: dist/built | $(BIN)/maturin
	$(BIN)/pip uninstall --quiet --yes rustforest 2>/dev/null
	$(INSTALL) dist/*.whl
	touch $@

$(VENV)/group-%: $(VENV)/installed
	$(INSTALL) --group $* "$$(echo dist/*.whl)[plot,onnx,skl2onnx,treelite,dask]"
	touch $@
