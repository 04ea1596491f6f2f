import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression

import coreset
from coreset.features.ngrams import BUCKET_COUNT, fit_idf, tfidf_matrix
from coreset.features.text import extract_texts

EVEN = np.ones(BUCKET_COUNT, np.float32)


def cosines(texts, rarity=None):
    cells = extract_texts(pa.array(texts))
    rows = tfidf_matrix(cells, fit_idf(cells) if rarity is None else rarity)
    return (rows @ rows.T).toarray()


def on_topics(topics, length, alphabet="abcdefghijklmnopqrstuvwxyz"):
    """Half of a text's words are its topic's own."""
    random = np.random.default_rng(0)
    words = np.array(["".join(random.choice(list(alphabet), 6)) for _ in range(4000)])
    halves = (
        [random.integers(0, 20, length // 2) + 20 * own, random.integers(1000, 4000, length // 2)] for own in topics
    )
    return [" ".join(words[random.permutation(np.concatenate(own))]) for own in halves]


def topic_error(topics, rows):
    """Against the error that a random subset is expected to have."""
    shares = np.bincount(topics) / len(topics)
    error = ((np.bincount(topics[rows], minlength=len(shares)) - shares * len(rows)) ** 2).sum()
    return error / (len(rows) * (1 - shares @ shares))


@pytest.mark.parametrize("alphabet", ["abcdefghijklmnop", "абвгдежзиклмнопр", "的一是不了人我在有他这中大来上国"])
def test_hashed_ngrams_give_the_cosines_of_exact_ones_in_any_script(alphabet):
    texts = on_topics([0, 0, 0, 1, 1, 2], 14, alphabet)
    counts = TfidfVectorizer(analyzer="char", ngram_range=(3, 5), use_idf=False, norm="l1")
    exact = counts.fit_transform(f" {text} " for text in texts).sqrt()
    assert np.allclose(cosines(texts, EVEN), (exact @ exact.T).toarray(), atol=0.05)


def test_case_spacing_and_punctuation_do_not_matter():
    assert np.allclose(cosines(["Où est ma carte?", "  OÙ  est,\nma carte", "où est ma carte"]), 1, atol=1e-5)


def test_a_rare_shared_word_counts_for_more_than_a_common_one():
    found = cosines(["common zebras", "zebras qqqqqq", "common wwwwww", *[f"common {n}" for n in range(50)]])
    assert found[0, 1] > 5 * found[0, 2]


def test_missing_and_empty_texts_are_zero_and_a_slice_reads_its_own_rows():
    cells = pa.array(["skipped", None, "", "?!", "a"]).slice(1)
    assert np.allclose((tfidf_matrix(extract_texts(cells), EVEN) ** 2).sum(1), [0, 0, 0, 1])
    assert tfidf_matrix(extract_texts(cells.slice(0, 2)), EVEN).nnz == 0


def test_long_documents_stay_sparse_and_are_read_to_their_end():
    topics = np.arange(40) % 4
    texts = [f"{'opening words ' * 500}{text}" for text in on_topics(topics, 2000)]
    assert tfidf_matrix(extract_texts(pa.array(texts)), EVEN).nnz == 512 * len(texts)
    assert (topics[(cosines(texts) - np.eye(len(texts))).argmax(1)] == topics).all()


def test_a_nested_cell_is_its_values_without_names_roles_or_punctuation():
    chats = [[{"role": "user", "content": "Hi"}, {"role": "assistant", "content": None}], None, [{"content": "Yo"}]]
    assert extract_texts(pa.array(chats)).to_pylist() == ["Hi\n", "", "Yo"]
    assert extract_texts(pa.array(chats).slice(2)).to_pylist() == ["Yo"]
    assert extract_texts(pa.array([[[1, 2], [3]]])).to_pylist() == ["1\n2\n3"]
    assert extract_texts(pa.array([[("a", "b")]], pa.map_(pa.string(), pa.string()))).to_pylist() == ["a\nb"]


@pytest.mark.parametrize("name", ["lines.txt", "chats.jsonl", "nested.jsonl"])
def test_topics_that_no_column_names_keep_their_shares(tmp_path, name):
    topics = np.random.default_rng(1).integers(0, 8, 1200)
    spell = {
        "lines.txt": str,
        "chats.jsonl": lambda text: json.dumps({"messages": [{"role": "user", "content": text}]}),
        "nested.jsonl": lambda text: json.dumps({"asked": {"text": text}, "noise": text[::-1][:3]}),
    }[name]
    texts = [text + " so" * (place % 3) for place, text in enumerate(on_topics(topics, 12))]
    (tmp_path / name).write_text("\n".join(map(spell, texts)))
    columns = ["asked.text"] if name == "nested.jsonl" else []
    assert topic_error(topics, coreset.select(tmp_path / name, 96, encoder="pca", columns=columns).indices) < 0.3


def test_text_numbers_and_categories_in_one_table_are_all_matched():
    random = np.random.default_rng(2)
    topics, shops, prices = random.integers(0, 8, 1500), random.integers(0, 8, 1500), random.lognormal(9, 1, 1500)
    table = pa.table({"review": on_topics(topics, 12), "shop": [f"s{own}" for own in shops], "price": prices})
    subsets = [coreset.select(table, 120, encoder="pca", seed=seed).indices for seed in range(6)]
    for own in (topics, shops, prices.argsort().argsort() * 8 // 1500):
        assert topic_error(own, subsets[0]) < 0.35
        assert np.mean([topic_error(own, rows) for rows in subsets]) < 0.35


def test_texts_that_are_all_alike_are_no_error():
    assert len(coreset.select(pa.table({"t": ["one text"] * 30}), 3, encoder="pca", kinds={"t": "text"})) == 3


def test_real_questions_chosen_with_no_model_train_better_than_stratified_ones(real_data):
    train, test = (pd.read_csv(real_data / f"banking77_{part}.csv.gz") for part in ("train", "test"))
    words = TfidfVectorizer(min_df=10).fit(train.text)

    def score(rows):
        model = LogisticRegression(C=30).fit(words.transform(rows.text), rows.category)
        return model.score(words.transform(test.text), test.category)

    drawn = train.groupby("category").sample(frac=0.077, random_state=0)
    chosen = coreset.select(train, 770, label="category", purpose="training", encoder="pca").rows
    assert score(chosen) > score(drawn) + 0.03
