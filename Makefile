PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-oldest lint bench

demo: .venv/installed
	$(BIN)/shapemetrics demo --out demo

test: .venv/installed-dev
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n auto --dist loadgroup

# The same tests, on the lowest versions that pyproject.toml declares.
test-oldest: .venv-oldest/installed
	OMP_NUM_THREADS=1 .venv-oldest/bin/pytest -q -n auto --dist loadgroup

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ARGS="pairs scale --full"` picks benchmarks, and adds the long cases.
bench: .venv/installed-dev
	$(BIN)/python -m benchmarks $(ARGS)

.venv/installed: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@ .venv/installed

.venv-oldest/installed: pyproject.toml .ci/oldest.py
	test -x .venv-oldest/bin/pip || $(PYTHON) -m venv .venv-oldest
	$(PYTHON) .ci/oldest.py >.venv-oldest/constraints.txt
	.venv-oldest/bin/pip install --quiet --constraint .venv-oldest/constraints.txt --editable ".[dev]"
	touch $@
