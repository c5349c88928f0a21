PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
MINI := build/coding/bin/mini
WITH_MINI := PATH="$(CURDIR)/$(BIN):$(CURDIR)/build/coding/bin:$$PATH"

.PHONY: demo coding test test-kills test-inspect test-coding test-containers test-lowest test-newest lint format pictures bench clean compiled

demo: compiled
	$(BIN)/passgrid demo

coding: compiled $(MINI)
	$(WITH_MINI) $(BIN)/python examples/coding/demo.py

test: compiled
	$(BIN)/pytest -q -n 4 --dist worksteal

test-kills: compiled
	KILLS=200 $(BIN)/pytest -q -k random_moments

# Watches a real Inspect run, which needs an environment of its own.
test-inspect: $(INSTALLED)
	$(PYTHON) -m venv build/inspect
	build/inspect/bin/pip install -q inspect-ai openai
	INSPECT=$(CURDIR)/build/inspect/bin/inspect $(BIN)/pytest -q -k real_inspect

# Runs examples/coding twenty times, or CAMPAIGNS times, and then interrupts it at several moments.
test-coding: compiled $(MINI)
	$(WITH_MINI) $(BIN)/pytest -v tests/check_coding.py

# Runs --image and the real Harbor on rootless podman. IMAGE needs bash, git and python3.
IMAGE ?= docker.io/library/python:3.12
HARBOR_PYTHON ?= python3.12
test-containers: compiled
	command -v harbor || { $(HARBOR_PYTHON) -m venv build/harbor && \
		build/harbor/bin/pip install -q 'harbor>=0.26' podman-compose; }
	PATH="$$PATH:$(CURDIR)/build/harbor/bin" TEST_IMAGE=$(IMAGE) \
		$(BIN)/pytest -v tests/core/running/sandbox tests/check_harbor.py

# Runs the tests on the lowest versions that pyproject.toml allows.
test-lowest:
	$(PYTHON) -m venv build/lowest
	sed -n '/^dependencies/,/^]/s/^ *"\(.*\)>=\([0-9.]*\)\(,<[0-9]*\)\?\(.*\)",/\1==\2\4/p' \
		pyproject.toml > build/lowest/pins.txt
	echo pyarrow==16 >> build/lowest/pins.txt
	build/lowest/bin/pip install -q -e '.[dev]' -c build/lowest/pins.txt
	build/lowest/bin/pytest -q -n 4 --dist worksteal

# Runs the tests on Python 3.14, where annotations are evaluated late.
NEWEST_PYTHON ?= python3.14
test-newest:
	@command -v $(NEWEST_PYTHON) >/dev/null || \
		{ echo 'There is no $(NEWEST_PYTHON). Name one: make test-newest NEWEST_PYTHON=PATH'; exit 1; }
	$(NEWEST_PYTHON) -m venv build/newest
	build/newest/bin/pip install -q -e '.[dev]'
	build/newest/bin/python -m compileall -q cli core tui src
	build/newest/bin/pytest -q -n 4 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	PYTHONPATH=src $(BIN)/lint-imports

format: $(INSTALLED)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

pictures: $(INSTALLED)
	$(BIN)/python docs/make_pictures.py

bench: compiled
	for script in benchmarks/bench_*.py; do $(BIN)/python $$script || exit 1; done

# As pip does for an installed package. Where Python may not write bytecode, every start would pay.
compiled: $(INSTALLED)
	@$(BIN)/python -m compileall -q cli core tui src

clean:
	rm -rf .venv build dist

$(INSTALLED): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo 'passgrid needs Python 3.11 or later. Name one: make PYTHON=python3.12'; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	touch $@

$(MINI):
	$(PYTHON) -m venv build/coding
	build/coding/bin/pip install -q 'mini-swe-agent>=2.4,<3'
