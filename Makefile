# Each target sets up its own virtual environment in .venv.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test slow gpu lint wheels

demo: .venv/.installed
	$(BIN)/sagkit train isagwr

# The tests' models are too small to keep two threads busy, so each core gets a process.
test: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m "not slow" --numprocesses auto --maxprocesses 4 --dist worksteal

slow: .venv/.installed
	OMP_NUM_THREADS=1 $(BIN)/pytest -m slow

gpu: .venv/.installed
	$(BIN)/pytest -m gpu
	$(BIN)/python benchmarks/gpu.py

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

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	@# The tests' independent CodeBLEU. It works with a later tree-sitter than it asks for.
	$(BIN)/pip install --quiet --no-deps codebleu==0.7.0
	touch $@
