PYTHON ?= python3
BACKBONE ?= sentence-transformers/all-MiniLM-L6-v2
BIN := .venv/bin
INSTALLED := .venv/installed

# OpenBLAS's threads spin while they wait, which is very slow when every core runs a test.
PYTEST := OPENBLAS_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo check test lint docs install

demo: $(INSTALLED)
	$(BIN)/cnntrans train examples/tickets_train.csv --out demo/model --backbone $(BACKBONE)
	$(BIN)/cnntrans evaluate demo/model examples/tickets_test.csv
	$(BIN)/cnntrans export demo/model demo/serving
	$(BIN)/python examples/classify_with_export.py demo/serving \
		"You billed my card two times in May" \
		"Where has my parcel got to?" \
		"The app closes as soon as I open it" 2> demo/tensorflow.log \
		|| (cat demo/tensorflow.log; false)

check: lint
	$(PYTEST) -m "not slow"

test: $(INSTALLED) tests/node/node_modules
	$(PYTEST)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(INSTALLED)
	$(BIN)/mkdocs build

install: $(INSTALLED)

# Without npm, the tests in Node.js and in a browser are skipped.
tests/node/node_modules: tests/node/package.json
	if command -v npm; then cd tests/node && npm install --silent --ignore-scripts --no-package-lock && touch node_modules; fi

# uv is several times as fast, but does not read pip's settings for a mirror.
$(INSTALLED): setup.cfg pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --editable '.[dev]' \
		|| $(BIN)/pip install --quiet --editable '.[dev]'
	touch $@
