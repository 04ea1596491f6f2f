"""The public data sets, from a folder that the user names. docs/benchmarks.md says where each comes from."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import coreset

LABELS = {
    "adult_train": "target",
    "bank_marketing": "y",
    "bike_hourly": "cnt",
    "california_housing": "median_house_value",
    "credit_default": "default_payment_next_month",
    "letter": "lettr",
    "magic": "class",
    "online_shoppers": "Revenue",
    "skin": "skin",
    "mnist": "y",
    "banking77_train": "category",
    "generated": "outcome",
}
_SEPARATORS = {"bank_marketing": ";", "skin": "\t"}
_LEAKS = {"bike_hourly": ["instant", "dteday", "casual", "registered"], "credit_default": ["ID"]}
RESULTS = Path(__file__).parent / "results"


def parser(description):
    found = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    found.add_argument("--data", type=Path, help="the folder of public data sets; without it, a generated table")
    return found


def names_in(folder, wanted):
    """Those of the wanted sets that the folder has, or the generated one."""
    files = {name: "mnist_train.npz" if name == "mnist" else f"{name}.csv.gz" for name in wanted}
    return [name for name in wanted if folder and (folder / files[name]).exists()] or ["generated"]


def load(folder, name, rows=10_000):
    """A DataFrame with its label, less ids and columns that give the label away. `rows` limits MNIST alone."""
    if name == "generated":
        return coreset.example(30_000).to_pandas().drop(columns=["customer", "joined"])
    if name in ("mnist", "mnist_test"):
        with np.load(folder / ("mnist_train.npz" if name == "mnist" else "mnist_test.npz")) as arrays:
            return pd.concat(
                [pd.DataFrame(arrays["x"][:rows]).add_prefix("p"), pd.Series(arrays["y"][:rows], name="y")], axis=1
            )
    table = pd.read_csv(folder / f"{name}.csv.gz", sep=_SEPARATORS.get(name, ","), skipinitialspace=True)
    return table.drop(columns=_LEAKS.get(name, []))


def result_path(name):
    RESULTS.mkdir(exist_ok=True)
    return RESULTS / name


def print_table(rows, digits=3):
    """Rows as dictionaries, in Markdown."""
    print("| " + " | ".join(rows[0]) + " |\n|" + "---|" * len(rows[0]))
    for row in rows:
        cells = (
            f"{cell:.{digits}g}"
            if isinstance(cell, float) and abs(cell) < 100
            else f"{cell:,.0f}"
            if isinstance(cell, int | float)
            else str(cell)
            for cell in row.values()
        )
        print("| " + " | ".join(cells) + " |", flush=True)
    print()
