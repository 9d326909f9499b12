PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin

.PHONY: demo test lint broker

demo: .venv/.has-app
	$(BIN)/streamproc demo

test: .venv/.has-test
	$(BIN)/pytest

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict streamproc
	$(BIN)/lint-imports

broker: .venv/.has-test
	exec $(BIN)/python -m testbed.broker $(PORT)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.has-app: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.has-test: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test]'
	@touch $@

.venv/.has-lint: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
	@touch $@
