import numpy as np
import pytest
from scipy import sparse

from coreset.io.table import SPARSE_WIDTH_KEY
from coreset.io.write import Output, write_rows
from coreset.sources import open_table

ROWS = np.array([0, 2])


def test_a_sparse_matrix_stays_sparse(read):
    table = open_table(sparse.coo_matrix(([1.5, 2.5], ([0, 2], [5, 10**8])), shape=(3, 10**9)))
    assert read(table) == {"0": [[(5, 1.5)], [], [(10**8, 2.5)]]}
    assert int(table.schema.field(0).metadata[SPARSE_WIDTH_KEY]) == 10**9
    assert (table.subset(ROWS).format, table.subset(ROWS).shape) == ("coo", (2, 10**9))


def test_a_sparse_archive_comes_back_sparse(tmp_path):
    sparse.save_npz(tmp_path / "data.npz", sparse.eye_array(4, 10**6, format="csr"))
    write_rows(open_table(tmp_path / "data.npz"), np.array([1, 3]), Output(tmp_path / "out.npz"))
    assert sparse.load_npz(tmp_path / "out.npz").indices.tolist() == [1, 3]


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("layout", ["sparse_coo", "sparse_csr"])
def test_a_sparse_tensor_stays_sparse(read, layout):
    torch = pytest.importorskip("torch")
    dense = torch.tensor([[0, 2], [0, 0], [3, 0]])
    table = open_table(dense.to_sparse(layout=getattr(torch, layout)))
    assert read(table) == {"0": [[(1, 2)], [], [(0, 3)]]}
    chosen = table.subset(np.array([0, 2]))
    assert chosen.layout == getattr(torch, layout)
    assert chosen.to_dense().equal(dense[[0, 2]])
