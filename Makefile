PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-extra lint

demo: .venv/.package
	$(BIN)/python tools/train.py configs/demo/fashion_mnist.py

test: .venv/.dev
	$(BIN)/python -m pytest -q -n 2

# These download pretrained models, and need Chromium on the PATH.
test-extra: .venv/.dev
	$(BIN)/python -m pytest -q -n 2 -m extra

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
