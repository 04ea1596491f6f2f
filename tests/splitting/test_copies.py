import json

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.duplicates.making import chat, sentences, with_copies
from tests.helpers import mixed_table
from tests.refusals import refused


def questions(originals, copies):
    texts, sources = with_copies(sentences(originals), copies)
    return mixed_table(len(texts))[["height", "kind"]].assign(text=texts), sources


def sides_of(sources, parts):
    """The most parts that any question is in."""
    return np.bincount(np.concatenate([np.unique(sources[rows]) for rows in parts])).max()


@pytest.mark.parametrize(("originals", "copies"), [(900, 100), (250, 750)])
@pytest.mark.parametrize("options", [{"test": 0.2, "validation": 0.1}, {"folds": 4}])
def test_a_question_and_its_copies_are_in_one_part(originals, copies, options):
    table, sources = questions(originals, copies)
    town = np.arange(1_000) % 4 == 0
    split = coreset.split(table, label="kind", stratify=town, **options)
    parts = [split[name] for name in split.names]
    assert sides_of(sources, parts) == 1
    assert sorted(np.concatenate(parts)) == list(range(1_000))
    assert list(map(len, parts)) == ([250] * 4 if "folds" in options else [700, 100, 200])
    assert split.copies["rows"] == copies
    for rows in parts:
        assert (table["kind"][rows] == "rare").mean() == pytest.approx((table["kind"] == "rare").mean(), abs=0.02)
        assert town[rows].mean() == pytest.approx(0.25, abs=0.01 if copies < originals else 0.06)


def test_a_few_copies_cost_no_balance():
    table, _ = questions(1_900, 100)
    gaps = [
        coreset.split(table, find_copies=find).to_dict()["parts"][1]["worst_columns"][0]["gap"]
        for find in (None, False)
    ]
    assert gaps[0] < 1.5 * gaps[1]


def test_tags_keep_their_shares_beside_copies():
    table, _ = questions(900, 100)
    has_tag = np.random.default_rng(0).random((1_000, 3)) < [0.5, 0.2, 0.05]
    table = table[["text"]].assign(tags=[list(np.array(["a", "b", "c"])[row]) for row in has_tag])
    assert has_tag[coreset.split(table, label="tags").test].sum(0) == pytest.approx(has_tag.sum(0) / 5, abs=1.5)


def test_groups_that_share_a_question_are_joined():
    table, sources = questions(560, 40)
    author = np.random.default_rng(0).integers(300, size=600)
    folds = coreset.split(table, folds=3, group=author).folds
    assert sides_of(sources, folds) == sides_of(author, folds) == 1
    with refused(r"joined by their copies.*--no-find-copies"):
        coreset.split(table, folds=3, group=author % 3)


@pytest.mark.parametrize("count", [90, 250])
def test_a_placeholder_in_many_rows_is_trained_on(count):
    texts = sentences(600 - count) + ["The customer left no comment at all."] * count
    table = pd.DataFrame({"text": texts})
    for seed in range(2):
        test = coreset.split(table, seed=seed).test
        assert (len(test), test.max() < 600 - count) == (120, True)
    split = coreset.split(table, folds=5)
    assert sides_of(pd.factorize(table["text"])[0], split.folds) == 1
    assert ("The largest has 250 rows" in str(split.to_dict()["notes"])) == (count == 250)


def test_the_cross_validator_keeps_embeddings_with_their_copies():
    random = np.random.default_rng(0)
    vectors = np.repeat(random.normal(size=(150, 32)), 2, 0) + random.normal(0, 0.01, (300, 32))
    for train, test in coreset.CoresetKFold(3).split(pd.DataFrame({"vector": list(vectors)})):
        assert (len(train), len(test), set(train // 2) & set(test // 2)) == (200, 100, set())


def test_equal_plain_rows_are_counted_and_kept_together_on_request():
    table = pd.concat([mixed_table(400)] * 2, ignore_index=True)
    split = coreset.split(table)
    assert split.copies["twins_in_train"] == np.isin(split.test % 400, split.train % 400).sum() > 100
    split = coreset.split(table, unique=True)
    assert (len(split.test), sides_of(np.arange(800) % 400, [split.train, split.test])) == (160, 1)


def test_the_commands_count_the_copies_that_a_careless_split_leaks(cli, tmp_path):
    texts, sources = with_copies(sentences(400), 200)
    rows = [
        {"n": int(source), "messages": chat(text, "Let me see.")} for text, source in zip(texts, sources, strict=True)
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "200 of the texts are exact or near copies" in cli("inspect", "chats.jsonl")[1]
    for flags, leaks in (((), False), (("--no-find-copies", "--force"), True)):
        assert ("200 of the texts" in cli("split", "chats.jsonl", *flags)[1]) != leaks
        train, test = (pd.read_json(f"chats.{name}.jsonl", lines=True)["n"] for name in ("train", "test"))
        found = json.loads(cli("compare", "chats.train.jsonl", "chats.test.jsonl", "--encoder", "pca", "--json")[1])
        assert found["copies"] == {"by": "texts", "rows": test.isin(train).sum()}
        assert test.isin(train).any() == leaks


def test_a_count_that_only_informs_gives_way_to_size_and_memory(monkeypatch):
    table = mixed_table(300)
    monkeypatch.setattr("coreset.duplicates.hashing._EXACT_BYTES_PER_ROW", 10**12)
    assert "Copies were not counted" in coreset.split(table).to_dict()["notes"][-1]
    monkeypatch.undo()
    monkeypatch.setattr("coreset.duplicates.finder._MAX_CHEAP_CELLS", 100)
    assert coreset.inspect(table).copies is None
    assert coreset.inspect(table, find_copies=True).copies["rows"] == table.duplicated().sum()
