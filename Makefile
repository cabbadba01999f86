PYTHON ?= python3
WORKERS ?= 3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.installed
# Otherwise each process that a test starts compiles all that it imports.
unexport PYTHONDONTWRITEBYTECODE

# The packages that embed ClickHouse 25.8 and 26.3, and what runs on them.
ENGINE_25.8 := chdb==4.0.2
ENGINE_26.3 := chdb-core==26.3.0
ENGINE_TESTS ?= tests/engine/store tests/engine/pipeline tests/engine/cost \
	tests/dashboards/test_panel_figures.py tests/dashboards/test_queries_on_demo.py \
	tests/dashboards/test_filters.py tests/engine/test_calls.py

.PHONY: demo test test-old-engines lint generate wheel-check install constraints clean

demo: $(READY)  ## Simulated traffic and a live instrumented app, with the page beside them
	$(BIN)/vqmon demo

test: $(READY)
	$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile --no-loadscope-reorder $(ARGS)

test-old-engines: test-on-25.8 test-on-26.3

test-on-%: $(READY)  ## On an older ClickHouse, whose tables drop repeated inserts as replicas do
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --target .cache/clickhouse-$* $(ENGINE_$*)
	PYTHONPATH=$(abspath .cache/clickhouse-$*) VQMON_TEST_ENGINE=$* VQMON_TEST_DEDUPLICATE=1 \
		$(BIN)/pytest --numprocesses $(WORKERS) --dist loadfile $(ENGINE_TESTS) $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

generate: $(READY)  ## Rewrite the committed files that are made from code
	$(BIN)/python -c 'import json, vqmon.events as e; print(json.dumps(e.json_schema(), indent=1))' > docs/events.schema.json
	$(BIN)/python -m vqmon_dashboards.grafana.files
	$(BIN)/python .ci/api_reference.py > docs/api.md

wheel-check: $(READY)  ## Use the built wheel and the git URL from outside the checkout
	BIN=$(abspath $(BIN)) .ci/check-install

install: $(READY)

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "vqmon needs Python 3.11 or later: make PYTHON=python3.12")'
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt --editable '.[all]' --group dev
	$(BIN)/python .ci/precompile.py
	touch $@

constraints: $(READY)  ## Pin anew what pyproject.toml asks for
	$(BIN)/uv pip compile --quiet --universal --python-version 3.11 --no-header --no-annotate \
		--all-extras --group dev --output-file constraints.txt pyproject.toml

clean:
	rm -rf $(VENV) dist .mypy_cache .ruff_cache .pytest_cache .import_linter_cache
