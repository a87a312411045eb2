# Needs only Python 3.15 or later. Everything is installed into $(VENV).
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: install demo test lint bench

install: $(VENV)/.installed

demo: $(VENV)/.installed
	mkdir -p build
	$(BIN)/howlkill dehowl sample_audio/speech_feedback.wav build/speech_cleaned.wav --force

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest -n auto

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench AUDIO=folder` measures on your own recordings. The name goes by the environment, so it may hold anything.
bench: export BENCH_AUDIO := $(value AUDIO)
bench: $(VENV)/.installed-bench
	$(BIN)/python -m benchmarks $${BENCH_AUDIO:+"$$BENCH_AUDIO"}

$(BIN)/pip:
	$(PYTHON) -c 'import sys; sys.exit("Python 3.15 or later is needed: set PYTHON" if sys.version_info < (3, 15) else 0)'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
