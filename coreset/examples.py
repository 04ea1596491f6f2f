"""A made-up table to try things on: customers of a shop, with mixed columns, gaps and a rare class."""

import numpy as np
import pyarrow as pa

from coreset.io.interop import from_numpy, from_strings

LABEL = "outcome"


def example(rows: int = 20_000, seed: int = 0) -> pa.Table:
    """The same table for the same arguments. Its label, `outcome`, is "fraud" in about 1 row of 200."""
    random = np.random.default_rng(seed)
    segment = random.choice(3, rows, p=[0.6, 0.3, 0.1])
    age = np.clip(random.normal(34 + 9 * segment, 11), 18, 90).round()
    income = random.lognormal(10.2 + 0.3 * segment + 0.004 * age, 0.45).round(-1)
    visits = random.poisson(3 + 5 * segment)
    spend = (random.gamma(2, income / 900) * np.sqrt(1 + visits)).round(2)
    rating = np.clip(random.normal(3.4 + 0.04 * visits, 0.9), 1, 5).round(1)
    member = random.random(rows) < 0.2 + 0.25 * segment
    leaves = random.logistic(0, 0.5, rows) + 1.5 * (3.2 - rating) - member + np.abs(age - 45) / 15 > 1.2
    is_fraud = random.random(rows) < 0.0017 * (spend / income * 300) ** 2 * np.where(age < 30, 2, 0.6)
    joined = np.datetime64("2019-01-01") + random.integers(0, 2_000, rows)
    columns = {
        "customer": np.char.add("C", np.char.zfill(np.arange(1, rows + 1).astype(str), 6)),
        "joined": joined.astype(str),
        "age": age.astype(int),
        "region": random.choice(["north", "south", "east", "west", "islands"], rows, p=[0.34, 0.3, 0.2, 0.14, 0.02]),
        "plan": np.array(["basic", "plus", "premium"])[segment],
        "member": member,
        "income": income,
        "visits": visits,
        "spend": spend,
        "rating": rating,
        LABEL: np.where(is_fraud, "fraud", np.where(leaves, "left", "stayed")),
    }
    cells = {
        name: from_strings(own.tolist()) if own.dtype.kind == "U" else from_numpy(own) for name, own in columns.items()
    }
    cells["income"] = cells["income"].take(pa.array(np.arange(rows), mask=random.random(rows) < 0.04))
    return pa.table(cells)
