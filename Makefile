PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-extra test-install test-oldest lint

demo: .venv/.package
	$(BIN)/python tools/train.py configs/demo/fashion_mnist.py

test: .venv/.dev
	$(BIN)/python -m pytest -q -n 2

# These download pretrained models, need Chromium on the PATH, or start processes and are slow.
test-extra: .venv/.dev
	$(BIN)/python -m pytest -q -n 2 -m extra

test-install:
	PYTHON=$(PYTHON) tools/install_check.sh

# The lowest versions that pyproject.toml allows, without the export extra and with it. Give it PYTHON=python3.10.
test-oldest: .venv-oldest/core/.dev .venv-oldest/export/.dev
	.venv-oldest/core/bin/python -m pytest -q -n 2 -k "not onnx"
	.venv-oldest/export/bin/python -m pytest -q -n 2 -m "" -k onnx

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

.venv/.package: pyproject.toml setup.py
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable .
	@# mmengine asks for the OpenCV build that needs libGL, which servers often lack.
	$(BIN)/python -c "import cv2" 2>/dev/null || \
		$(BIN)/python -m pip install --quiet --force-reinstall --no-deps opencv-python-headless
	touch $@

.venv/.dev: .venv/.package
	$(BIN)/python -m pip install --quiet --editable ".[dev,export]"
	touch $@

.venv-oldest/core/.dev: FLOORS := /^dependencies/,/^]/
.venv-oldest/export/.dev: FLOORS := /^export/
.venv-oldest/%/.dev: pyproject.toml setup.py
	$(PYTHON) -m venv $(@D)
	sed -n '$(FLOORS)p' pyproject.toml | grep -o '[a-z0-9-]*>=[0-9.]*' | tr '>' '=' > $(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --requirement $(@D)/floors.txt --editable ".[dev]"
	touch $@
