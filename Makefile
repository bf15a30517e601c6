# Each target installs what it needs. The tests need the Python of .python-version, since
# onnxruntime has no build for a later one. The demo runs on that Python or any later one.
PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
DEMO_PYTHONS ?= $(PYTHON) python3.15 python3
VENV ?= .venv
DEMO_VENV ?= .venv-demo
BIN := $(VENV)/bin

VERSION_CHECK := import sys; sys.exit(sys.version_info < ($(subst .,$(shell echo ,),$(PYTHON_VERSION))))
find_python = $(or \
	$(firstword $(foreach name,$(1),$(shell $(name) -c '$(VERSION_CHECK)' 2>/dev/null && echo $(name)))), \
	$(error Python $(PYTHON_VERSION) was not found: install it, or pass PYTHON=/path/to/python))

.PHONY: demo test lint docs

demo: $(DEMO_VENV)/.installed
	mkdir -p results
	$(DEMO_VENV)/bin/jaxheur example plant -o results/log.csv
	$(DEMO_VENV)/bin/jaxheur identify results/log.csv --inputs u --outputs y -o results/plant.json --report results/plant.html

test: $(VENV)/.installed
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4 --dist worksteal

lint: $(VENV)/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/pyright --pythonpath $(BIN)/python
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.installed
	$(BIN)/mkdocs build --strict --quiet

$(DEMO_VENV)/.installed: pyproject.toml .python-version
	$(call find_python,$(DEMO_PYTHONS)) -m venv --clear $(DEMO_VENV)
	$(DEMO_VENV)/bin/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed: pyproject.toml .python-version
	$(call find_python,$(PYTHON)) -m venv --clear $(VENV)
	$(BIN)/python -m pip install --quiet --editable ".[dev]"
	touch $@
