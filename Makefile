PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup demo lint test benchmark

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/python deploy/demo.py $${FILMS:+"$$FILMS"}

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test: lint
	tests/with-servers $(BIN)/pytest --numprocesses 2 --dist worksteal

benchmark: setup
	test -d .venv/stock || $(BIN)/pip install --quiet --target .venv/stock python-gdcm
	for name in receiving scanning programme web; do tests/with-servers $(BIN)/python -m benchmarks.$$name || exit; done
