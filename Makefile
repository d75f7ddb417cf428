# Needs only Python 3.11 or later and make. uv is installed into .tools/ unless it is on the PATH.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
RUN := $(UV) run --no-sync
PYTEST = pytest --numprocesses auto --dist loadgroup $(ARGS)
# As a wheel would be, also where PYTHONDONTWRITEBYTECODE is set.
COMPILE := $(RUN) python -m compileall -q glassmind_platform assets checks

.PHONY: test-harnesses install demo test test-quick test-core test-oldest test-newest lint types format bench

install: $(UV)
	$(UV) sync --frozen --all-extras --compile-bytecode --quiet
	$(COMPILE)

demo: $(UV)
	$(UV) sync --frozen --no-dev --inexact --compile-bytecode --quiet
	$(COMPILE)
	.venv/bin/glassmind demo

test: install
	$(RUN) $(PYTEST)

test-quick: install
	$(RUN) $(PYTEST) tests/proof tests/receipts tests/recorder tests/turns tests/config tests/judging/test_rules.py

# Installed from a copy, so that every process that a test starts lacks the extensions too.
test-core: $(UV)
	rm -rf build/core
	mkdir -p build/core
	git ls-files | grep -v '/extensions/' | tar -cf - -T - | tar -xf - -C build/core
	cd build/core && $(abspath $(UV)) sync --frozen --all-extras --compile-bytecode --quiet
	cd build/core && .venv/bin/$(PYTEST)

# The lowest versions that pyproject.toml allows and that have wheels, on the oldest Python and on the newest.
test-oldest: test-oldest-on-3.11 test-oldest-on-3.13

test-oldest-on-%: $(UV)
	$(UV) venv --quiet --clear --python $* .tools/oldest-$*
	$(UV) pip install --quiet --compile-bytecode --python .tools/oldest-$* --resolution lowest-direct \
		--only-binary :all: --editable '.[agent,dask]' --group dev
	.tools/oldest-$*/bin/$(PYTEST)

# The newest Python with the locked versions.
test-newest: $(UV)
	UV_PROJECT_ENVIRONMENT=.tools/newest $(UV) sync --frozen --all-extras --compile-bytecode --quiet --python 3.13
	.tools/newest/bin/$(PYTEST)

# Real output of other tools' current releases. Needs Node.js 22.22 or later, and Linux's unshare.
HARNESSES ?= .tools/harnesses
test-harnesses: install
	for tool in inspect-ai lm-eval deepeval; do \
		$(UV) venv --quiet --allow-existing $(HARNESSES)/$$tool && \
		$(UV) pip install --quiet --upgrade --python $(HARNESSES)/$$tool $$tool || exit 1; done
	npm install --silent --ignore-scripts --no-audit --no-fund --prefix $(HARNESSES)/promptfoo promptfoo@latest
	GLASSMIND_TEST_HARNESSES=$(abspath $(HARNESSES)) $(RUN) pytest \
		tests/importers/harnesses/compare.py tests/importers/test_real_harnesses.py $(ARGS)

bench: install
	$(RUN) python benchmarks/run.py $(ARGS)

lint: types
	$(RUN) ruff check .
	$(RUN) ruff format --check .

# mypy and import-linter name a module by its path, so they get a copy that is laid out as a wheel is.
types: install
	rm -rf build/types
	mkdir -p build/types
	cp -pR pyproject.toml glassmind_platform build/types
	cp -pR assets checks build/types/glassmind_platform
	cd build/types && ../../.venv/bin/mypy --cache-dir ../../.mypy_cache
	cd build/types && ../../.venv/bin/lint-imports --no-cache

format: install
	$(RUN) ruff check --fix .
	$(RUN) ruff format .

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet uv
