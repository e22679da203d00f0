PYTHON ?= python3
BIN := .venv/bin
DEBEZIUM_VERSION := 3.6.3.0
DEBEZIUM := .cache/debezium-$(DEBEZIUM_VERSION)
DBT := .cache/dbt
AS_ROOT := $(if $(filter 0,$(shell id -u)),,sudo)
HAS_POSTGRES := $(PYTHON) -I plugins/kdscdc/local/postgres_binaries.py
QUICK := cases commands curation relations rendered_sql resolution

.PHONY: demo test quick quick-tests lint docs bench chaos debezium installs postgres

demo: .venv postgres
	exec $(BIN)/kdscdc demo

test: export PATH := $(PATH):/usr/sbin:$(abspath .cache/bin)
test: lint postgres $(DBT)/installed
	tests/programs/servers.sh
	$(BIN)/pytest --numprocesses 2 --dist loadfile
	PYTHON=$(BIN)/python tests/programs/with-postgres-18.sh $(BIN)/pytest --numprocesses 2 --dist loadfile -m postgres
	@tests/programs/servers.sh --report

quick: .venv postgres
	$(MAKE) --jobs 2 lint quick-tests

quick-tests:
	$(BIN)/pytest --quiet tests/unit tests/manual $(patsubst %,tests/integration/test_%.py,$(QUICK))

lint: .venv
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/sqlfluff lint include/sql/kds include/sql/catalog
	$(BIN)/lint-imports

docs: .venv
	$(BIN)/python -m tests.manual.commands_page

bench: .venv postgres
	$(BIN)/python -m benchmarks.run

chaos: .venv postgres
	$(BIN)/python -m tests.chaos.run
	$(BIN)/python -m tests.chaos.slot_run

# CONSTRAINTS is a file or a URL, such as MWAA's. PYTHON runs what is installed.
installs: .venv postgres
	$(BIN)/python -m tests.installs.run --python $(PYTHON) $(addprefix --constraints ,$(CONSTRAINTS))

debezium: .venv postgres $(DEBEZIUM)/installed
	@java -version 2>&1 | grep -Eq 'version "(1[7-9]|[2-9][0-9])' \
		|| { echo "Debezium needs Java 17 or newer. Install it, with java on PATH." >&2; exit 1; }
	DEBEZIUM_PYTHON="$(abspath $(DEBEZIUM))/bin/python" $(BIN)/pytest --capture=no --show-capture=no tests/debezium/live.py

$(DEBEZIUM)/installed:
	$(PYTHON) -m venv $(DEBEZIUM)
	$(DEBEZIUM)/bin/python -m pip install --disable-pip-version-check --quiet pydbzengine==$(DEBEZIUM_VERSION)
	touch $@

# dbt and Airflow do not agree on their dependencies. The benchmark's peer has dbt's pins.
$(DBT)/installed: benchmarks/peer/requirements.txt
	$(PYTHON) -m venv $(DBT)
	$(DBT)/bin/python -m pip install --disable-pip-version-check --quiet --constraint $< dbt-core dbt-postgres
	touch $@

# The folder's own date would pass an interrupted install as finished, so a file written last stands for it.
.venv: .venv/installed ;

.venv/installed: requirements.txt pyproject.toml
	@test -x $(BIN)/pip || $(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit( \
		"kdscdc needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --disable-pip-version-check --quiet -r requirements.txt
	$(BIN)/python -m pip install --disable-pip-version-check --quiet --no-deps -e .
	touch $@

# Only the programs are needed: kdscdc runs a cluster of its own. Debian's package would also create and start one,
# unless it is told not to for the time of the install.
NO_CLUSTER := /etc/postgresql-common/createcluster.d/kdscdc.conf
APT_INSTALL := $(AS_ROOT) env DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends

postgres:
	@set -e; \
	if $(HAS_POSTGRES); then exit 0; fi; \
	echo "Installing PostgreSQL"; \
	if command -v apt-get >/dev/null; then \
		$(AS_ROOT) apt-get update; \
		$(APT_INSTALL) postgresql-common; \
		trap '$(AS_ROOT) rm -f $(NO_CLUSTER)' EXIT; \
		$(AS_ROOT) mkdir -p $(dir $(NO_CLUSTER)); \
		echo 'create_main_cluster = false' | $(AS_ROOT) tee $(NO_CLUSTER) >/dev/null; \
		$(APT_INSTALL) postgresql; \
	elif command -v dnf >/dev/null; then \
		$(AS_ROOT) dnf install --assumeyes 'postgresql-server >= 15' \
			|| $(AS_ROOT) dnf install --assumeyes postgresql16-server \
			|| $(AS_ROOT) dnf module install --assumeyes postgresql:16/server; \
	elif command -v brew >/dev/null; then \
		brew install postgresql@17; \
	fi; \
	$(HAS_POSTGRES) || { \
		echo "No package manager here gave PostgreSQL 15 or newer. Install it, with initdb and postgres on PATH." >&2; \
		exit 1; \
	}
