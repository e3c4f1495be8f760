# The one that .ci/run installs is optimised, as the images' is. One from pyenv is a fifth slower.
PYTHON ?= $(or $(wildcard .services/python/bin/python3),python3)
FUZZ_SECONDS ?= 120
# Twice the cores of a small machine, since many tests wait for a service.
WORKERS ?= 4
BIN := .venv/bin
INSTALLED := .venv/.installed
QUIX := .services/quix/.installed
OLDEST_CLICKHOUSE := .services/oldest-clickhouse/.installed
IN_PARALLEL := $(BIN)/pytest --dist loadgroup --no-loadscope-reorder -o console_output_style=classic
ON_A_SERVER := tests/sinks/clickhouse/test_contract.py tests/sinks/clickhouse/test_real_server.py -k real

# The tests start hundreds of processes, and each would compile the source again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-fast test-clickhouse test-oldest-clickhouse fuzz lint kafka bench chaos schema

demo: $(INSTALLED)
	$(BIN)/gpusleuth demo

test: $(INSTALLED)
	$(IN_PARALLEL) --numprocesses $(WORKERS)

test-fast: $(INSTALLED)
	$(IN_PARALLEL) --numprocesses 2 -m "not (clickhouse or kafka or kubernetes or spark or alertmanager or browser or nginx or helm or prometheus or systemd or torch or install or slow)"

test-clickhouse: $(INSTALLED)
	$(if $(CLICKHOUSE_TEST_URL),,docker compose --file deploy/compose/compose.yaml up --wait clickhouse)
	CLICKHOUSE_TEST_URL='$(or $(CLICKHOUSE_TEST_URL),http://gpusleuth:simulated@127.0.0.1:8123)' \
		$(BIN)/pytest $(ON_A_SERVER)

test-oldest-clickhouse: $(INSTALLED) $(OLDEST_CLICKHOUSE)
	$(BIN)/python -m tests.sinks.clickhouse.other_version $(dir $(OLDEST_CLICKHOUSE)) $(ON_A_SERVER)

fuzz: $(INSTALLED)
	$(BIN)/python -m tests.fuzz $(FUZZ_SECONDS)

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

kafka:
	deploy/kafka/run.sh .kafka

bench: $(INSTALLED) $(QUIX)
	$(BIN)/python -m benchmarks.pipeline
	$(BIN)/python -m benchmarks.pipeline --nodes 400 --partitions 1 --history 10800 --backlog 600 --busy --against
	$(BIN)/python -m benchmarks.pipeline --history 10800 --backlog 20 --live 20 --against
	$(BIN)/python -m benchmarks.stage_scaling
	$(BIN)/python -m benchmarks.long_runs
	$(BIN)/python -m benchmarks.sample_sink
	$(BIN)/python -m benchmarks.rollups --times 1
	$(BIN)/python -m benchmarks.rollups
	$(BIN)/python -m benchmarks.blind_fleet
	$(BIN)/python -m benchmarks.history
	$(BIN)/python -m benchmarks.cost
	$(BIN)/python -m benchmarks.pages
	$(BIN)/python -m benchmarks.import_scaling
	$(BIN)/python -m benchmarks.why
	$(BIN)/python -m benchmarks.ranks
	$(BIN)/python -m benchmarks.node_agent
	mvn --quiet --file collectors/spark/listener package
	$(BIN)/python -m benchmarks.spark_listener

chaos: $(INSTALLED)
	$(BIN)/python -m tests.chaos $(if $(SEED),--seed $(SEED))

schema: $(INSTALLED)
	$(BIN)/python -m schemas.json_schema > docs/events.schema.json
	$(BIN)/python -m docs.generate
	$(BIN)/python -m deploy.helm.values_schema > deploy/helm/gpusleuth/values.schema.json

# Quix Streams needs an older confluent-kafka than ours.
$(QUIX): benchmarks/pipeline/quix-requirements.txt
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/pip install --quiet --requirement $<
	touch $@

# Only chDB differs, so it gets a folder and shares the rest of .venv.
$(OLDEST_CLICKHOUSE): tests/sinks/clickhouse/oldest-constraints.txt | $(INSTALLED)
	rm -rf $(@D)
	$(BIN)/pip install --quiet --no-deps --target $(@D) --constraint $< chdb
	touch $@

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --prefer-binary --constraint constraints.txt --editable ".[dev]"
	touch $@
