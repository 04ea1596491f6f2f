"""The manual's examples run, and its reference names every option."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest
import typer
from PIL import Image

import coreset
from coreset.cli import build_app

ROOT = Path(__file__).parent.parent
PAGES = {path.name: path for path in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]}
NEEDS_MORE = ("--scheduler", "--embed sentence", "photos/ --size 1000", "dask ")  # other tests run these


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGES[page].read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.fixture
def files(cli):
    """The files that the examples name."""
    table, random = coreset.example(5_000).to_pandas(), np.random.default_rng(0)
    table = table.assign(household=np.arange(5_000) // 3)
    for name in ("shop", "january", "items"):
        table.to_csv(f"{name}.csv", index=False)
    for name in ("february", "tonight", "traffic"):
        coreset.example(1_000, seed=1).to_pandas().assign(
            household=table["household"].sample(1_000, random_state=0).to_numpy()
        ).to_csv(f"{name}.csv", index=False)
    Path("events").mkdir()
    for number in range(2):
        table[number::2].to_parquet(f"events/{number}.parquet", index=False)
    texts = "my " + table["plan"] + " card from the " + table["region"] + " number " + table["customer"]
    table.assign(text=texts, category=table["plan"])[["text", "category"]].to_csv("questions.csv", index=False)
    confidence = random.beta(6, 1, 5_000)
    # A reader adds the answers to the sample by hand. Here the pool has them already.
    table.assign(confidence=confidence, wrong=random.random(5_000) > confidence).to_csv("pool.csv", index=False)
    scores = {f"model_{name}": (random.random(5_000) < confidence).astype(int) for name in "abc"}
    table.assign(question=texts, **scores)[["question", *scores]].to_csv("benchmark.csv", index=False)
    np.save("embeddings.npy", random.random((5_000, 8)))
    for number in range(40):
        Path(f"photos/{number % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 256, (8, 8, 3), np.uint8)).save(f"photos/{number % 2}/{number}.png")


@pytest.mark.parametrize(
    "page", [page for page in PAGES if "coreset " in "".join(blocks(page, "sh")) or blocks(page, "python")]
)
def test_the_examples_run(page, cli, files, brief_training):
    lines = [line for block in blocks(page, "sh") for line in block.splitlines() if line.startswith("coreset ")]
    for line in (line for line in lines if not any(word in line for word in NEEDS_MORE)):
        status, _, error = cli(*shlex.split(line, comments=True)[1:])
        assert status == 0, f"{line}: {error}"
    names = {}
    for block in blocks(page, "python"):
        exec(block, names)


def test_the_reference_names_every_flag_and_no_other():
    commands = typer.main.get_command(build_app()).commands
    flags = {
        flag
        for command in commands.values()
        for option in command.params
        for flag in option.opts
        if flag.startswith("--")
    }
    named = set(re.findall(r"(?<![\w-])--[a-z][a-z-]+", PAGES["reference.md"].read_text(encoding="utf-8")))
    assert {flag.replace("--no-", "--") for flag in named} - {"--help", "--version"} == flags


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for target, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!http)(.*?)\)", PAGES[page].read_text(encoding="utf-8"))
    ):
        path = PAGES[page].parent / target if target else PAGES[page]
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", own).lower().replace(" ", "-") for own in headings], (
            anchor
        )
