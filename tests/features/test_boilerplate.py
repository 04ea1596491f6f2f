import pyarrow as pa
import pytest

from coreset.features.boilerplate import find_boilerplate, remove_boilerplate
from tests.duplicates.making import sentences

QUESTIONS = sentences(400)
PROMPT = "You are a patient clerk at a small bank.\nBe brief."


def without_boilerplate(texts, **options):
    texts = pa.array(texts, pa.large_string())
    return remove_boilerplate(texts, find_boilerplate(texts, **options)).to_pylist()


def test_what_most_texts_share_is_removed_wherever_it_stands(monkeypatch):
    monkeypatch.setattr("coreset.features.text.CHUNK_BYTES", 1_000)
    texts = [f"{PROMPT}\n{text} Thank you for your kind help.\n\nSure." for text in QUESTIONS]
    assert without_boilerplate([*texts, PROMPT.upper(), ""]) == [*QUESTIONS, "", ""]


def test_of_two_stock_answers_the_rarer_stays():
    texts = [f"{text}\n{'No.' if row % 3 else 'Yes.'}" for row, text in enumerate(QUESTIONS)]
    assert without_boilerplate(texts) == [text.removesuffix("\nNo.") for text in texts]
    assert without_boilerplate(texts, share=0.05) == QUESTIONS


def test_duplicates_of_one_text_and_repeats_within_one_make_no_boilerplate():
    texts = [*QUESTIONS, *[QUESTIONS[0]] * 1_000, " ".join([QUESTIONS[1]] * 500)]
    assert without_boilerplate(texts) == texts


def test_there_is_none_in_empty_texts():
    assert without_boilerplate(["", ""]) == ["", ""]


@pytest.mark.parametrize("total, sharing, is_found", [(12, 9, False), (12, 10, True), (41, 20, False), (41, 21, True)])
def test_boilerplate_is_in_more_than_half_of_the_texts_and_in_at_least_ten(total, sharing, is_found):
    texts = [f"{PROMPT}\n{text}" for text in QUESTIONS[:sharing]] + QUESTIONS[sharing:total]
    assert without_boilerplate(texts) == (QUESTIONS[:total] if is_found else texts)
