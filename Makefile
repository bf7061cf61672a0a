# Each target installs what it needs under .venvs/, and nothing outside it.
PYTHON ?= python3
UV := .venvs/tools/bin/uv
LATEST := .venvs/latest
# Airflow's constraints files, named airflow-VERSION.txt, are for Python 3.12.
PYTHON312 ?= $(firstword $(wildcard $(HOME)/.pyenv/versions/3.12*/bin/python) 3.12)
AIRFLOW_CONSTRAINTS ?= ../shared/data/constraints
AIRFLOWS := $(addprefix airflow-,2.10.5 2.11.2 3.0.6 3.2.1 3.4.1)
OLDEST := .venvs/oldest
# dagster-dbt holds sqlglot back, so dbt has an environment of its own.
DBT := .venvs/dbt
ODIBI := .venvs/odibi
SPARK := .venvs/spark
MYSQL := .venvs/mysql
SOURCES := src airflow_plugin dagster_integration
EXTRAS := delta,mysql,openlineage,otel,postgres,web,xlsx
BENCHMARKS := $(patsubst benchmarks/bench_%.py,%,$(sort $(wildcard benchmarks/bench_*.py)))
PYTEST := -m pytest --numprocesses 2 --dist loadgroup
# It has no Airflow, and its sqlglot cannot parse FOR JSON, which the check of our T-SQL needs.
NOT_ON_OLDEST := $(addprefix --ignore=tests/acceptance/,airflow drill test_demo.py) \
	-k 'not test_every_migration_and_statement_is_tsql'

.PHONY: demo test test-slow test-dbt test-all test-sqlalchemy-2.0 test-release lint bench bytecode mysql
# Otherwise make would delete the marks of the environments that a pattern rule installed.
.PRECIOUS: .venvs/airflow-%/installed

demo: $(DBT)/installed
	$(DBT)/bin/python -m compileall -q $(SOURCES)
	$(DBT)/bin/python -m demo

test: bytecode
	$(LATEST)/bin/python $(PYTEST) -m "not slow and not matrix"

test-slow: bytecode test-dbt
	$(LATEST)/bin/python $(PYTEST) -m "slow and not matrix"

test-dbt: bytecode $(DBT)/installed
	$(DBT)/bin/python $(PYTEST) tests/dbt

test-all: test-dbt $(addprefix test-on-,latest oldest $(AIRFLOWS) spark)

test-on-%: bytecode mysql .venvs/%/installed
	.venvs/$*/bin/python $(PYTEST) $(TESTS)

test-on-oldest: TESTS = $(NOT_ON_OLDEST)
test-on-airflow-%: TESTS = tests/acceptance/airflow
# These two Airflows hold SQLAlchemy at 1.4 and 2.0.
test-on-airflow-2.11.2: TESTS =
test-on-airflow-3.2.1: test-sqlalchemy-2.0
test-on-spark: TESTS = tests/integration/lake/test_spark.py

test-sqlalchemy-2.0: bytecode .venvs/airflow-3.2.1/installed
	.venvs/airflow-3.2.1/bin/python $(PYTEST) tests/integration -m "not matrix"

test-release: $(LATEST)/installed
	AIRFLOW_CONSTRAINTS=$(abspath $(AIRFLOW_CONSTRAINTS)) $(LATEST)/bin/python -m pytest tests/release

lint: $(LATEST)/installed
	$(LATEST)/bin/ruff check .
	$(LATEST)/bin/ruff format --check .
	$(LATEST)/bin/mypy
	$(LATEST)/bin/lint-imports

bench: $(BENCHMARKS:%=bench-%)

bench-%: bytecode
	$(LATEST)/bin/python -m benchmarks.bench_$*

bench-dbt: $(DBT)/installed
bench-odibi: $(ODIBI)/installed

# An editable install compiles nothing, so under PYTHONDONTWRITEBYTECODE every process would do it again.
bytecode: $(LATEST)/installed
	$(LATEST)/bin/python -m compileall -q $(SOURCES)

# Debian has no MySQL. Without micromamba, the tests look for a mysqld on the path, or skip that engine.
mysql: $(if $(shell command -v micromamba),$(MYSQL)/bin/mysqld)

$(MYSQL)/bin/mysqld:
	micromamba create --yes --quiet --root-prefix $(abspath .venvs/conda) --prefix $(abspath $(MYSQL)) \
		--override-channels --channel conda-forge 'mysql-server=8.4'

$(UV):
	$(PYTHON) -m venv .venvs/tools
	.venvs/tools/bin/pip install --quiet uv

$(LATEST)/installed: pyproject.toml constraints/latest.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(LATEST)
	$(UV) pip install --quiet --python $(LATEST) --compile-bytecode --constraints constraints/latest.txt \
		--editable '.[$(EXTRAS),airflow,dagster,mssql]' \
		--group test --group lint --group airflow-test --group dagster-test
	touch $@

$(DBT)/installed: pyproject.toml constraints/latest.txt constraints/dbt.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(DBT)
	$(UV) pip install --quiet --python $(DBT) --compile-bytecode \
		--constraints constraints/latest.txt --constraints constraints/dbt.txt \
		--editable '.[$(EXTRAS),airflow,dagster]' \
		--group test --group airflow-test --group dagster-test --group dbt-test
	touch $@

.venvs/airflow-%/installed: PINS = $(wildcard $(AIRFLOW_CONSTRAINTS)/airflow-$*.txt)
.venvs/airflow-%/installed: FALLBACK = $(if $(filter 2.%,$*),constraints/airflow-2.txt,$(wildcard constraints/airflow-$*.txt))
.venvs/airflow-%/installed: pyproject.toml $(wildcard constraints/airflow-*.txt) | $(UV)
	$(if $(PINS),,$(warning $(AIRFLOW_CONSTRAINTS) has no airflow-$*.txt: Airflow $* is tested without its constraints))
	$(UV) venv --quiet --allow-existing --python $(PYTHON312) $(@D)
	$(UV) pip install --quiet --python $(@D) --compile-bytecode $(addprefix --constraints ,$(or $(PINS),$(FALLBACK))) \
		--editable '.[$(EXTRAS),airflow]' 'apache-airflow==$*' --group test --group airflow-test
	touch $@

$(OLDEST)/installed: pyproject.toml constraints/oldest.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(OLDEST)
	$(UV) pip install --quiet --python $(OLDEST) --compile-bytecode --constraints constraints/oldest.txt \
		--editable '.[$(EXTRAS),dagster,mssql]' --group test --group dagster-test
	touch $@

$(SPARK)/installed: pyproject.toml constraints/spark.txt | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(SPARK)
	$(UV) pip install --quiet --python $(SPARK) --constraints constraints/spark.txt \
		--editable '.[delta,mysql,postgres,spark]' --group test pysail
	touch $@

$(ODIBI)/installed: | $(UV)
	$(UV) venv --quiet --allow-existing --python $(PYTHON) $(ODIBI)
	$(UV) pip install --quiet --python $(ODIBI) 'odibi==3.15.*'
	touch $@
