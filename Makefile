# Needs only Python 3.11+ and make: uv is installed into .tools, and everything else into .venv.
PYTHON ?= python3
UV := .tools/bin/uv
BIN := .venv/bin
# Sandbox tests mostly wait, so a few run side by side, each on its own control plane.
JOBS ?= 3
# The sandbox's servers then collect garbage less often.
test test-all test-version campaign comparison: export GOGC ?= 400
# The long fault campaign: which runs, and how many side by side. Each keeps about one core busy.
SEEDS ?= 1-30
RUNS_AT_ONCE ?= 1
# The long comparison with kube-scheduler and the Eviction API.
COMPARISON_SEEDS ?= 1-200
# The lifecycle, landing and drain tests, on another version of Kubernetes.
KUBERNETES_VERSION ?= 1.31
VERSION_TESTS ?= $(patsubst %,tests/behaviour/test_%.py,versions provisioning landing termination)

.PHONY: demo test test-all test-version quick campaign comparison histories lint format setup

demo: setup
	$(BIN)/tenon demo

test: lint
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m "not slow"

test-all: lint
	$(BIN)/pytest -n $(JOBS) --dist worksteal

test-version: setup
	$(BIN)/pytest -n $(JOBS) --dist worksteal -m "not slow" --kubernetes-version=$(KUBERNETES_VERSION) $(VERSION_TESTS)

quick: setup
	$(BIN)/pytest -q -m "not sandbox"

campaign: setup
	$(BIN)/python -m tests.campaign --seeds $(SEEDS) --jobs $(RUNS_AT_ONCE) $(if $(BLIND),--blind)

comparison: setup
	$(BIN)/python -m tests.comparison --seeds $(COMPARISON_SEEDS)

histories: setup
	$(BIN)/python -m tests.releases

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: setup
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

setup: .venv/.synced

.venv/.synced: pyproject.toml uv.lock | $(UV)
	@echo "Installing Tenon and its dependencies into .venv"
	@$(UV) sync --quiet --frozen --python .tools/bin/python
	@touch $@

$(UV):
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "Tenon needs Python 3.11 or newer. Name one with: make PYTHON=python3.12 $(MAKECMDGOALS)"; exit 1; }
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet --disable-pip-version-check 'uv>=0.9'
