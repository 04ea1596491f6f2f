import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import coreset
from coreset.drift.text import _is_new_term, _new_terms_p_value, find_changed_phrases
from coreset.features.table_sample import TableSample
from coreset.sources import open_table
from tests.duplicates.making import sentences

SEEDS = range(3)
REFERENCE_ROWS = 2_000


@pytest.fixture(scope="module", params=SEEDS)
def seed(request):
    return request.param


@pytest.fixture(scope="module")
def texts(seed):
    """The reference's texts, followed by 1,000 more from the same source."""
    return sentences(3_000, seed=seed)


@pytest.fixture(scope="module")
def model(texts, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "p.safetensors"
    coreset.fit(pd.DataFrame({"text": texts[:REFERENCE_ROWS]}), encoder="pca", cache=False).save(path)
    return path


def opening_of(texts):
    """Return an opening that is made of words that the reference has."""
    return " ".join(texts[0].split()[1:5])


def changed_texts(texts, change):
    """Return the texts that are not in the reference, with new wording in a small share of them."""
    current = texts[REFERENCE_ROWS:]
    changed = {
        "opening": [f"{opening_of(texts)} {text}" for text in current[:100]],
        "topics": [text.replace(" ", f" topic{'abcde'[row % 5]} ", 1) for row, text in enumerate(current[:100])],
        "language": sentences(50, seed=1, letters="абвгдежзиклмнопрст"),
    }[change]
    return changed + current[len(changed) :]


@pytest.mark.parametrize("change", ["opening", "topics", "language"])
def test_a_small_share_of_new_wording_is_drift_even_against_a_model_file(change, texts, model):
    result = coreset.compare(model, pd.DataFrame({"text": changed_texts(texts, change)}))
    assert (result.drift, result.phrases, result.copies) == (True, [], None)
    words = "words that the reference lacks" if change == "language" else "wording that is rare in the reference"
    assert words in result.columns[0].change


def test_other_rows_of_the_same_source_pass_even_with_many_duplicates(texts, model):
    current = texts[REFERENCE_ROWS:]
    assert coreset.compare(model, pd.DataFrame({"text": current})).passed
    assert coreset.compare(model, pd.DataFrame({"text": current + current[:20] * 8})).passed


def test_a_model_file_holds_no_word(texts, model):
    content = model.read_bytes().lower()
    assert [word for word in texts[0].lower().split() if len(word) > 5 and word.encode() in content] == []


def test_the_p_value_of_new_terms_is_what_assigning_texts_at_random_gives(seed):
    pooled_counts = np.repeat([6, 9, 12], 2_000)
    current_counts = np.random.default_rng(seed).binomial(pooled_counts, 0.2, (400, len(pooled_counts)))
    text_counts = (current_counts * _is_new_term(current_counts, pooled_counts, 0.2)).sum(1)
    assert _new_terms_p_value(10, pooled_counts, 0.2) == pytest.approx((text_counts >= 10).mean(), abs=0.04)


def test_phrases_explain_drift_in_the_terminal_the_json_and_the_page(cli, tmp_path):
    texts = sentences(3_000)
    opening, current = opening_of(texts), changed_texts(texts, "opening")
    pd.DataFrame({"text": texts[:REFERENCE_ROWS]}).to_csv("p.csv", index=False)
    pd.DataFrame({"text": current}).to_csv("q.csv", index=False)
    out = cli("compare", "p.csv", "q.csv", "--encoder", "pca", "--report", "page.html")[1]
    phrase = json.loads(cli("compare", "p.csv", "q.csv", "--encoder", "pca", "--json")[1])["phrases"][0]
    assert (phrase["phrase"], phrase["q_share"]) == (opening, 0.1)
    assert phrase["examples"][0] == {"row": 0, "text": current[0]}
    assert f'"{opening}" grew' in out
    assert f"current row 0: {opening}" in out
    assert f"current row 0: {opening}" in (tmp_path / "page.html").read_text()


def test_ordinary_samples_of_real_questions_pass(real_data, seed):
    train, test = (pd.read_csv(real_data / f"banking77_{name}.csv.gz")[["text"]] for name in ("train", "test"))
    train = train.sample(frac=1, random_state=seed)
    result = coreset.compare(train[:6_000], train[6_000:6_200], train[7_000:], test, encoder="pca", find_copies=False)
    assert result.passed


def changed_phrases(reference, current):
    samples = [TableSample(open_table(pa.table({"text": texts})), ["text"]) for texts in (reference, current)]
    return find_changed_phrases("text", *samples)


def test_a_new_opening_and_a_lost_topic_are_named_once_each_behind_a_long_prompt(texts):
    prompt = " ".join(sentences(30, seed=100))
    before = [f"{text} Lost card." if row % 5 == 0 else text for row, text in enumerate(texts[:600])]
    after = [f"As an AI model, {text}" if row % 10 == 3 else text for row, text in enumerate(texts[600:1_200])]
    grown, shrunk = changed_phrases([f"{prompt}\n{text}" for text in before], [f"{prompt}\n{text}" for text in after])
    assert (grown.phrase, [example["row"] for example in grown.examples]) == ("as an ai model", [3, 13, 23])
    assert (shrunk.phrase, [example["row"] for example in shrunk.examples]) == ("lost card", [0, 5, 10])
    assert (grown.p_share, grown.q_share, shrunk.p_share, shrunk.q_share) == pytest.approx((0, 0.1, 0.2, 0))


def test_samples_of_one_source_have_no_changed_phrase(texts):
    assert changed_phrases(texts[:900], texts[900:1_200]) == []


def test_too_few_words_explain_nothing():
    assert changed_phrases(["", "one"], ["two"]) == []
