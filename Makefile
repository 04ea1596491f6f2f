# Each target builds the virtual environment that it needs, at the versions in constraints.txt.
PYTHON ?= python3
PIP = -m pip install --quiet --constraint constraints.txt
# Each core runs tests, so the threads of OpenMP and OpenBLAS must not spin while they wait.
IDLE_THREADS_SLEEP = OMP_WAIT_POLICY=passive OPENBLAS_THREAD_TIMEOUT=4
# Modules are compiled when they are first imported. The tests start many commands, which must not each do it again.
unexport PYTHONDONTWRITEBYTECODE
export PATH := $(PATH):$(CURDIR)/.venv-postgres/bin

.PHONY: run test lint pytest test-slow test-images postgres clean

run: .venv/ready
	.venv/bin/coreset select --size 1000 --trials 200

test: .venv-test/ready
	$(MAKE) --no-print-directory --jobs 2 lint pytest

lint: .venv-test/ready
	.venv-test/bin/ruff check .
	.venv-test/bin/ruff format --check .
	.venv-test/bin/mypy

pytest: .venv-test/ready postgres
	$(IDLE_THREADS_SLEEP) .venv-test/bin/pytest -q --numprocesses auto --maxprocesses 8 --dist worksteal

test-slow: .venv-test/ready
	.venv-test/bin/pytest -q --numprocesses auto -m slow

test-images: .venv-images/ready
	.venv-images/bin/pytest -q tests/features/test_pretrained_networks.py tests/features/test_image.py

# The tests start a server of their own on a temporary folder, and need only its programs.
postgres:
	sh tests/install-postgres.sh .venv-postgres

.venv/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	.venv/bin/python $(PIP) --editable .
	touch $@

# uv installs several times as fast as pip. torch comes from pip, whose settings may point to a build without CUDA.
.venv-test/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-test
	.venv-test/bin/python $(PIP) --no-compile --no-deps torch uv
	.venv-test/bin/python -m uv pip install --quiet --constraint constraints.txt --editable ".[test,cluster,text,sql,delta]"
	touch $@

# timm needs torchvision, which is tied to one build of torch.
.venv-images/ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-images
	grep -v '^torch==' constraints.txt > .venv-images/constraints.txt
	.venv-images/bin/python -m pip install --quiet --no-compile --constraint .venv-images/constraints.txt \
		torch==2.14.1 torchvision==0.29.1 timm==1.0.32 pytest hypothesis pandas --editable .
	touch $@

clean:
	rm -rf .venv .venv-test .venv-images .venv-postgres build *.egg-info example.csv example.coreset.csv
