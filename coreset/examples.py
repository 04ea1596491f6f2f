"""A made-up table to try things on: the customers of a shop, with mixed columns, missing values and a rare class."""

import numpy as np
import pyarrow as pa

from coreset.io.interop import from_numpy, from_strings

LABEL = "outcome"


def example(rows: int = 20_000, seed: int = 0) -> pa.Table:
    """Return a made-up table of a shop's customers, which is always the same for the same arguments.

    Its label, `outcome`, is "stayed" or "left", or "fraud" in about 1 row of 200.
    """
    rng = np.random.default_rng(seed)

    # The plan drives the other columns, so that they are correlated.
    plan = rng.choice(3, rows, p=[0.6, 0.3, 0.1])
    age = np.clip(rng.normal(34 + 9 * plan, 11), 18, 90).round()
    income = rng.lognormal(10.2 + 0.3 * plan + 0.004 * age, 0.45).round(-1)
    visits = rng.poisson(3 + 5 * plan)
    spend = (rng.gamma(2, income / 900) * np.sqrt(1 + visits)).round(2)
    rating = np.clip(rng.normal(3.4 + 0.04 * visits, 0.9), 1, 5).round(1)
    is_member = rng.random(rows) < 0.2 + 0.25 * plan

    # Unhappy customers leave. Fraud is likelier among the young, and with much spending for the income.
    churn_score = rng.logistic(0, 0.5, rows) + 1.5 * (3.2 - rating) - is_member + np.abs(age - 45) / 15
    fraud_probability = 0.0017 * (spend / income * 300) ** 2 * np.where(age < 30, 2, 0.6)
    is_fraud = rng.random(rows) < fraud_probability
    outcome = np.where(is_fraud, "fraud", np.where(churn_score > 1.2, "left", "stayed"))

    joined = np.datetime64("2019-01-01") + rng.integers(0, 2_000, rows)
    region = rng.choice(["north", "south", "east", "west", "islands"], rows, p=[0.34, 0.3, 0.2, 0.14, 0.02])
    lacks_income = rng.random(rows) < 0.04
    return pa.table(
        {
            "customer": from_strings([f"C{number:06}" for number in range(1, rows + 1)]),
            "joined": from_strings(joined.astype(str).tolist()),
            "age": from_numpy(age.astype(int)),
            "region": from_strings(region.tolist()),
            "plan": from_strings(np.array(["basic", "plus", "premium"])[plan].tolist()),
            "member": from_numpy(is_member),
            "income": pa.array(income, mask=lacks_income),
            "visits": from_numpy(visits),
            "spend": from_numpy(spend),
            "rating": from_numpy(rating),
            LABEL: from_strings(outcome.tolist()),
        }
    )
