PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# A file's tests stay in one process, where they share their trained shops and servers.
# There is one process more than cores, since many tests wait for a browser or a server.
PROCESSES ?= $(shell echo $$(( $$(getconf _NPROCESSORS_ONLN) + 1 )))
PYTEST := $(BIN)/python -m pytest --numprocesses $(PROCESSES) --maxprocesses 8 --dist loadfile --no-loadscope-reorder

.PHONY: install demo kernels test test-lowest quick lint format docs

install: $(VENV)/.installed

# Trains on a made-up shop and serves its storefront. With no terminal to stop it from, it only prints lists.
demo: $(VENV)/.installed
	@if [ -t 0 ] && [ -t 1 ]; then $(BIN)/endcap demo; else \
		$(BIN)/endcap demo --no-serve && echo "To browse this shop, run: $(BIN)/endcap demo"; fi

kernels: $(VENV)/.installed-dev
	$(BIN)/python -c 'from endcap.compute.precompile import compile_listed; compile_listed()'

test: kernels
	$(PYTEST) $(PYTEST_ARGS)

# Where the libraries are met: a default training, a server, files, both databases, Redis and a store.
INSTALL_TESTS := tests/test_installs.py tests/readers/test_containers.py tests/store/test_store.py \
	tests/service/test_access.py tests/shop/test_publishing.py tests/platforms/test_woocommerce.py

# Installed from a wheel, with the lowest versions that pyproject.toml allows. They need the oldest Python.
test-lowest: $(VENV)/.installed-dev
	$(BIN)/uv venv --quiet --clear --no-python-downloads --python $(PYTHON) .venv-$@
	$(BIN)/uv pip install --quiet --python .venv-$@ --resolution lowest-direct -r pyproject.toml --extra postgres --extra redis
	$(BIN)/uv pip freeze --quiet --python .venv-$@ > .venv-$@/resolved.txt
	$(BIN)/uv pip install --quiet --python .venv-$@ --constraints .venv-$@/resolved.txt --reinstall-package endcap . \
		graphql-core hypothesis pandas pytest time-machine xlsxwriter
	.venv-$@/bin/python -m pytest --quiet -p no:cacheprovider $(INSTALL_TESTS) $(PYTEST_ARGS)

quick: kernels
	$(PYTEST) -m "not slow" $(PYTEST_ARGS)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-dev
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

docs: $(VENV)/.installed
	$(BIN)/python docs/make_python_reference.py

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@ $(VENV)/.installed
