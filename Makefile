# Every target sets up .venv first. It needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test lint bench

demo: $(READY)
	$(BIN)/python -m scripts.demo

# Most tests wait on servers and daemons, so three workers suit even two cores.
test: $(READY)
	$(BIN)/pytest --numprocesses 3

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy beeids simulator scripts bench
	$(BIN)/lint-imports

# To measure on logs of your own: make bench LOGS=/var/log/nginx/access.log
bench: $(READY)
	$(BIN)/python -m bench.speed $(LOGS)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "beeids needs Python 3.11 or later: try make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[dev]'
	touch $@
