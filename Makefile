PYTHON ?= python3
BIN = .venv/bin

.PHONY: demo test lint

demo: .venv/local
	$(BIN)/sspe demo

test: .venv/dev
	$(BIN)/pytest -n 2

lint: .venv/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/local: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[local]"
	touch $@

# bfcl-eval's own requirements would bring in torch, and its data and back ends need none of them.
.venv/dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[dev]"
	$(BIN)/python -m pip install --quiet --no-deps bfcl-eval==2026.3.23
	touch $@ .venv/local

$(BIN)/python:
	$(PYTHON) -m venv .venv
