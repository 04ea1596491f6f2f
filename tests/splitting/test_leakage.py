"""No text or image is in two parts of a split, whichever column it is in and however it is wrapped."""

import json
import tempfile
from pathlib import Path
from unittest.mock import patch

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

import coreset
from tests.duplicates.making import PERTURBATIONS, chat, sentences

SOURCES = np.array([*range(100), *range(60)])
PROMPTS = [sentences(100)[source] for source in SOURCES]
ANSWERS, OTHERS = sentences(160, 25, seed=1), sentences(160, seed=2)


@pytest.fixture(autouse=True)
def quick_projection(few_components):
    """Duplicates are found without the principal components, which only balance the parts."""


def assert_no_leak(data, sources=SOURCES, **options):
    split = coreset.split(data, 0.3, cache=False, **options)
    assert not set(sources[split.train]) & set(sources[split.test])
    assert len(split.test) == pytest.approx(0.3 * len(sources), rel=0.15)
    return split


def chats(wrap):
    return [wrap(prompt, answer, other) for prompt, answer, other in zip(PROMPTS, ANSWERS, OTHERS, strict=True)]


def with_vowels(text):
    return "".join(letter + "\u064e" * letter.isalpha() for letter in text)


ARABIC = sentences(100, letters="".join(map(chr, range(0x628, 0x63A))))
NUMBERS = {f"score {name}": np.sin(np.arange(160) + shift) for shift, name in enumerate("abcdefgh")}
VECTORS = np.random.default_rng(0).normal(size=(100, 40))[SOURCES] + np.random.default_rng(1).normal(0, 0.01, (160, 40))
TABLES = {
    "another response": {"prompt": PROMPTS, "response": ANSWERS},
    "a short text beside numbers": {"review": [sentences(100, 4)[source] for source in SOURCES], **NUMBERS},
    "a pair in either order": {"a": PROMPTS[:100] + OTHERS[:60], "b": OTHERS[:100] + PROMPTS[:60]},
    "another system prompt": {"system": OTHERS[:30] * 5 + OTHERS[:10], "messages": chats(lambda p, a, _: chat(p, a))},
    "a later turn differs": {"messages": chats(lambda p, a, other: chat(p, a, other))},
    "preference pairs": {
        "chosen": chats(lambda p, a, _: f"\n\nHuman: {p}\n\nAssistant: {a}"),
        "rejected": chats(lambda p, _, other: f"\n\nHuman: {p}\n\nAssistant: {other}"),
    },
    "JSON text": {"messages": chats(lambda p, a, _: json.dumps(chat(p, a)))},
    "under an instruction": {"text": PROMPTS[:100] + chats(lambda p, a, _: f"{a}\n{p}")[100:]},
    "numbered": {"text": [f"Question {row}: {text}" for row, text in enumerate(PROMPTS)]},
    "optional vowels": {"text": ARABIC + list(map(with_vowels, ARABIC[:60]))},
    "a list of images": {"text": OTHERS, "images": [[f"missing/{source}.png"] for source in SOURCES]},
    "an embedding in nested lists": {"pose": VECTORS.reshape(-1, 10, 4).tolist()},
    "an embedding in columns": {f"emb_{index}": column for index, column in enumerate(VECTORS.T)},
}


@pytest.mark.parametrize("name", TABLES)
def test_rows_that_match_in_any_column_are_in_one_part(name):
    assert assert_no_leak(pa.table(TABLES[name])).copies["rows"] == 60


def test_flipped_turned_and_renamed_exports_of_a_photo_are_in_one_part(tmp_path):
    rng, paths = np.random.default_rng(0), []
    for photo in range(40):
        image = Image.fromarray(rng.integers(256, size=(6, 6, 3), dtype=np.uint8)).resize((32, 32))
        variants = {
            f"p{photo}_jpg.rf.{rng.bytes(16).hex()}.jpg": image,
            f"p{photo}_jpg.rf.{rng.bytes(16).hex()}.png": image.crop((8, 8, 30, 30)),
            f"{photo}.jpg": image.transpose(Image.Transpose(photo % 7)),
        }
        for name, variant in variants.items():
            variant.save(tmp_path / name)
            paths.append(str(tmp_path / name))
    assert assert_no_leak(pa.table({"photo": paths}), np.arange(120) // 3, embed="pixels").copies["families"] == 40


@pytest.mark.parametrize("answer_count", [1, 8])
def test_stock_answers_do_not_chain_the_table_together(answer_count):
    stock = np.array(ANSWERS)[np.random.default_rng(0).integers(answer_count, size=160)]
    split = assert_no_leak(pa.table({"prompt": PROMPTS, "response": stock}), kinds={"response": "text"})
    assert split.copies["unlinked"] > 0
    assert "No held-out row has a duplicate" not in str(split.to_document().summary)


def test_a_products_title_links_no_sales():
    titles = [text.upper() for text in sentences(100, 4)]
    split = coreset.split(pa.table({"title": [titles[source] for source in SOURCES], **NUMBERS}), cache=False)
    assert (split.copies["by"], split.copies["rows"]) == ("rows", 0)


def test_a_split_says_what_it_compared(cli):
    pd.DataFrame({"text": OTHERS}).to_csv("texts.csv", index=False)
    pd.DataFrame({"id": range(160), "year": 2020}).to_csv("ids.csv", index=False)
    assert 'among the texts in "text"' in " ".join(cli("split", "texts.csv")[1].split())
    assert "no search for duplicates" in cli("split", "ids.csv", "--unique")[1]


@settings(max_examples=4)
@given(
    repeats=st.lists(st.tuples(st.integers(0, 269), st.sampled_from("ab"), st.sampled_from("ab")), max_size=30),
    perturb=st.sampled_from([str, *PERTURBATIONS[2:4]]),
    extreme=st.sampled_from([np.inf, 2.0**70, 1e-300]),
)
def test_no_duplicate_is_in_two_parts_whatever_the_file_format_or_the_batch_size(repeats, perturb, extreme):
    texts = {"a": sentences(300), "b": sentences(300, seed=1)}
    for row, (source, from_column, to_column) in enumerate(repeats, 270):
        texts[to_column][row] = perturb(texts[from_column][source])
    ids = [f"C{row}" if row % 7 else str(row) for row in range(300)]
    table = pd.DataFrame({"id": ids, "amount": [extreme, *np.sin(range(299))], **texts})
    counts = set()
    with tempfile.TemporaryDirectory() as folder:
        table.to_csv(Path(folder, "t.csv"), index=False)
        table.to_parquet(Path(folder, "t.parquet"))
        table.to_json(Path(folder, "t.jsonl"), orient="records", lines=True)
        for name, cells in (("t.csv", 1), ("t.parquet", 10**6), ("t.jsonl", 1)):
            with patch("coreset.dataset.partitions.PARTITION_CELLS", cells):
                split = coreset.split(Path(folder, name), folds=3, cache=False)
            fold_of = {row: fold for fold, rows in enumerate(split.folds) for row in rows}
            assert all(fold_of[row] == fold_of[source] for row, (source, _, _) in enumerate(repeats, 270))
            counts.add(split.copies["rows"])
    assert counts == {len(repeats)}
