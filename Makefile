PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin

.PHONY: demo test lint broker tools

demo: .venv/.has-app
	$(BIN)/streamproc demo

test: .venv/.has-test tools
	PATH="$(CURDIR)/.cache/tools/usr/bin:$$PATH" $(BIN)/pytest --numprocesses 4 --dist worksteal

lint: .venv/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict streamproc
	$(BIN)/lint-imports

broker: .venv/.has-test
	exec $(BIN)/python -m testbed.broker $(PORT)

tools:
	testbed/install-tools.sh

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
