"""The manual's examples run and print what the pages show, and its reference names every option and result field.

With UPDATE_DOCS=1, the examples run at full size and their outputs are written into the pages.
"""

import dataclasses
import os
import re
import shlex
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer
from PIL import Image

import coreset
from coreset.cli import build_app

ROOT = Path(__file__).parent.parent
PAGES = [path.relative_to(ROOT).as_posix() for path in [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]]
IS_UPDATING = bool(os.environ.get("UPDATE_DOCS"))
ROWS = 20_000 if IS_UPDATING else 2_000
# A block of code, which may be followed by the block of what it prints; or a command in the README's table of jobs.
EXAMPLE = re.compile(
    r"^```(?P<language>sh|console|python)\n(?P<code>.*?)^```\n(?:\n```output\n(?P<output>.*?)^```\n)?"
    r"|(?:\) \| |, then )`(?P<job>coreset [^`]*)`",
    re.DOTALL | re.MULTILINE,
)
# Rounding differs between processors, and with it the rows, the figures and the order of the worst columns.
UNSTABLE = re.compile(
    r"[\d█▉▊▋▌▍▎▏][\d,.%█▉▊▋▌▍▎▏]*|\b(joined|age|region|plan|member|income|visits|spend|rating|outcome)\b"
)


def read(page):
    return (ROOT / page).read_text(encoding="utf-8")


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """A folder of the files that the examples name."""
    folder, rng = tmp_path_factory.mktemp("inputs"), np.random.default_rng(0)
    shop, later = coreset.example(ROWS).to_pandas(), coreset.example(2_000, seed=1).to_pandas()
    confidence = rng.beta(6, 1, ROWS).round(3)
    words = np.array(re.findall(r"\w+", read("LICENSE").lower()))
    texts = [" ".join(sentence) for sentence in rng.choice(words, (1_500, 12))]
    questions = pd.DataFrame({"text": texts + [f"Hello, {text}" for text in texts[:500]]})
    questions["category"] = np.where(questions["text"].str.contains("software"), "software", "other")
    hours = pd.date_range("2024-01-01", periods=366 * 24, freq="h")
    orders = coreset.example(6_200).to_pandas()[["customer", "region", "plan", "spend"]]
    orders["created_at"] = pd.date_range("2024-01-01", periods=len(orders), freq="432s")  # 200 rows a day
    amounts = shop["spend"]
    tables = {
        "february": later.assign(age=later["age"] + 5, region=later["region"].replace("west", "coast")),
        "march": later,
        # A reader adds the answers to the sample by hand. Here the pool and the invoices have them already.
        "pool": shop[["customer", "plan", "age", "spend"]].assign(
            confidence=confidence, wrong=rng.random(ROWS) > confidence
        ),
        "invoices": pd.DataFrame({"amount": amounts, "overcharge": (amounts * (rng.random(ROWS) < 0.1) / 2).round(2)}),
        "questions": questions,
        "exam": questions[:50].rename(columns={"text": "question"}),
        "benchmark": questions.assign(**{f"model_{name}": rng.integers(0, 2, len(questions)) for name in "abc"}),
        "load": pd.DataFrame({"day": hours.date, "month": hours.month, "demand": rng.gamma(9, 1 + hours.hour)}),
        "history": orders[:6_000],
        "tonight": orders[6_000:],
        "doubled": pd.concat([orders[6_000:]] * 2),
    }
    for name, table in tables.items():
        table.to_csv(folder / f"{name}.csv", index=False)
    (folder / "events").mkdir()
    for number in range(2):
        later[number::2].to_parquet(folder / f"events/{number}.parquet", index=False)
    np.save(folder / "embeddings.npy", rng.random((ROWS, 8)))
    for number in range(40):
        (folder / f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(0, 256, (8, 8, 3), np.uint8)
        Image.fromarray(pixels).save(folder / f"photos/{number % 2}/{number}.png")
    write_database(folder / "shop.db", later, rng)
    return folder


def write_database(path, shop, rng):
    buyers = np.repeat(np.arange(len(shop)), shop["visits"])
    orders = zip(buyers.tolist(), rng.integers(0, 50, len(buyers)).tolist(), rng.gamma(2, 20, len(buyers)), strict=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.executescript(
            "CREATE TABLE customers (id INTEGER PRIMARY KEY, age INTEGER, region TEXT);"
            "CREATE TABLE products (id INTEGER PRIMARY KEY);"
            "CREATE TABLE orders (customer_id INTEGER NOT NULL REFERENCES customers,"
            " product_id INTEGER NOT NULL REFERENCES products, total REAL)"
        )
        database.executemany("INSERT INTO customers VALUES (?, ?, ?)", shop[["age", "region"]].itertuples())
        database.executemany("INSERT INTO products VALUES (?)", [(number,) for number in range(50)])
        database.executemany("INSERT INTO orders VALUES (?, ?, ?)", orders)


@pytest.fixture
def run_command(cli, inputs, monkeypatch, request):
    """Returns a function that runs one line of the manual among the input files, and gives what it printed."""
    if not IS_UPDATING:
        request.getfixturevalue("brief_training")
        request.getfixturevalue("few_components")
    monkeypatch.setattr(coreset.example, "__defaults__", (ROWS, 0))
    monkeypatch.setenv("CORESET_CACHE_DIR", str(inputs.with_name("docs-cache")))  # The pages share their models.
    for path in inputs.iterdir():
        Path(path.name).symlink_to(path)

    def run_command(line):
        if "--labels" in line:  # A reader fills in the first batch by hand.
            batch = pd.read_csv("batch1.csv")
            batch.assign(intent=batch["category"]).to_csv("batch1.csv", index=False)
        status, output, error = cli(*shlex.split(line, comments=True)[1:])
        assert status == 0, f"{line}: {error}"
        return output

    return run_command


def check_output(shown, printed):
    """Check the wording of an output, and return the text for the page. A last line of "..." leaves the rest out."""
    shown_lines, lines = shown.splitlines(), [line.rstrip() for line in printed.splitlines()]
    if shown_lines[-1:] == ["..."]:
        lines = [*lines[: len(shown_lines) - 1], "..."]
    text = "".join(f"{line}\n" for line in lines)
    if not IS_UPDATING:
        assert UNSTABLE.sub("", text).split() == UNSTABLE.sub("", shown).split(), f"Run with UPDATE_DOCS=1:\n{text}"
    return text


@pytest.mark.parametrize("page", [page for page in PAGES if EXAMPLE.search(read(page))])
def test_the_examples_run_and_print_what_is_shown(page, run_command, capsys):
    names = {}
    if page != "README.md":  # The README's first command writes this file.
        coreset.example().to_pandas().to_csv("example.csv", index=False)

    def run_example(example):
        if example["job"] and (IS_UPDATING or any(f"$ {example['job']}" in read(other) for other in PAGES)):
            return example[0]  # It shows no output, or a guide runs the same command.
        if example["language"] == "console":
            steps = (step.partition("\n") for step in re.split(r"^\$ ", example["code"], flags=re.MULTILINE)[1:])
            session = "".join(f"$ {line}\n{check_output(shown, run_command(line))}" for line, _, shown in steps)
            return f"```console\n{session}```\n"
        if example["language"] != "python":
            for line in (example["job"] or example["code"]).splitlines():
                run_command(line)
            return example[0]
        capsys.readouterr()
        exec(example["code"], names)
        if example["output"] is None:
            return example[0]
        output = check_output(example["output"], capsys.readouterr().out)
        return f"```python\n{example['code']}```\n\n```output\n{output}```\n"

    updated = EXAMPLE.sub(run_example, read(page))
    if IS_UPDATING:
        (ROOT / page).write_text(updated, encoding="utf-8")


def test_the_reference_names_every_flag_and_the_manual_no_other():
    commands = typer.main.get_command(build_app()).commands
    flags = {
        flag
        for command in commands.values()
        for option in command.params
        for flag in option.opts
        if flag.startswith("--")
    }

    def flags_in(text):
        named = re.findall(r"(?<![\w-])--[a-z][a-z-]+", re.sub(r"^dask .*", "", text, flags=re.MULTILINE))
        return {flag.replace("--no-", "--") for flag in named} - {"--help", "--version"}

    assert flags_in(read("docs/reference/commands.md")) == flags
    assert flags_in("".join(read(page) for page in PAGES if "benchmarks" not in page)) == flags


@pytest.mark.parametrize("name", ["Selection", "Comparison", "Estimate", "Split"])
def test_the_reference_names_every_field_of_a_result(name):
    fields = [field.name for field in dataclasses.fields(getattr(coreset, name)) if not field.name.startswith("_")]
    assert [field for field in fields if f"`{field}`" not in read("docs/reference/results.md")] == []


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_links_lead_somewhere(page):
    for target, _, anchor in (link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", read(page))):
        path = (ROOT / page).parent / target if target else ROOT / page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", read(path), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
