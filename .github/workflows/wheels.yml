# Builds a wheel for each platform, and tests it there. It publishes nothing.
name: wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        python: ["3.14"]
        include:
          - { runner: ubuntu-24.04, python: "3.14t" }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install Rust
        run: |
          rustup toolchain install stable --profile minimal
          rustup default stable
      - name: Build the manylinux_2_28 wheel
        if: runner.os == 'Linux'
        run: make wheel
      - name: Build the native wheel
        if: runner.os != 'Linux'
        run: python -m pip wheel --no-deps --wheel-dir dist --config-settings maturin.build-args=--locked .
      - name: Test the wheel
        # The hashes check that each seed gives the same trees on this platform.
        run: |
          python -m pip install dist/*.whl pandas pytest
          python examples/quickstart.py
          python -m pytest tests/test_tree_hashes.py tests/serialization/test_frozen.py
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.runner }}-${{ matrix.python }}
          path: dist/*.whl
          if-no-files-found: error
