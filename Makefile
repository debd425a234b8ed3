# Each target sets up its own virtual environment, which for most is .venv.
PYTHON ?= python3
BIN := .venv/bin
# For `make offline-kit`: the packages and the Python that the GPU host has.
HOST ?= .ci/host.txt
HOST_PYTHON ?= 3.12
# For `make gpu`. With a kit, it runs on the host's own packages.
RESULTS ?= gpu-results
GPU_VENV := $(if $(wildcard kit/requirements.txt),.venv-kit,.venv)
# The tests' models are too small to keep two threads busy, so each core gets a process.
PARALLEL := --numprocesses auto --maxprocesses 4 --dist worksteal --durations 10
# pip compiles nothing, since most modules are never imported. Those that are must be compiled only once.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test slow floors offline-kit gpu lint wheels

demo: .venv/.installed
	$(BIN)/sagkit train selftrain

test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" $(PARALLEL)

slow: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow $(PARALLEL)

floors: .venv-floors/.installed
	OMP_NUM_THREADS=1 .venv-floors/bin/pytest $(PARALLEL)

offline-kit:
	$(PYTHON) .ci/offline_kit.py $(HOST) $(HOST_PYTHON) kit

gpu: $(GPU_VENV)/.installed
	$(GPU_VENV)/bin/python benchmarks/gpu.py --output $(RESULTS) $(GPU_OPTIONS)

# mypy and import-linter do not follow setuptools' package-dir mapping, so they check an installed tree.
lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	rm -rf build
	$(BIN)/pip install --quiet --no-deps --no-compile --target build/installed .
	cd build/installed && ../../$(BIN)/mypy --config-file ../../pyproject.toml --cache-dir ../../.mypy_cache -p sagkit
	cd build/installed && ../../$(BIN)/lint-imports --no-cache ../../pyproject.toml
	rm -rf build

wheels: .venv/.installed
	$(BIN)/python .ci/wheels.py

.venv/.installed: constraints.txt
.venv-floors/.installed: floors.txt
.venv/.installed .venv-floors/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --no-compile --constraint $(filter %.txt,$^) --editable ".[dev]"
	@# The tests' independent CodeBLEU. It works with a later tree-sitter than it asks for.
	$(@D)/bin/pip install --quiet --no-deps codebleu==0.7.0
	touch $@

# It sees the host's packages and leaves them alone. --system-site-packages would miss those of a virtual environment.
.venv-kit/.installed: kit/requirements.txt pyproject.toml
	$(PYTHON) -m venv --clear --without-pip $(@D)
	$(PYTHON) -c 'import sys; print(*filter(None, sys.path), sep="\n")' > "$$(echo $(@D)/lib/python*/site-packages)/host.pth"
	$(@D)/bin/python -m pip install --quiet --no-index --find-links kit --requirement kit/requirements.txt
	$(@D)/bin/python -m pip install --quiet --no-index --no-deps --no-build-isolation --editable .
	touch $@
