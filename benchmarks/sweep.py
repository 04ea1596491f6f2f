"""Every command, option family, format and awkward shape, on a small input and on ten times the rows.

    python -m benchmarks.sweep [--rows 20000] [--only parquet group] [--python-only]

Nothing is cached. Peak memory is the command's.
"""

import argparse
import sqlite3
import sys
import tempfile
from contextlib import closing
from dataclasses import dataclass, field, fields
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import coreset
from benchmarks.data import print_table
from benchmarks.timing import coreset_command, measure, timed
from coreset.errors import Option
from coreset.sampling.select import OPTIONS

FLAGS = {item.name: Option(item.name).as_flag() for group in OPTIONS for item in fields(group)}
UNCACHED_COMMANDS = ("inspect", "estimate", "subset-db")


@dataclass(frozen=True)
class Case:
    shape: str = "mixed"
    extension: str = "csv"
    command: str = "select"
    options: dict = field(default_factory=dict)
    share: float = 1  # of --rows, for the shapes that would not fit or finish


def select_with(**options):
    return Case(options=options)


CASES = {
    "select": Case(),
    "pca": select_with(encoder="pca"),
    "no-refine": select_with(refine=False),
    "original": Case(options={"preset": "original", "size": 100}, share=0.05),
    "10,000 trials": select_with(trials=10_000),
    "size 10": select_with(size=10),
    "size 20%": select_with(size="20%"),
    "size 90%": select_with(size="90%"),
    "label": select_with(label="outcome"),
    "numeric label": select_with(label="spend"),
    "stratify": select_with(stratify=["region", "age"]),
    "balance": select_with(label="outcome", balance=True),
    "keep-rows": select_with(keep_rows="earlier.csv"),
    "exclude-rows": select_with(exclude_rows="earlier.csv"),
    "weights": select_with(weights="visits"),
    "unique": select_with(unique=True),
    "for evaluation": select_with(purpose="evaluation"),
    "certainty": select_with(purpose="evaluation", certainty="confidence"),
    "for training": select_with(purpose="training", label="outcome"),
    "for labelling": Case("partly labelled", options={"purpose": "labelling", "label": "outcome", "size": 100}),
    "for coverage": select_with(purpose="coverage"),
    "proportional-to": select_with(purpose="evaluation", proportional_to="spend"),
    "effort 4": select_with(effort=4),
    "within": select_with(within="2%"),
    "group": select_with(group="household"),
    "group-count": select_with(group="household", group_count=100),
    "cluster sample": select_with(group="household", purpose="evaluation"),
    "target": select_with(target="earlier.csv"),
    "compare": Case(command="compare"),
    "compare by month": Case(command="compare", options={"period": "month"}),
    "fit": Case(command="fit"),
    "split": Case(command="split"),
    "5 folds": Case(command="split", options={"folds": 5}),
    "split by time": Case(command="split", options={"time": "joined"}),
    "evaluate": Case(command="evaluate", options={"label": "outcome", "sizes": [250], "repeats": 2}, share=0.25),
    "inspect": Case(command="inspect"),
    "estimate": Case("sample", command="estimate", options={"by": "region"}, share=0.5),
    "subset-db": Case(extension="db", command="subset-db", options={"root": "customers"}),
    **{extension: Case(extension=extension) for extension in ("csv.gz", "parquet", "feather", "jsonl")},
    "xlsx": Case(extension="xlsx", share=0.25),
    "npy": Case("3 columns", "npy"),
    "3 columns": Case("3 columns"),
    "5,000 columns": Case("5,000 columns", "npy", share=0.1),
    "1,000 classes": Case("1,000 classes", options={"label": "kind", "size": 2_000}),
    "99% duplicates": Case("99% duplicates"),
    "text": Case("text"),
    "text, unique": Case("text", options={"unique": True}),
    "text, exclude-like": Case("text", options={"exclude_like": "earlier.csv"}),
    "text, split": Case("text", command="split"),
    "text, compare": Case("text", command="compare"),
    "embeddings": Case("embeddings", "parquet", share=0.5),
    "images": Case("images", "", options={"embed": "pixels", "size": 100}, share=0.05),
}


def make_table(shape, rows):
    random = np.random.default_rng(rows)
    mixed = coreset.example(rows, seed=1).to_pandas()
    mixed = mixed.assign(household=random.integers(0, rows // 4, rows), confidence=random.beta(6, 1, rows).round(3))
    if shape.endswith("columns"):
        width = int(shape.split()[0].replace(",", ""))
        return pd.DataFrame(
            random.standard_normal((rows, width), np.float32) * random.lognormal(0, 1, width).astype(np.float32)
        )
    if shape == "text":
        words = np.array(["".join(random.choice(list("etaoinshrdlu"), size)) for size in random.integers(2, 9, 3_000)])
        return pd.DataFrame({"text": [" ".join(own) for own in words[random.zipf(1.3, (rows, 12)) % len(words)]]})
    if shape == "embeddings":
        return pd.DataFrame(
            {
                "vector": list(
                    random.standard_normal((rows, 384), np.float32) / np.arange(1, 385, dtype=np.float32) ** 0.5
                )
            }
        )
    if shape == "partly labelled":
        return mixed.assign(outcome=mixed["outcome"].where(mixed.index < 300))
    if shape == "99% duplicates":
        return mixed[: rows // 100].drop(columns="customer").sample(rows, replace=True, random_state=0)
    return mixed.assign(kind=random.integers(0, 1_000, rows)) if shape == "1,000 classes" else mixed


def write_database(rows, path):
    """Write customers with about five orders each to a SQLite file."""
    random = np.random.default_rng(0)
    orders = pd.DataFrame({"customer_id": random.integers(0, rows, 5 * rows), "total": random.lognormal(size=5 * rows)})
    with closing(sqlite3.connect(path)) as connection:
        customers = make_table("mixed", rows)
        customers.to_sql("customers", connection, index_label="id", dtype={"id": "INTEGER PRIMARY KEY"})
        orders.to_sql("orders", connection, index=False, dtype={"customer_id": "INTEGER REFERENCES customers (id)"})


def make_input(case, rows, folder):
    path = folder / f"{case.shape}-{rows}.{case.extension}".rstrip(".")
    if path.exists():
        return path
    if case.shape == "images":
        for number, pixels in enumerate(np.random.default_rng(0).integers(0, 256, (rows, 8, 8, 3), np.uint8)):
            (path / str(number % 5)).mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).resize((64, 48)).save(path / str(number % 5) / f"{number}.png")
    elif case.shape == "sample":
        pool = make_table("mixed", 2 * rows)
        coreset.select(pool, rows, purpose="evaluation", encoder="pca", trials=1, cache=False).write(path)
    elif case.extension == "db":
        write_database(rows, path)
    elif case.extension == "npy":
        np.save(path, make_table(case.shape, rows).to_numpy())
    else:
        coreset.select(make_table(case.shape, rows), "100%", encoder="pca", trials=1, cache=False).write(path)
    return path


def positional_arguments(case, path):
    return {"compare": [path, path], "estimate": [path, "spend"]}.get(case.command, [path])


def run_python(case, path, options):
    options = options if case.command in UNCACHED_COMMANDS else {**options, "cache": False}
    function = coreset.subset_database if case.command == "subset-db" else getattr(coreset, case.command)
    result = function(*positional_arguments(case, path), **options)
    return result.to_dict() if hasattr(result, "to_dict") else result


def arguments_of(case, path, options):
    arguments = [case.command, *positional_arguments(case, path)]
    for name, value in options.items():
        flag = FLAGS.get(name, f"--{name}")
        if isinstance(value, bool):
            arguments.append(flag if value else f"--no-{flag[2:]}")
        else:
            arguments += [part for own in (value if isinstance(value, list) else [value]) for part in (flag, own)]
    arguments += {"fit": ["-o", "model.safetensors"], "subset-db": ["-o", "copy.db", "--force"]}.get(case.command, [])
    return arguments + ["--no-cache", "--force"] * (case.command not in UNCACHED_COMMANDS)


def sweep(name, case, arguments, folder):
    python, command, rows = [], [], int(arguments.rows * case.share)
    for count in (rows, 10 * rows):
        path, earlier = make_input(case, count, folder), folder / f"earlier-{case.shape}-{count}.csv"
        options = {key: earlier if value == "earlier.csv" else value for key, value in case.options.items()}
        if earlier in options.values() and not earlier.exists():
            coreset.select(path, 500, encoder="pca", cache=False).write(earlier)
        repeats = 2 if count == rows else 1  # The first run also loads libraries.
        python.append(min(timed(lambda: run_python(case, path, options))[1] for _ in range(repeats)))  # noqa: B023
        if not arguments.python_only:
            command.append(measure(coreset_command(*arguments_of(case, path, options)), cwd=folder))
    row = {"case": name, "rows": rows, "Python s": python[0], "at 10x": python[1], "growth": python[1] / python[0]}
    if command:
        row |= {"command s": command[0][0], "at 10x ": command[1][0], "MB": command[0][1], "at 10x  ": command[1][1]}
    print(row, file=sys.stderr)
    return row


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=20_000)
    parser.add_argument("--only", nargs="+", choices=CASES, default=list(CASES), metavar="CASE")
    parser.add_argument("--python-only", action="store_true")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        print_table([sweep(name, CASES[name], arguments, Path(scratch)) for name in arguments.only], digits=2)
