PYTHON ?= python3
BIN := .venv/bin

.PHONY: run test lint

run: .venv/installed
	$(BIN)/python train.py agent=mer_dqn env=catcher

test: .venv/installed
	$(BIN)/python -m pytest

# The top-level folders are the package `everplay`, so mypy reads them through a link of that name.
lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	link=$$(mktemp -d) && trap 'rm -r "$$link"' EXIT && ln -s "$(CURDIR)" "$$link/everplay" && \
	cd "$$link" && "$(CURDIR)/$(BIN)/mypy" --config-file everplay/pyproject.toml \
		--cache-dir "$(CURDIR)/.mypy_cache" everplay/train.py \
		$(addprefix everplay/,agents configs envs experiment replay supervised)
	$(BIN)/lint-imports

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
