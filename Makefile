# Each target sets up .venv as it needs. PYTHON=... uses a ready interpreter instead, and installs
# nothing. ARGS=... is passed on, as in: make bench ARGS="--family copy --peer torch"

# The newest CuPy extra that the NVIDIA driver can run, or nothing where there is no driver.
DRIVER_CUDA := $(shell nvidia-smi 2>/dev/null | sed -n 's/.*CUDA[A-Z ]* Version: *\([0-9]*\).*/\1/p')
CUDA := $(if $(DRIVER_CUDA),$(if $(filter 12,$(DRIVER_CUDA)),12,13))
ifdef CUDA
BASE_PACKAGES := -e '.[cuda$(CUDA)]'
DEV_PACKAGES := -e '.[dev,cuda$(CUDA)]' 'cuda-bindings==$(CUDA).*'
else
BASE_PACKAGES := -e .
DEV_PACKAGES := -e '.[dev]'
endif

ifeq ($(origin PYTHON),undefined)
PYTHON := .venv/bin/python
BASE := .venv/installed-base$(CUDA)
DEV := .venv/installed-dev$(CUDA)
endif

PYTEST := $(PYTHON) -m pytest -n auto --dist loadgroup
CXX_SOURCES := $(shell find cuda_src perf tests -name '*.cu' -o -name '*.cuh' -o -name '*.cpp' \
	-o -name '*.h' -o -name '*.hpp')

.PHONY: demo test test-deep sanitize bench sweep lint

demo: $(BASE)
	$(PYTHON) -m examples.demo

test: $(DEV)
	$(PYTEST) $(ARGS)

test-deep: $(DEV)
	$(PYTEST) --hypothesis-profile deep $(ARGS)

sanitize: $(DEV)
	$(PYTHON) -m tests.sanitize $(ARGS)

bench: $(DEV)
	$(PYTHON) -m perf.bench $(ARGS)

sweep: $(DEV)
	$(PYTHON) -m perf.sweep $(ARGS)

lint: $(DEV)
	$(PYTHON) -m ruff check .
	$(PYTHON) -m ruff format --check .
	$(dir $(shell command -v $(PYTHON)))clang-format --dry-run --Werror $(CXX_SOURCES)
	$(PYTHON) -m mypy

.venv/bin/python:
	python3 -m venv .venv

.venv/installed-base$(CUDA): setup.cfg | .venv/bin/python
	.venv/bin/python -m pip install --quiet $(BASE_PACKAGES)
	touch $@

.venv/installed-dev$(CUDA): setup.cfg | .venv/bin/python
	.venv/bin/python -m pip install --quiet $(DEV_PACKAGES)
	touch $@
