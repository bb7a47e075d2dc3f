PYTHON ?= python3
PROFILE ?= quick
BIN := .venv/bin

.PHONY: install test lint reproduce-tables ui bench check-wheel

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable '.[dev]'
	touch $@

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

test: lint
	$(BIN)/python -m pytest

# ONLY=page or ONLY=page.table asks for one part.
reproduce-tables: install
	$(BIN)/python -m experiments.reproduce --profile $(PROFILE) $(addprefix --only ,$(ONLY))

ui: install
	$(BIN)/python -m experiments.ui $(addprefix --port ,$(PORT))

bench: install
	$(BIN)/python -m experiments.bench $(ONLY)

check-wheel: install
	bash .ci/check-wheel
