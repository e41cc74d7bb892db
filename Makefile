PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt --editable

.PHONY: run test test-slow lint benchmark gpu

run: .venv/has-xyjax
	$(BIN)/xyjax run --out=runs/main

test: .venv/has-test
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal -m "not slow"

test-slow: .venv/has-test
	$(BIN)/python -m pytest --numprocesses=2 --dist=worksteal -m slow

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

benchmark: .venv/has-benchmark
	$(BIN)/python -m experiments.benchmark

gpu: .venv/has-cuda .venv/has-test .venv/has-benchmark
	$(BIN)/python -c "import jax; print(jax.devices('gpu'))"
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m pytest
	XLA_PYTHON_CLIENT_PREALLOCATE=false $(BIN)/python -m experiments.benchmark \
		--sections=weights,kernels,flows,losses --scale=200 --chains=8192 --out=runs/benchmark-gpu

.venv/has-xyjax: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(INSTALL) .
	touch $@

.venv/has-%: .venv/has-xyjax
	$(INSTALL) ".[$*]"
	touch $@
