# Every target sets up what it needs in .venv, and rebuilds the extension when the Rust changes.

PYTHON ?= python3
BIN := $(CURDIR)/.venv/bin
DONE := .venv/.done
LLAMA := .venv/llama/bin/llama-server
POSTGRES := .venv/postgres/bin/initdb
SMALL_LLM := .venv/smollm2.gguf
RUST := Cargo.toml Cargo.lock $(shell find rust -type d -o -name '*.rs' -o -name Cargo.toml)

export PATH := $(BIN):$(PATH):$(HOME)/.cargo/bin
export PYO3_PYTHON := $(BIN)/python

.PHONY: run test test-heavy test-postgres test-ray test-day lint bench build llama postgres chromium schema clean

run: build
	$(BIN)/enliven run village
	@echo
	$(BIN)/enliven run crowd --beings 1000000

test: $(DONE)-server $(DONE)-group-test
	cargo test --locked --package enliven-core --package enliven-recall
	$(BIN)/pytest

# Tests with large dependencies: PostgreSQL, the local models, llama.cpp, pygame, Schemathesis, two
# hours in a village, the benchmarks' baselines (Numba among them) and, if there is a key, the live
# service.
test-heavy: test-postgres test-ray
test-heavy: $(DONE)-server $(DONE)-group-fuzz $(DONE)-group-browser chromium
test-heavy: $(DONE)-local $(DONE)-group-examples $(DONE)-group-test $(DONE)-group-bench llama
	$(BIN)/pytest -rs tests/heavy tests/live benches/test_agreement.py

# The tests of memory again, with their memoirs in PostgreSQL and fewer random histories.
test-postgres: $(DONE)-server $(DONE)-group-test postgres
	ENLIVEN_SEEDS=$${ENLIVEN_SEEDS:-20} $(BIN)/pytest -rs -m postgres

# Zones on a Ray cluster of two nodes, in a network namespace that has only loopback.
test-ray: $(DONE)-server $(DONE)-cluster $(DONE)-group-test postgres
	$(BIN)/python tests/ray_nodes.py $(BIN)/pytest -rs tests/on_ray

test-day: $(DONE)-local $(DONE)-group-test
	ENLIVEN_HOURS=24 $(BIN)/pytest tests/heavy/test_village_day.py

bench: $(DONE)-server $(DONE)-local $(DONE)-cluster $(DONE)-group-test $(DONE)-group-bench postgres
	$(BIN)/pytest -rs benches --ignore benches/test_agreement.py --ignore benches/test_cluster.py \
		--benchmark-columns=mean,median,max,rounds
	$(BIN)/python tests/ray_nodes.py $(BIN)/pytest -rs benches/test_cluster.py

lint: $(DONE)-server $(DONE)-postgres $(DONE)-local $(DONE)-cluster $(DONE)-group-examples $(DONE)-group-lint
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest enliven._core

schema: build
	$(BIN)/python -m enliven._vessel.schema > python/enliven/vessel.schema.json

build: $(DONE)-build

llama: $(LLAMA) $(SMALL_LLM)

postgres: $(DONE)-postgres $(POSTGRES)

# The system's own browser drives the viewer's tests: Playwright downloads none.
chromium:
	@command -v chromium > /dev/null \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -qqy chromium; } \
		|| { echo "the heavy tests need chromium on the PATH: sudo apt-get install chromium" >&2; exit 1; }

clean:
	rm -rf .venv target python/enliven/_core.*.so

$(DONE)-venv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "enliven needs Python 3.11 or later: try make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet 'pip>=25.1' 'maturin>=1.12,<2'
	@touch $@

$(DONE)-build: $(DONE)-venv pyproject.toml $(RUST)
	@command -v cargo > /dev/null \
		|| { echo "enliven needs Rust 1.89 or later: see https://rustup.rs" >&2; exit 1; }
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@

$(DONE)-server: $(DONE)-build
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[server]'
	@touch $@

$(DONE)-local: $(DONE)-build
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[local]'
	@touch $@

$(DONE)-cluster: $(DONE)-build
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[cluster]'
	@touch $@

$(DONE)-postgres: $(DONE)-build
	$(BIN)/pip install --quiet --no-build-isolation --editable '.[postgres]'
	@touch $@

# The tests start a server of their own from it. For root that runs as nobody, who may not be able
# to reach the checkout, so it is installed outside and linked.
$(POSTGRES): | $(DONE)-venv
	@if [ -x "$$(pg_config --bindir 2> /dev/null)/initdb" ] \
		&& [ -f "$$(pg_config --sharedir)/extension/vector.control" ]; then \
		echo "Using $$(pg_config --bindir)"; \
	elif command -v micromamba > /dev/null; then \
		set -e; rm -rf .venv/postgres; place=$(CURDIR)/.venv; \
		if [ "$$(id -u)" = 0 ]; then \
			place=$$(mktemp -d /tmp/enliven-tools.XXXXXX); chmod 755 $$place; \
			ln -s $$place/postgres .venv/postgres; \
		fi; \
		micromamba create -y -p $$place/postgres -c conda-forge --override-channels --quiet \
			postgresql pgvector; \
	else \
		echo "the heavy tests need PostgreSQL and pgvector: install them, or micromamba to fetch them" >&2; \
		exit 1; \
	fi

# The version is pinned because a small model's replies change with the server's arithmetic.
$(LLAMA): | $(DONE)-venv
	@if command -v llama-server > /dev/null; then \
		echo "Using $$(command -v llama-server)"; \
	elif command -v micromamba > /dev/null; then \
		micromamba create -y -p $(CURDIR)/.venv/llama -c conda-forge --override-channels --quiet \
			'llama.cpp=9222=cpu*'; \
	else \
		echo "the heavy tests need llama-server: install llama.cpp, or micromamba to fetch it" >&2; \
		exit 1; \
	fi

$(SMALL_LLM): tests/heavy/small_llm.py | $(DONE)-local $(DONE)-group-llama
	$(BIN)/python $< $@

$(DONE)-group-%: $(DONE)-venv pyproject.toml
	$(BIN)/pip install --quiet --group $*
	@touch $@
