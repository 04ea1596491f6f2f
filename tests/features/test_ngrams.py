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

SEEDS = range(3)
EQUAL_WEIGHTS = np.ones(BUCKET_COUNT, np.float32)


def cosines(texts, idf=None):
    cells = extract_texts(pa.array(texts))
    rows = tfidf_matrix(cells, fit_idf(cells) if idf is None else idf)
    return (rows @ rows.T).toarray()


def on_topics(topics, length, seed, alphabet="abcdefghijklmnopqrstuvwxyz"):
    """Return a text for each topic, in which half of the words are specific to the topic."""
    rng = np.random.default_rng([seed, 1])
    words = np.array(["".join(letters) for letters in rng.choice(list(alphabet), (4000, 6))])
    texts = []
    for topic in topics:
        specific, general = rng.integers(0, 20, length // 2) + 20 * topic, rng.integers(1000, 4000, length // 2)
        texts.append(" ".join(words[rng.permutation(np.concatenate([specific, general]))]))
    return texts


def topic_error(topics, rows):
    """Return the squared error of the topics' counts, relative to what a random subset is expected to have."""
    shares = np.bincount(topics) / len(topics)
    error = ((np.bincount(topics[rows], minlength=len(shares)) - shares * len(rows)) ** 2).sum()
    return error / (len(rows) * (1 - shares @ shares))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("alphabet", ["abcdefghijklmnop", "абвгдежзиклмнопр", "的一是不了人我在有他这中大来上国"])
def test_hashed_ngrams_give_the_cosines_of_exact_ones_in_any_script(alphabet, seed):
    texts = on_topics([0, 0, 0, 1, 1, 2], 14, seed, alphabet)
    counts = TfidfVectorizer(analyzer="char", ngram_range=(3, 5), use_idf=False, norm="l1")
    exact = counts.fit_transform(f" {text} " for text in texts).sqrt()
    assert np.allclose(cosines(texts, EQUAL_WEIGHTS), (exact @ exact.T).toarray(), atol=0.05)


def test_case_spacing_and_punctuation_do_not_matter():
    assert np.allclose(cosines(["Où est ma carte?", "  OÙ  est,\nma carte", "où est ma carte"]), 1, atol=1e-5)


def test_a_rare_shared_word_counts_for_more_than_a_common_one():
    similarities = cosines(["common zebras", "zebras qqqqqq", "common wwwwww", *[f"common {n}" for n in range(50)]])
    assert similarities[0, 1] > 5 * similarities[0, 2]


def test_missing_and_empty_texts_are_zero_and_a_slice_reads_its_own_rows():
    cells = pa.array(["skipped", None, "", "?!", "a"]).slice(1)
    assert np.allclose((tfidf_matrix(extract_texts(cells), EQUAL_WEIGHTS) ** 2).sum(1), [0, 0, 0, 1])
    assert tfidf_matrix(extract_texts(cells.slice(0, 2)), EQUAL_WEIGHTS).nnz == 0


@pytest.mark.parametrize("seed", SEEDS)
def test_long_documents_stay_sparse_and_are_read_to_their_end(seed):
    topics = np.arange(40) % 4
    texts = [f"{'opening words ' * 500}{text}" for text in on_topics(topics, 2000, seed)]
    assert tfidf_matrix(extract_texts(pa.array(texts)), EQUAL_WEIGHTS).nnz == 512 * len(texts)
    assert (topics[(cosines(texts) - np.eye(len(texts))).argmax(1)] == topics).all()


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", ["lines.txt", "chats.jsonl", "nested.jsonl"])
def test_topics_that_no_column_names_keep_their_shares(tmp_path, name, seed):
    topics = np.random.default_rng(seed).integers(0, 8, 1200)
    to_line = {
        "lines.txt": str,
        "chats.jsonl": lambda text: json.dumps({"messages": [{"role": "user", "content": text}]}),
        "nested.jsonl": lambda text: json.dumps({"asked": {"text": text}, "noise": text[::-1][:3]}),
    }[name]
    texts = [text + " so" * (row % 3) for row, text in enumerate(on_topics(topics, 12, seed))]
    (tmp_path / name).write_text("\n".join(map(to_line, texts)))
    columns = ["asked.text"] if name == "nested.jsonl" else []
    selection = coreset.select(tmp_path / name, 96, encoder="pca", columns=columns, seed=seed)
    assert topic_error(topics, selection.indices) < 0.3


@pytest.mark.parametrize("seed", range(6))
def test_text_numbers_and_categories_in_one_table_are_all_matched(seed):
    rng = np.random.default_rng(seed)
    topics, shops, prices = rng.integers(0, 8, 1500), rng.integers(0, 8, 1500), rng.lognormal(9, 1, 1500)
    table = pa.table({"review": on_topics(topics, 12, seed), "shop": [f"s{shop}" for shop in shops], "price": prices})
    rows = coreset.select(table, 120, encoder="pca", seed=seed).indices
    for groups in (topics, shops, prices.argsort().argsort() * 8 // 1500):
        assert topic_error(groups, rows) < 0.35


def test_texts_that_are_all_alike_are_no_error():
    assert len(coreset.select(pa.table({"t": ["one text"] * 30}), 3, encoder="pca", kinds={"t": "text"})) == 3


def accuracy_gain(train, test, seed):
    """Return how much better a model is when trained on chosen questions than on the average stratified sample."""
    categories = np.random.default_rng(seed).choice(np.unique(train.category), 15, replace=False)  # All 77 take long.
    train, test = train[train.category.isin(categories)], test[test.category.isin(categories)]
    words = TfidfVectorizer(min_df=10).fit(train.text)

    def score(rows):
        model = LogisticRegression(C=30).fit(words.transform(rows.text), rows.category)
        return model.score(words.transform(test.text), test.category)

    samples = [train.groupby("category").sample(frac=0.077, random_state=draw) for draw in range(3)]
    selection = coreset.select(train, len(samples[0]), label="category", purpose="training", encoder="pca", seed=seed)
    return score(selection.rows) - np.mean([score(sample) for sample in samples])


def test_real_questions_chosen_with_no_model_train_better_than_stratified_ones(real_data):
    train, test = (pd.read_csv(real_data / f"banking77_{part}.csv.gz") for part in ("train", "test"))
    gains = [accuracy_gain(train, test, seed) for seed in range(5)]
    assert min(gains) > 0.03
    assert np.mean(gains) > 0.04


def test_the_matrix_is_the_same_when_the_texts_are_read_in_chunks(monkeypatch):
    texts = [*on_topics(range(20), 400, 0), "", "ȺȾ İs ẞ", *on_topics(range(20), 6, 1, "ΑΒΓΔΕ")]
    whole = cosines(texts)
    monkeypatch.setattr("coreset.features.text.CHUNK_BYTES", 100)
    assert np.array_equal(cosines(texts), whole)
