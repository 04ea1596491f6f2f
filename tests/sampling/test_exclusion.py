import json

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from tests.duplicates.making import chat, sentences, with_copies
from tests.helpers import mixed_table, pick
from tests.refusals import refused

TEXTS, SOURCES = with_copies(sentences(300), 300)
POOL = pd.DataFrame({"text": TEXTS, "topic": SOURCES % 3})
LEFT = np.flatnonzero(SOURCES >= 50).tolist()


def test_unique_takes_one_spelling_of_each_question():
    assert len(set(SOURCES[pick(POOL, 250, unique=True).indices])) == 250


@pytest.mark.parametrize(
    "given",
    [
        range(50),
        POOL[:50],
        pd.DataFrame({"text": [f"Hello, {text}" for text in TEXTS[:50]]}),
        pd.DataFrame({"question": TEXTS[:50]}),
    ],
)
def test_copies_of_excluded_rows_stay_out(given):
    assert pick(POOL, len(LEFT), exclude_rows=given).indices.tolist() == LEFT


def test_a_benchmark_that_shares_only_its_label_hides_no_leak():
    benchmark = POOL[250:300].rename(columns={"text": "question"})
    assert SOURCES[pick(POOL, 300, exclude_rows=benchmark).indices].max() < 250


def test_a_kept_row_may_not_be_a_copy_of_an_excluded_one():
    with refused("Row 300 is in --keep-rows, and is a copy"):
        pick(POOL, 10, keep_rows=[300], exclude_rows=[SOURCES[300]])


def test_a_row_with_a_corrected_cell_is_still_excluded():
    table = mixed_table(200)
    earlier = table[:100].assign(kind=np.where(np.arange(100) < 10, "other", table["kind"][:100]))
    assert pick(table, 100, exclude_rows=earlier).indices.tolist() == list(range(100, 200))


def test_an_exclusion_that_is_mostly_not_found_is_refused():
    table = mixed_table(200)
    with refused(r"lacks \d+ rows.*--exclude-like"):
        pick(table, 100, exclude_rows=table[:100].round(1))


def test_an_earlier_folder_of_images_is_found_by_their_bytes(tmp_path):
    for row in range(30):
        (folder := tmp_path / "photos" / str(row % 2)).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.random.default_rng(row).integers(0, 256, (8, 8, 3), np.uint8)).save(folder / f"{row}.png")
    first = pick(tmp_path / "photos", 10, embed="pixels")
    first.write(tmp_path / "first")
    rest = pick(tmp_path / "photos", 20, embed="pixels", exclude_rows=tmp_path / "first")
    assert sorted([*first.indices, *rest.indices]) == list(range(30))
    assert list(pick(tmp_path / "photos", 10, embed="pixels", keep_rows=tmp_path / "first").indices) == [*first.indices]


def test_benchmarks_are_kept_out_of_chats_and_the_reasons_are_written(cli, tmp_path):
    others = sentences(600, seed=1)
    chats = [
        {"messages": chat(other, "I see.", text, "Let me see.")} for other, text in zip(others, TEXTS, strict=True)
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chats))
    pd.DataFrame({"problem": TEXTS[:20], "answer": 4}).to_csv("first.csv", index=False)
    pd.DataFrame({"prompt": TEXTS[20:50]}).to_csv("second.csv", index=False)
    command = "select", "chats.jsonl", "--encoder", "pca", "--exclude-like", "first.csv", "--exclude-like", "second.csv"
    status, out, _ = cli(*command, "--size", len(LEFT), "--indices", "rows.txt", "--write-removed", "removed.jsonl")
    removed = pd.read_json("removed.jsonl", lines=True)
    assert (status, np.loadtxt("rows.txt").tolist()) == (0, LEFT)
    assert f"{(SOURCES < 20).sum()} rows like a row of first.csv" in out
    found = removed["removed_source_row"] + 20 * (removed["removed_source"] == "second.csv")
    assert found.tolist() == SOURCES[removed["removed_row"]].tolist()
    exact = json.loads(cli(*command, "--size", 10, "--near", 1, "--json", "--force")[1])["removed"]
    assert 50 <= sum(fact["rows"] for fact in exact) < len(removed)


def test_a_benchmark_of_texts_is_kept_out_beside_ready_made_embeddings():
    features = np.random.default_rng(0).normal(size=(600, 16))
    assert pick(POOL, len(LEFT), features=features, exclude_like=POOL[:50]).indices.tolist() == LEFT


@pytest.mark.parametrize("name", ["removed.csv", "removed.parquet"])
@pytest.mark.parametrize("excluded", [[], [SOURCES[300]]])
def test_removed_rows_are_written_with_their_reasons(name, excluded, tmp_path):
    POOL.to_csv(tmp_path / "pool.csv", index=False)
    pick(tmp_path / "pool.csv", 10, exclude_rows=excluded).write_removed(tmp_path / name)
    removed = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name)
    assert removed["text"].tolist() == POOL["text"][np.isin(SOURCES, excluded)].tolist()
    assert removed["removed_source_row"].isna().tolist() == (removed["removed_reason"] == "excluded").tolist()
    assert removed["removed_similarity"].isna().all()
