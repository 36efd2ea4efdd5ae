PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/ready
PYTEST := $(BIN)/python -m pytest -n auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

.PHONY: demo check test lint matrix peers clean

demo: $(READY)  ## Export ResNet-18 for the three targets. PHOTOS=FOLDER calibrates on your own.
	$(BIN)/python examples/demo.py $(if $(PHOTOS),--calib "$(PHOTOS)")

check: lint  ## The quick loop.
	$(PYTEST) -m "not slow" $(ARGS)

test: $(READY)  ## ARGS goes to pytest.
	$(PYTEST) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

matrix: $(READY)  ## Export every model for every target, and write docs/matrix.md.
	.ci/boards
	$(BIN)/python benchmarks/matrix.py $(ARGS)

peers: .tools/peers/nncf/ready .tools/peers/litert/ready  ## What benchmarks/ compares us with.

.tools/peers/%/ready: benchmarks/requirements/%.txt
	$(PYTHON) -m venv --clear $(@D)
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --requirement $<
	$(@D)/bin/python -m pip install --quiet --disable-pip-version-check --no-deps timm --editable .
	touch $@

clean:
	rm -rf $(VENV) .tools build demo

$(READY): pyproject.toml native/CMakeLists.txt $(wildcard native/include/* native/src/* native/model/* native/python/*)
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@
