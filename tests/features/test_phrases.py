import pyarrow as pa
import pytest

from coreset.features.phrases import changed_phrases
from tests.duplicates.making import sentences

TEXTS = sentences(1_200)


def changed(before, after):
    return changed_phrases(pa.array(before, pa.large_string()), pa.array(after, pa.large_string()))


def test_a_new_opening_and_a_lost_topic_are_named_once_each_behind_a_long_prompt():
    prompt = " ".join(sentences(30, seed=1))
    before = [f"{text} Lost card." if row % 5 == 0 else text for row, text in enumerate(TEXTS[:600])]
    after = [f"As an AI model, {text}" if row % 10 == 3 else text for row, text in enumerate(TEXTS[600:])]
    grown, shrunk = changed([f"{prompt}\n{text}" for text in before], [f"{prompt}\n{text}" for text in after])
    assert (grown.words, grown.grew, grown.examples) == ("as an ai model", True, [3, 13, 23])
    assert (shrunk.words, shrunk.grew, shrunk.examples) == ("lost card", False, [0, 5, 10])
    assert (grown.before, grown.after, shrunk.before, shrunk.after) == pytest.approx((0, 0.1, 0.2, 0))


def test_samples_of_one_source_have_no_changed_phrase():
    assert changed(TEXTS[:900], TEXTS[900:]) == []


def test_too_few_words_explain_nothing():
    assert changed(["", "one"], ["two"]) == []
