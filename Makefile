# Every target does its own set-up, in .venv. It needs Python 3.11 or newer, and Java 17 or 21.
PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check -c constraints.txt

.PHONY: demo test lint test-platforms test-sweeps pins java

demo: java .venv/.runtime
	$(BIN)/trustrec demo

test: java .venv/.dev
	$(BIN)/pytest

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# These two also need Maven and PostgreSQL. tests/platforms has a Spark session of its own.
test-platforms: java .venv/.dev build/jars
	$(BIN)/pytest -m 'platform and not sweep' tests/platforms
	$(BIN)/pytest -m 'platform and not sweep' --ignore tests/platforms || [ $$? = 5 ]

test-sweeps: java .venv/.dev build/jars
	$(BIN)/pytest -m sweep tests/platforms
	$(BIN)/python -m scripts.kill_sweep

pins: .venv/.dev
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --extra dev \
		--no-header --no-annotate --output-file constraints.txt pyproject.toml

java:
	@command -v "$${JAVA_HOME:+$$JAVA_HOME/bin/}java" >/dev/null || { \
		echo "Java is missing. Install Java 17 or 21 (apt install openjdk-17-jre-headless)."; exit 1; }

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("trustrec needs Python 3.11 or newer. Name one: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.runtime: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing trustrec and Spark into .venv. The first time takes a minute or two."
	$(INSTALL) -e '.[spark]'
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing trustrec, Spark and the test tools into .venv."
	$(INSTALL) -e '.[dev]'
	@touch $@ .venv/.runtime

build/jars: tests/platforms/pom.xml
	rm -rf $@
	mvn --quiet --batch-mode -f $< dependency:copy-dependencies "-DoutputDirectory=$(CURDIR)/$@"
