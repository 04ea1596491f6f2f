import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse

import coreset

QUICK = {"encoder": "pca", "cache": False}


def test_a_column_in_a_larger_unit_does_not_hide_the_one_hot_columns_beside_it(tmp_path):
    random = np.random.default_rng(0)

    def matrix(levels):
        one_hot = np.eye(20)[random.integers(0, levels, 3_000)]
        return sparse.csr_matrix(np.column_stack([random.normal(0, 100, 3_000), one_hot]))

    coreset.fit(matrix(20), **QUICK).save(tmp_path / "model")
    assert coreset.compare(tmp_path / "model", matrix(5)).drift
    assert not coreset.compare(tmp_path / "model", matrix(20)).drift


@pytest.mark.parametrize("mistake", [1e6, 1e20, 1e300])
@pytest.mark.parametrize("form", [sparse.csr_matrix, lambda rows: pa.table({"vector": list(rows)})])
@pytest.mark.filterwarnings("error")
def test_one_wild_number_hides_no_change(mistake, form):
    parent, moved = np.random.default_rng(0).normal(size=(2, 1_000, 32))
    parent[5, 3] = mistake
    assert coreset.compare(form(parent), form(moved + 1), **QUICK).drift
    assert not coreset.compare(form(parent), form(moved), **QUICK).drift
