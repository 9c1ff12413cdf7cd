# `make demo` and `make test` install what they need into .venv.
PYTHON ?= python3
# The version that CI runs. For another build: make test TORCH='torch --index-url …'
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: install demo test quick lint test-releases

install: .venv/.installed

.venv/.installed: pyproject.toml
	@$(PYTHON) -c 'import sys; (3, 10) <= sys.version_info[:2] <= (3, 12) or sys.exit("verl needs Python 3.10 to 3.12. Try: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --upgrade pip
	$(BIN)/python -m pip show --quiet torch 2>/dev/null || $(BIN)/python -m pip install --quiet $(TORCH)
	$(BIN)/python -m pip install --quiet -e '.[train,dev]'
	touch $@

demo: install
	$(BIN)/python demo/run.py

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/shellcheck -x .ci/run $$(find recipes data_tools patches -name '*.sh')

test: lint
	$(BIN)/python -m pytest --durations=15

quick: install
	$(BIN)/python -m pytest -m 'not slow'

# The targets below are outside `make test`. Each installs what it needs under .tools.
PIP = $(@D)/bin/python -m pip install --quiet

# Stands for an image of verl 0.7 or 0.8, which have the same requirements.
.tools/verl-old/pins.txt:
	$(PYTHON) -m venv --clear $(@D)
	$(PIP) --upgrade pip
	$(PIP) $(TORCH)
	$(PIP) verl==0.7.1 'transformers<5'
	$(@D)/bin/python -m pip freeze > $@

test-releases: install .tools/verl-old/pins.txt
	$(BIN)/python -m pytest tests/optional/test_releases.py
