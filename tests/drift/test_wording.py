import json

import numpy as np
import pandas as pd
import pytest

import coreset
from coreset.drift.wording import _chance_of, _is_new
from tests.duplicates.making import sentences

TEXTS = sentences(3_000)
P, PLAIN = pd.DataFrame({"text": TEXTS[:2_000]}), TEXTS[2_000:]
OPENING = " ".join(TEXTS[0].split()[1:5])  # of words that P has
CHANGED = {
    "opening": [f"{OPENING} {text}" for text in PLAIN[:100]] + PLAIN[100:],
    "topics": [text.replace(" ", f" topic{'abcde'[row % 5]} ", 1) for row, text in enumerate(PLAIN[:100])]
    + PLAIN[100:],
    "language": sentences(50, seed=1, letters="абвгдежзиклмнопрст") + PLAIN[50:],
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "p.safetensors"
    coreset.fit(P, encoder="pca", cache=False).save(path)
    return path


@pytest.mark.parametrize("change", CHANGED)
def test_a_small_share_of_new_wording_is_drift_even_against_a_model_file(change, model):
    found = coreset.compare(model, pd.DataFrame({"text": CHANGED[change]}))
    assert (found.drift, found.phrases, found.copies) == (True, [], None)
    assert ("words that P lacks" if change == "language" else "wording that is rare in P") in found.columns[0].change


def test_other_rows_of_the_same_source_pass_even_with_many_copies(model):
    assert coreset.compare(model, pd.DataFrame({"text": PLAIN})).passed
    assert coreset.compare(model, pd.DataFrame({"text": PLAIN + PLAIN[:20] * 8})).passed


def test_a_model_file_holds_no_word(model):
    content = model.read_bytes().lower()
    assert [word for word in TEXTS[0].lower().split() if len(word) > 5 and word.encode() in content] == []


def test_the_chance_of_new_terms_is_what_dealing_texts_at_random_gives():
    random, totals = np.random.default_rng(0), np.repeat([6, 9, 12], 2_000)
    theirs = random.binomial(totals, 0.2, (400, len(totals)))
    texts = (theirs * _is_new(theirs, totals, 0.2)).sum(1)
    assert _chance_of(10, totals, 0.2) == pytest.approx((texts >= 10).mean(), abs=0.04)


def test_phrases_explain_drift_in_the_terminal_the_json_and_the_page(cli, tmp_path):
    P.to_csv("p.csv", index=False)
    pd.DataFrame({"text": CHANGED["opening"]}).to_csv("q.csv", index=False)
    out = cli("compare", "p.csv", "q.csv", "--encoder", "pca", "--report", "page.html")[1]
    phrase = json.loads(cli("compare", "p.csv", "q.csv", "--encoder", "pca", "--json")[1])["phrases"][0]
    assert (phrase["phrase"], phrase["q_share"]) == (OPENING, 0.1)
    assert phrase["examples"][0] == {"row": 0, "text": CHANGED["opening"][0]}
    assert f'"{OPENING}" grew' in out
    assert f"Q row 0: {OPENING}" in out
    assert f"Q row 0: {OPENING}" in (tmp_path / "page.html").read_text()


def test_ordinary_samples_of_real_questions_pass(real_data):
    train, test = (pd.read_csv(real_data / f"banking77_{name}.csv.gz")[["text"]] for name in ("train", "test"))
    train = train.sample(frac=1, random_state=0)
    found = coreset.compare(train[:6_000], train[6_000:6_200], train[7_000:], test, encoder="pca", find_copies=False)
    assert found.passed
