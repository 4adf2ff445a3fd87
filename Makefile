PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv-lowest
# Slow tests of our own logic, which ask nothing of a dependency that the others do not.
SAME_AT_ANY_VERSION := tests/notebooks tests/replay/report tests/test_display.py tests/results/test_outcome.py \
	tests/graph/test_isolation.py tests/planning/test_plan.py $(addprefix tests/collector/,test_invariants.py test_stress.py)

.PHONY: demo test test-lowest lint

demo: .venv/.package
	$(BIN)/ctxgc demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadfile

test-lowest: $(LOWEST)/.dev
	$(LOWEST)/bin/pytest -q -n auto --dist loadfile $(addprefix --ignore=,$(SAME_AT_ANY_VERSION))

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/.package: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e .
	touch $@

.venv/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install -q -e '.[dev]'
	touch $@ .venv/.package

# Every dependency at its lower bound, and the newest test tools that go with those. pip takes minutes to find them.
$(LOWEST)/.dev: pyproject.toml .ci/lowest.py | .venv/.dev
	$(PYTHON) -m venv --clear $(LOWEST)
	$(PYTHON) .ci/lowest.py > $(LOWEST)/bounds.txt
	$(BIN)/uv pip install -q --python $(LOWEST) --constraint $(LOWEST)/bounds.txt -e '.[dev]'
	touch $@
