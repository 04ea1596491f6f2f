"""Whole groups of the online retail data: how typical 500 customers are, and how often cluster samples' intervals hold.

python -m benchmarks.groups --data FOLDER [--seeds 400]
"""

import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import coreset
from benchmarks.data import parser, print_table
from benchmarks.estimates import describe, summarize

DESIGNS = {
    "100 customers": {"group": "CustomerID", "group_count": 100},
    "customers, 2,000 rows": {"group": "CustomerID", "size": 2_000},
    "60 invoices, by country": {"group": "InvoiceNo", "group_count": 60, "stratify": "Country"},
    "30 days": {"group": "day", "group_count": 30},
}


def typical_customers(sales):
    """Return the Kolmogorov-Smirnov distances of the customers' own figures, beside the median of random customers."""
    customers = (sales["Quantity"] * sales["UnitPrice"]).groupby(sales["CustomerID"]).agg(["size", "sum"])
    customers = customers.set_axis(["rows", "spending"], axis=1)
    customers["invoices"] = sales.groupby("CustomerID")["InvoiceNo"].nunique()

    def distances(chosen):
        return pd.Series({name: ks_2samp(chosen[name], customers[name]).statistic for name in customers})

    rows = coreset.select(sales, group="CustomerID", group_count=500, encoder="pca").rows
    random = pd.DataFrame([distances(customers.sample(500, random_state=seed)) for seed in range(30)]).median()
    chosen = distances(customers.loc[rows["CustomerID"].unique()])
    return [{"500 customers": "chosen", **chosen}, {"500 customers": "random", **random}]


def coverage(sales, seeds, options):
    """Return in per cent how often each 95% interval holds the truth. The made-up errors depend on the group."""
    rng, groups = np.random.default_rng(1_000), pd.factorize(sales[options["group"]])[0]
    is_wrong = rng.random(len(sales)) < rng.beta(1, 6, groups.max() + 1)[groups]
    questions = {
        "error rate": (is_wrong, False),
        "number of errors": (is_wrong, True),
        "share of bulk orders": (sales["Quantity"].to_numpy() >= 12, False),
        "mean log price": (np.log1p(sales["UnitPrice"].to_numpy()), False),
        "mean price": (sales["UnitPrice"].to_numpy(), False),
    }
    model = coreset.fit(sales[["Quantity", "UnitPrice"]], encoder="pca", cache=False)
    estimates = {name: [] for name in questions}
    for seed in range(seeds):
        sample = coreset.select(sales, purpose="evaluation", model=model, trials=1, seed=seed, **options)
        for name, (values, is_total) in questions.items():
            estimates[name].append(sample.estimate(values[sample.indices], total=is_total))
    return {
        name: describe(*summarize(estimates[name], values.sum() if is_total else values.mean()))
        for name, (values, is_total) in questions.items()
    }


if __name__ == "__main__":
    arguments = parser(__doc__)
    arguments.add_argument("--seeds", type=int, default=400)
    given = arguments.parse_args()
    retail = pd.read_parquet(given.data / "online_retail.parquet")
    print_table(typical_customers(retail))
    thinned = retail.dropna(subset="CustomerID")[::15].assign(day=lambda rows: rows["InvoiceDate"].dt.floor("D"))
    results = []
    for name, design in DESIGNS.items():
        columns = ["Quantity", "UnitPrice", design["group"], *filter(None, [design.get("stratify")])]
        results.append({"sample": name, **coverage(thinned[columns].reset_index(drop=True), given.seeds, design)})
    print_table(results)
