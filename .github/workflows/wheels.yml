# Builds Budwood's wheels from its source archive, and checks each beside the engine makers' wheel.
name: Wheels

on:
  workflow_dispatch:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  source:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: source
          path: dist/*.tar.gz

  wheel:
    needs: source
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          name: source
          path: dist
      - name: Build
        env:
          # The kernels do not link to Python, so this one wheel serves every later version.
          CIBW_BUILD: cp311-manylinux_* cp311-macosx_*
          CIBW_ARCHS: auto64
        run: |
          python -m pip install "cibuildwheel>=3.4,<5"
          python -m cibuildwheel --output-dir wheelhouse dist/*.tar.gz
      - name: Install, compiling nothing
        run: >-
          python -m pip install --only-binary :all: --constraint requirements-dev.txt
          --extra-index-url https://abetlen.github.io/llama-cpp-python/whl/cpu
          wheelhouse/*.whl pytest hypothesis
      - name: Check the golden digests
        run: python -m pytest tests/kernels/test_golden.py
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: wheelhouse/*.whl
