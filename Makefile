# Each target sets up what it needs in .venv.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NATIVE := $(shell find native -name '*.pyx' -o -name '*.pxd' -o -name '*.h')
SANITIZED := build/sanitized

.PHONY: demo test lint sanitize fuzz model emulate packages deb docs bench bench-kernels

demo: $(VENV)/installed
	@state=$$(mktemp -d); STATE_DIRECTORY=$$state $(BIN)/logferry run examples/demo.toml --once; \
	status=$$?; rm -rf $$state; exit $$status

test: $(VENV)/dev-installed
	$(BIN)/pytest -n 4

lint: $(VENV)/dev-installed node_modules/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/stubtest logferry_native --mypy-config-file pyproject.toml --allowlist native/stubtest-allowlist.txt
	npm run --silent lint

# CPython never frees some of its own memory, so leaks are not looked for.
sanitize: $(VENV)/dev-installed
	LOGFERRY_SANITIZE=1 $(BIN)/python setup.py -q build --build-lib $(SANITIZED) --build-temp $(SANITIZED)-objects
	LD_PRELOAD=$$($(CC) -print-file-name=libasan.so) ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc \
	PYTHONPATH=$(SANITIZED) LOGFERRY_SANITIZE=1 HYPOTHESIS_PROFILE=brief \
	$(BIN)/pytest -n 2 --capture=sys tests/native tests/plugins/transforms

# It needs clang and its runtime. With -j2, two targets run at once.
FUZZ_SECONDS ?= 600
FUZZED := build/fuzzed
fuzz: $(addprefix fuzz-,framing kv json csv table regex spl syslog formats grok forward hec http otlp mask reduce spool \
	groups series loki bodies)

fuzz-%: $(FUZZED)/built
	LD_PRELOAD=$$($(BIN)/python -c 'import atheris; print(atheris.path())')/asan_with_fuzzer.so \
	ASAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc PYTHONPATH=$(FUZZED):tests \
	$(BIN)/python tests/fuzz/run.py $* $(FUZZ_SECONDS) build/corpus

$(FUZZED)/built: $(VENV)/dev-installed
	CLANG_BIN=$$(command -v clang) $(BIN)/pip install --quiet atheris
	CC=clang LDSHARED='clang -shared' LOGFERRY_SANITIZE=fuzz \
	$(BIN)/python setup.py -q build --force --build-lib $(FUZZED) --build-temp $(FUZZED)-objects
	touch $@

model: $(VENV)/dev-installed
	MODEL_STEPS=5000000 HYPOTHESIS_PROFILE=long $(BIN)/pytest -n 2 \
	tests/plugins/sources/file/test_decide_model.py tests/agent/engine/delivery/test_retry_model.py \
	tests/end_to_end/test_model.py tests/native

emulate: $(VENV)/dev-installed
	packaging/check-other-architecture $(BIN)/python $(ARGS)

packages: $(VENV)/dev-installed
	packaging/check-installs $(BIN)/python

deb:
	packaging/deb/build

docs: $(VENV)/installed
	$(BIN)/python -m logferry.config.reference > docs/reference.md

bench: $(VENV)/dev-installed
	$(BIN)/python -m compileall -q agent plugins native
	PYTHONPATH=benchmarks:tests $(BIN)/python -m whole_agent $(ARGS)

bench-kernels: $(VENV)/dev-installed
	$(BIN)/pytest benchmarks --benchmark-columns=min,median --benchmark-sort=name

$(VENV)/installed: pyproject.toml setup.py $(NATIVE)
	@echo "Building logferry in $(VENV); this takes two minutes." >&2
	@test -x $(BIN)/pip || $(PYTHON) -m venv $(VENV)
	@$(BIN)/pip install --quiet 'setuptools>=77' 'Cython>=3.1'
	@$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@

$(VENV)/dev-installed: $(VENV)/installed requirements-dev.txt
	@$(BIN)/pip install --quiet --requirement requirements-dev.txt
	@touch $@

node_modules/installed: package.json
	@npm install --silent --no-audit --no-fund
	@touch $@
