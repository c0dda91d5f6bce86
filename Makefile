PYTHON ?= python3
BIN := .venv/bin

# The engine compiles on install. We need neither its image models nor its HTTPS client.
export CMAKE_ARGS := -DLLAVA_BUILD=OFF -DLLAMA_OPENSSL=OFF $(CMAKE_ARGS)

.PHONY: demo test lint install install-dev

demo: install
	$(BIN)/budwood demo

test: lint
	$(BIN)/pytest

lint: install-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install: .venv/installed

install-dev: .venv/installed-dev

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml requirements-dev.txt | $(BIN)/pip
	@echo "Installing. The first time, the engine compiles for some minutes."
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
