PYTHON ?= python3
PORT ?= 9092
BIN := .venv/bin
LEAST := .cache/least

.PHONY: demo test least lint broker tools

demo: .venv/.has-app
	$(BIN)/streamproc demo

test: .venv/.has-test tools
	PATH="$(CURDIR)/.cache/tools/usr/bin:$$PATH" $(BIN)/pytest --numprocesses 4 --dist worksteal

# The oldest versions that pyproject.toml allows, in an environment of their own.
# They have wheels for Python 3.11 and 3.12.
least: $(LEAST)/.has-least tools
	NUMBA_CACHE_DIR=$(LEAST)/numba $(LEAST)/bin/pytest --quiet testbed/smoke.py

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

$(LEAST)/.has-least: pyproject.toml
	$(PYTHON) -m venv --clear $(LEAST)
	$(LEAST)/bin/pip install --quiet --disable-pip-version-check pytest uv
	$(LEAST)/bin/uv pip install --quiet --python $(LEAST) --resolution lowest-direct \
		--requirement pyproject.toml --extra avro --extra protobuf --extra json-schema
	@touch $@

.venv/.has-lint: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[test,lint]'
	@touch $@
