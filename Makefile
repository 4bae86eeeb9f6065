PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test test-long lint

run: .venv/installed
	$(BIN)/dawf run white-noise-forcing --out run.zarr

test: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m "not long"

test-long: .venv/installed
	$(BIN)/pytest -n 2 --dist loadgroup -m long $(ONLY)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
