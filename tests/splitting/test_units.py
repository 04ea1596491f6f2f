"""Duplicates stay in one part, so that no test row leaks into training."""

import json

import numpy as np
import pandas as pd
import pytest

import coreset
from tests.duplicates.making import chat, sentences, with_copies
from tests.helpers import mixed_table
from tests.refusals import refused
from tests.sampling.helpers import independent_rng

pytestmark = pytest.mark.usefixtures("few_components")  # `distance_ratios` is set up earlier, and has all of them.


def questions(original_count, duplicate_count, seed=0):
    """Return a table of texts and their near-duplicates, and each row's original."""
    texts, sources = with_copies(sentences(original_count, seed=seed), duplicate_count)
    return mixed_table(len(texts), seed)[["height", "kind"]].assign(text=texts), sources


def max_parts_per_unit(units, parts):
    """Return the largest number of parts that the rows of any one unit are in."""
    return np.bincount(np.concatenate([np.unique(units[rows]) for rows in parts])).max()


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("original_count", "duplicate_count"), [(900, 100), (250, 750)])
@pytest.mark.parametrize("options", [{"test": 0.2, "validation": 0.1}, {"folds": 4}])
def test_a_question_and_its_duplicates_are_in_one_part(original_count, duplicate_count, options, seed):
    table, sources = questions(original_count, duplicate_count, seed)
    is_rare, is_in_town = (table["kind"] == "rare").to_numpy(), np.arange(1_000) % 4 == 0
    split = coreset.split(table, label="kind", stratify=is_in_town, seed=seed, **options)
    parts = [split[name] for name in split.names]
    assert max_parts_per_unit(sources, parts) == 1
    assert sorted(np.concatenate(parts)) == list(range(1_000))
    assert list(map(len, parts)) == ([250] * 4 if "folds" in options else [700, 100, 200])
    assert split.copies["rows"] == duplicate_count
    for rows in parts:
        assert is_rare[rows].mean() == pytest.approx(is_rare.mean(), abs=0.02)
        assert is_in_town[rows].mean() == pytest.approx(0.25, abs=0.01 if duplicate_count < original_count else 0.06)


@pytest.fixture(scope="module")
def distance_ratios():
    """For each column and seed, the test part's distance with duplicates kept together, over that without."""

    def distances(table, **options):
        _, test_facts = coreset.split(table, cache=False, **options).to_dict()["parts"]
        return pd.Series({column["name"]: column["gap"] for column in test_facts["worst_columns"]})

    ratios = []
    for seed in range(12):  # One seed's ratio has a standard deviation of 0.2.
        table, _ = questions(1_900, 100, seed)
        ratios.append(distances(table, seed=seed) / distances(table, seed=seed, find_copies=False))
    return pd.DataFrame(ratios)


@pytest.mark.parametrize("column", ["height", "text"])
def test_a_few_duplicates_cost_little_balance(distance_ratios, column):
    assert distance_ratios[column].mean() < 1.3


@pytest.mark.parametrize("seed", range(3))
def test_tags_keep_their_shares_beside_duplicates(seed):
    table, _ = questions(900, 100, seed)
    has_tag = independent_rng(seed).random((1_000, 3)) < [0.5, 0.2, 0.05]
    table = table[["text"]].assign(tags=[list(np.array(["a", "b", "c"])[row]) for row in has_tag])
    test = coreset.split(table, label="tags", seed=seed).test
    assert has_tag[test].sum(0) == pytest.approx(has_tag.sum(0) / 5, abs=1.5)


def test_many_folds_keep_their_sizes_their_classes_and_their_duplicates():
    table, sources = questions(900, 100)
    table.loc[np.flatnonzero(np.bincount(sources)[sources] == 1)[:20], "kind"] = "one in each"
    split = coreset.split(table, folds=20, label="kind")
    assert sorted(np.concatenate(split.folds)) == list(range(1_000))
    assert (max_parts_per_unit(sources, split.folds), set(map(len, split.folds))) == (1, {50})
    counts = pd.DataFrame([table["kind"][rows].value_counts() for rows in split.folds])
    assert (counts - counts.mean()).abs().max(axis=None) < 2
    assert (counts["one in each"] == 1).all()
    assert np.std([table["height"][rows].mean() for rows in split.folds]) < 0.05  # Random folds have 0.14.


def test_groups_that_share_a_question_are_joined():
    table, sources = questions(560, 40)
    author = np.random.default_rng(0).integers(300, size=600)
    folds = coreset.split(table, folds=3, group=author).folds
    assert max_parts_per_unit(sources, folds) == max_parts_per_unit(author, folds) == 1
    with refused(r"linked by duplicates.*--no-find-copies"):
        coreset.split(table, folds=3, group=author % 3)


@pytest.mark.parametrize("count", [90, 250])
def test_a_placeholder_in_many_rows_is_trained_on(count):
    texts = sentences(600 - count) + ["The customer left no comment at all."] * count
    table = pd.DataFrame({"text": texts})
    for seed in range(2):
        test = coreset.split(table, seed=seed).test
        assert (len(test), test.max() < 600 - count) == (120, True)
    split = coreset.split(table, folds=5)
    assert max_parts_per_unit(pd.factorize(table["text"])[0], split.folds) == 1
    assert ("The largest has 250 rows" in str(split.to_dict()["notes"])) == (count == 250)


def test_the_cross_validator_keeps_embeddings_with_their_duplicates():
    rng = np.random.default_rng(0)
    vectors = np.repeat(rng.normal(size=(150, 32)), 2, 0) + rng.normal(0, 0.01, (300, 32))
    for train, test in coreset.CoresetKFold(3).split(pd.DataFrame({"vector": list(vectors)})):
        assert (len(train), len(test), set(train // 2) & set(test // 2)) == (200, 100, set())


def test_equal_plain_rows_are_counted_and_kept_together_on_request():
    table = pd.concat([mixed_table(400)] * 2, ignore_index=True)
    split = coreset.split(table)
    assert split.copies["twins_in_train"] == np.isin(split.test % 400, split.train % 400).sum() > 100
    split = coreset.split(table, unique=True)
    assert (len(split.test), max_parts_per_unit(np.arange(800) % 400, [split.train, split.test])) == (160, 1)


def test_the_commands_count_the_duplicates_that_a_careless_split_leaks(cli, tmp_path):
    texts, sources = with_copies(sentences(400), 200)
    rows = [
        {"n": int(source), "messages": chat(text, "Let me see.")} for text, source in zip(texts, sources, strict=True)
    ]
    (tmp_path / "chats.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    assert "200 of the texts duplicate an earlier one" in cli("inspect", "chats.jsonl")[1]
    for flags, leaks in (((), False), (("--no-find-copies", "--force"), True)):
        assert ("200 of the texts" in cli("split", "chats.jsonl", *flags)[1]) != leaks
        train, test = (pd.read_json(f"chats.{name}.jsonl", lines=True)["n"] for name in ("train", "test"))
        facts = json.loads(cli("compare", "chats.train.jsonl", "chats.test.jsonl", "--encoder", "pca", "--json")[1])
        assert facts["copies"] == {"by": "texts", "rows": test.isin(train).sum()}
        assert test.isin(train).any() == leaks


def test_a_count_that_only_informs_gives_way_to_size_and_memory(monkeypatch):
    table = mixed_table(300)
    monkeypatch.setattr("coreset.duplicates.hashing._EXACT_BYTES_PER_ROW", 10**12)
    assert "Duplicates were not counted" in coreset.split(table).to_dict()["notes"][-1]
    monkeypatch.undo()
    monkeypatch.setattr("coreset.duplicates.finder._MAX_CHEAP_CELLS", 100)
    assert coreset.inspect(table).copies is None
    assert coreset.inspect(table, find_copies=True).copies["rows"] == table.duplicated().sum()
