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
DEV_PACKAGES := -e '.[dev]' cupy-cuda13x
endif

ifeq ($(origin PYTHON),undefined)
PYTHON := .venv/bin/python
BASE := .venv/installed-base$(CUDA)
DEV := .venv/installed-dev$(CUDA)
endif

PYTEST := $(PYTHON) -m pytest -n auto --dist loadgroup
CXX_SOURCES := $(shell find cuda_src perf tests -name '*.cu' -o -name '*.cuh' -o -name '*.cpp' \
	-o -name '*.h' -o -name '*.hpp')

.PHONY: demo test test-accelerator test-deep test-cupy sanitize bench sweep lint

demo: $(BASE)
	$(PYTHON) -m examples.demo

test: $(DEV)
	$(PYTEST) $(ARGS)
ifndef CUDA
ifndef ARGS
	$(MAKE) test-accelerator
endif
endif

# Without a GPU these need a run of their own: on the real CuPy, with only CUDA emulated.
test-accelerator: $(DEV)
	$(if $(CUDA),,CUPYOPS_TEST_REAL_CUPY=1) $(PYTEST) tests/accelerator $(ARGS)

test-deep: $(DEV)
	$(PYTEST) --hypothesis-profile deep $(ARGS)

test-cupy: $(DEV)
	$(PYTHON) -m tests.upstream $(ARGS)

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
