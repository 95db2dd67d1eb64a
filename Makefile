PYTHON ?= python3
BIN = .venv/bin
CLIENTS = tests/clients

.PHONY: demo test lint clients

demo: .venv/local
	$(BIN)/sspe demo

test: .venv/dev clients
	$(BIN)/pytest -n 2 -rs

ifeq ($(shell command -v npm),)
clients:
	@echo "Node.js is not installed, so the tests of Claude Code and Codex will be skipped."
else
clients: $(CLIENTS)/node_modules/.installed
endif

$(CLIENTS)/node_modules/.installed: $(CLIENTS)/package.json
	npm install --prefix $(CLIENTS) --no-package-lock --no-audit --no-fund
	touch $@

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
