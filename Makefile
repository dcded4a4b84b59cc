PYTHON ?= python$(shell cat .python-version)
BIN := $(CURDIR)/.venv/bin
export PATH := $(BIN):$(PATH)

.PHONY: setup demo test bench gpu

setup: .venv/installed

.venv/installed: requirements.txt pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Cutline needs Python 3.14 or later: make PYTHON=...")'
	test -x .venv/bin/python || $(PYTHON) -m venv .venv
	.venv/bin/python -m pip install --requirement requirements.txt
	mkdir -p metrics/scores
	touch $@

demo: setup
	if test -d demo; then .venv/bin/cutline update demo; else .venv/bin/cutline init demo --recipe demo; fi
	cd demo && "$(BIN)/dvc" repro && "$(BIN)/dvc" metrics show --precision 3
	@echo
	@echo "Heatmaps:  demo/data/heatmaps/"
	@echo "Report:    demo/data/report.html"
	@echo "Try:       .venv/bin/cutline caption demo/data/source/images/test-00000.png --model demo/data/model"

test: setup
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/mypy
	.venv/bin/pytest --numprocesses 2 --dist loadfile

bench: setup
	.venv/bin/python -m benchmarks --device cpu

gpu: setup
	.venv/bin/python -m pytest -m gpu -rP tests/test_gpu.py
	.venv/bin/python -m benchmarks --device cuda
