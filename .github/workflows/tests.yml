name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  everything:
    name: Linux x86-64, with linters and packages
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: .ci/run

  systems:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { name: Linux AArch64, runner: ubuntu-24.04-arm, python: "3.13" }
          - { name: macOS on Apple silicon, runner: macos-15, python: "3.13" }
          - { name: Windows x86-64, runner: windows-2025, python: "3.13" }
          - { name: Free-threaded Python, runner: ubuntu-24.04, python: 3.14t }
          - { name: Oldest NumPy, runner: ubuntu-24.04, python: "3.11", held: "numpy==2.1.*" }
          - { name: Newest Python, runner: ubuntu-24.04, python: "3.15" }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[dev]" ${{ matrix.held }}
      - run: jitcore info
      - run: jitcore demo
      - run: python -m pytest -n auto
