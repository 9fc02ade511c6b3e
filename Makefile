PYTHON ?= python3
# The build that the tests are run against. The package itself accepts 2.11 and later.
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: run test check models

run: .venv/installed-service
	@exec $(BIN)/syncpoint up $(ARGS)

# In the order of the files, so that the quick unit tests come last and even out the processes.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

models: .venv/installed-service
	$(BIN)/pip install "$(TORCH)" --editable ".[server,worker,models]"

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Syncpoint needs Python 3.11 or later. Try: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

.venv/installed-service: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes, most of it for torch."
	$(BIN)/pip install --quiet "$(TORCH)" --editable ".[server,worker]"
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet $(PIP_OPTIONS) "$(TORCH)" --editable ".[server,worker,dev]"
	@touch $@ .venv/installed-service
