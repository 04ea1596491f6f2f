"""What `select` takes, what it refuses, and what its result depends on."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.helpers import mixed_table, pick
from tests.refusals import refused

TABLE = mixed_table()


@pytest.mark.parametrize(
    ("size", "count"), [("5%", 100), (0.05, 100), ("0,05", 100), ("1,000", 1_000), (1.0, 2_000), (1, 1), (1e3, 1_000)]
)
def test_a_size_is_a_count_or_a_share(size, count):
    assert len(pick(TABLE, size)) == count


def test_the_rows_depend_on_the_seed_and_not_on_jobs_or_the_cache():
    table = mixed_table(9_000)
    resources = {"jobs": 1}, {"jobs": 3}, {"cache": False}
    runs = [coreset.select(table, 1_500, label="kind", **options) for options in resources]
    assert [run.cached for run in runs] == [False, True, False]
    assert len({(run.indices.tobytes(), run.divergence) for run in runs}) == 1
    assert (coreset.select(table, 1_500, label="kind", seed=1).indices != runs[0].indices).any()


def test_the_same_bytes_of_another_type_do_not_share_a_cached_model():
    floats = np.random.default_rng(0).normal(size=300)
    for values in (floats, floats.view(np.int64)):
        assert not pick(pd.DataFrame({"x": values}), 30, cache=True).cached


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"size": 2_001}, "more than the 2,000 rows"),
        ({"size": 0}, "asks for no rows"),
        ({"size": "150%"}, "a share up to 100%"),
        ({"size": -3}, "takes a count"),
        ({"label": "Kidn"}, 'Did you mean "kind"'),
        ({"label": [1, 2]}, "2,000"),
        ({"seed": None}, "whole number"),
        ({"random_state": 1}, "Use seed"),
        ({"trials": 0}, "--trials must be"),
        ({"seed": 1.5}, "whole number"),
        ({"stratifi": "kind"}, 'Did you mean "stratify"'),
        ({"measure": "js"}, '--measure takes kl, symmetric-kl, chi-square, squared-error or ks, not "js"'),
        ({"ignore": list(TABLE)}, "nothing to match on"),
        ({"memory": "lots"}, "such as 2GB"),
        ({"memory": "1MB"}, "too little"),
        ({"group": "colour", "unique": True}, "--unique does not combine with --group"),
        ({"certainty": np.ones(2_000)}, "Add --for evaluation"),
    ],
)
def test_a_bad_option_is_refused_by_name(options, message):
    with refused(message):
        pick(TABLE, **{"size": 10, **options})


def test_importing_is_light_and_running_changes_no_global_state():
    script = """
import sys, coreset
assert not {"numpy", "torch", "pyarrow", "numba"} & set(sys.modules)
import logging, numpy, threadpoolctl
data = numpy.random.default_rng(0).random((500, 3))
coreset.select(data, 10, encoder="pca")
assert "torch" not in sys.modules
import torch
def state():
    pools = [pool["num_threads"] for pool in threadpoolctl.threadpool_info()]
    rng_states = numpy.random.get_state()[1].tobytes(), torch.get_rng_state().tolist()
    return pools, rng_states, torch.get_num_threads(), logging.root.handlers[:], torch.is_grad_enabled()
torch.set_grad_enabled(False)
before = state()
coreset.select(data, 10, steps=5)
assert state() == before
"""
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr == ""
