# Every target sets up .venv first. It needs Python 3.11 or later.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/has-demo
	$(BIN)/python -m scripts.demo

# Most tests wait on servers and daemons, so three workers suit even two cores.
test: .venv/has-dev
	$(BIN)/pytest --numprocesses 3

lint: .venv/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy beeids simulator scripts bench
	$(BIN)/lint-imports

# To measure on logs of your own: make bench LOGS=/var/log/nginx/access.log
bench: .venv/has-dev
	$(BIN)/python -m bench.speed $(LOGS)

# Installs one extra. The demo has its own, since the tests bring in Spark.
.venv/has-%: pyproject.toml
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "beeids needs Python 3.11 or later: try make PYTHON=python3.11" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	touch $@
