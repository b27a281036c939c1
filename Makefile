# Every target sets up what it needs in .venv, and rebuilds the extension when the Rust changes.

PYTHON ?= python3
# Processes that run tests at once. With 0, pytest runs them itself.
WORKERS ?= 2
BIN := $(CURDIR)/.venv/bin
DONE := .venv/.done
ACTIONLINT := .venv/actionlint/bin/actionlint
LLAMA := .venv/llama/bin/llama-server
DOTNET := .venv/dotnet/lib/dotnet/dotnet
MONO := .venv/mono/bin/mono
POSTGRES := .venv/postgres/bin/initdb
SMALL_LLM := .venv/smollm2.gguf
RUST := Cargo.toml Cargo.lock $(shell find rust -type d -o -name '*.rs' -o -name Cargo.toml)

export PATH := $(BIN):$(PATH):$(HOME)/.cargo/bin:$(CURDIR)/$(dir $(ACTIONLINT))
export PYO3_PYTHON := $(BIN)/python
# The tests start hundreds of processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

extras = $(DONE)-build $(addprefix $(DONE)-extra-,$1)
groups = $(addprefix $(DONE)-group-,$1)
TOGETHER := $(BIN)/pytest -rs --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder
# A panic's message would otherwise name a folder in the builder's home.
FOR_DIST := CARGO_TARGET_DIR=$(CURDIR)/target/dist \
	RUSTFLAGS="--remap-path-prefix=$${CARGO_HOME:-$$HOME/.cargo}=cargo"

.PHONY: run test test-rust test-python test-heavy test-postgres test-ray test-packages
.PHONY: test-slow test-week test-limits
.PHONY: lint lint-rust lint-python lint-platforms lint-workflows bench chart fuzz dist schema clean
.PHONY: venv build for-test for-heavy for-lint programs llama postgres dotnet debian cargo

# Succeeds if Linux says that the machine, or this container, has less than 2.5 GB to spare.
LACKS_MEMORY := cat /proc/meminfo /sys/fs/cgroup/memory.max 2> /dev/null | awk \
	'/^MemAvailable/ && $$2 < 2500000 || /^[0-9]/ && $$1 < 2500000000 {low = 1} END {exit !low}'

run: build
	$(BIN)/enliven run village
	@echo
	@beings=1000000; if $(LACKS_MEMORY); then beings=100000; \
		echo "A million villagers need about 2 GB, which this machine can't spare."; fi; \
	echo "enliven run village --beings $$beings --seconds 40"; \
	$(BIN)/enliven run village --beings $$beings --seconds 40

test: test-rust test-python

test-rust: | cargo
	cargo test --locked --package enliven-core --package enliven-map --package enliven-recall \
		--package enliven-scene

test-python: for-test
	$(TOGETHER) -m 'not postgres and not slow and not alone'

# What `test` leaves out: tests that restart servers, take seconds each or race the clock.
test-slow: for-test
	$(TOGETHER) -m 'not postgres and slow and not alone'
	$(BIN)/pytest -rs -m 'not postgres and alone'

# Tests with large dependencies: PostgreSQL, the local models, llama.cpp, .NET, Godot, PyInstaller,
# pygame, Schemathesis, a day in a village, the benchmarks' baselines (Numba among them) and, if
# there is a key, the live service.
HEAVY := tests/heavy tests/live benches/test_agreement.py
test-heavy: for-heavy programs test-slow test-postgres test-ray
	$(TOGETHER) -m 'not postgres and not alone' $(HEAVY)
	$(BIN)/pytest -rs -m 'not postgres and alone' $(HEAVY)

# The tests of memory again, with their memoirs in PostgreSQL and fewer random histories.
test-postgres: for-test postgres
	ENLIVEN_SEEDS=$${ENLIVEN_SEEDS:-20} $(TOGETHER) -m postgres

# Zones on a Ray cluster of two nodes, in a network namespace that has only loopback.
test-ray: for-test $(call extras,cluster) postgres
	$(BIN)/python tests/ray_nodes.py $(BIN)/pytest -rs tests/on_ray

# `test-heavy` runs half a game day of the first, and the limits that are quick to reach.
test-week: for-test
	ENLIVEN_DAYS=7 $(BIN)/pytest -s tests/heavy/test_week.py

test-limits: for-test
	ENLIVEN_SLOW_LIMITS=1 $(BIN)/pytest tests/heavy/test_limits.py

# What `make dist` builds, and the last commit, each installed in clean environments.
test-packages: for-test $(call groups,packages) $(POSTGRES) dist
	$(FOR_DIST) $(BIN)/pytest -rs tests/packaging

bench: for-test $(call extras,local cluster freeze) $(call groups,bench) postgres dotnet
	$(BIN)/pytest -rs benches --ignore benches/test_agreement.py --ignore benches/test_cluster.py \
		--benchmark-columns=mean,median,max,rounds; status=$$?; \
	$(BIN)/python tests/ray_nodes.py $(BIN)/pytest -rs benches/test_cluster.py && exit $$status

# Rewrites the body's table and chart in docs/benchmarks.md, and its figures in recorded.json.
chart: for-test $(call groups,bench chart)
	$(BIN)/pytest -rs benches/test_speed.py --write-docs --record

# Each Python target in turn. TARGETS="world records" are the Rust ones, which need cargo-fuzz.
TARGETS ?= $$($(BIN)/python -c 'import fuzz; print(*fuzz.TARGETS)')
FUZZ_SECONDS ?= 600
fuzz: for-test $(call groups,atheris)
	@set -e; targets="$(TARGETS)"; status=0; for target in $$targets; do \
		echo "Fuzzing $$target"; \
		$(BIN)/python -m fuzz $$target --seconds $(FUZZ_SECONDS) || status=1; \
	done; exit $$status

lint: lint-rust lint-python lint-platforms lint-workflows

lint-rust: venv | cargo
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- --deny warnings

lint-python: for-lint
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/ruff check --preview --select unspecified-encoding python examples
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest enliven._core

# Finds a module, function or signal that Windows or macOS lacks.
lint-platforms: for-lint
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin

lint-workflows: $(ACTIONLINT)
	actionlint .github/workflows/*.yml

# The wheel is built from the sdist, whose files are all dated long ago: cargo would see no change.
dist: venv | cargo
	rm -rf dist
	$(FOR_DIST) cargo clean --quiet --release \
		-p enliven-core -p enliven-map -p enliven-recall -p enliven-scene -p enliven-bindings
	$(FOR_DIST) $(BIN)/maturin build --release --sdist --out dist

schema: build
	$(BIN)/python -c 'from enliven._vessel.schema import schema_text; print(schema_text(), end="")' \
		> python/enliven/vessel.schema.json

# Set-up. Only one pip may run at a time, and `programs` uses none.

venv: $(DONE)-venv

build: $(DONE)-build

for-test: $(call extras,server) $(call groups,test)

for-heavy: for-test $(call extras,local cluster postgres freeze)
for-heavy: $(call groups,bench browser examples fuzz) $(SMALL_LLM)

for-lint: $(call extras,server local cluster postgres freeze) $(call groups,examples lint)

programs: $(POSTGRES) $(LLAMA) dotnet debian

dotnet: $(DOTNET) $(MONO)

llama: $(LLAMA) $(SMALL_LLM)

postgres: $(call extras,postgres) $(POSTGRES)

cargo:
	@command -v cargo > /dev/null \
		|| { echo "enliven needs Rust 1.89 or later: see https://rustup.rs" >&2; exit 1; }

# The system's own browser drives the viewer's tests: Playwright downloads none. Godot draws with
# Mesa's software renderer, on a virtual screen.
PACKAGES := chromium godot3 xvfb libgl1-mesa-dri libglx-mesa0 binutils
debian:
	@(for it in chromium godot3 Xvfb objdump; do command -v $$it > /dev/null || exit 1; done) \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq \
			&& apt-get install -qqy --no-install-recommends $(PACKAGES); } \
		|| { echo "the heavy tests need: sudo apt-get install $(PACKAGES)" >&2; exit 1; }

clean:
	rm -rf .venv target dist python/enliven/_core.*.so python/enliven/NOTICE-*

$(DONE)-venv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' \
		|| { echo "enliven needs Python 3.11 or later: try make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv --clear .venv
	$(BIN)/pip install --quiet 'pip>=25.1' 'maturin>=1.17,<2'
	@touch $@

$(DONE)-build: $(DONE)-venv pyproject.toml $(RUST) | cargo
	$(BIN)/pip install --quiet --no-build-isolation --editable .
	@touch $@

# Given `.[extra]`, pip would run the build again.
NEEDS := import sys, tomllib; it = tomllib.load(sys.stdin.buffer)["project"]; \
	print(*it["dependencies"], *it["optional-dependencies"][sys.argv[1]], sep="\n")
$(DONE)-extra-%: $(DONE)-venv pyproject.toml
	$(BIN)/python -c '$(NEEDS)' $* < pyproject.toml > $@.txt
	$(BIN)/pip install --quiet --requirement $@.txt
	@touch $@

$(DONE)-group-%: $(DONE)-venv pyproject.toml
	$(BIN)/pip install --quiet --group $*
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

# Given a program, a folder in .venv and packages: fetches those unless the program is on the PATH.
define from_conda_forge
@if command -v $1 > /dev/null; then \
	echo "Using $$(command -v $1)"; \
elif command -v micromamba > /dev/null; then \
	micromamba create -y -p $(CURDIR)/.venv/$2 -c conda-forge --override-channels --quiet $3; \
else \
	echo "this needs $1: install it, or micromamba to fetch it" >&2; \
	exit 1; \
fi
endef

# The version is pinned because a small model's replies change with the server's arithmetic.
$(LLAMA): | $(DONE)-venv
	$(call from_conda_forge,llama-server,llama,'llama.cpp=9222=cpu*')

$(DOTNET): | $(DONE)-venv
	$(call from_conda_forge,dotnet,dotnet,dotnet-sdk=10)

# Unity's editor runs C# on Mono.
$(MONO): | $(DONE)-venv
	$(call from_conda_forge,mono,mono,mono=6.12)

$(SMALL_LLM): tests/heavy/small_llm.py | $(call extras,local) $(call groups,llama)
	$(BIN)/python $< $@

# With shellcheck on the PATH, it checks the workflow's scripts too.
$(ACTIONLINT): | $(DONE)-venv
	$(call from_conda_forge,actionlint,actionlint,actionlint shellcheck)
