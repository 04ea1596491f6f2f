# Each target builds the virtual environment that it needs, at the versions in constraints.txt.
PYTHON ?= python3
PIP = -m pip install --quiet --constraint constraints.txt

.PHONY: run test clean

run: .venv/ready
	.venv/bin/coreset select --size 1000 --trials 200

test: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy
	.venv-test/bin/pytest -q --numprocesses auto --maxprocesses 8 --dist loadfile

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable .
	touch $@

.venv-test/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/python $(PIP) --editable ".[test,cluster,text]"
	touch $@

clean:
	rm -rf .venv .venv-test build *.egg-info example.csv example.coreset.csv
