import numpy as np

import coreset
from tests.helpers import mixed_table


def test_no_frequent_customer_is_named_in_a_model(tmp_path):
    rng = np.random.default_rng(0)
    customers = np.where(rng.random(3_000) < 0.1, 0, rng.integers(0, 1_000, 3_000))
    people = {
        "name": [f"Person{customer} Family" for customer in customers],
        "agent": [f"a{customer % 5}@shop.example" for customer in customers],
    }
    path = tmp_path / "model"
    coreset.fit(mixed_table(3_000).assign(**people), encoder="pca").save(path)
    assert [word in path.read_bytes() for word in (b"Person0", b"shop.example", b"green")] == [False, False, True]
