PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
DEMO ?= runs/demo

.PHONY: install demo test lint football benchmark

install: $(VENV)/.installed

$(VENV)/.installed: setup.py constraints.txt
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet -c constraints.txt -e '.[dev]'
	touch $@

demo: install
	if [ -e $(DEMO)/run.json ]; then $(BIN)/gdr resume $(DEMO); else $(BIN)/gdr train lunar-lander --out $(DEMO); fi
	$(BIN)/gdr evaluate $(DEMO)

test: install
	$(BIN)/pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

football: install
	docker/football-engine.sh $(VENV) "$${XDG_CACHE_HOME:-$$HOME/.cache}/gdr_rllib/wheels"

PEERS ?= .venv-peers

$(PEERS)/.installed: experiments/benchmark/peers.txt constraints.txt
	$(PYTHON) -m venv $(PEERS)
	$(PEERS)/bin/pip install --quiet -c constraints.txt -r experiments/benchmark/peers.txt -e .
	touch $@

benchmark: install $(PEERS)/.installed
	$(BIN)/python -m experiments.benchmark $(PARTS) --peers $(PEERS)/bin/python
