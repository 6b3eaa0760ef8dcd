# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.12.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow test-bounds lint docs

demo: .venv/.installed
	$(BIN)/dubito demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 -m slow

# The tests on the lowest declared versions, and on Python 3.13 with the newest. It needs uv.
NEWEST ?= 3.13
test-bounds:
	uv venv --quiet --clear --python $(PYTHON) build/lowest
	uv pip install --quiet --python build/lowest --resolution lowest-direct --editable '.[dev]'
	build/lowest/bin/pytest -q -n 2 --dist loadfile
	uv venv --quiet --clear --python $(NEWEST) build/newest
	uv pip install --quiet --python build/newest --editable '.[dev]'
	build/newest/bin/pytest -q -n 2 --dist loadfile

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/.installed-dev
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "dubito needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	@touch $@ .venv/.installed
