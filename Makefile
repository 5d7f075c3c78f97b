# The first supported interpreter among: the one that .python-version names, python3.15 and python3.
# Each is also looked up outside the checkout, where pyenv does not apply .python-version.
PRINT_IF_SUPPORTED := -c 'import sys; sys.version_info >= (3, 14) or sys.exit(1); print(sys.executable)'
PYTHON ?= $(shell for name in python$$(cat .python-version) python3.15 python3; do \
	($$name $(PRINT_IF_SUPPORTED) || (cd / && $$name $(PRINT_IF_SUPPORTED))) 2>/dev/null && break; done)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint bench

demo: $(VENV)/.has-core
	$(BIN)/harness sweep --dataset demo

test: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses auto --maxprocesses 4 $(TESTS)

lint: $(VENV)/.has-lint $(VENV)/.has-test $(VENV)/.has-slurm $(VENV)/.has-kubernetes
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo --no-cache

bench: $(VENV)/.has-test $(VENV)/.has-bench
	$(BIN)/python -m tests.benchmarks $(ONLY)

$(BIN)/pip:
	$(if $(PYTHON),,$(error Python 3.14 or later is not on PATH: install it, or set PYTHON=/path/to/python))
	"$(PYTHON)" -m venv $(VENV)

$(VENV)/.has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/.has-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[$*]'
	touch $@
