PYTHON ?= python3
# The build that the tests are run against. The package itself accepts 2.6 and later.
TESTED_TORCH := torch==2.13.0
BIN := .venv/bin

# A build that the user has chosen is remembered in .venv. Otherwise the next `make` would replace it.
CHOSEN_TORCH := $(or $(shell cat .venv/chosen-torch 2>/dev/null),$(TESTED_TORCH))
CHOSEN_INDEX := $(shell cat .venv/chosen-index 2>/dev/null)
TORCH ?= $(CHOSEN_TORCH)
TORCH_INDEX ?= $(CHOSEN_INDEX)
# As pasted from PyTorch's instructions: TORCH="torch==2.13.0 --index-url URL".
ifneq ($(findstring index-url,$(TORCH)),)
override TORCH_INDEX := $(lastword $(subst index-url=, ,$(TORCH)))
override TORCH := $(firstword $(TORCH))
endif
# torchvision must come from the same index as torch.
WITH_TORCH = "$(TORCH)" $(if $(TORCH_INDEX),--extra-index-url "$(TORCH_INDEX)")

.PHONY: run test test-measuring check models replace-torch

run: .venv/installed-service
	@exec $(BIN)/syncpoint up $(ARGS)

# The files run in order, so that the quick unit tests come last and balance the processes.
test: .venv/installed-dev
	$(BIN)/pytest --numprocesses 3 --dist loadgroup --no-loadscope-reorder $(ARGS)

# The tests that start measuring processes, with those in another Python. See docs/versions.md.
MEASURING_TESTS := comparisons declared_work diagnoses output_gate preloading profile_command script_comparisons \
	script_endings script_steps script_timing simulated_gpu snippets tuning tuning_traps versions
test-measuring: .venv/installed-dev
	@test -x "$(MEASURING_PYTHON)" || { echo "Try: make $@ MEASURING_PYTHON=/envs/team/bin/python"; exit 2; }
	SYNCPOINT_TESTS_PYTHON="$(abspath $(MEASURING_PYTHON))" $(BIN)/pytest -k "not networked and not postgres" \
		$(MEASURING_TESTS:%=tests/service/test_%.py) $(ARGS)

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

models: .venv/installed-service
	$(BIN)/pip install $(WITH_TORCH) --editable ".[server,worker,models]"

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Syncpoint needs Python 3.11 or later. Try: make run PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

ifneq ($(TORCH) $(TORCH_INDEX),$(CHOSEN_TORCH) $(CHOSEN_INDEX))
.venv/installed-service .venv/installed-dev: replace-torch
endif

# The reinstall is forced, since pip accepts any build of the right version, and two CUDAs' packages share files.
replace-torch: | $(BIN)/pip
	@echo "Installing $(TORCH)$(if $(TORCH_INDEX), from $(TORCH_INDEX)). That takes a few minutes."
	$(BIN)/pip install --quiet $(PIP_OPTIONS) --force-reinstall "$(TORCH)" \
		$(if $(wildcard .venv/lib/*/site-packages/torchvision),torchvision) $(if $(TORCH_INDEX),--index-url "$(TORCH_INDEX)")
	@echo "$(filter-out $(TESTED_TORCH),$(TORCH))" >.venv/chosen-torch
	@echo "$(TORCH_INDEX)" >.venv/chosen-index
	@rm -f .venv/installed-service .venv/installed-dev

.venv/installed-service: pyproject.toml | $(BIN)/pip
	@echo "Installing into .venv. The first time takes a few minutes, most of it for torch."
	$(BIN)/pip install --quiet $(WITH_TORCH) --editable ".[server,worker]"
	@touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet $(PIP_OPTIONS) $(WITH_TORCH) --editable ".[server,worker,dev]"
	@touch $@ .venv/installed-service
