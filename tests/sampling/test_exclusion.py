"""Kept and excluded rows, their near-duplicates, and decontamination."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.duplicates.making import chat, sentences, with_copies
from tests.helpers import mixed_table, pick
from tests.refusals import refused

TEXTS, SOURCES = with_copies(sentences(300), 300)
POOL = pd.DataFrame({"text": TEXTS, "topic": SOURCES % 3})
REMAINING = np.flatnonzero(SOURCES >= 50).tolist()  # The rows that duplicate none of the first 50.
TABLE = mixed_table(4_000)


def test_unique_takes_one_row_of_each_duplicate_cluster():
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
def test_near_duplicates_of_excluded_rows_stay_out(given):
    assert pick(POOL, len(REMAINING), exclude_rows=given).indices.tolist() == REMAINING


@pytest.mark.parametrize("pool", [POOL, POOL.assign(topic=SOURCES % 50), POOL.assign(subtopic=SOURCES % 12)])
def test_a_benchmark_that_shares_only_its_labels_excludes_its_own_items_and_no_class(pool):
    benchmark = pool[250:300].rename(columns={"text": "question"})
    assert pick(pool, 300, exclude_rows=benchmark).removed["row"].tolist() == np.flatnonzero(SOURCES >= 250).tolist()


def test_a_kept_row_may_not_be_a_duplicate_of_an_excluded_one():
    with refused("Row 300 is in --keep-rows, but is a duplicate"):
        pick(POOL, 10, keep_rows=[300], exclude_rows=[SOURCES[300]])


def test_an_exclusion_that_is_mostly_not_found_is_refused():
    table = mixed_table(200)
    with refused(r"\d+ rows of .* could not be found.*--exclude-like"):
        pick(table, 100, exclude_rows=table[:100].round(1))


def test_chats_are_decontaminated_and_the_reasons_are_written(cli, tmp_path):
    others = sentences(600, seed=1)
    chats = [
        {"messages": chat(other, "I see.", text, "Let me see.")} for other, text in zip(others, TEXTS, strict=True)
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in chats))
    pd.DataFrame({"problem": TEXTS[:20], "answer": 4}).to_csv("first.csv", index=False)
    pd.DataFrame({"prompt": TEXTS[20:50]}).to_csv("second.csv", index=False)
    command = "select", "chats.jsonl", "--encoder", "pca", "--exclude-like", "first.csv", "--exclude-like", "second.csv"
    status, out, _ = cli(
        *command, "--size", len(REMAINING), "--indices", "rows.txt", "--write-removed", "removed.jsonl"
    )
    removed = pd.read_json("removed.jsonl", lines=True)
    assert (status, np.loadtxt("rows.txt").tolist()) == (0, REMAINING)
    assert f"{(SOURCES < 20).sum()} rows similar to an item of first.csv" in out
    source_rows = removed["removed_source_row"] + 20 * (removed["removed_source"] == "second.csv")
    assert source_rows.tolist() == SOURCES[removed["removed_row"]].tolist()
    exact = json.loads(cli(*command, "--size", 10, "--near", 1, "--json", "--force")[1])["removed"]
    assert 50 <= sum(fact["rows"] for fact in exact) < len(removed)


def test_texts_are_decontaminated_beside_precomputed_embeddings():
    features = np.random.default_rng(0).normal(size=(600, 16))
    assert pick(POOL, len(REMAINING), features=features, exclude_like=POOL[:50]).indices.tolist() == REMAINING


@pytest.mark.parametrize("name", ["removed.csv", "removed.parquet"])
@pytest.mark.parametrize("excluded", [[], [SOURCES[300]]])
def test_removed_rows_are_written_with_their_reasons(name, excluded, tmp_path):
    POOL.to_csv(tmp_path / "pool.csv", index=False)
    pick(tmp_path / "pool.csv", 10, exclude_rows=excluded).write_removed(tmp_path / name)
    removed = (pd.read_csv if name.endswith("csv") else pd.read_parquet)(tmp_path / name)
    assert removed["text"].tolist() == POOL["text"][np.isin(SOURCES, excluded)].tolist()
    assert removed["removed_source_row"].isna().tolist() == (removed["removed_reason"] == "excluded").tolist()
    assert removed["removed_similarity"].isna().all()


def test_a_kept_row_that_is_not_found_is_refused():
    with refused(r"1 row.* row 3"):
        pick(TABLE, 100, keep_rows=pd.concat([TABLE[:3], TABLE[3:4].assign(height=99.0)]))


def test_a_few_excluded_rows_that_are_not_found_are_reported(caplog):
    assert pick(TABLE[:100], 50, exclude_rows=TABLE[50:110]).indices.tolist() == list(range(50))
    assert "10 rows of the table in `exclude_rows` could not be found" in caplog.text


def test_a_row_that_is_both_kept_and_excluded_is_refused():
    with refused("such as row 2"):
        pick(TABLE, 100, keep_rows=[1, 2], exclude_rows=[2])


def test_several_lists_of_rows_are_combined(cli):
    table = mixed_table(300)
    for name, rows in (("all", table), ("first", table[:100]), ("second", table[100:200])):
        rows.to_csv(f"{name}.csv", index=False)
    flags = "--exclude-rows", "first.csv", "--exclude-rows", "second.csv"
    assert cli("select", "all.csv", "--size", 90, "--encoder", "pca", "--indices", "rows.txt", *flags)[0] == 0
    assert np.loadtxt("rows.txt").min() >= 200
    assert pick(table, 200, keep_rows=["first.csv", "second.csv"]).indices.tolist() == list(range(200))
    assert pick(table, 3, keep_rows=[[7], [8, 9]]).indices.tolist() == [7, 8, 9]


def test_every_split_of_a_folder_is_kept_or_excluded(tmp_path):
    for name, rows in (("train", TABLE[:30]), ("test", TABLE[30:50])):
        rows.to_csv(tmp_path / f"{name}.csv", index=False)
    assert pick(TABLE[:200], 60, keep_rows=tmp_path).indices[:50].tolist() == list(range(50))
    assert pick(TABLE[:200], 150, exclude_rows=tmp_path).indices.tolist() == list(range(50, 200))


def test_an_error_calls_two_tables_in_memory_by_two_names():
    table = mixed_table(100)
    with refused("2 rows of the table in .keep_rows. could not be found in the data"):
        pick(table, 10, keep_rows=mixed_table(2, seed=1))


def test_an_empty_list_of_rows_allows_the_options_that_need_such_rows(tmp_path):
    selection = pick(TABLE.assign(id=np.arange(len(TABLE))), 20, keep_rows=[], key="id")
    selection.write(tmp_path / "new.csv", only_new=True)
    assert len(pd.read_csv(tmp_path / "new.csv")) == 20
