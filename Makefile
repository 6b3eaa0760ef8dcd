# Each target sets up what it needs in .venv. Choose the interpreter with PYTHON=python3.12.
# INSTALLER=uv installs the development tools faster, but ignores pip's settings.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-slow bounds demo-bounds demo-lowest demo-newest test-bounds serving lint docs

demo: .venv/.installed
	$(BIN)/dubito demo

test: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 --dist loadfile

test-slow: .venv/.installed-dev
	$(BIN)/pytest -q -n 2 -m slow

# The lowest declared versions on the oldest Python, and the newest on the newest. `demo-bounds`
# runs the demo and the kernel's tests in each, and `test-bounds` all tests. uv finds the Pythons.
OLDEST ?= 3.11
NEWEST ?= 3.13
ENDS := build/lowest build/newest
KERNEL := tests/kernels/test_default_kernel.py -k 'classes or normal-plain or poisson or zeros'

bounds: .venv/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(OLDEST) build/lowest
	$(BIN)/uv pip install --quiet --python build/lowest --resolution lowest-direct --editable '.[dev]'
	$(BIN)/uv venv --quiet --clear --python $(NEWEST) build/newest
	$(BIN)/uv pip install --quiet --python build/newest --editable '.[dev]'

demo-bounds: demo-lowest demo-newest

demo-lowest demo-newest: demo-%: bounds
	build/$*/bin/dubito demo --out build/$*/demo
	build/$*/bin/pytest -q -p no:cacheprovider $(KERNEL)

test-bounds: bounds
	set -e; for end in $(ENDS); do $$end/bin/pytest -q -n 2 --dist loadfile; done

# The install that only predicts: its dependencies agree, and it answers from each saved model.
serving: .venv/.installed-dev
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python build/serving
	$(BIN)/uv pip install --quiet --python build/serving --refresh-package dubito-serve ./serving
	$(BIN)/uv pip check --python build/serving
	build/serving/bin/python serving/check.py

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
ifeq ($(INSTALLER),uv)
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv pip install --quiet --python .venv --editable '.[dev]'
else
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
endif
	@touch $@ .venv/.installed
