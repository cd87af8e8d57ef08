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
	tests/with-servers $(BIN)/pytest

benchmark: setup
	tests/with-servers $(BIN)/python -m benchmarks.speed
