PYTHON ?= python3
BIN := .venv/bin

# The engine compiles on install. We need neither its image models nor its HTTPS client.
export CMAKE_ARGS := -DLLAVA_BUILD=OFF -DLLAMA_OPENSSL=OFF $(CMAKE_ARGS)

.PHONY: demo test test-gpu stress fuzz lint install install-dev

demo: install
	$(BIN)/budwood demo

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadfile

# After an install with CUDA or Metal. It fails, rather than fall back, if no GPU is used.
test-gpu: install-dev
	$(BIN)/pytest --gpu -m "not real_model" tests/engine tests/graft tests/audit

stress: install-dev
	$(BIN)/python -m stress.kills

fuzz: install-dev
	$(BIN)/pip install --quiet atheris
	for parser in block pack receipts tasks; do $(BIN)/python -m stress.fuzz $$parser || exit; done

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
	$(BIN)/pip install --quiet --constraint requirements-dev.txt --editable ".[server,remote]"
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --requirement requirements-dev.txt
	touch $@
