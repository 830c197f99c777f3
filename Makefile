# `make demo` and `make test` need only Python, make and a C compiler.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
KERNEL_SOURCES = $(wildcard cython_ext/*) setup.py pyproject.toml

.PHONY: install demo test lint benchmark clean

install: $(VENV)/.installed

$(VENV)/.installed: $(KERNEL_SOURCES)
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[openmpi,test]'
	touch $@

demo: install
	$(BIN)/gossipml demo -n 4

test: install
	$(BIN)/python -m pytest -n 2 $(PYTEST_FLAGS)

lint: install
	$(BIN)/python -m pip install --quiet import-linter mypy ruff
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: install
	$(BIN)/python -m pip install --quiet --requirement benchmarks/requirements.txt
	for part in kmeans grid estimators learning decomposition files; do $(BIN)/python benchmarks/$$part.py || exit; done

clean:
	rm -rf $(VENV) build dist src/*.egg-info src/gossipml/kernels/*.so
